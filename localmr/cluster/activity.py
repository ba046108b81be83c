"""Tells a worker that is computing in silence from one that is idle."""

from __future__ import annotations

import contextlib
import time

import psutil

_WINDOW_SECONDS = 1.0
_BUSY_SHARE = 0.025
"""Of one core. The worker's heartbeat alone takes a tenth of that."""


class Activity:
    """Of a worker and all the processes below it."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._cpu: float | None = None
        self.has_children = False
        self._looked = self._active = time.monotonic()

    def note_progress(self) -> None:
        self._looked = self._active = time.monotonic()
        self._cpu = None

    @property
    def idle_seconds(self) -> float:
        """As of the latest look."""
        return self._looked - self._active

    def _cpu_seconds(self) -> float:
        total = 0.0
        with contextlib.suppress(psutil.Error):
            worker = psutil.Process(self._pid)
            below = worker.children(recursive=True)
            self.has_children = bool(below)
            for process in (worker, *below):
                with contextlib.suppress(psutil.Error):
                    total += sum(process.cpu_times()[:4])
        return total

    def look(self) -> bool | None:
        """Has it been busy since the last look? None if it is too soon to say."""
        now = time.monotonic()
        if (window := now - self._looked) < _WINDOW_SECONDS:
            return None
        before, self._cpu, self._looked = self._cpu, self._cpu_seconds(), now
        if before is None:
            return None
        if busy := abs(self._cpu - before) > _BUSY_SHARE * window:
            self._active = now
        return busy
