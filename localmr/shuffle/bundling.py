"""Neighbours with the very same key travel as one row: the key once, and a bundle of values.

Partitioning, the spill and the merge then work for each distinct key, and not for each record.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.bundles import BYTES_PER_MEMBER, Bundles, concat_bundles
from localmr.columns.column import Records, concat, concat_records, tuples
from localmr.columns.strings import Coded
from localmr.plan.context import note_fast_path
from localmr.plan.ordering import Ordering
from localmr.shuffle.block import KEY, VALUE, Block, sort_columns
from localmr.shuffle.groups import GroupedBlock
from localmr.shuffle.sorting.as_integers import with_codes
from localmr.shuffle.sorting.flattening import needs_python, order_leaves
from localmr.shuffle.sorting.rows import Sorted, identical_starts, tells_copies_apart

_LEAST_MEAN_BUNDLE = 6


def _bundles_of(block: Column) -> Bundles | None:
    values = block.fields[VALUE] if isinstance(block, Records) and block.fields[1:] else None
    return values if isinstance(values, Bundles) else None


def _heaviest_row(column: Column) -> int:
    if isinstance(column, Records):
        return sum(map(_heaviest_row, column.fields))
    if isinstance(column, Coded):
        column = column.distinct
    return int(np.max(column.row_bytes()))


def bundled(block: Block, rows: Sorted, ordering: Ordering, capacity: int) -> Block | None:
    """In sort order, with no bundle over `capacity` bytes. None if too few keys repeat."""
    keys, values, *derived = block.fields
    most = len(block) // _LEAST_MEAN_BUNDLE
    if np.count_nonzero(rows.starts) > most:
        return None
    group = order_leaves(sort_columns(block, ordering, ordering.group))
    if any(map(tells_copies_apart, filter(needs_python, group))):
        return None
    starts = identical_starts(keys, sort_columns(block, ordering, ordering.sort), rows)
    heaviest = _heaviest_row(keys) + _heaviest_row(values) + BYTES_PER_MEMBER
    starts[:: max(1, capacity // heaviest)] = True
    heads = np.flatnonzero(starts)
    if len(heads) > most:
        return None
    note_fast_path("bundles")
    firsts = rows.order.take(heads)
    keys, *derived = (column.take(firsts) for column in (keys, *derived))
    return tuples(keys, Bundles(values, np.append(heads, len(block)), rows.order), *derived)


def concat_blocks(blocks: Sequence[Block]) -> Block:
    if all(_bundles_of(block) is None for block in blocks):
        return concat_records(blocks)
    keys, values, *derived = zip(*(block.fields for block in blocks), strict=True)
    return tuples(concat(keys), concat_bundles(values), *map(concat, derived))


class _BundledChunk(GroupedBlock):
    """Its positions count records, as a plain chunk's do. Keys are repeated only on demand."""

    @property
    def _bundles(self) -> Bundles:
        return self.block.fields[VALUE]  # type: ignore[return-value]

    @property
    def size(self) -> int:
        return len(self._bundles.values)

    def rows_at(self, positions: Any) -> Any:
        return self._bundles.bounds.searchsorted(positions, "right") - 1

    def keys(self) -> Column:
        rows = np.repeat(np.arange(len(self.block)), self._bundles.counts)
        return with_codes(self.block.fields[KEY], always=True).take(rows)

    def values(self) -> Column:
        return self._bundles.values


def _opened(block: Block, starts: Vector) -> GroupedBlock:
    bundles = _bundles_of(block)
    if bundles is None:
        return GroupedBlock(block, starts)
    return _BundledChunk(block, bundles.bounds.take(starts))


def unbundled(chunks: Iterator[GroupedBlock], capacity: int) -> Iterator[GroupedBlock]:
    """Chunks of records, whose repeated keys come to about `capacity` bytes at most."""
    for block, starts, _ in chunks:
        bundles, ends = _bundles_of(block), [len(block)]
        if bundles is not None:
            shares = np.cumsum(bundles.counts * block.fields[KEY].row_bytes()) // capacity
            ends[:0] = (np.flatnonzero(np.diff(shares)) + 1).tolist()
        for start, end in pairwise([0, *ends]):
            inside = starts[starts.searchsorted(start) : starts.searchsorted(end)]
            yield _opened(block if len(ends) == 1 else block.slice(start, end), inside - start)


def rows_holding(block: Block, order: Vector, positions: Vector) -> Vector:
    """The rows with the records at these positions of the sort order."""
    return _opened(block, order[:0]).rows_at(positions) if _bundles_of(block) else order[positions]


def one_row_each(block: Any) -> Any:
    """A column with a row for each record: of a bundled block, its keys and values."""
    if _bundles_of(block) is None:
        return block
    chunk = _opened(block, np.empty(0, np.int64))
    return tuples(chunk.keys(), chunk.values())
