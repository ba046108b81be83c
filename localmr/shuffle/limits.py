"""How one task's share of the memory budget becomes buffer and block sizes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.plan.ordering import Ordering
from localmr.shuffle.block import Block, sort_columns
from localmr.shuffle.sorting.flattening import needs_python, order_leaves

_SORT_ARRAYS_PER_ROW = 40
_PYTHON_OBJECTS_PER_ROW = 200
_PYTHON_BYTES_PER_BYTE = 3
_MERGES_PER_SHARE = 5
_LEAST_SPILL_BLOCK = 200 << 10
"""Below this, the work for each block costs more than a second pass over larger ones."""


@dataclass(frozen=True)
class Limits:
    """Sizes are weights: a record's bytes, plus what sorting it takes beside them."""

    buffer: int
    """What a map task holds before it spills. Sorting takes as much again."""
    block: int
    merge: int
    """The most that one block from each of the merged runs may come to."""
    fan_in: int
    compress: bool = False
    maps: int = 1

    @classmethod
    def within(
        cls,
        task_memory: int,
        buffer: int | None,
        fan_in: int,
        compress: bool = False,
        maps: int = 1,
    ) -> Limits:
        buffer = min(buffer or task_memory, int(task_memory * 0.36))
        block = min(task_memory // 128, buffer // 4, 2 << 20)
        return cls(buffer, max(64, block), task_memory // _MERGES_PER_SHARE, fan_in, compress, maps)

    @property
    def memory(self) -> int:
        """The task's whole share."""
        return self.merge * _MERGES_PER_SHARE

    def spill_block(self, spills: int) -> int:
        """Small enough for one pass to merge as many spills from every map, if that pays."""
        for_one_pass = int(0.9 * self.merge / (spills * self.maps))
        return min(self.block, for_one_pass) if for_one_pass > _LEAST_SPILL_BLOCK else self.block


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
