"""Columns in the making: a list for each field of each shape of value."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from localmr.columns.base import Column
from localmr.columns.column import Records, mix, nones, scalar_column
from localmr.columns.layouts import Layout, layout_of, splitter
from localmr.columns.pickling import freeze
from localmr.columns.scalars import BYTES, KINDS_BY_TYPE, PICKLE
from localmr.columns.strings import Strings

MAX_DEPTH = 5
MAX_LAYOUTS = 6
_EQUAL_MEANS_SAME = (str, int, bytes)

Known = list[tuple[list[Any], Callable[[], Column]]]
"""Lists of one type of value, each with a cheap way to its column."""


class Scalars:
    """Immutable values of one type. The type `object` stands for pickles of anything."""

    def __init__(self, cls: type) -> None:
        self.shape = cls
        self.values: list[Any] = []

    def __len__(self) -> int:
        return len(self.values)

    def finish(self, elect: bool, known: Known) -> Column:
        values = self.values
        if self.shape is object:
            return Strings(PICKLE, BYTES.encode(values))
        if self.shape not in _EQUAL_MEANS_SAME:
            return scalar_column(self.shape, values)
        # Functions often yield their input, or one variable twice, and that compares at once.
        for others, make in known:
            if len(others) == len(values) and type(others[0]) is self.shape and others == values:
                return make()
        column = scalar_column(self.shape, values)
        known.append((values, lambda: column))
        return column


class Composites:
    """Objects of one layout."""

    def __init__(self, layout: Layout, depth: int) -> None:
        self.shape = layout
        self.slots = [Slot(depth + 1) for _ in range(layout.width)]

    def __len__(self) -> int:
        return len(self.slots[0])

    def finish(self, elect: bool, known: Known) -> Column:
        return Records(self.shape, [slot.finish(elect, known) for slot in self.slots])


class Slot:
    """One column in the making. Only the rows outside its main part are given a tag."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.parts: list[Scalars | Composites] = []
        self.tag_of: dict[type | Layout, int] = {}
        self.main = 0
        self.odd_rows: list[int] = []
        self.odd_tags: list[int] = []
        self.layouts_left = MAX_LAYOUTS if depth < MAX_DEPTH else 0

    def __len__(self) -> int:
        return len(self.parts[self.main]) + len(self.odd_rows) if self.parts else 0

    def _part_for(self, shape: type | Layout) -> Any:
        tag = self.tag_of.get(shape)
        if tag is None:
            tag = self.tag_of[shape] = len(self.parts)
            if isinstance(shape, Layout):
                self.layouts_left -= 1
                self.parts.append(Composites(shape, self.depth))
            else:
                self.parts.append(Scalars(shape))
        if tag != self.main:
            self.odd_rows.append(len(self))
            self.odd_tags.append(tag)
        return self.parts[tag]

    def add(self, value: Any) -> None:
        if type(value) in KINDS_BY_TYPE:
            self._part_for(type(value)).values.append(value)
            return
        # Data with many layouts is irregular, and cheaper as pickles than as many tiny columns.
        layout = layout_of(value) if self.layouts_left else None
        fields = layout and splitter(layout)(value)
        if layout and fields:
            for slot, field in zip(self._part_for(layout).slots, fields, strict=True):
                slot.add(field)
        else:
            frozen = freeze(value)
            self._part_for(object).values.append(frozen)

    def finish(self, elect: bool, known: Known) -> Column:
        """With `elect`, the commonest part becomes the main one, and older loops are void.

        The leaves are left for the caller to clear.
        """
        if not len(self):
            return nones(0)
        if not self.odd_rows:
            return self.parts[self.main].finish(elect, known)
        tags = np.full(len(self), self.main, np.uint8)
        tags[self.odd_rows] = self.odd_tags
        sizes = list(map(len, self.parts))
        columns = [part.finish(elect, known) if len(part) else nones(0) for part in self.parts]
        self.odd_rows.clear()
        self.odd_tags.clear()
        if elect:
            self.main = sizes.index(max(sizes))
        return mix(tags, columns)

    def leaves(self) -> Iterator[Scalars]:
        for part in self.parts:
            if isinstance(part, Scalars):
                yield part
            else:
                for slot in part.slots:
                    yield from slot.leaves()
