"""Columns in the making: a list for each field of each shape of value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from localmr.columns import arrow
from localmr.columns.base import Column
from localmr.columns.column import Records, mix, nones, scalar_column, tuples
from localmr.columns.layouts import Layout, layout_of, splitter
from localmr.columns.named_tuples import is_bare_named_tuple
from localmr.columns.pickling import freeze
from localmr.columns.scalars import BYTES, KINDS_BY_TYPE, PICKLE, TEXT
from localmr.columns.strings import Strings

MAX_DEPTH = 5
MAX_LAYOUTS = 6
MAX_SLOTS = 512
"""Under one value. Each costs code and a column; dicts of dicts would have tens of thousands."""
_MAX_NAMESAKES = 2
_COPIED_AT_ONCE = 4 << 20


class Inventory:
    """What one collector's slots have made so far, at every depth."""

    def __init__(self) -> None:
        self.slots = 0
        self.leaves: list[Scalars] = []
        self.strings: list[list[Any]] = []
        """The lists of those leaves whose values have a length."""


class Scalars:
    """Immutable values of one type. The type `object` stands for pickles of anything."""

    def __init__(self, cls: type) -> None:
        self.shape = cls
        self.values: list[Any] = []
        self.has_lengths = cls in (str, bytes, object)
        self._counted = self._length = 0

    def __len__(self) -> int:
        return len(self.values)

    def total_length(self) -> int:
        self._length += sum(map(len, self.values[self._counted :]))
        self._counted = len(self.values)
        return self._length

    def clear(self) -> None:
        self.values.clear()
        self._counted = self._length = 0

    def _moved(self) -> Strings:
        """The column, letting go of each value as it is copied. Joining would hold them thrice."""
        data, offsets = bytearray(), [0]
        for row, value in enumerate(self.values):
            data += value.encode("utf-8", "surrogatepass") if self.shape is str else value
            offsets.append(len(data))
            self.values[row] = None
        kind = TEXT if self.shape is str else BYTES if self.shape is bytes else PICKLE
        return Strings(kind, arrow.binary_array(np.array(offsets, np.int64), data))

    def finish(self, elect: bool) -> Column:
        values = self.values
        if self._length > _COPIED_AT_ONCE:
            return self._moved()
        if self.shape is object:
            return Strings(PICKLE, BYTES.encode(values))
        return scalar_column(self.shape, values)


class Composites:
    """Objects of one layout."""

    def __init__(self, layout: Layout, depth: int, inventory: Inventory) -> None:
        self.shape = layout
        self.slots = [Slot(inventory, depth + 1) for _ in range(layout.width)]

    def __len__(self) -> int:
        return len(self.slots[0])

    def finish(self, elect: bool) -> Column:
        return Records(self.shape, [slot.finish(elect) for slot in self.slots])


class Slot:
    """One column in the making. Only the rows outside its main part are given a tag."""

    def __init__(self, inventory: Inventory, depth: int = 0) -> None:
        inventory.slots += 1
        self._inventory = inventory
        self._last_class: type | None = None
        self._last_layout: Layout | None = None
        self.depth = depth
        self.parts: list[Scalars | Composites] = []
        """One for each shape seen. They are never dropped, so a tag keeps its meaning."""
        self.tag_of: dict[type | Layout, int] = {}
        self.main = 0
        """The tag of the part that compiled loops append to. Only `finish` may change it."""
        self.odd_rows: list[int] = []
        """Ascending: the rows that went to another part. `odd_tags` says which, row for row."""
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
                self.parts.append(Composites(shape, self.depth, self._inventory))
            else:
                leaf = Scalars(shape)
                self.parts.append(leaf)
                self._inventory.leaves.append(leaf)
                if leaf.has_lengths:
                    self._inventory.strings.append(leaf.values)
        if tag != self.main:
            self.odd_rows.append(len(self))
            self.odd_tags.append(tag)
        return self.parts[tag]

    def _namesake(self, layout: Layout) -> Layout | None:
        """Where a namedtuple class is made again and again, an earlier one stands for the rest."""
        cls = layout.cls
        if cls is not self._last_class:
            alike = [
                part.shape
                for part in self.parts
                if isinstance(part, Composites)
                and part.shape.names == layout.names
                and part.shape.cls.__qualname__ == cls.__qualname__
                and part.shape.cls.__module__ == cls.__module__
                and is_bare_named_tuple(part.shape.cls)
            ]
            recurs = len(alike) >= _MAX_NAMESAKES and is_bare_named_tuple(cls)
            self._last_class, self._last_layout = cls, alike[0] if recurs else None
        return self._last_layout

    def add(self, value: Any) -> None:
        if type(value) in KINDS_BY_TYPE:
            self._part_for(type(value)).values.append(value)
            return
        # Data with many layouts is irregular, and cheaper as pickles than as many tiny columns.
        layout = layout_of(value) if self.layouts_left else None
        fields = None
        if layout is None or layout in self.tag_of:
            fields = layout and splitter(layout)(value)
        elif namesake := self._namesake(layout):
            layout, fields = namesake, value if len(value) == layout.width else None
        elif self._inventory.slots + layout.width <= MAX_SLOTS:
            fields = splitter(layout)(value)
        if layout and fields:
            for slot, field in zip(self._part_for(layout).slots, fields, strict=True):
                slot.add(field)
        else:
            frozen = freeze(value)
            self._part_for(object).values.append(frozen)

    def finish(self, elect: bool) -> Column:
        """With `elect`, the commonest part becomes the main one, and older loops are void.

        The leaves are left for the caller to clear.
        """
        if not len(self):
            return nones(0)
        if not self.odd_rows:
            return self.parts[self.main].finish(elect)
        tags = np.full(len(self), self.main, np.uint8)
        tags[self.odd_rows] = self.odd_tags
        sizes = list(map(len, self.parts))
        columns = [part.finish(elect) if len(part) else nones(0) for part in self.parts]
        self.odd_rows.clear()
        self.odd_tags.clear()
        if elect:
            self.main = sizes.index(max(sizes))
        return mix(tags, columns)


def column_of(values: Sequence[Any], depth: int = 0) -> Column:
    """For values that are all at hand. A collector is for those that come one by one."""
    classes = set(map(type, values))
    if len(classes) == 1 and classes <= KINDS_BY_TYPE.keys():
        return scalar_column(classes.pop(), list(values))
    if (
        classes == {tuple}
        and not depth
        and len(set(map(len, values))) == 1
        and layout_of(values[0])
    ):
        return tuples(*(column_of(field, depth + 1) for field in zip(*values, strict=True)))
    slot = Slot(Inventory(), depth)
    for value in values:
        slot.add(value)
    return slot.finish(elect=False)
