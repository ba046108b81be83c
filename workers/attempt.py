"""Runs one attempt of any kind and reports how it went. Every engine comes through here."""

from __future__ import annotations

import errno
import os
import time
import traceback
from typing import Any

import psutil

from localmr.errors import DamagedDataError, JobError, UserCodeError
from localmr.plan import context
from localmr.plan.messages import CUT, MAP, REDUCE
from localmr.plan.meter import Meter
from localmr.workers.assignment import Assignment, Connect, FetchError, Outcome, Product
from localmr.workers.map_task import run_map
from localmr.workers.reduce_task import run_cut, run_reduce
from localmr.workers.verifying import run_verify

_MAX_SAMPLES = 48


class Usage:
    """The CPU time and peak memory of this process, from now on."""

    def __init__(self) -> None:
        self._process = psutil.Process(os.getpid())
        self._cpu_before = self._cpu()
        self._memory_before: int = self._process.memory_info().rss
        self._began = time.monotonic()
        self._peak = 0
        self._samples: list[tuple[float, float, int]] = []
        self._spacing = 0.0

    def _cpu(self) -> float:
        return float(sum(self._process.cpu_times()[:4]))

    def _now(self) -> tuple[float, float, int]:
        memory = self._process.memory_info().rss
        self._peak = max(self._peak, memory)
        cpu = self._cpu() - self._cpu_before
        return round(time.monotonic() - self._began, 3), round(cpu, 3), memory

    def sample(self) -> int:
        """Returns how far the memory has grown."""
        now = self._now()
        if not self._samples or now[0] - self._samples[-1][0] >= self._spacing:
            self._samples.append(now)
        if len(self._samples) == _MAX_SAMPLES:
            self._samples, self._spacing = self._samples[1::2], 2 * now[0] / _MAX_SAMPLES
        return now[2] - self._memory_before

    def report(self) -> dict[str, Any]:
        last = self._now()
        return {"cpu_seconds": last[1], "peak_memory": self._peak, "usage": [*self._samples, last]}


def perform(assignment: Assignment, connect: Connect, meter: Meter) -> Product:
    stage, (task, number) = assignment.stage, assignment.attempt
    info = context.TaskInfo(
        task.kind,
        task.number,
        number,
        assignment.node,
        len(stage.splits),
        stage.reduces,
        assignment.scratch,
    )
    assignment.scratch.mkdir()
    with context.inside_task(info, meter):
        if task.kind == MAP:
            return run_map(assignment, meter)
        if task.kind == REDUCE:
            return run_reduce(assignment, connect, meter)
        return (
            run_cut(assignment, connect, meter)
            if task.kind == CUT
            else run_verify(assignment, meter)
        )


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def failure(error: BaseException, assignment: Assignment, meter: Meter) -> Outcome:
    if isinstance(error, FetchError):
        node = error.source.node if error.node_is_down else None
        return Outcome(error=str(error), damaged_source=error.source.attempt, lost_node=node)
    if isinstance(error, UserCodeError):
        return Outcome(error=str(error), signature=error.signature)
    if isinstance(error, JobError):
        return Outcome(error=str(error), fatal=not isinstance(error, DamagedDataError))
    if is_full_disk(error):
        folder = assignment.part if meter.failed_in == "write" else assignment.scratch
        return Outcome(
            error=f"there is no room left in {folder.parent} ({error}). Free some space, or "
            "choose other folders: --tmp-dir holds the spills, and -o the output.",
            fatal=True,
        )
    if isinstance(error, MemoryError):
        return Outcome(error="it ran out of memory; try a smaller --memory or fewer --workers")
    details = "".join(traceback.format_exception(error)).rstrip()
    return Outcome(error=f"of an unexpected error:\n{details}")


def completed(outcome: Outcome, meter: Meter, usage: Usage) -> Outcome:
    outcome.counters = dict(meter.counters)
    outcome.measurements = {**usage.report(), **meter.facts, "phases": meter.timeline()}
    return outcome
