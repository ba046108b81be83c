"""The commonest combiner, `yield key, sum(values)`, on whole columns of integers."""

from __future__ import annotations

import numpy as np

from localmr.columns.column import Constant, Numbers, Records, tuples
from localmr.columns.scalars import INT
from localmr.shuffle.block import VALUE
from localmr.shuffle.groups import GroupedBlock


def can_sum(chunk: GroupedBlock) -> bool:
    """Are the values of its whole block integers whose sums cannot overflow?"""
    values = chunk.block.fields[VALUE]
    if not isinstance(values, Numbers) or values.shape is not INT:
        return False
    numbers = values.values[:1] if isinstance(values, Constant) else values.values
    return max(int(numbers.max()), -int(numbers.min())) * len(values) < 2**63


def sums(chunk: GroupedBlock) -> Records:
    """Of a chunk that holds whole groups."""
    values = chunk.values()
    assert isinstance(values, Numbers)
    if isinstance(values, Constant):
        totals = np.diff(chunk.starts, append=chunk.size) * values.values[0]
    else:
        totals = np.add.reduceat(values.values, chunk.starts)
    return tuples(chunk.keys_at(chunk.starts), Numbers(INT, totals))
