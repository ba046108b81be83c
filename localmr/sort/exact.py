"""Decimals in exact order, as two keys: the nearest float, then the rest that it leaves out.

A float tells apart numbers of up to 15 digits, so their rest is 0. Otherwise the rest is the number
less its first 15 digits, in ten-millionths of the 15th, which up to 22 digits is an integer. For a
huge or tiny number, it is the number less the float.
"""

from __future__ import annotations

import decimal
import math
from decimal import Decimal

import numpy as np
import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.builders import column_of
from localmr.columns.column import Numbers
from localmr.columns.scalars import FLOAT

EXACT = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
FAITHFUL_DIGITS = 15
_LOWEST = -290
_POWERS = np.array([float(f"1e{power}") for power in range(_LOWEST, FAITHFUL_DIGITS - _LOWEST)])
_TINY, _HUGE = _POWERS[0], 10.0**FAITHFUL_DIGITS
_POWER_BY_BINARY_EXPONENT = _POWERS.searchsorted((np.arange(2047) << 52).view(np.float64), "right")


def _stood_for(sizes: Vector) -> tuple[Vector, Vector]:
    """15 digits, and the decimal place of the last. Meaningless for an unusual size."""
    sizes = np.fmin(np.fmax(sizes, _TINY), _HUGE)
    above = _POWER_BY_BINARY_EXPONENT.take(sizes.view(np.int64) >> 52)
    above += sizes >= _POWERS.take(above)
    places = FAITHFUL_DIGITS - _LOWEST - above
    return np.rint(sizes * _POWERS.take(places - _LOWEST)).astype(np.int64), places


def _rest(number: Decimal | None, nearest: float, digits: int, place: int) -> Decimal | int:
    if number is None:
        return 0
    if math.isinf(nearest):
        # Numbers beyond the floats tie with infinity, so it needs a rest that is greater still.
        return number
    if _TINY <= abs(nearest) < _HUGE:
        meant = digits * 10**7 * (-1 if nearest < 0 else 1)
        rest = EXACT.subtract(number.scaleb(place + 7, EXACT), meant)
    else:
        rest = EXACT.subtract(number, Decimal(nearest))
    return int(rest) if rest == rest.to_integral_value() and rest.copy_abs() < 2**62 else rest


def exact_key(numbers: list[Decimal | None], codes: Vector, descending: bool) -> list[Column]:
    """`codes` picks each row's number. None comes last."""
    signed = [n.copy_negate() if descending and n is not None else n for n in numbers]
    nearest = np.array([math.nan if number is None else float(number) for number in signed])
    digits, places = _stood_for(np.abs(nearest))
    rests = map(_rest, signed, nearest.tolist(), digits.tolist(), places.tolist())
    return [Numbers(FLOAT, nearest.take(codes)), column_of(list(rests)).take(codes)]


def _eight_digits(words: Vector) -> Vector:
    """What big-endian words of ASCII digits spell. A NUL counts as 0."""
    words = words.view(np.int64) & 0x0F0F0F0F0F0F0F0F
    for bits, lanes in ((8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, 0xFFFFFFFF)):
        words = (words >> bits & lanes) * 10 ** (bits // 8) + (words & lanes)
    return words


def rests_of(cells: pa.Array, floats: Vector) -> tuple[Vector, Vector]:
    """Of bare decimals, read off their last digits; and the rows where that cannot be done."""
    data, offsets = arrow.data_of(cells), arrow.offsets_of(cells)
    offsets = offsets - offsets[0]
    lengths, sizes = offsets[1:] - offsets[:-1], np.abs(floats)
    marks = np.flatnonzero(data > ord("9"))
    scientific = offsets.searchsorted(marks, "right") - 1
    underflows = lengths > -_LOWEST
    underflows[scientific] = True
    doubtful = (sizes >= _HUGE) | (underflows & (sizes < _TINY))
    long = (lengths > FAITHFUL_DIGITS) & (sizes > 0)
    if not long.any():
        return np.zeros(len(cells), np.int64), doubtful

    digits, places = _stood_for(sizes)
    firsts, ends = offsets[:-1] + (data.take(offsets[:-1]) < ord(".")), offsets[1:].copy()
    ends[scientific], places[scientific] = marks, FAITHFUL_DIGITS - 1
    points = firsts + np.maximum(FAITHFUL_DIGITS - places, 1)
    fifteenths = points + places
    readable = (data.take(points, mode="clip") == ord(".")) & (points < ends) & (places > 0)
    readable &= ends - fifteenths <= 8
    readable[scientific] &= data[firsts[scientific]] - ord("0") == digits[scientific] // 10**14
    beyond = _eight_digits(arrow.words_at(data, fifteenths, ends)) - digits % 10 * 10**7
    # The 15 digits may have been rounded either way, across a carry.
    rests = (beyond + 5 * 10**7) % 10**8 - 5 * 10**7
    return np.where(floats < 0, -rests, rests) * long, doubtful | (long & ~readable)
