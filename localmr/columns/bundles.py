"""A column whose every row is a stretch of another column's values."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.column import concat

BYTES_PER_MEMBER = 16
"""What moving one value of a bundle takes, beside the value."""


def stretches(starts: Vector, counts: Vector) -> Vector:
    """The ranges of `counts` numbers from each of `starts`, end to end."""
    numbers = np.repeat(starts - arrow.bounds_of(counts)[:-1], counts)
    numbers += np.arange(len(numbers))
    return numbers


class Bundles(Column):
    """Row i holds the values from `bounds[i]` to `bounds[i + 1]`. No row is empty."""

    shape = None

    def __init__(self, values: Column, bounds: Vector, order: Vector | None = None) -> None:
        """With `order`, the values are meant in that order, and are copied only when taken."""
        self.values = values
        self.bounds = bounds
        self._order = order

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def records(self) -> int:
        return len(self.values)

    @property
    def content_bytes(self) -> int:
        return self.values.content_bytes

    @property
    def counts(self) -> Vector:
        return self.bounds[1:] - self.bounds[:-1]

    def take(self, rows: Vector) -> Bundles:
        starts = self.bounds.take(rows)
        counts = self.bounds[1:].take(rows) - starts
        members = stretches(starts, counts)
        members = members if self._order is None else self._order.take(members)
        return Bundles(self.values.take(members), arrow.bounds_of(counts))

    def slice(self, start: int, end: int) -> Bundles:
        bounds = self.bounds[start : end + 1]
        first, last = int(bounds[0]), int(bounds[-1])
        if self._order is not None:
            return Bundles(self.values.take(self._order[first:last]), bounds - first)
        return Bundles(self.values.slice(first, last), bounds - first)

    def tolist(self) -> list[Any]:
        values = self.slice(0, len(self)).values.tolist()
        return [values[start:end] for start, end in pairwise(self.bounds.tolist())]

    def row_bytes(self) -> Vector:
        sizes, mean = self.values.row_bytes(), self.values.nbytes // len(self.values)
        if isinstance(sizes, int) or sizes.max() <= 2 * mean + BYTES_PER_MEMBER:
            return self.counts * (mean + BYTES_PER_MEMBER)
        ordered = sizes if self._order is None else sizes.take(self._order)
        return np.add.reduceat(ordered + BYTES_PER_MEMBER, self.bounds[:-1])

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + BYTES_PER_MEMBER * len(self.values)


def concat_bundles(columns: Sequence[Column]) -> Bundles:
    """Each row of a plain column among them becomes a bundle of one."""
    values = [part.values if isinstance(part, Bundles) else part for part in columns]
    counts = [
        part.counts if isinstance(part, Bundles) else np.ones(len(part), np.int64)
        for part in columns
    ]
    return Bundles(concat(values), arrow.bounds_of(np.concatenate(counts)))
