"""The order-preserving bytes that a RawComparator sees. docs/reference.md specifies them."""

from __future__ import annotations

import enum
import math
import struct
import uuid
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta
from typing import Any

from localmr.columns.layouts import field_names
from localmr.errors import RecordError, UsageError, brief

_BIAS = 1 << 63
_MICROSECOND = timedelta(microseconds=1)


class RawComparator:
    """Marks `function(a, b)` as comparing the `raw_key` bytes of two keys."""

    def __init__(self, function: Callable[[bytes, bytes], Any]) -> None:
        if not callable(function):
            raise UsageError(f"RawComparator takes a function of two bytes, not {brief(function)}")
        self.function = function

    def __call__(self, a: Any, b: Any) -> Any:
        return self.function(raw_key(a), raw_key(b))


def _int64(value: int) -> bytes:
    return (value + _BIAS).to_bytes(8, "big")


def _inverted(data: bytes) -> bytes:
    return bytes(255 - byte for byte in data)


def _integer(value: int) -> bytes:
    if -_BIAS <= value < _BIAS:
        return b"\x12" + _int64(value)
    size = (abs(value).bit_length() + 7) // 8
    magnitude = size.to_bytes(4, "big") + abs(value).to_bytes(size, "big")
    return b"\x13" + magnitude if value > 0 else b"\x11" + _inverted(magnitude)


def _float(value: float) -> bytes:
    if not math.isfinite(value):
        return b"\xfe" if math.isnan(value) else b"\x14" if value > 0 else b"\x10"
    fraction, whole = math.modf(value)
    magnitude = struct.pack(">d", abs(fraction))
    if not fraction:
        return _integer(int(whole)) + b"\x01"
    return _integer(int(whole)) + (
        b"\x02" + magnitude if fraction > 0 else b"\x00" + _inverted(magnitude)
    )


def _string(tag: bytes, data: bytes) -> bytes:
    return tag + data.replace(b"\x00", b"\x00\xff") + b"\x00"


def _sequence(items: Iterable[Any]) -> bytes:
    return b"\x40" + b"".join(map(raw_key, items)) + b"\x00"


def raw_key(key: Any) -> bytes:
    """The bytes that a RawComparator is given for `key`."""
    if isinstance(key, int):
        return _integer(key) + b"\x01"
    if isinstance(key, str):
        return _string(b"\x20", key.encode("utf-8", "surrogatepass"))
    if isinstance(key, tuple | list):
        return _sequence(key)
    if key is None:
        return b"\x01"
    if isinstance(key, float):
        return _float(key)
    if isinstance(key, bytes | bytearray):
        return _string(b"\x21", bytes(key))
    if isinstance(key, datetime) and key != key:  # pd.NaT
        return _float(math.nan)
    if isinstance(key, datetime):
        epoch = datetime(1970, 1, 1, tzinfo=None if key.utcoffset() is None else UTC)
        return b"\x31" + _int64((key - epoch) // _MICROSECOND)
    if isinstance(key, date):
        return b"\x30" + _int64(key.toordinal())
    if isinstance(key, uuid.UUID):
        return b"\x32" + key.bytes
    if isinstance(key, enum.Enum):
        return raw_key(key.value)
    if names := field_names(type(key)):
        return _sequence(getattr(key, name) for name in names)
    if type(key).__module__ == "numpy" and type(key.tolist()) is not type(key):
        return raw_key(key.tolist())
    raise RecordError(
        f"cannot be given {brief(key)} as bytes, since {type(key).__name__} has no raw form; "
        "use a comparator that is not raw"
    )
