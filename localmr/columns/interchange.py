"""Columns to and from the Arrow arrays that users and file formats handle."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.arrow_column import beyond_python, python_values
from localmr.columns.base import Column
from localmr.columns.builders import column_of
from localmr.columns.column import Numbers, Records, mix, nones
from localmr.columns.layouts import Layout
from localmr.columns.rows import fields_class
from localmr.columns.scalars import (
    BOOL,
    BYTES,
    DATE,
    DATETIME,
    EPOCH,
    FLOAT,
    INT,
    NONE,
    TEXT,
    UTC_DATETIME,
)
from localmr.columns.strings import Strings

_types = pa.types


def _typed(array: pa.Array) -> Column | None:
    kind = array.type
    if _types.is_integer(kind) and kind != pa.uint64():
        return Numbers(INT, arrow.to_numpy(array.cast(pa.int64()), np.int64))
    if kind in (pa.float32(), pa.float64()):
        return Numbers(FLOAT, arrow.to_numpy(array.cast(pa.float64()), np.float64))
    if _types.is_boolean(kind):
        return Numbers(BOOL, arrow.to_numpy(array, np.bool_))
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return Strings(TEXT, array.cast(arrow.BINARY))
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return Strings(BYTES, array.cast(arrow.BINARY))
    if _types.is_date32(kind):
        return Numbers(DATE, arrow.to_numpy(array, np.int32).astype(np.int64) + EPOCH.toordinal())
    if _types.is_timestamp(kind) and kind.tz is None and kind.unit != "ns":
        return Numbers(DATETIME, arrow.to_numpy(array.cast(pa.timestamp("us")), np.int64))
    return None


def from_arrow(array: pa.Array) -> Column:
    """The same values as `python_values(array)`."""
    if _types.is_dictionary(array.type):
        array = array.dictionary_decode()
    column = _typed(array) if beyond_python(array) is None else None
    if column is None:
        return column_of(python_values(array))
    if not array.null_count:
        return column
    missing = arrow.to_numpy(pc.is_null(array), np.bool_)
    present = column.take(np.flatnonzero(~missing))
    return mix(missing.view(np.uint8), [present, nones(array.null_count)])


def to_arrow(column: Column) -> pa.Array | None:
    """None if that would take Python objects."""
    if isinstance(column, Numbers) and column.shape in (INT, FLOAT, BOOL):
        return arrow.from_numpy(column.values)
    if isinstance(column, Strings) and column.shape in (TEXT, BYTES):
        return column.array.cast(pa.string() if column.shape is TEXT else pa.binary())
    if isinstance(column, Numbers) and column.shape is DATE:
        days = (column.values - EPOCH.toordinal()).astype(np.int32)
        return arrow.from_numpy(days).view(pa.date32())
    if isinstance(column, Numbers) and column.shape in (DATETIME, UTC_DATETIME):
        zone = None if column.shape is DATETIME else "UTC"
        return arrow.from_numpy(column.values).view(pa.timestamp("us", zone))
    return pa.nulls(len(column)) if column.shape is NONE else None


def named_fields(names: Sequence[str], fields: Sequence[Column]) -> Records:
    """Tuples whose fields also go by name."""
    return Records(Layout(fields_class(tuple(names)), len(names), tuple(names)), fields)


def dict_rows(names: Sequence[str], fields: Sequence[Column], cls: type = dict) -> Records:
    return Records(Layout(cls, len(names), tuple(names)), fields)
