"""What job code can ask about, and add to, the task that runs it."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from localmr.errors import UsageError, brief
from localmr.plan.meter import HADOOP_COUNTERS, Meter
from localmr.system.caching import cached_property

if TYPE_CHECKING:
    from numpy.random import Generator


class StageSeed(NamedTuple):
    entropy: int
    """The run's."""
    stage: int


stage_seed = ContextVar("localmr_seed", default=StageSeed(0, 0))  # noqa: B039


def stage_seeds(seed: int | None) -> Iterator[StageSeed]:
    entropy = int.from_bytes(os.urandom(16)) if seed is None else seed
    return (StageSeed(entropy, stage) for stage in itertools.count())


@contextmanager
def seeded(seed: StageSeed) -> Iterator[None]:
    """For the tasks that are started within."""
    token = stage_seed.set(seed)
    try:
        yield
    finally:
        stage_seed.reset(token)


@dataclass
class TaskInfo:
    kind: str
    """Either "map" or "reduce"."""
    partition: int
    """The task's number. For a reduce task, that of its partition and its part file."""
    attempt: int
    """From 0."""
    node: int
    maps: int
    reduces: int
    scratch: Path
    """A folder for the attempt's own temporary files, which the job removes."""
    input_file: str | None = None
    """The file that a map task is reading."""
    _seed: StageSeed = field(default_factory=stage_seed.get, init=False, repr=False)

    @cached_property
    def random(self) -> Generator:
        """The task's own: the same on a retry, and with `seed=` on every run."""
        from numpy.random import SeedSequence, default_rng

        place = self._seed.stage, self.partition, *self.kind.encode()
        return default_rng(SeedSequence(self._seed.entropy, spawn_key=place))


_Running = tuple[TaskInfo, Meter]
_running: ContextVar[_Running | None] = ContextVar("localmr_task")
# Threads that job code starts have no context of their own.
_latest: _Running | None = None


@contextmanager
def inside_task(info: TaskInfo, meter: Meter) -> Iterator[None]:
    global _latest
    outer, _latest = _latest, (info, meter)
    token = _running.set(_latest)
    try:
        yield
    finally:
        _running.reset(token)
        _latest = outer


def task() -> TaskInfo:
    """The task that is running the calling code."""
    current = _running.get(_latest)
    if current is None:
        raise UsageError("localmr.task() works only in code that a running job has called")
    return current[0]


def note_fast_path(name: str) -> None:
    """Say in the history that the task took a shortcut, so that tests and users can tell."""
    if (current := _running.get(_latest)) is not None:
        taken = current[1].facts.setdefault("fast_paths", [])
        if name not in taken:
            taken.append(name)


def count(name: str, n: int = 1) -> None:
    """Add to a counter. Outside a job this does nothing, so mappers can be called in tests."""
    current = _running.get(_latest)
    if current is None:
        return
    if type(name) is not str or name in _RESERVED:
        raise ValueError(f"a counter needs a str name that is not Hadoop's own, not {brief(name)}")
    current[1].counters[name] += operator.index(n)


_RESERVED = frozenset(HADOOP_COUNTERS)
