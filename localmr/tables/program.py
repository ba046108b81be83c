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
from localmr.meter import Meter
from localmr.ordering import Ordering, Term
from localmr.shuffle.block import KEY
from localmr.shuffle.buffer import Combine
from localmr.shuffle.groups import Chunk, group_changes, rejoined
from localmr.shuffle.limits import Limits
from localmr.tables.keys import Key, Misfit
from localmr.tables.options import TableOptions
from localmr.tables.table import Table


@dataclass(frozen=True)
class SortProgram:
    table: Table
    keys: Sequence[Key]
    group_keys: int
    """How many of the first keys make the group."""
    top: int | None

    @classmethod
    def of(cls, table: Table, group_keys: int, options: TableOptions) -> SortProgram:
        numbers = range(len(table.requests))
        keys = [table.key(number, options.decimal, options.date_order) for number in numbers]
        return cls(table, keys, group_keys, options.top)

    @property
    def drops_rows(self) -> bool:
        return self.top is not None

    @property
    def combines(self) -> bool:
        return self.top is not None

    @property
    def ordering(self) -> Ordering:
        terms = []
        for number, key in enumerate(self.keys):
            still_to_reverse = key.request.descending and key.kind not in ("num", "date")
            terms += [Term(2 * number), Term(2 * number + 1, still_to_reverse)]
        if not self.top:
            return Ordering(tuple(terms), tuple(terms), partition=None)
        return Ordering(tuple(terms), tuple(terms[: 2 * self.group_keys]), partition=None)

    def map(self, split: Split, meter: Meter, limits: Limits, *, pairs: bool) -> Iterator[Column]:
        read = partial(self.table.read, step=max(64, min(1 << 20, limits.buffer // 16)))
        for batch in read_pieces(split, meter, read):
            rows = batch.records
            try:
                columns = [
                    key.columns(cells) for key, cells in zip(self.keys, rows.cells, strict=True)
                ]
            except Misfit as misfit:
                raise JobError(f"{batch.describe(misfit.row)}: {misfit.problem}") from None
            yield tuples(tuples(*(column for pair in columns for column in pair)), rows.whole)

    def _best(self, starts: Vector, count: int, seen: int) -> Vector:
        """Which of `count` sorted rows win, if the group before the first start has had `seen`."""
        assert self.top is not None
        firsts = np.append(0, starts)
        ends = np.minimum(np.append(-seen, starts) + self.top, np.append(starts, count))
        return stretches(firsts, np.maximum(ends - firsts, 0))

    def _drop_losers(self, chunks: Iterator[Chunk]) -> Iterator[Records]:
        """A group can begin only where a key does."""
        block, heads, order = rejoined(chunks)
        keys = block.fields[KEY]
        assert isinstance(keys, Records) and order is not None
        groups = tuples(*keys.fields[: 2 * self.group_keys], nones(len(keys)))
        begins = group_changes(tuples(groups.take(order.take(heads))), self.ordering)
        yield block.take(order.take(self._best(heads[1:][begins], len(order), 0)))

    @contextmanager
    def combiner(self, meter: Meter, limits: Limits) -> Iterator[Combine | None]:
        yield self._drop_losers if self.top else None

    def reduce(self, chunks: Iterator[Chunk], meter: Meter, limits: Limits) -> Iterator[Column]:
        seen = 0
        for chunk in chunks:
            rows, starts = chunk.values(), chunk.starts
            if self.top is not None:
                rows = rows.take(self._best(starts, chunk.size, seen))
                seen = chunk.size - (int(starts[-1]) if len(starts) else -seen)
            if len(rows):
                yield rows
