"""The immutable types that have a column of their own, and how each is held."""

from __future__ import annotations

import operator
import pickle
import struct
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.pickling import freeze

_INT64 = np.dtype(np.int64).char
_LONG_TEXT = 100


@dataclass(frozen=True, eq=False)
class Kind:
    """`encode` raises ValueError for a list that this kind cannot hold exactly."""

    name: str
    python_type: type
    encode: Callable[[list[Any]], Any]
    decode: Callable[[Any], list[Any]]
    dtype: type[np.generic] | None = None
    """None for the kinds held as Arrow byte strings."""


def _pack(code: str, values: list[Any]) -> Vector:
    # Twice as fast as np.array on a list.
    try:
        return np.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), code)
    except struct.error as error:
        raise ValueError from error


def _encode_bytes(values: list[bytes]) -> pa.Array:
    return arrow.binary_from_lengths(_pack(_INT64, list(map(len, values))), b"".join(values))


def _encode_text(values: list[str]) -> pa.Array:
    if values and len(values[0]) > _LONG_TEXT and (text := "".join(values)).isascii():
        return arrow.binary_from_lengths(_pack(_INT64, list(map(len, values))), text.encode())
    # One encode call for the whole list; the NULs between the items give their lengths.
    data = "\0".join(values).encode("utf-8", "surrogatepass")
    gaps = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)
    if len(gaps) != len(values) - 1:
        return _encode_bytes([value.encode("utf-8", "surrogatepass") for value in values])
    return arrow.cut(data, np.append(0, gaps + 1), np.append(gaps, len(data)))


def _decode_text(array: pa.Array) -> list[str]:
    data = arrow.data_of(array)
    if data.max(initial=0) < 128:
        return array.view(pa.large_string()).to_pylist()  # type: ignore[no-any-return]
    if data.all():
        return str(arrow.join_items(array, b"\0"), "utf-8", "surrogatepass").split("\0")
    return [item.decode("utf-8", "surrogatepass") for item in array.to_pylist()]


def _datetime_kind(name: str, epoch: datetime) -> Kind:
    microsecond = timedelta(microseconds=1)

    def encode(values: list[datetime]) -> Vector:
        if any(value.tzinfo is not epoch.tzinfo or value.fold for value in values):
            raise ValueError
        return _pack(_INT64, [(value - epoch) // microsecond for value in values])

    def decode(values: Vector) -> list[datetime]:
        return list(map(operator.add, repeat(epoch), values.view("m8[us]").tolist()))

    return Kind(name, datetime, encode, decode, np.int64)


NONE = Kind(
    "none",
    type(None),
    lambda values: np.zeros(len(values), np.bool_),
    lambda values: [None] * len(values),
    np.bool_,
)
BOOL = Kind("bool", bool, partial(_pack, "?"), np.ndarray.tolist, np.bool_)
INT = Kind("int", int, partial(_pack, _INT64), np.ndarray.tolist, np.int64)
FLOAT = Kind("float", float, partial(_pack, "d"), np.ndarray.tolist, np.float64)
DATE = Kind(
    "date",
    date,
    lambda values: _pack(_INT64, list(map(date.toordinal, values))),
    lambda values: list(map(date.fromordinal, values.tolist())),
    np.int64,
)
EPOCH = datetime(1970, 1, 1)
DATETIME = _datetime_kind("datetime", EPOCH)
UTC_DATETIME = _datetime_kind("utc-datetime", EPOCH.replace(tzinfo=UTC))
TEXT = Kind("str", str, _encode_text, _decode_text)
BYTES = Kind("bytes", bytes, _encode_bytes, lambda array: array.to_pylist())
PICKLE = Kind(
    "pickle",
    object,
    lambda values: _encode_bytes(list(map(freeze, values))),
    lambda array: list(map(pickle.loads, array.to_pylist())),
)

_ALL = (NONE, BOOL, INT, FLOAT, DATE, DATETIME, UTC_DATETIME, TEXT, BYTES, PICKLE)
KIND_BY_NAME = {kind.name: kind for kind in _ALL}
KINDS_BY_TYPE = {
    kind.python_type: [other for other in _ALL if other.python_type is kind.python_type]
    for kind in _ALL
    if kind is not PICKLE
}
