"""Cheap checks that a job's grouping agrees with its order and with its partitions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from localmr.columns.column import concat_records
from localmr.errors import JobError, brief
from localmr.ordering import Ordering
from localmr.shuffle.block import KEY, Block, sort_columns
from localmr.shuffle.compare import compare, differences
from localmr.shuffle.groups import Chunk, group_changes, without_values
from localmr.shuffle.sort import sort_rows

_REMEMBERED_GROUPS = 128
_LATER_GROUPS_PER_CHUNK = 2
_SAMPLED_GROUPS = 2000
_SAMPLED_BYTES = 256 << 10


def refuse_recurring_groups(chunks: Iterator[Chunk], ordering: Ordering) -> Iterator[Chunk]:
    """Compare new groups with earlier ones: all of the first groups, then a few in each chunk."""
    comparator = ordering.group[0].comparator
    seen: list[object] = []
    seen_keys: list[object] = []
    seen_bytes = 0
    for chunk in chunks:
        room = _REMEMBERED_GROUPS - len(seen) if seen_bytes < _SAMPLED_BYTES else 0
        firsts = without_values(chunk.block).take(
            chunk.starts[: max(room, _LATER_GROUPS_PER_CHUNK)]
        )
        seen_bytes += firsts.nbytes
        values = sort_columns(firsts, ordering, ordering.group)[0].column.tolist()
        for value, key in zip(values, firsts.fields[KEY].tolist(), strict=True):
            if not seen and compare(value, value, comparator) != 0:
                raise JobError(
                    f"the grouping comparator calls the key {brief(key)} different from itself; "
                    "it must return 0 for two keys of one group"
                )
            # The group just before is left out: comparing with it is what began this one.
            earlier = seen[:-1]
            apart = differences(earlier, [value] * len(earlier), comparator)
            if not all(apart):
                raise JobError(
                    f"the group of {brief(seen_keys[apart.index(False)])} comes back at "
                    f"{brief(key)}, after other groups: the sort order must keep together "
                    "the keys that the grouping comparator calls equal"
                )
            if room > 0:
                seen.append(value)
                seen_keys.append(key)
                room -= 1
        yield chunk


class FirstGroups:
    """The first key of each of a partition's first groups."""

    def __init__(self, partitions: int) -> None:
        self._blocks: list[Block] = []
        self._room = _SAMPLED_GROUPS
        self._bytes_left = min(_SAMPLED_BYTES, 32 * _SAMPLED_BYTES // partitions)

    def watch(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            if self._room > 0 and self._bytes_left > 0 and len(chunk.starts):
                keys = without_values(chunk.block)
                affordable = self._bytes_left * len(keys) // keys.nbytes + 1
                firsts = keys.take(chunk.starts[: min(self._room, affordable)])
                self._blocks.append(firsts)
                self._room -= len(firsts)
                self._bytes_left -= firsts.nbytes
            yield chunk

    def block(self) -> Block | None:
        return concat_records(self._blocks) if self._blocks else None


def refuse_split_groups(first_groups: Sequence[tuple[int, Block]], ordering: Ordering) -> None:
    """Fail if one group is among the first groups of two partitions."""
    if len(first_groups) < 2:
        return
    joined = concat_records([block for _, block in first_groups])
    owners = np.concatenate([np.full(len(block), number) for number, block in first_groups])
    order = sort_rows(sort_columns(joined, ordering, ordering.sort), merging=True).order
    joined, owners = joined.take(order), owners[order]
    split = np.flatnonzero(~group_changes(joined, ordering) & (owners[1:] != owners[:-1]))
    if len(split):
        row = int(split[0])
        a, b = joined.fields[KEY].slice(row, row + 2).tolist()
        raise JobError(
            f"one group is split between reducers: the key {brief(a)} went to partition "
            f"{owners[row]} and {brief(b)} to partition {owners[row + 1]}. "
            "Partition by what defines the group, and by nothing else."
        )
