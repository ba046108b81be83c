"""One map, shuffle and reduce, fully planned: all that a task needs to know."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from localmr.columns.base import Column
from localmr.formats.output import OutputFormat
from localmr.formats.splits import Split
from localmr.plan.memory import Limits
from localmr.plan.meter import Meter
from localmr.plan.ordering import Ordering
from localmr.shuffle.buffer import Combine
from localmr.shuffle.groups import GroupedBlock


class Program(Protocol):
    """How blocks are produced and consumed. The shuffle between is the same for every program."""

    @property
    def combines(self) -> bool: ...

    def map(self, split: Split, meter: Meter, limits: Limits, *, pairs: bool) -> Iterator[Any]:
        """Columns of (key, value) records, or of output rows if there are no reducers."""

    def combiner(self, meter: Meter, limits: Limits) -> AbstractContextManager[Combine | None]: ...

    def reduce(
        self, chunks: Iterator[GroupedBlock], meter: Meter, limits: Limits
    ) -> Iterator[Column]:
        """Columns of output rows."""


@dataclass(frozen=True)
class Stage:
    program: Program
    ordering: Ordering
    splits: Sequence[Split]
    reduces: int
    output: OutputFormat
    limits: Limits
    durable: bool
    """Are its parts the user's, to be synced to disk, and not only a step?"""

    @property
    def needs_verifying(self) -> bool:
        ordering = self.ordering
        return self.reduces > 1 and (ordering.may_split_groups or ordering.groups_may_recur)
