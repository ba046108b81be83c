"""Finds a key's place in a sorted block."""

from __future__ import annotations

from bisect import bisect_left
from typing import Any

from localmr.plan.ordering import Ordering
from localmr.shuffle.block import Block, sort_columns
from localmr.shuffle.sorting.comparators import compare_row

SortKey = list[Any]
"""A record's value for each term of the sort order."""


class SortedBlock:
    def __init__(self, block: Block, ordering: Ordering, terms: int | None = None) -> None:
        """With `terms`, only that many of the order's first terms count."""
        self.block = block
        self._columns = sort_columns(block, ordering, ordering.sort[:terms])

    def key(self, row: int) -> SortKey:
        return [part.column.item(row) for part in self._columns]

    def compare(self, row: int, key: SortKey) -> Any:
        return compare_row(self._columns, row, key)

    def search(self, key: SortKey, *, after_ties: bool, start: int = 0) -> int:
        """The first row from `start` on that is not before `key`."""

        def reached(row: int) -> bool:
            sign = self.compare(row, key)
            return bool(sign > 0 if after_ties else sign >= 0)

        end = len(self.block)
        if start == end or reached(start):
            return start
        if not reached(end - 1):
            return end
        return bisect_left(range(end), True, start + 1, end - 1, key=reached)
