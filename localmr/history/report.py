"""A run as one HTML page that needs no network, or as a trace for Perfetto."""

from __future__ import annotations

import html
import json
from collections.abc import Sequence
from importlib import resources
from itertools import islice
from typing import Any

from localmr.history.advice import advice
from localmr.history.attempts import AttemptRecord, attempts_in, phase_spans, winners
from localmr.history.events import HistoryEvent
from localmr.plan.messages import REDUCE

_LARGEST_GROUPS = 10
_COUNTERS_ON_HOVER = 16


def _attempt_data(attempt: AttemptRecord) -> dict[str, Any]:
    started, ended = attempt.started, attempt.ended
    return {
        "name": str(attempt.id),
        "stage": attempt.stage,
        "kind": attempt.kind,
        "start": attempt.start,
        "end": attempt.end,
        "status": attempt.status,
        "problem": ended.get("error") or attempt.output_lost,
        "lost": attempt.output_lost is not None,
        "spans": [[name, round(a, 5), round(b, 5)] for name, a, b in phase_spans(attempt)],
        **{name: started[name] for name in ("node", "worker", "speculative")},
        "counters": dict(islice(attempt.counters.items(), _COUNTERS_ON_HOVER)),
        **{name: ended.get(name) for name in ("cpu_seconds", "peak_memory", "usage")},
    }


def _stage_data(stage: HistoryEvent, won: list[AttemptRecord]) -> dict[str, Any]:
    reduces = {a.id.task.number: a for a in won if (a.stage, a.kind) == (stage["stage"], REDUCE)}
    groups = [
        (key, size, number)
        for number, attempt in reduces.items()
        for key, size in attempt.ended.get("largest_groups", ())
    ]
    finished = [reduces.get(number) for number in range(stage["reduces"])]
    return {
        "maps": stage["maps"],
        "fetched": [attempt and attempt.ended.get("fetched") for attempt in finished],
        "records": [attempt and attempt.counter("REDUCE_INPUT_RECORDS") for attempt in finished],
        "groups": sorted(groups, key=lambda group: -group[1])[:_LARGEST_GROUPS],
    }


def report_page(events: Sequence[HistoryEvent]) -> str:
    won = winners(events)
    data = {
        "run": events[0],
        "end": events[-1],
        "advice": advice(events),
        "stages": [
            _stage_data(event, won) for event in events if event["event"] == "stage_started"
        ],
        "attempts": list(map(_attempt_data, attempts_in(events))),
        "losses": [event for event in events if event["event"] == "node_lost"],
    }
    page, script = (
        resources.files(__package__).joinpath(name).read_text("utf-8")
        for name in ("report.html", "report.js")
    )
    # With no "<" in it, no key or file name can end the element that holds the data.
    encoded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return page.replace("/*SCRIPT*/", script).replace("/*DATA*/", encoded, 1)


def embedded_report(events: Sequence[HistoryEvent]) -> str:
    return (
        '<iframe sandbox="allow-scripts" style="width:100%;height:640px;border:0" '
        f'srcdoc="{html.escape(report_page(events))}"></iframe>'
    )


def chrome_trace(events: Sequence[HistoryEvent]) -> dict[str, Any]:
    """Nodes are its processes, and workers its threads."""
    trace, lanes = [], set()
    for attempt in attempts_in(events):
        node, worker = attempt.started["node"], attempt.started["worker"]
        lane = {"pid": node + 1, "tid": worker + 1}
        if worker not in lanes:
            lanes.add(worker)
            for what, name in (
                ("process_name", f"node {node}"),
                ("thread_name", f"worker {worker}"),
            ):
                trace.append({"ph": "M", "name": what, "args": {"name": name}, **lane})
        details = {
            "status": attempt.status,
            "error": attempt.ended.get("error"),
            **attempt.counters,
        }
        spans = [(str(attempt.id), attempt.start, attempt.end), *phase_spans(attempt)]
        for position, (name, start, end) in enumerate(spans):
            begin = round(start * 1e6)
            span = {"ph": "X", "name": name, "ts": begin, "dur": round(end * 1e6) - begin, **lane}
            trace.append({**span, "cat": "phase"} if position else {**span, "args": details})
    return {"traceEvents": trace, "displayTimeUnit": "ms"}
