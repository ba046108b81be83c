"""Checks that a job's grouping agrees with its order and with its partitions.

Both look only at group heads: the first key of each group, with its partition as the value.
"""

from __future__ import annotations

import contextlib
import functools
import math
import random
from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from localmr.columns.column import Constant, Numbers, concat_records, tuples
from localmr.columns.scalars import INT
from localmr.errors import JobError, brief
from localmr.keys.natural import Comparator
from localmr.plan.ordering import Ordering
from localmr.shuffle.block import FIRST_DERIVED, KEY, VALUE, Block, Run, sort_columns
from localmr.shuffle.groups import GroupedBlock, group_changes, without_values
from localmr.shuffle.sorting.comparators import compare, differences

_SHARE_OF_CALLS = 0.03
"""A comparator is asked about this many pairs for each record, or else `_LEAST_CALLS` in all."""
_LEAST_CALLS = 20_000
_FIRST_GROUPS = 128
_SAMPLE_BYTES = 4 << 20


def group_heads(chunk: GroupedBlock, partition: int) -> Block:
    heads = without_values(chunk.block).take(chunk.starts).fields
    return tuples(heads[KEY], Constant(INT, partition, len(chunk.starts)), *heads[FIRST_DERIVED:])


def _affordable_calls(records: int) -> int:
    return max(_LEAST_CALLS, int(_SHARE_OF_CALLS * records))


def refuse_split_groups(heads: Run, ordering: Ordering, groups: int) -> Run:
    """Passes on all partitions' merged heads, in which those of a split group are neighbours."""
    by_comparator = any(term.comparator for term in ordering.group)
    stride = math.ceil(groups / _affordable_calls(groups)) if by_comparator else 1
    last: list[Block] = []
    for block in heads:
        joined = concat_records([*last, block])
        partitions = joined.fields[VALUE]
        assert isinstance(partitions, Numbers)
        lefts = np.flatnonzero(np.diff(partitions.values))[::stride]
        if stride > 1 and len(lefts):
            pairs = joined.take(np.stack([lefts, lefts + 1], axis=1).ravel())
            lefts = lefts[~group_changes(pairs, ordering)[::2]]
        elif len(lefts):
            lefts = lefts[~group_changes(joined, ordering)[lefts]]
        for row in lefts[:1].tolist():
            (a, first, *_), (b, second, *_) = joined.slice(row, row + 2).tolist()
            raise JobError(
                f"one group is split between reducers: the key {brief(a)} went to partition "
                f"{first} and {brief(b)} to partition {second}. "
                "Partition by what defines the group, and by nothing else."
            )
        last = [block.take(np.array([len(block) - 1]))]
        yield block


class RecurrenceCheck:
    """Looks for two heads that the grouping comparator calls equal, in a sample of all of them."""

    def __init__(self, ordering: Ordering, records: int) -> None:
        self._ordering = ordering
        self._comparator = ordering.group[0].comparator
        self._calls = _affordable_calls(records)
        self._chance = random.Random(0)
        self._first: list[Block] = []
        self._later: list[Block] = []
        self._rate = 1.0
        """Each head after the first few is in the sample with this probability."""

    def _thinned(self, heads: Block, rate: float) -> Block:
        draws = np.frombuffer(self._chance.randbytes(4 * len(heads)), np.uint32)
        return heads.take(np.flatnonzero(draws < rate * 2**32))

    def add(self, heads: Block) -> None:
        room = _FIRST_GROUPS - sum(map(len, self._first))
        if room > 0 and sum(block.nbytes for block in self._first) < _SAMPLE_BYTES:
            self._first.append(heads.slice(0, room))
            self._refuse_among(concat_records(self._first), exhaustively=True)
            heads = heads.slice(room, len(heads))
        if len(heads) and len(heads := self._thinned(heads, self._rate)):
            sample = concat_records([*self._later, heads])
            while len(sample) > self._calls // 2 or sample.nbytes > _SAMPLE_BYTES:
                sample, self._rate = self._thinned(sample, 0.5), self._rate / 2
            self._later = [sample] if len(sample) else []

    def finish(self) -> None:
        if self._later:
            self._refuse_among(concat_records(self._first + self._later), exhaustively=False)

    def _suspects(self, values: list[Any]) -> list[tuple[int, int]]:
        """Pairs of positions to ask about, the earlier first."""
        comparator, count = self._comparator, len(values)
        assert comparator is not None
        # It was promised only neighbours, the earlier first, so it may fail on other pairs.
        with contextlib.suppress(Exception):
            if _gives_signs(comparator, values):  # Then sorting brings equal heads together.
                keys = list(map(functools.cmp_to_key(comparator), values))
                order = sorted(range(count), key=keys.__getitem__)
                return [(min(pair), max(pair)) for pair in pairwise(order)]
        if count * count <= 2 * self._calls:
            return list(combinations(range(count), 2))
        draws = np.frombuffer(self._chance.randbytes(8 * self._calls), np.uint32) % count
        return list(zip(*np.sort(draws.reshape(2, -1), axis=0).tolist(), strict=True))

    def _refuse_among(self, heads: Block, exhaustively: bool) -> None:
        if not len(heads):
            return
        values = sort_columns(heads, self._ordering, self._ordering.group)[0].column.tolist()
        key = heads.fields[KEY].item
        if compare(values[0], values[0], self._comparator) != 0:
            raise JobError(
                f"the grouping comparator calls the key {brief(key(0))} different from itself; "
                "it must return 0 for two keys of one group"
            )
        if exhaustively:  # Only the pairs that the newest block adds.
            newest = range(len(values) - len(self._first[-1]), len(values))
            pairs = [(earlier, later) for later in newest for earlier in range(later)]
        else:
            pairs = self._suspects(values)
        # Neighbours are left out: to compare them is what began the later group.
        pairs = [(earlier, later) for earlier, later in pairs if later - earlier > 1]
        lefts, rights = ([values[pair[side]] for pair in pairs] for side in (0, 1))
        apart = differences(lefts, rights, self._comparator)
        if not all(apart):
            earlier, later = pairs[apart.index(False)]
            raise JobError(
                f"the group of {brief(key(earlier))} comes back at {brief(key(later))}, after "
                "other groups: the sort order must keep together the keys that the grouping "
                "comparator calls equal"
            )

    def watch(self, chunks: Iterator[GroupedBlock]) -> Iterator[GroupedBlock]:
        for chunk in chunks:
            self.add(group_heads(chunk, 0))
            yield chunk
        self.finish()


def _gives_signs(comparator: Comparator, values: list[Any]) -> bool:
    return any(min(comparator(a, b), comparator(b, a)) < 0 for a, b in pairwise(values[:8]))
