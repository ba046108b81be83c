"""Sorting a table as a program on the one shuffle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.bundles import stretches
from localmr.columns.column import Records, nones, tuples
from localmr.errors import JobError
from localmr.formats.splits import Split, read_pieces
from localmr.plan.memory import Limits
from localmr.plan.meter import Meter
from localmr.plan.ordering import Ordering, Term
from localmr.shuffle.block import KEY, VALUE
from localmr.shuffle.buffer import Combine
from localmr.shuffle.groups import GroupedBlock, group_changes, rejoined
from localmr.sort.keys import Key, Misfit
from localmr.sort.options import TableOptions
from localmr.sort.table import Table


def _reversals(key: Key) -> list[bool]:
    """A key of the table's own making is a flag for the missing values, and then the values."""
    return key.reversals if isinstance(key, Key) else [False, key.request.descending]


@dataclass(frozen=True)
class SortProgram:
    table: Table
    keys: Sequence[Key]
    group_keys: int
    """How many of the first keys make the group."""
    top: int | None
    unique: bool

    @classmethod
    def of(cls, table: Table, group_keys: int, options: TableOptions) -> SortProgram:
        table.requests = [
            request._replace(grouping=number < group_keys)
            for number, request in enumerate(table.requests)
        ]
        numbers = range(len(table.requests))
        keys = [table.key(number, options.decimal, options.date_order) for number in numbers]
        return cls(table, keys, group_keys, options.top, options.unique)

    @property
    def drops_rows(self) -> bool:
        return self.top is not None or self.unique

    @property
    def combines(self) -> bool:
        return self.top is not None

    @property
    def ordering(self) -> Ordering:
        reversals = [down for key in self.keys for down in _reversals(key)]
        terms = tuple(Term(number, down) for number, down in enumerate(reversals))
        return Ordering(terms, terms[: self._group_columns] if self.top else terms, partition=None)

    @property
    def _group_columns(self) -> int:
        return sum(len(_reversals(key)) for key in self.keys[: self.group_keys])

    def map(self, split: Split, meter: Meter, limits: Limits, *, pairs: bool) -> Iterator[Column]:
        read = partial(self.table.read, step=limits.table_read)
        for batch in read_pieces(split, meter, read):
            rows = batch.records
            try:
                columns = [
                    key.columns(cells) for key, cells in zip(self.keys, rows.cells, strict=True)
                ]
            except Misfit as misfit:
                raise JobError(f"{batch.describe(misfit.row)}: {misfit.problem}") from None
            yield tuples(tuples(*(column for some in columns for column in some)), rows.whole)

    def _best(self, starts: Vector, count: int, seen: int) -> Vector:
        """Which of `count` sorted rows win, if the group before the first start has had `seen`."""
        assert self.top is not None
        firsts = np.append(0, starts)
        ends = np.minimum(np.append(-seen, starts) + self.top, np.append(starts, count))
        return stretches(firsts, np.maximum(ends - firsts, 0))

    def _drop_losers(self, chunks: Iterator[GroupedBlock]) -> Iterator[Records]:
        """A group can begin only where a key does."""
        block, heads, order = rejoined(chunks)
        keys = block.fields[KEY]
        assert isinstance(keys, Records) and order is not None
        groups = tuples(*keys.fields[: self._group_columns], nones(len(keys)))
        begins = group_changes(tuples(groups.take(order.take(heads))), self.ordering)
        starts = heads[1:][begins]
        if self.unique:
            from localmr.sort.unique import first_copies

            kept = first_copies(block.fields[VALUE].take(order))
            order, starts = order.take(kept), kept.searchsorted(starts)
        yield block.take(order.take(self._best(starts, len(order), 0)))

    @contextmanager
    def combiner(self, meter: Meter, limits: Limits) -> Iterator[Combine | None]:
        yield self._drop_losers if self.top else None

    def reduce(
        self, chunks: Iterator[GroupedBlock], meter: Meter, limits: Limits
    ) -> Iterator[Column]:
        seen = 0
        sorted_rows: Iterator[tuple[Column, Vector]]
        if self.unique:
            from localmr.sort.unique import without_repeats

            sorted_rows = without_repeats(chunks, limits.unique_rows)
        else:
            sorted_rows = ((chunk.values(), chunk.starts) for chunk in chunks)
        for rows, starts in sorted_rows:
            if self.top is not None:
                count, rows = len(rows), rows.take(self._best(starts, len(rows), seen))
                seen = count - (int(starts[-1]) if len(starts) else -seen)
            if len(rows):
                yield rows
