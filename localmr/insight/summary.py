"""The few lines that end a run."""

from __future__ import annotations

from collections import Counter

from localmr.history.advice import advice
from localmr.history.attempts import attempts_in
from localmr.insight.units import byte_size, duration, plural
from localmr.plan.messages import MAP, REDUCE
from localmr.plan.meter import HADOOP_COUNTERS
from localmr.result import Result
from localmr.system.terminal import printable

_WIDEST_NAME = 60
"""A longer name sticks out, rather than have every line padded to its width."""


def summary(result: Result, counters: bool = True) -> str:
    output = result.output
    attempts = attempts_in(result.events)
    tasks = Counter(task.kind for _, task in {(a.stage, a.id.task) for a in attempts})
    cpu = sum(attempt.ended.get("cpu_seconds", 0) for attempt in attempts)
    peak = max((attempt.ended.get("peak_memory", 0) for attempt in attempts), default=0)
    lines = [
        f"Done in {duration(result.seconds)}: {plural(tasks[MAP], 'map')}, "
        f"{plural(tasks[REDUCE], 'reduce')}; {duration(cpu)} of CPU; "
        f"largest task {byte_size(peak)}" + (f"; output in {output}" if output else "")
    ]
    shown = [
        (printable(name, keep=""), value)
        for name, value in result.counters.items()
        if counters and (value or name not in HADOOP_COUNTERS)
    ]
    width = max((len(name) for name, _ in shown if len(name) <= _WIDEST_NAME), default=0)
    lines += [f"  {name:<{width}} {value:>15,}" for name, value in shown]
    if tip := advice(result.events):
        lines.append(f"Advice: {tip}")
    return "\n".join(lines)
