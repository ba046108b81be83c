"""From Python's values to an Arrow array. `pa.array` alone lets the first value pick the type,
and then cuts the others to it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from localmr.columns import arrow, nesting
from localmr.columns.arrow_column import ArrowColumn, ExactValue, python_values
from localmr.columns.base import Column
from localmr.columns.casting import MISFITS, cast, family, first_misfit, plain_type
from localmr.columns.column import Mixed, scalar_column
from localmr.columns.interchange import to_arrow
from localmr.columns.scalars import KINDS_BY_TYPE, NONE
from localmr.errors import brief
from localmr.formats.json_text import with_str_keys
from localmr.formats.whole_values import SCALARS, unwrapped


class Conflict(ValueError):
    """Two values that no one type holds."""

    def __init__(self, first: Any, second: Any) -> None:
        super().__init__(f"it has both {brief(first)} and {brief(second)}")


def example(array: pa.Array) -> Any:
    return python_values(array.slice(int(nesting.missing(array).argmin()), 1))[0]


def wider_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """One for the values of both. Raises one of MISFITS if there is none."""
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    families = {family(first), family(second)}
    first, second = nesting.storage_type(first), nesting.storage_type(second)
    if families == {"integer"}:
        return pa.uint64() if pa.uint64() in (first, second) else pa.int64()
    if families <= {"integer", "float"}:
        return pa.float64()
    if families == {"integer", "decimal"}:
        first, second = (
            pa.decimal128(20, 0) if family(kind) == "integer" else kind for kind in (first, second)
        )
    elif len(families) > 1:
        raise TypeError
    elif families == {"instant"} and first.tz != second.tz:
        first, second = pa.timestamp(first.unit, "UTC"), pa.timestamp(second.unit, "UTC")
    elif families <= {"text", "bytes"}:
        return plain_type(first)
    elif pa.types.is_nested(first):
        fields: dict[str, pa.DataType] = {}
        for kind in (first, second):
            for step, field in zip(nesting.steps(kind), nesting.child_fields(kind), strict=True):
                fields[step] = wider_type(fields.get(step, field.type), field.type)
        if families == {"struct"}:
            return pa.struct(fields)
        return (pa.map_ if families == {"map"} else pa.list_)(*fields.values())
    schemas = [pa.schema({"value": kind}) for kind in (first, second)]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def _storable(value: Any, as_map: bool) -> Any:
    """Arrow takes NumPy's numbers as they are, which keeps their width."""
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind in "biufM":
        return value
    if isinstance(value, np.generic) and value.dtype.kind in "biufmM":
        return None if unwrapped(value) is None else value
    return list(value.items()) if as_map and isinstance(value, dict) else with_str_keys(value)


def _sort_of(value: Any) -> Any:
    """Values of one sort convert together with no loss."""
    if isinstance(value, datetime):
        return type(value), repr(value.tzinfo)
    if isinstance(value, ExactValue):
        return value.array.type
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype
    return list if isinstance(value, list | tuple) else type(value)


def _child(guide: pa.DataType | None, step: str) -> pa.DataType | None:
    if guide is None or step not in (steps := nesting.steps(guide)):
        return None
    return nesting.child_fields(guide)[steps.index(step)].type


def _nested(values: Sequence[Any], guide: pa.DataType | None, declared: bool) -> pa.Array:
    def part(step: str, items: list[Any]) -> pa.Array:
        return array_of(items, _child(guide, step), declared)

    absent = np.zeros(len(values), np.bool_)
    if isinstance(values[0], dict):
        names = dict.fromkeys(chain.from_iterable(values))
        fields = {name: part(name, [value.get(name) for value in values]) for name in names}
        kind = pa.struct({name: field.type for name, field in fields.items()})
        return nesting.assembled(kind, list(fields.values()), absent)
    sizes, items = np.fromiter(map(len, values), np.int64), list(chain.from_iterable(values))
    if (
        guide is not None
        and pa.types.is_map(guide)
        and all(type(item) in (tuple, list) and len(item) == 2 for item in items)
    ):
        parts = [
            part(step, [item[at] for item in items]) for at, step in enumerate(("key", "value"))
        ]
        if parts[0].null_count:
            raise ValueError("a map's key may not be None")
        if not items:
            parts[0] = pa.nulls(0, plain_type(guide.key_type))
        return nesting.assembled(pa.map_(parts[0].type, parts[1].type), parts, absent, sizes)
    elements = part("element", items)
    return nesting.assembled(pa.list_(elements.type), [elements], absent, sizes)


