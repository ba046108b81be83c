"""The laws that an order, a grouping and a partitioning must obey, tested on real keys."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence

import numpy as np

from localmr.columns.arrow import Vector
from localmr.errors import brief
from localmr.plan.ordering import Ordering, Term
from localmr.shuffle.block import KEY, Block, sort_columns
from localmr.shuffle.groups import group_changes
from localmr.shuffle.partition import partitions_of
from localmr.shuffle.sorting.comparators import compare
from localmr.shuffle.sorting.flattening import needs_python, order_leaves
from localmr.shuffle.sorting.rows import distinct, sort_rows

_RUNS, _RUN_LENGTH, _SCATTERED = 8, 10, 70


def _sample(ordered: Block) -> Block:
    """Keys from all over, and runs of neighbours, where comparators most often go wrong."""
    chance, count = random.Random(0), len(ordered)
    rows = set(
        chance.sample(range(count), min(count, 2 * _SCATTERED if count <= 150 else _SCATTERED))
    )
    for start in chance.choices(range(count), k=_RUNS):
        rows.update(range(start, min(count, start + _RUN_LENGTH)))
    return ordered.take(np.array(sorted(rows)))


def _signs(block: Block, ordering: Ordering, terms: Sequence[Term]) -> Vector:
    """Every key against every key."""
    signs = np.zeros((len(block), len(block)), np.int8)
    for column, descending, comparator in sort_columns(block, ordering, terms):
        values = column.tolist()
        for a, b in np.argwhere(signs == 0).tolist():
            answer = compare(values[a], values[b], comparator)
            if comparator is None and answer > 0 and compare(values[b], values[a]) == 0:
                answer = 0
            signs[a, b] = (int(answer > 0) - int(answer < 0)) * (-1 if descending else 1)
    return signs


def _sort_laws(sample: Block, ordering: Ordering, keys: list[str]) -> Iterator[str]:
    signs = _signs(sample, ordering, ordering.sort)

    def claim(a: int, b: int) -> str:
        return f"{keys[a]} {'=><'[signs[a, b]]} {keys[b]}"

    for a, b in np.argwhere(signs != -signs.T)[:1]:
        opposite = "a key must equal itself" if a == b else f"also that {claim(b, a)}"
        yield f"The sort comparator is not consistent: it says that {claim(a, b)}, but {opposite}."
        return
    up_to = (signs <= 0).astype(np.int32)
    for a, c in np.argwhere((up_to @ up_to > 0) & (signs > 0))[:1]:
        b = int(np.flatnonzero(up_to[a] & up_to[:, c])[0])
        yield (
            f"The sort comparator is not transitive: {claim(a, b)} and {claim(b, c)}, "
            f"yet {claim(a, c)}."
        )


def _grouping_laws(sample: Block, ordering: Ordering, keys: list[str]) -> Iterator[str]:
    same = np.triu(_signs(sample, ordering, ordering.group) == 0)
    for a, c in np.argwhere(same):
        for b in np.flatnonzero(~same[a, a:c])[:1] + a:
            yield (
                f"A group is not contiguous: {keys[a]} and {keys[c]} are one group, but "
                f"{keys[b]} sorts between them. Sort first by what defines the group."
            )
            return


def _partition_law(ordered: Block, ordering: Ordering, counts: Sequence[int]) -> Iterator[str]:
    together = ~group_changes(ordered, ordering)
    for reduces in counts:
        partitions = partitions_of(ordered, ordering, reduces)
        if partitions is None:
            continue
        for row in np.flatnonzero(together & (partitions[1:] != partitions[:-1]))[:1].tolist():
            a, b = map(brief, ordered.fields[KEY].slice(row, row + 2).tolist())
            yield (
                f"The partitioner splits a group: with {reduces} reducers, {a} goes to partition "
                f"{partitions[row]} and {b} to partition {partitions[row + 1]}. "
                "Partition by what defines the group, and by nothing else."
            )
            return


def broken_laws(block: Block, ordering: Ordering, reducer_counts: Sequence[int]) -> Iterator[str]:
    unique = block.take(np.sort(distinct(block.fields[KEY])[0]))
    columns = sort_columns(unique, ordering, ordering.sort)
    ordered = unique.take(sort_rows(columns).order)
    sample = _sample(ordered)
    keys = list(map(brief, sample.fields[KEY].tolist()))
    if any(map(needs_python, order_leaves(columns))):
        yield from _sort_laws(sample, ordering, keys)
    if ordering.groups_may_recur:
        yield from _grouping_laws(sample, ordering, keys)
    if ordering.may_split_groups:
        yield from _partition_law(ordered, ordering, reducer_counts)
