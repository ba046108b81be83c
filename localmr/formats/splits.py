"""Cuts the input into one split for each map task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from localmr.columns.interchange import dict_rows, from_arrow
from localmr.columns.layouts import field_names
from localmr.errors import JobError
from localmr.plan import context
from localmr.plan.meter import Meter

TABLE_BYTES = 1 << 20
"""About how much input goes into one Arrow batch."""
_ROWS_AT_ONCE = 4096

RecordsT = TypeVar("RecordsT", bound=Sized)


@dataclass(frozen=True)
class Batch(Generic[RecordsT]):
    records: RecordsT
    describe: Callable[[int], str]
    """Says where the record at a position came from. May be slow."""
    size: int
    """How much of its source it took, in the source's units."""


class Source(ABC):
    """One file, or anything else that has a size and can be read in parts."""

    name: str
    size: int
    label: str | None = None
    """Which of the job's mappers reads it."""
    is_file = True
    column_names: Sequence[str] | None = None
    """For the fields of its records, if those are plain tuples."""

    @property
    def innermost(self) -> Source:
        """Itself, unless it only converts the records of another."""
        return self

    @abstractmethod
    def align(self, offsets: Sequence[int]) -> list[int]:
        """Move each of these ascending offsets to a nearby place where a record begins."""

    @abstractmethod
    def records(self, start: int, end: int) -> Iterator[Batch[list[Any]]]: ...

    def tables(self, start: int, end: int) -> Iterator[Batch[pa.RecordBatch]]:
        """The same records as Arrow batches."""
        for batch in self.records(start, end):
            if batch.records:
                yield self.as_table(batch)

    def as_table(self, batch: Batch[list[Any]]) -> Batch[pa.RecordBatch]:
        try:
            return Batch(self._table(batch.records), batch.describe, batch.size)
        except (ValueError, TypeError, OverflowError) as error:
            where = batch.describe(0)
            raise JobError(f"the records that begin {where} fit no table: {error}") from None

    def _table(self, records: list[Any]) -> pa.RecordBatch:
        first = records[0]
        if isinstance(first, dict):
            return pa.RecordBatch.from_struct_array(pa.array(records))
        names = field_names(type(first))
        if isinstance(first, tuple | list):
            columns = list(zip(*records, strict=True))
        elif names:
            columns = [tuple(getattr(record, name) for record in records) for name in names]
        else:
            columns, names = [tuple(records)], ("line" if isinstance(first, str) else "value",)
        numbered = [f"column_{position + 1}" for position in range(len(columns))]
        return pa.record_batch(list(map(pa.array, columns)), self.column_names or names or numbered)

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise if the content is not what the job began with."""

    def nearest_ends(self, offsets: Sequence[int]) -> list[int]:
        """The alignment of a source that cannot be split."""
        return [0 if 2 * offset < self.size else self.size for offset in offsets]


class Piece(NamedTuple):
    source: Source
    start: int
    end: int

    def records(self) -> Iterator[Batch[list[Any]]]:
        return self.source.records(self.start, self.end)

    def tables(self) -> Iterator[Batch[pa.RecordBatch]]:
        return self.source.tables(self.start, self.end)


def rows_of_tables(batches: Iterator[Batch[pa.RecordBatch]]) -> Iterator[Batch[list[Any]]]:
    """Each row as a dict."""
    for batch in batches:
        table = batch.records
        if len(set(table.schema.names)) < table.num_columns:
            raise JobError(
                f"two of the columns {table.schema.names} have one name, so a row as a dict would "
                "lose one. Leave them out with --input-columns, or use a BatchMapper"
            )
        rows = dict_rows(table.schema.names, list(map(from_arrow, table.columns)))
        for first in range(0, len(table), _ROWS_AT_ONCE):
            records = rows.slice(first, first + _ROWS_AT_ONCE).tolist()
            size = batch.size * len(records) // len(table)
            yield Batch(records, partial(_describe_from, batch, first), size)


def _describe_from(batch: Batch[Any], first: int, row: int) -> str:
    return batch.describe(first + row)


Split = Sequence[Piece]


def as_pieces(sources: Sequence[Source]) -> list[Piece]:
    return [Piece(source, 0, source.size) for source in sources]


def plan_splits(pieces: Sequence[Piece], maps: int) -> list[Split]:
    """Exactly `maps` splits of about equal size which, end to end, are the pieces in order."""
    total = sum(piece.end - piece.start for piece in pieces)
    targets = [total * number // maps for number in range(1, maps)]
    splits: list[list[Piece]] = [[] for _ in range(maps)]
    base = 0
    for source, start, end in pieces:
        first, last = bisect_right(targets, base), bisect_right(targets, base + end - start - 1)
        inside = [start + target - base for target in targets[first:last]]
        aligned = [min(max(cut, start), end) for cut in source.align(inside)] if inside else []
        for number, (begin, stop) in enumerate(pairwise([start, *aligned, end]), first):
            if stop > begin or not source.size:
                splits[number].append(Piece(source, begin, stop))
        base += end - start
    return list(splits)


def read_pieces(
    pieces: Sequence[Piece], meter: Meter, read: Callable[[Piece], Iterator[Batch[RecordsT]]]
) -> Iterator[Batch[RecordsT]]:
    """Read with `read`, keeping the task's counters, progress and input file up to date."""
    total, done = sum(piece.end - piece.start for piece in pieces) or 1, 0
    for piece in pieces:
        source, size = piece.source, piece.end - piece.start
        context.task().input_file = source.name
        source.check_unchanged()
        taken = 0
        for batch in meter.timed("read", read(piece)):
            meter.counters["MAP_INPUT_RECORDS"] += len(batch.records)
            yield batch
            taken += batch.size
            meter.fraction = (done + min(taken, size)) / total
        source.check_unchanged()
        done += size
        meter.counters["BYTES_READ"] += size if source.is_file else 0
