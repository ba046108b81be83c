"""A column that holds any Arrow array as it is, so that its values keep their exact type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, time
from functools import total_ordering
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow, nesting
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.casting import cast, family, plain_type
from localmr.columns.scalars import EPOCH
from localmr.system.caching import cached_property

_types = pa.types
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DAYS = (date.min.toordinal() - EPOCH.toordinal(), date.max.toordinal() + 1 - EPOCH.toordinal())


@dataclass(frozen=True)
class ArrowShape:
    type: pa.DataType
    name = "arrow"


class ArrowColumn(Column):
    shape: ArrowShape

    def __init__(self, array: pa.Array) -> None:
        self.shape = ArrowShape(array.type)
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def take(self, rows: Vector) -> ArrowColumn:
        try:
            return ArrowColumn(arrow.take(self.array, rows))
        except pa.ArrowNotImplementedError:  # Arrow cannot take from string views.
            plain = cast(self.array, plain_type(self.array.type))
            return ArrowColumn(cast(arrow.take(plain, rows), self.array.type))

    def slice(self, start: int, end: int) -> ArrowColumn:
        return ArrowColumn(self.array[start:end])

    def tolist(self) -> list[Any]:
        return python_values(self.array)

    def row_bytes(self) -> Vector | int:
        return _row_bytes(self.array)

    @cached_property
    def nbytes(self) -> int:
        return int(self.array.nbytes)

    def identities(self) -> pa.Array:
        """Byte strings that are equal in two rows only if those hold the very same value."""
        return _identities(cast(self.array, plain_type(self.array.type)))

    def packed(self) -> pa.Buffer:
        batch, sink = pa.RecordBatch.from_arrays([self.array], [""]), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as stream:
            stream.write_batch(batch)
        return sink.getvalue()


def unpack_arrow(data: Any) -> ArrowColumn:
    # The copy aligns the buffers, and frees the frame that they came in.
    return ArrowColumn(pa.ipc.open_stream(bytes(data)).read_next_batch().column(0))


def concat_arrow(columns: Sequence[ArrowColumn]) -> ArrowColumn:
    return ArrowColumn(pa.concat_arrays([column.array for column in columns]))


def beyond_python(array: pa.Array) -> Vector | None:
    """Which values of a flat array `datetime` cannot hold, such as DuckDB's infinity; if any."""
    kind = array.type
    if kind == pa.time64("ns"):
        odd = arrow.to_numpy(array, np.int64) % 1000 != 0
    elif _types.is_date32(kind):
        days = arrow.to_numpy(array, np.int32)
        odd = (days < _DAYS[0]) | (days >= _DAYS[1])
    elif _types.is_timestamp(kind) and kind.unit != "ns":
        # A time zone can push the first and the last day over the edge.
        margin, day = kind.tz not in (None, "UTC"), 86400 * _PER_SECOND[kind.unit]
        ticks = arrow.to_numpy(array, np.int64)
        odd = (ticks < (_DAYS[0] + margin) * day) | (ticks >= (_DAYS[1] - margin) * day)
    else:
        return None
    odd &= ~nesting.missing(array)
    return odd if odd.any() else None


def python_values(array: pa.Array) -> list[Any]:
    """`to_pylist`, except that a value which Python's classes cannot hold is an `ExactValue`."""
    if all(beyond_python(leaf) is None for _, leaf in nesting.leaf_arrays(array)):
        return array.to_pylist()  # type: ignore[no-any-return]
    odd = beyond_python(array)
    if odd is not None:
        return [
            ExactValue(arrow.take(array, np.array([row]))) if is_odd else array[row].as_py()
            for row, is_odd in enumerate(odd.tolist())
        ]
    array = nesting.storage(array)
    parts = list(map(python_values, nesting.children(array)))
    if _types.is_struct(array.type):
        names = nesting.steps(array.type)
        rows: list[Any] = [dict(zip(names, row, strict=True)) for row in zip(*parts, strict=True)]
    else:
        items = list(zip(*parts, strict=True)) if _types.is_map(array.type) else parts[0]
        bounds = arrow.bounds_of(nesting.counts(array)).tolist()
        rows = [items[start:end] for start, end in pairwise(bounds)]
    return [None if gone else row for row, gone in zip(rows, nesting.missing(array), strict=True)]


