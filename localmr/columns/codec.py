"""Columns as msgpack. docs/spill-format.md specifies the result."""

from __future__ import annotations

import struct
from typing import Any

import msgpack
import numpy as np

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.arrow_column import ArrowColumn, unpack_arrow
from localmr.columns.base import Column
from localmr.columns.bundles import Bundles
from localmr.columns.class_tokens import class_token, find_class
from localmr.columns.column import Constant, Mixed, Numbers, Records, mix
from localmr.columns.layouts import Layout, tuple_layout
from localmr.columns.named_tuples import find_named_tuple, is_bare_named_tuple
from localmr.columns.rows import Fields, Row, fields_class
from localmr.columns.scalars import KIND_BY_NAME, Kind
from localmr.columns.strings import Coded, Strings

_HEAD = struct.Struct(">BBI")
"""How the msgpack array [bin32, description] begins."""


class _Packer:
    """The buffers are written as they are, never copied into a msgpack packer."""

    def __init__(self) -> None:
        self.buffers: list[Any] = []
        self.size = 0

    def _span(self, values: Vector) -> list[int]:
        self.buffers.append(np.ascontiguousarray(values).view(np.uint8).data)
        self.size += values.nbytes
        return [self.size - values.nbytes, self.size]

    def _vector(self, values: Vector) -> list[Any]:
        if values.dtype.kind == "i" and len(values):
            extreme = max(int(values.max()), -int(values.min()))
            values = values.astype(np.min_scalar_type(-1 - min(extreme, 2**63 - 1)))
        return [values.dtype.str, *self._span(values)]

    def describe(self, column: Column) -> list[Any]:
        if isinstance(column, Constant):
            value = np.array([column.value], column.shape.dtype)
            return [column.shape.name, self._vector(value), len(column)]
        if isinstance(column, Numbers):
            return [column.shape.name, self._vector(column.values)]
        if isinstance(column, Coded):
            column = column.compacted()
            return ["coded", [self.describe(column.distinct)], self._vector(column.codes)]
        if isinstance(column, Strings):
            lengths = self._vector(column.lengths())
            return [column.shape.name, lengths, self._span(arrow.data_of(column.array))]
        if isinstance(column, Mixed):
            return ["mixed", list(map(self.describe, column.alternatives)), self._span(column.tags)]
        if isinstance(column, Bundles):
            return ["bundles", [self.describe(column.values)], self._vector(column.counts)]
        if isinstance(column, ArrowColumn):
            return ["arrow", self._span(np.frombuffer(column.packed(), np.uint8))]
        assert isinstance(column, Records)
        fields = list(map(self.describe, column.fields))
        if column.shape.cls is tuple:
            return ["tuple", fields]
        if issubclass(column.shape.cls, dict | Fields):
            name = {dict: "dict", Row: "row"}.get(column.shape.cls, "fields")
            return [name, fields, column.shape.names]
        token = class_token(column.shape.cls)
        name = "namedtuple" if token[2] and is_bare_named_tuple(column.shape.cls) else "class"
        return [name, fields, column.shape.names, token]


class _Unpacker:
    def __init__(self, content: memoryview, inert_pickles: Kind | None) -> None:
        self._content = content
        self._inert_pickles = inert_pickles

    def _vector(self, dtype: str, start: int, end: int) -> Vector:
        return np.frombuffer(self._content[start:end], dtype)

    def _leaf(self, kind: Kind, vector: list[Any], extra: Any = None) -> Column:
        values = self._vector(*vector)
        if not kind.dtype:
            return Strings(kind, arrow.binary_from_lengths(values, self._content[slice(*extra)]))
        if extra is None:
            return Numbers(kind, values.astype(kind.dtype))
        return Constant(kind, values[0], extra)

    def rebuild(self, description: list[Any]) -> Column:
        name, content, *rest = description
        if kind := (name == "pickle" and self._inert_pickles) or KIND_BY_NAME.get(name):
            return self._leaf(kind, content, *rest)
        if name == "arrow":
            return unpack_arrow(self._content[slice(*content)])
        parts: list[Any] = list(map(self.rebuild, content))
        if name == "coded":
            return Coded(parts[0], self._vector(*rest[0]).astype(np.int32))
        if name == "mixed":
            # Two classes of the writer's may be one here, which `mix` allows for.
            return mix(self._vector("u1", *rest[0]), parts)
        if name == "bundles":
            return Bundles(parts[0], arrow.bounds_of(self._vector(*rest[0])))
        if name == "tuple":
            return Records(tuple_layout(len(parts)), parts)
        names = tuple(rest[0])
        if name == "class" and not self._inert_pickles:
            cls = find_class(*rest[1])
        elif name == "namedtuple" and not self._inert_pickles:
            cls = find_named_tuple(tuple(rest[1]), names)
        else:
            cls = {"dict": dict, "row": Row}.get(name) or fields_class(names)
        return Records(Layout(cls, len(parts), names), parts)


def packed_pieces(column: Column) -> list[Any]:
    """Buffers of bytes that, end to end, are the packed column."""
    packer = _Packer()
    description = msgpack.packb(packer.describe(column), unicode_errors="surrogatepass")
    return [_HEAD.pack(0x92, 0xC6, packer.size), *packer.buffers, description]


def pack_column(column: Column) -> bytes:
    return b"".join(packed_pieces(column))


def unpack_column(data: Any, inert_pickles: Kind | None = None) -> Column:
    """With `inert_pickles` to read pickles by, no class is looked up and no module imported."""
    size, rest = _HEAD.unpack_from(data)[-1], memoryview(data)[_HEAD.size :]
    description = msgpack.unpackb(rest[size:], unicode_errors="surrogatepass")
    return _Unpacker(rest[:size], inert_pickles).rebuild(description)
