"""What records weigh in memory, and how to cut a block into pieces of a given weight."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.plan.ordering import Ordering
from localmr.shuffle.block import Block, sort_columns
from localmr.shuffle.sorting.flattening import needs_python, order_leaves

_SORT_ARRAYS_PER_ROW = 40
_PYTHON_OBJECTS_PER_ROW = 200
_PYTHON_BYTES_PER_BYTE = 3


def _python_columns(block: Block, ordering: Ordering) -> list[Column]:
    leaves = order_leaves(sort_columns(block, ordering, ordering.sort))
    return [leaf.column for leaf in leaves if needs_python(leaf)]


def weight(block: Block, ordering: Ordering) -> int:
    objects = sum(
        _PYTHON_OBJECTS_PER_ROW * len(column) + _PYTHON_BYTES_PER_BYTE * column.nbytes
        for column in _python_columns(block, ordering)
    )
    return _SORT_ARRAYS_PER_ROW * len(block) + block.nbytes + objects


class Slicer:
    """Cuts lists of a block's rows into pieces that weigh about `capacity` each."""

    def __init__(self, block: Block, ordering: Ordering, capacity: int) -> None:
        self._block = block
        self._row_bytes = np.broadcast_to(block.row_bytes(), len(block))
        mean = block.nbytes / len(block)
        self._rows = max(1, capacity * len(block) // weight(block, ordering))
        self._even = self._row_bytes.max() <= 2 * mean + _SORT_ARRAYS_PER_ROW
        self._bytes = math.ceil(self._rows * mean)

    def pieces(self, rows: Vector) -> Iterator[Vector]:
        for start in range(0, len(rows), self._rows):
            piece = rows[start : start + self._rows]
            total = None if self._even else np.cumsum(self._row_bytes[piece])
            if total is None or total[-1] < 1.5 * self._bytes:
                yield piece
            else:
                ends = np.searchsorted(total, np.arange(self._bytes, total[-1], self._bytes)) + 1
                yield from filter(len, np.split(piece, np.unique(ends)))

    def blocks(self, rows: Vector) -> Iterator[Block]:
        for piece in self.pieces(rows):
            first, last = int(piece[0]), int(piece[-1])
            in_order = last - first == len(piece) - 1 and (piece[1:] > piece[:-1]).all()
            yield self._block.slice(first, last + 1) if in_order else self._block.take(piece)
