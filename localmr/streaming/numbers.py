"""The order of `-n` fields. Hadoop never parses them: it compares their bytes by a rule."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.column import Numbers, Records, integers, tuples
from localmr.columns.scalars import BYTES, INT
from localmr.columns.strings import Strings
from localmr.plan.ordering import ColumnComparator
from localmr.streaming.key_fields import Slices

_MINUS, _POINT, _ZERO = b"-.0"
_MAX_DIGITS = 18
_MISSING, _PADDED, _PLAIN, _DECIMAL, _ODD = range(5)
_NOT_ZERO = re.compile(rb"0*\.?0*[1-9]")
_DIGITS = re.compile(rb"\d*")


def _sign(difference: int) -> int:
    return (difference > 0) - (difference < 0)


def _signed(byte: int) -> int:
    return byte - 256 * (byte > 127)


def _digit_run(text: bytes) -> int:
    return len(_DIGITS.match(text)[0])  # type: ignore[index]


def _compare_fractions(a: bytes, b: bytes) -> int:
    for x, y in zip(a, b, strict=False):
        if x != y:
            x_digit, y_digit = bytes([x]).isdigit(), bytes([y]).isdigit()
            return _sign(x - y) if x_digit and y_digit else x_digit - y_digit
    return bool(re.match(rb"0*[1-9]", a[len(b) :])) - bool(re.match(rb"0*[1-9]", b[len(a) :]))


def _compare_magnitudes(a: bytes, b: bytes, first_a: int, first_b: int) -> int:
    a, b = a.lstrip(b"0"), b.lstrip(b"0")
    shared = 0
    while a[shared : shared + 1].isdigit() and a[shared : shared + 1] == b[shared : shared + 1]:
        shared += 1
    a, b = a[shared:], b[shared:]
    # A side that has ended is represented by the first byte of its whole slice.
    at_a, at_b = _signed(a[0]) if a else first_a, _signed(b[0]) if b else first_b
    if (at_a == _POINT and not b[:1].isdigit()) or (at_b == _POINT and not a[:1].isdigit()):
        if a[:1] == b[:1]:
            return _compare_fractions(a[1:], b[1:])
        # Against a side that has ended, the other's next byte is taken for a point unseen.
        fraction = rb"\.0*[1-9]" if a and b else rb"(?s).0*[1-9]"
        return bool(re.match(fraction, a)) - bool(re.match(fraction, b))
    return _sign(_digit_run(a) - _digit_run(b) or at_a - at_b)


def compare_numbers(a: bytes, b: bytes, first_a: int, first_b: int) -> int:
    negative_a, negative_b = first_a == _MINUS, first_b == _MINUS
    a, b = a[negative_a:], b[negative_b:]
    if negative_a != negative_b:
        both_zero = not _NOT_ZERO.match(a) and not _NOT_ZERO.match(b)
        return 0 if both_zero else negative_b - negative_a
    return _compare_magnitudes(a, b, first_a, first_b) * (-1 if negative_a else 1)


def _integers(data: Vector, starts: Vector, ends: Vector) -> Vector:
    digits = arrow.cut(data, starts, ends).view(pa.large_string())
    filled = np.flatnonzero(ends > starts)
    values = np.zeros(len(starts), np.int64)
    digits = digits if len(filled) == len(starts) else arrow.take(digits, filled)
    values[filled] = arrow.to_numpy(pc.cast(digits, pa.int64()), np.int64)
    return values


def number_column(slices: Slices) -> Column:
    """Each slice as (form, whole part, fraction, first byte, its bytes)."""
    data, offsets = arrow.data_of(slices.array), arrow.offsets_of(slices.array)
    starts, ends = offsets[:-1], offsets[1:]
    negative = (slices.first_bytes == _MINUS) & (ends > starts)
    others = np.flatnonzero((data - np.uint8(_ZERO)) > 9)
    last_other = np.searchsorted(others, ends)
    strays = last_other - np.searchsorted(others, starts) - negative
    point = np.append(others, 0)[last_other - 1]
    decimal = (strays == 1) & (np.append(data, np.uint8(0))[point] == _POINT) & (point + 1 < ends)
    point = np.where(decimal, point, ends)
    whole_digits, fraction_digits = point - starts - negative, np.maximum(ends - point - 1, 0)
    good = (strays == decimal) & (whole_digits > 0)
    good &= np.maximum(whole_digits, fraction_digits) <= _MAX_DIGITS
    whole = _integers(data, starts, np.where(good, point, starts))
    fraction = np.zeros(len(starts), np.int64)
    if (decimal := decimal & good).any():
        fraction = _integers(data, np.where(decimal, point + 1, ends), ends)
        fraction *= 10 ** np.maximum(_MAX_DIGITS - fraction_digits, 0) * np.where(negative, -1, 1)
    padded = (slices.first_bytes == _ZERO) & (whole != 0)
    forms = np.select(
        [slices.missing, ~good, decimal, padded], [_MISSING, _ODD, _DECIMAL, _PADDED], _PLAIN
    )
    numbers = (forms, whole, fraction, slices.first_bytes.astype(np.int64))
    return tuples(*map(integers, numbers), Strings(BYTES, slices.array))


class NumberOrder(ColumnComparator):
    """Of the rows that `number_column` makes. Well-formed numbers sort as columns."""

    def __call__(self, a: Any, b: Any) -> int:
        if _MISSING in (a[0], b[0]):
            return int(a[0] != _MISSING) - int(b[0] != _MISSING)
        return compare_numbers(a[4], b[4], a[3], b[3])

    def as_columns(self, column: Column) -> list[Column] | None:
        assert isinstance(column, Records)
        forms, whole, fraction = column.fields[:3]
        assert isinstance(forms, Numbers)
        seen = np.bincount(forms.values, minlength=_ODD + 1)
        # 007 is below 7, yet both equal 7.0, which no order of columns can express.
        if seen[_ODD] or (seen[_PADDED] and seen[_DECIMAL]):
            return None
        present = [Numbers(INT, np.minimum(forms.values, 1))] if seen[_MISSING] else []
        return [*present, whole, fraction, *([forms] if seen[_PADDED] else [])]
