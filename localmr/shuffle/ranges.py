"""Partitions as ranges of the sort order.

Maps spill whole sorted runs with a sample of their keys. The cuts are chosen from the samples
afterwards. As a line belongs to the split where it begins, a group belongs to the range that
holds its first record, so no cut can divide a group however it is defined.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from localmr.columns.arrow import Vector
from localmr.columns.column import Numbers, Records, concat_records, tuples
from localmr.columns.scalars import INT
from localmr.plan.ordering import Ordering
from localmr.shuffle.block import FIRST_DERIVED, KEY, VALUE, Block, sort_columns
from localmr.shuffle.bundling import rows_holding
from localmr.shuffle.groups import GroupedBlock, group_changes
from localmr.shuffle.search import SortedBlock, SortKey
from localmr.shuffle.sorting.rows import sort_rows
from localmr.shuffle.spill import Segment

_SAMPLE_BYTES = 128 << 10
_RECORDS, _BLOCK_OFFSET, _BLOCK_ROW, _BLOCK_CONTENT = range(4)


class BlockStart(NamedTuple):
    offset: int
    records: int
    content: int
    """Like `records`, of the spill's earlier blocks: their values' `content_bytes`."""


def sample_keys(block: Block, order: Vector, starts: list[BlockStart], reduces: int) -> Block:
    """Evenly spaced keys.

    Each one's value is the records that it stands for, and then its block's start.
    """
    kept = [block.fields[KEY], *block.fields[FIRST_DERIVED:]]
    affordable = _SAMPLE_BYTES * len(block) // sum(column.nbytes for column in kept)
    count = max(1, min(block.records, affordable, max(256, 32 * reduces)))
    ends = np.arange(1, count + 1) * block.records // count
    places = np.array(starts).T
    holders = np.searchsorted(places[1], ends - 1, side="right") - 1
    fields = np.diff(ends, prepend=0), *places[:, holders]
    values = tuples(*(Numbers(INT, field) for field in fields))
    rows = rows_holding(block, order, ends - 1)
    keys, *derived = (column.take(rows) for column in kept)
    return tuples(keys, values, *derived)


def _sample_values(sample: Block, field: int) -> Vector:
    values = sample.fields[VALUE]
    assert isinstance(values, Records)
    column = values.fields[field]
    assert isinstance(column, Numbers)
    return column.values


def choose_cuts(samples: Sequence[Block], ordering: Ordering, reduces: int) -> Block:
    """The last key of every partition but the last."""
    joined = concat_records(samples)
    ordered = joined.take(sort_rows(sort_columns(joined, ordering, ordering.sort)).order)
    group_ends = np.append(np.flatnonzero(group_changes(ordered, ordering)), len(ordered) - 1)
    reached = np.cumsum(_sample_values(ordered, _RECORDS))[group_ends]
    cuts: list[int] = []
    for remaining in range(reduces, 1, -1):
        # Sharing out only what is left keeps one huge group from emptying several partitions.
        first = cuts[-1] + 1 if cuts else 0
        taken = reached[cuts[-1]] if cuts else 0
        target = taken + (reached[-1] - taken) / remaining
        cut = int(np.searchsorted(reached, target))
        if cut > first and target - reached[cut - 1] < reached[cut] - target:
            cut -= 1
        cuts.append(cut)
    return ordered.take(group_ends[cuts])


class KeyRange:
    """The records after one cut, up to and including the next."""

    def __init__(self, cuts: Block, ordering: Ordering, partition: int) -> None:
        keys = SortedBlock(cuts, ordering)
        self._ordering = ordering
        self._passed = 0
        self._low: SortKey | None = keys.key(partition - 1) if partition else None
        self._high: SortKey | None = keys.key(partition) if partition < len(cuts) else None

    def _first_sample_beyond(self, sample: Block) -> int:
        """Beyond the last group that begins in this range, if the order tells where that ends."""
        ordering, terms = self._ordering, len(self._ordering.group)
        if self._high is None or ordering.groups_may_recur:
            return len(sample)
        terms = terms if ordering.sort[:terms] == ordering.group else len(ordering.sort)
        return SortedBlock(sample, ordering, terms).search(self._high[:terms], after_ties=True)

    def trim(self, segment: Segment, sample: Block) -> Segment:
        """Leave out the blocks outside this range, but not the last record before it."""
        keys = SortedBlock(sample, self._ordering)
        before = 0 if self._low is None else keys.search(self._low, after_ties=True)
        offsets = [segment.offset, *_sample_values(sample, _BLOCK_OFFSET).tolist(), segment.end]
        rows = [0, *_sample_values(sample, _BLOCK_ROW).tolist(), segment.records]
        self._passed += int(_sample_values(sample, _BLOCK_CONTENT)[before - 1]) if before else 0
        last_needed = offsets[max(before, self._first_sample_beyond(sample)) + 1]
        after = min(bisect_right(offsets, last_needed), len(offsets) - 1)
        return segment._replace(
            offset=offsets[before],
            length=offsets[after] - offsets[before],
            records=rows[after] - rows[before],
        )

    def own_groups(self, chunks: Iterator[GroupedBlock]) -> tuple[int, Iterator[GroupedBlock]]:
        """The `content_bytes` of all values before this range, and the groups that begin in it."""
        owned = self._owned(chunks)
        first = list(islice(owned, 1))
        return self._passed, chain(iter(first), owned)

    def _owned(self, chunks: Iterator[GroupedBlock]) -> Iterator[GroupedBlock]:
        low = self._low
        for block, starts, _ in chunks:
            keys = SortedBlock(block, self._ordering)
            size = len(block)
            beyond = size if self._high is None else keys.search(self._high, after_ties=True)
            begin = 0
            if low is not None:
                starts = starts[starts >= keys.search(low, after_ties=True)]
                if not len(starts) or starts[0] >= beyond:
                    if beyond < size:
                        return
                    self._passed += block.fields[VALUE].content_bytes
                    continue
                begin, low = int(starts[0]), None
                self._passed += block.fields[VALUE].slice(0, begin).content_bytes
            end = int(starts[starts >= beyond].min(initial=size))
            if end > begin:
                yield GroupedBlock(block.slice(begin, end), starts[starts < end] - begin)
            if end < size:
                return
