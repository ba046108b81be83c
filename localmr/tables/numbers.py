"""Cells as numbers, in the spellings that people use."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.caching import cached_property
from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.column import Numbers, constant, integers, mix
from localmr.columns.scalars import FLOAT, INT
from localmr.tables.exact import EXACT, FAITHFUL_DIGITS, exact_key, rests_of

_SPACES = " \u00a0\u202f"
_UNIT = r"(?:[A-Z]{0,2}\$|[€£¥￥₹₩₽₺₪฿¢元%]|USD|EUR|GBP|CHF|CNY|JPY|RMB|kr\.?|zł)"
_ACCOUNTING_ZERO = re.compile(rf"{_UNIT}\s*-|-\s*{_UNIT}")
_UNIT_BEFORE_BRACKET = re.compile(rf"^({_UNIT}) *\(")


@dataclass(frozen=True)
class NumberStyle:
    point: str
    thousands: str

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        marks = re.escape(self.thousands + _SPACES + "'\u2019")
        point, gap = re.escape(self.point), f"[{_SPACES}]*"
        grouped = rf"[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+|[1-9]\d?(?:[{marks}]\d\d)+[{marks}]\d{{3}}"
        return re.compile(
            rf"(?P<open>\(?)(?P<sign>[-+\u2212]?){gap}(?:{_UNIT}{gap}(?P<inner>[-\u2212]?))?"
            rf"(?={point}?\d)(?P<whole>{grouped}|\d*)(?:{point}(?P<fraction>\d*))?"
            rf"(?P<exponent>[eE][-+]?\d{{1,4}})?{gap}(?P<unit>{_UNIT})?(?P<close>[)-]?)"
        )

    def parse(self, cell: str) -> Decimal | None:
        """None if it is no number. 5% is 0.05, and (5) is -5."""
        cell = cell.strip()
        if re.fullmatch(r"(?i)[-+]?inf(inity)?", cell):
            return Decimal(cell)
        if _ACCOUNTING_ZERO.fullmatch(cell):
            return Decimal(0)
        found = self._pattern.fullmatch(_UNIT_BEFORE_BRACKET.sub(r"(\1", cell))
        if not found or (found["open"] == "(") != (found["close"] == ")"):
            return None
        whole = re.sub(r"\D", "", found["whole"])
        number = Decimal(f"{whole or 0}.{found['fraction'] or 0}{found['exponent'] or ''}")
        number = number.scaleb(-2, EXACT) if found["unit"] == "%" else number
        negative = found["sign"].strip("+") or found["inner"] or found["close"]
        return number.copy_negate() if negative else number


POINT = NumberStyle(".", ",")
COMMA = NumberStyle(",", ".")
BARE_COMMA = NumberStyle(",", "")
"""For a file with semicolons that has shown no point yet: one that turns up is not guessed at."""


def _cast(cells: pa.Array, dtype: type[np.generic]) -> Vector | None:
    try:
        return arrow.to_numpy(pc.cast(cells, pa.from_numpy_dtype(dtype)), dtype)
    except pa.ArrowInvalid:
        return None


def plain_key(array: pa.Array, style: NumberStyle, descending: bool) -> list[Column] | None:
    """The key of cells that hold bare numbers and nothing else, found without Python."""
    data, lengths = arrow.data_of(array), np.diff(arrow.offsets_of(array))
    if style.point != ".":
        if (data == ord(".")).any():
            return None
        data = np.where(data == ord(style.point), np.uint8(ord(".")), data)
        array = arrow.binary_from_lengths(lengths, data)
    # Arrow would also read 0x1F and nan.
    if data.max(initial=0) > ord("9") and ((data > ord("9")) & (data | 32 != ord("e"))).any():
        return None
    cells, sign = array.view(pa.large_string()), -1 if descending else 1
    rest: Column = constant(INT, 0, len(cells))
    is_whole = not (data == ord(".")).any() and lengths.max() <= 19
    if is_whole and (whole := _cast(cells, np.int64)) is not None:
        if lengths.max() <= FAITHFUL_DIGITS:
            return [Numbers(INT, whole * sign), rest]
        nearest = whole.astype(np.float64)
        half = (nearest / 2).astype(np.int64)  # The float itself may be 2**63.
        rests = np.where(np.abs(nearest) < 2**53, 0, whole - half - half)
        return [Numbers(FLOAT, nearest * sign), Numbers(INT, rests * sign)]
    floats = _cast(cells, np.float64)
    if floats is None:
        return None
    rests, doubtful = rests_of(array, floats)
    rows = np.flatnonzero(doubtful)
    numbers = [POINT.parse(cell) for cell in arrow.take(cells, rows).to_pylist()]
    if None in numbers:
        return None
    rest = integers(np.delete(rests, rows) * sign)
    if numbers:
        exact = exact_key(numbers, np.arange(len(rows)), descending)[1]
        rest = mix(doubtful.view(np.uint8), [rest, exact])
    return [Numbers(FLOAT, floats * sign), rest]