def _alike(values: list[Any], guide: pa.DataType | None, declared: bool) -> pa.Array:
    first = values[0]
    if isinstance(first, dict | list | tuple):
        return _nested(values, guide, declared)
    if type(first) in KINDS_BY_TYPE and getattr(first, "tzinfo", None) is None:
        typed = to_arrow(scalar_column(type(first), values))
        if typed is not None:
            return typed
    if isinstance(first, ExactValue):
        return pa.concat_arrays([value.array for value in values])
    if isinstance(first, getattr(sys.modules.get("uuid"), "UUID", ())):
        data = pa.py_buffer(b"".join(value.bytes for value in values))
        stored = pa.Array.from_buffers(pa.binary(16), len(values), [None, data])
        return pa.ExtensionArray.from_storage(pa.uuid(), stored)
    if type(first) is int:
        low, high = min(values), max(values)
        if low >= 0 and high < 2**64:
            return arrow.from_numpy(np.array(values, np.uint64))
        if declared:
            return pa.array(values, pa.decimal256(76, 0))
        if low >= -(2**63) and high < 2**64:
            raise Conflict(low, high)
        raise ValueError(f"{brief(max(low, high, key=abs))} needs more than 64 bits")
    if isinstance(first, time) and (zoned := [value for value in values if value.tzinfo]):
        raise ValueError(f"{zoned[0]} would lose its time zone")
    array = pa.array(values)
    # Arrow infers microseconds for pandas' times, and would drop the rest.
    if isinstance(first, datetime) and any(getattr(value, "nanosecond", 0) for value in values):
        return pa.array(values, pa.timestamp("ns", array.type.tz))
    if isinstance(first, timedelta) and any(getattr(value, "nanoseconds", 0) for value in values):
        return pa.array(values, pa.duration("ns"))
    return array


def _merged(parts: list[pa.Array], kind: pa.DataType | None) -> pa.Array:
    if kind is not None:
        return pa.concat_arrays([cast(part, plain_type(kind)) for part in parts])
    kind = parts[0].type
    for part in parts[1:]:
        try:
            kind = wider_type(kind, part.type)
        except MISFITS:
            raise Conflict(example(parts[0]), example(part)) from None
    for position, part in enumerate(parts):
        try:
            parts[position] = cast(part, kind)
        except MISFITS:
            row = first_misfit(part, lambda some: cast(some, kind))
            raise Conflict(example(part[row:]), example(parts[position - 1])) from None
    return pa.concat_arrays(parts)


def array_of(
    values: Sequence[Any], guide: pa.DataType | None = None, declared: bool = False
) -> pa.Array:
    """In the type that the values suggest. Raises one of MISFITS if they have none.

    `guide` tells maps from lists and structs. If it is `declared`, values of several classes
    meet in it.
    """
    target = guide if declared else None
    guide = None if guide is None else nesting.storage_type(guide)
    classes = set(map(type, values))
    if not classes <= SCALARS | {list}:
        as_map = guide is not None and pa.types.is_map(guide)
        values = [value if type(value) in SCALARS else _storable(value, as_map) for value in values]
        classes = set(map(type, values))
    if classes <= {type(None)}:
        return pa.nulls(len(values))
    if type(None) in classes:
        present = array_of([value for value in values if value is not None], guide, declared)
        return nesting.spread(present, np.array([value is None for value in values]))
    if len(classes) == 1 and classes <= (SCALARS | {list, dict}) - {datetime}:
        return _alike(list(values), guide, declared)
    groups: dict[Any, list[int]] = {}
    for row, sort in enumerate(map(_sort_of, values)):
        groups.setdefault(sort, []).append(row)
    parts = [_alike([values[row] for row in rows], guide, declared) for rows in groups.values()]
    if len(parts) == 1:
        return parts[0]
    return arrow.take(_merged(parts, target), np.argsort(np.concatenate(list(groups.values()))))


def column_array(column: Column, guide: pa.DataType | None, declared: bool = False) -> pa.Array:
    """`array_of` the column's values, with no Python objects where the column has a type."""
    if isinstance(column, ArrowColumn):
        return column.array
    if isinstance(column, Mixed) and len(column.alternatives) == 2:
        for tag, part in enumerate(column.alternatives):
            if part.shape is NONE:
                present = column_array(column.alternatives[1 - tag], guide, declared)
                return nesting.spread(present, column.tags == tag)
    typed = to_arrow(column)
    return array_of(column.tolist(), guide, declared) if typed is None else typed
