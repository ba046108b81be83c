"""Settles an output column's type. The outcome is the same however its values are batched."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import nesting
from localmr.columns.casting import MISFITS, Categories, cast, family, same_values
from localmr.columns.nesting import FieldPath
from localmr.formats.arrays import Conflict, example, wider_type

_types = pa.types


class ColumnType:
    """The `preferred` field's type while every value fits it exactly, and else the values' own.

    What a struct, list or map holds is settled by itself, in the same way.
    """

    def __init__(self, path: FieldPath, preferred: pa.Field | None, categories: Categories) -> None:
        self._path, self._preferred, self._categories = path, preferred, categories
        self._fits, self.has_nulls = preferred is not None, False
        self._own = pa.null()
        self._children: dict[str, ColumnType] = {}
        self._holds_items = False
        self.examples: list[object] = []
        """A value for each time that the type had to change."""

    def _child(self, step: str) -> ColumnType:
        if step not in self._children:
            kind = nesting.storage_type(self._preferred.type) if self._preferred else pa.null()
            fields = dict(zip(nesting.steps(kind), nesting.child_fields(kind), strict=True))
            child = ColumnType((*self._path, step), fields.get(step), self._categories)
            child.has_nulls = self._holds_items and _types.is_struct(self._own)
            self._children[step] = child
        return self._children[step]

    def _leaf_fits(self, array: pa.Array, kind: pa.DataType) -> bool:
        if array.type == kind:
            return True
        try:
            values = cast(array, nesting.storage_type(kind))
        except MISFITS:
            return False
        if (known := self._categories.get(self._path)) is not None:
            return bool(pc.index_in(values, known.cast(values.type)).null_count == array.null_count)
        return not _types.is_floating(array.type) or same_values(array, values)

    def _see_nested(self, array: pa.Array) -> None:
        parts = dict(zip(nesting.steps(array.type), nesting.children(array), strict=True))
        is_struct = _types.is_struct(array.type)
        holds_items = is_struct or any(map(len, parts.values()))
        if family(array.type) != family(self._own):
            # An empty list and an empty map are the same in Python.
            both_lists = {family(array.type), family(self._own)} == {"list", "map"}
            if self.examples and (not both_lists or (holds_items and self._holds_items)):
                raise Conflict(self.examples[-1], example(array))
            if holds_items or not self.examples:
                self._own, self._children = array.type, {}
                self.examples.append(example(array))
        if holds_items:
            for step in self._children.keys() - parts.keys():
                self._children[step].has_nulls = True
            for step, part in parts.items():
                self._child(step).see(part, array.null_count if is_struct else 0)
            self._holds_items = True

    def see(self, array: pa.Array, nulls_above: int = 0) -> None:
        self.has_nulls |= array.null_count > nulls_above
        if array.null_count == len(array):
            return
        kind = self._preferred.type if self._preferred else pa.null()
        self._fits = self._fits and family(array.type) == family(kind)
        if _types.is_nested(nesting.storage_type(array.type)):
            array, kind = nesting.storage(array), nesting.storage_type(kind)
            self._see_nested(array)
            if self._fits and _types.is_fixed_size_list(kind):
                sizes = nesting.counts(array)[~nesting.missing(array)]
                self._fits = bool(np.all(sizes == kind.list_size))
            return
        self._fits = self._fits and self._leaf_fits(array, kind)
        if array.type != self._own:
            try:
                wider = wider_type(self._own, array.type)
            except MISFITS:
                raise Conflict(self.examples[-1], example(array)) from None
            if wider != self._own:
                self._own = wider
                self.examples.append(example(array))

    def field(self) -> pa.Field:
        preferred = self._preferred
        kind = preferred.type if preferred and self._fits else self._own
        if preferred and _types.is_decimal(kind) and _types.is_decimal(preferred.type):
            kind = wider_type(preferred.type, kind)
        if self.examples and _types.is_nested(inner := nesting.storage_type(kind)):
            names = list(self._children) if _types.is_struct(inner) else nesting.steps(inner)
            fields = [self._child(name).field() for name in names]
            if _types.is_map(inner) and _types.is_null(fields[0].type):
                fields[0] = inner.key_field
            if fields != nesting.child_fields(inner):
                kind = nesting.with_children(inner, fields)
        if preferred and self._fits:
            nullable = preferred.nullable or self.has_nulls
            return preferred.with_type(kind).with_nullable(nullable)
        return pa.field(self._path[-1], kind)
