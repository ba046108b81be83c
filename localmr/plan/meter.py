"""What one attempt counts and times while it runs."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import Any, TypeVar

T = TypeVar("T")

HADOOP_COUNTERS = (
    "MAP_INPUT_RECORDS",
    "MAP_OUTPUT_RECORDS",
    "MAP_OUTPUT_MATERIALIZED_BYTES",
    "COMBINE_INPUT_RECORDS",
    "COMBINE_OUTPUT_RECORDS",
    "SPILLED_RECORDS",
    "REDUCE_SHUFFLE_BYTES",
    "REDUCE_INPUT_GROUPS",
    "REDUCE_INPUT_RECORDS",
    "REDUCE_OUTPUT_RECORDS",
    "BYTES_READ",
    "BYTES_WRITTEN",
)
_MAX_SLICES = 64


class Meter:
    def __init__(self, first_phase: str = "start") -> None:
        self.counters: Counter[str] = Counter()
        self.facts: dict[str, Any] = {}
        """Details for the history, such as the number of merge passes."""
        self.fraction = 0.0
        """How much of its input the attempt has taken."""
        self.current_phase = first_phase
        self.watched: dict[str, object] = {}
        """Lists and iterators whose length moves for as long as user code gets anywhere."""
        self.ticks = 0
        self.on_step: Callable[[float], None] | None = None
        """Called with the seconds worked, whenever the phase changes."""
        self.failed_in: str | None = None
        self._since = time.monotonic()
        self._slices: list[Counter[str]] = []
        self._slice_seconds = 0.002
        self._motion: tuple[int, ...] = ()
        self._counters_hash = hash(())

    def _enter(self, phase: str) -> None:
        if self.on_step is not None:
            self.on_step(time.monotonic() - self._since)
        # Phases alternate block by block, so time is summed into a bounded number of slices.
        now = time.monotonic()
        slices = self._slices
        if not slices or sum(slices[-1].values()) >= self._slice_seconds:
            if len(slices) == _MAX_SLICES:
                slices[:] = [a + b for a, b in zip(slices[::2], slices[1::2], strict=True)]
                self._slice_seconds *= 2
            slices.append(Counter())
        slices[-1][self.current_phase] += now - self._since  # type: ignore[assignment]
        self._since, self.current_phase = now, phase
        self.ticks += 1

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        outer = self.current_phase
        self._enter(name)
        try:
            yield
        except Exception:
            self.failed_in = self.failed_in or name
            raise
        finally:
            self._enter(outer)

    def timed(self, name: str, items: Iterable[T]) -> Iterator[T]:
        """Count the time spent in making each item towards a phase."""
        pending = iter(items)
        while True:
            with self.phase(name):
                try:
                    item = next(pending)
                except StopIteration:
                    return
            yield item

    def timeline(self) -> list[dict[str, float]]:
        """Consecutive slices of the attempt's time, each as seconds by phase."""
        self._enter(self.current_phase)
        return [
            {phase: round(seconds, 6) for phase, seconds in part.items()} for part in self._slices
        ]

    def pulse(self) -> tuple[int, ...]:
        """A value that changes whenever the attempt makes progress. Safe from another thread."""
        motion = (self.ticks, *map(length_hint, list(self.watched.values())))
        # A job may have a million counters, so they are read only when nothing else has moved.
        if motion == self._motion:
            self._counters_hash = hash((*self.counters.values(),))
        self._motion = motion
        return (*motion, self._counters_hash)