@total_ordering
class ExactValue:
    """A date or time that `datetime` cannot hold. It can be passed on, compared and printed."""

    def __init__(self, array: pa.Array) -> None:
        self.array = array

    def _key(self) -> tuple[pa.DataType, int]:
        return self.array.type, self.array[0].value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExactValue) and self._key() == other._key()

    def __lt__(self, other: object) -> bool:
        kind, ticks = self._key()
        if isinstance(other, ExactValue) and other._key()[0] == kind:
            return ticks < other._key()[1]
        if isinstance(other, time) and _types.is_time(kind):
            return bool(self.array[0].as_py() < other)
        if isinstance(other, date) and not _types.is_time(kind):
            return ticks < 0
        return NotImplemented

    def __hash__(self) -> int:
        return hash(self._key()[1])

    def __repr__(self) -> str:
        kind, ticks = self._key()
        if _types.is_time(kind):
            return str(np.datetime64(ticks, "ns")).partition("T")[2]
        if abs(ticks) == 2 ** (kind.bit_width - 1) - 1:
            return "infinity" if ticks > 0 else "-infinity"
        moment = np.datetime64(ticks, getattr(kind, "unit", "D"))
        return f"{moment}{'Z' if family(kind) == 'instant' else ''}"


def _row_bytes(array: pa.Array) -> Vector | int:
    array = nesting.storage(array)
    kind = array.type
    if _types.is_struct(kind):
        total: Vector | int = sum(_row_bytes(array.field(at)) for at in range(kind.num_fields))
        return total
    if _types.is_nested(kind):
        each: Vector | int = sum(map(_row_bytes, nesting.children(array)))
        sizes = nesting.counts(array)
        if isinstance(each, int):
            return np.asarray(sizes * each + 8)
        ends: Vector = arrow.bounds_of(each).take(arrow.bounds_of(sizes))
        return np.diff(ends) + 8
    if kind.num_buffers > 2 or kind in (pa.string_view(), pa.binary_view()):
        return np.diff(arrow.offsets_of(array.cast(arrow.BINARY))) + 8
    return 1 if _types.is_null(kind) else max(1, int(kind.bit_width) // 8)


def _fixed_width(data: Any, width: int, start: int, count: int) -> pa.Array:
    return arrow.binary_array(np.arange(start, start + count + 1) * width, data)


def _identities(array: pa.Array) -> pa.Array:
    """Each begins with its length, or is eight bytes of 255 for null, so they can be joined."""
    kind, count, absent = array.type, len(array), nesting.missing(array)
    nothing = arrow.binary_scalar(b"")
    if absent.all():
        content = arrow.binary_from_lengths(np.zeros(count, np.int64), b"")
    elif _types.is_nested(kind):
        content = arrow.join_rows(list(map(_identities, nesting.children(array))), b"")
        if not _types.is_struct(kind):
            bounds = arrow.bounds_of(nesting.counts(array))
            offsets = arrow.offsets_of(content).take(bounds)
            content = arrow.binary_array(offsets, content.buffers()[2] or b"")
    elif kind.num_buffers > 2:
        content = array.view(arrow.BINARY)
    elif _types.is_boolean(kind):
        content = _fixed_width(arrow.to_numpy(array, np.bool_).view(np.uint8), 1, 0, count)
    else:
        content = _fixed_width(array.buffers()[1], kind.byte_width, array.offset, count)
    if absent.any():
        content = pc.if_else(arrow.from_numpy(absent), nothing, content)
    lengths = np.where(absent, -1, np.diff(arrow.offsets_of(content)))
    return arrow.join_rows([_fixed_width(lengths, 8, 0, count), content], b"")
