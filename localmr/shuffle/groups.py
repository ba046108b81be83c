"""Marks where each group begins in a sorted run, by comparing neighbours."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.column import concat_records, nones, tuples
from localmr.plan.ordering import Ordering
from localmr.shuffle.block import FIRST_DERIVED, KEY, VALUE, Block, Run, sort_columns
from localmr.shuffle.sorting.rows import changes


class GroupedBlock(NamedTuple):
    """Consecutive sorted records. Those before the first start belong to an earlier group."""

    block: Block
    starts: Vector
    rows: Vector | None = None
    """If given, the records are these rows of `block`, which need then never be copied whole."""

    @property
    def size(self) -> int:
        return len(self.block if self.rows is None else self.rows)

    def rows_at(self, positions: Any) -> Any:
        return positions if self.rows is None else self.rows[positions]

    def keys_at(self, positions: Vector) -> Column:
        return self.block.fields[KEY].take(self.rows_at(positions))

    def key(self, position: int) -> Any:
        return self.block.fields[KEY].item(self.rows_at(position))

    def _column(self, field: int) -> Column:
        column = self.block.fields[field]
        return column if self.rows is None else column.take(self.rows)

    def keys(self) -> Column:
        return self._column(KEY)

    def values(self) -> Column:
        return self._column(VALUE)


def rejoined(chunks: Iterable[GroupedBlock]) -> GroupedBlock:
    """As one, the chunks that a combiner gets: they are consecutive rows of one block."""
    starts, rows, size = [], [], 0
    for chunk in chunks:
        assert chunk.rows is not None
        starts.append(chunk.starts + size)
        rows.append(chunk.rows)
        size += chunk.size
    return GroupedBlock(chunk.block, np.concatenate(starts), np.concatenate(rows))


def group_changes(block: Block, ordering: Ordering) -> Vector:
    if not ordering.group:
        return np.zeros(len(block) - 1, np.bool_)
    return changes(sort_columns(block, ordering, ordering.group))


def without_values(block: Block) -> Block:
    return tuples(block.fields[KEY], nones(len(block)), *block.fields[FIRST_DERIVED:])


def _key_of(block: Block, row: int) -> Block:
    return without_values(block).take(np.array([row]))


def find_groups(run: Run, ordering: Ordering) -> Iterator[GroupedBlock]:
    previous = None
    for block in run:
        begins = np.ones(len(block), np.bool_)
        begins[1:] = group_changes(block, ordering)
        if previous is not None:
            begins[:1] = group_changes(concat_records([previous, _key_of(block, 0)]), ordering)
        previous = _key_of(block, len(block) - 1)
        yield GroupedBlock(block, np.flatnonzero(begins))
