"""Takes nested Arrow arrays apart and puts them together, so that one walk serves every type."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.arrow import Vector

FieldPath = tuple[str, ...]
"""A column's name, then the `steps` down to something that it holds."""
_types = pa.types


def storage_type(kind: pa.DataType) -> pa.DataType:
    """The type behind an extension type or a dictionary."""
    if isinstance(kind, pa.BaseExtensionType):
        return storage_type(kind.storage_type)
    return storage_type(kind.value_type) if _types.is_dictionary(kind) else kind


def storage(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return storage(array.storage)
    return storage(array.dictionary_decode()) if isinstance(array, pa.DictionaryArray) else array


def child_fields(kind: pa.DataType) -> list[pa.Field]:
    if _types.is_map(kind):
        return [kind.key_field, kind.item_field]
    return [kind.field(position) for position in range(kind.num_fields)]


def steps(kind: pa.DataType) -> list[str]:
    """Names for the children. Writers disagree on those of lists and maps, so these are fixed."""
    if _types.is_struct(kind):
        return [field.name for field in kind]
    return ["key", "value"] if _types.is_map(kind) else ["element"] * kind.num_fields


def with_children(kind: pa.DataType, fields: Sequence[pa.Field]) -> pa.DataType:
    if list(fields) == child_fields(kind):
        return kind
    if _types.is_struct(kind):
        return pa.struct(fields)
    if _types.is_map(kind):
        return pa.map_(fields[0].with_nullable(False), fields[1])
    if _types.is_fixed_size_list(kind):
        return pa.list_(fields[0], kind.list_size)
    return pa.large_list(fields[0]) if _types.is_large_list(kind) else pa.list_(fields[0])


def leaf_types(kind: pa.DataType, path: FieldPath) -> Iterator[tuple[FieldPath, pa.DataType]]:
    """In the order of a Parquet file's columns."""
    inner = storage_type(kind)
    if not inner.num_fields:
        yield path, kind
    for step, field in zip(steps(inner), child_fields(inner), strict=True):
        yield from leaf_types(field.type, (*path, step))


def leaf_arrays(array: pa.Array, path: FieldPath = ()) -> Iterator[tuple[FieldPath, pa.Array]]:
    if not storage_type(array.type).num_fields:
        yield path, array
        return
    array = storage(array)
    for step, child in zip(steps(array.type), children(array), strict=True):
        yield from leaf_arrays(child, (*path, step))


def retyped(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    kind = change(kind)
    fields = [field.with_type(retyped(field.type, change)) for field in child_fields(kind)]
    return with_children(kind, fields)


def missing(array: pa.Array) -> Vector:
    if not array.null_count:
        return np.zeros(len(array), np.bool_)
    return arrow.to_numpy(pc.is_null(array), np.bool_)


def children(array: pa.Array) -> list[pa.Array]:
    """A struct's fields, or what is in the lists or maps that are not null."""
    if _types.is_struct(array.type):
        return list(array.flatten())
    if _types.is_map(array.type):
        offsets = arrow.to_numpy(array.offsets, np.int32) if len(array) else np.zeros(1, np.int32)
        entries = array.values[offsets[0] : offsets[-1]]
        if len(entries) != counts(array).sum():
            entries = entries.filter(arrow.from_numpy(np.repeat(~missing(array), np.diff(offsets))))
        return list(entries.flatten())
    # Arrow's `flatten` cannot make an empty array of an extension type.
    return [array.flatten() if counts(array).any() else array.values[:0]]


def counts(array: pa.Array) -> Vector:
    """How many items each list or map holds."""
    if not len(array):
        return np.empty(0, np.int64)
    if _types.is_map(array.type):
        sizes = np.diff(arrow.to_numpy(array.offsets, np.int32))
    else:
        sizes = arrow.to_numpy(pc.list_value_length(array).cast(pa.int64()), np.int64)
    return np.where(missing(array), 0, sizes)


def validity(absent: Vector) -> pa.Buffer | None:
    return arrow.from_numpy(~absent).buffers()[1] if absent.any() else None


def spread(present: pa.Array, absent: Vector) -> pa.Array:
    """The `present` values in order, with a null wherever one is `absent`."""
    if not absent.any():
        return present
    rows = pa.py_buffer(np.cumsum(~absent, dtype=np.int64) - 1)
    return present.take(pa.Array.from_buffers(pa.int64(), len(absent), [validity(absent), rows]))


def assembled(
    kind: pa.DataType, parts: Sequence[pa.Array], absent: Vector, sizes: Vector | None = None
) -> pa.Array:
    """The reverse of `children`, `missing` and `counts`. A fixed-size list's nulls need items."""
    buffers = [validity(absent)]
    if sizes is not None and not _types.is_fixed_size_list(kind):
        is_large = _types.is_large_list(kind) or _types.is_large_list_view(kind)
        width = np.int64 if is_large else np.int32
        buffers.append(pa.py_buffer(arrow.bounds_of(sizes).astype(width)))
        if _types.is_list_view(kind) or _types.is_large_list_view(kind):
            buffers.append(pa.py_buffer(sizes.astype(width)))
    if _types.is_map(kind):
        parts = [assembled(kind.field(0).type, parts, np.zeros(len(parts[0]), np.bool_))]
    return pa.Array.from_buffers(kind, len(absent), buffers, children=list(parts))
