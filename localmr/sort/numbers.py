"""Cells as numbers, in the spellings that people use."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.column import Constant, Numbers, integers, mix
from localmr.columns.scalars import FLOAT, INT
from localmr.sort.exact import EXACT, FAITHFUL_DIGITS, exact_key, rests_of

_SPACES = " \u00a0\u202f"
_SIGN = r"(?:[A-Z]{0,3}\$|[€£¥￥₹₩₽₺₪฿₫₴₦₱¢元円%]|USD|EUR|GBP|CHF|CNY|JPY|RMB|CAD|AUD|INR|kr\.?|zł)"
"""A percent or currency sign, which people leave off some cells of a column."""
_BEFORE = rf"(?:{_SIGN}|(?:[A-Z]{{3}}|R[sp]?\.?|RM|S?Fr\.?)(?=[{_SPACES}]))"
_AFTER = rf"(?:{_SIGN}?(?:[°/‰℃℉]|[^\W\d_]){{1,16}}(?:(?<=m)[23])?\.?|{_SIGN})"
_ACCOUNTING_ZERO = re.compile(rf"({_SIGN})\s*-|-\s*({_SIGN})")
_SIGN_BEFORE_BRACKET = re.compile(rf"^({_SIGN}) *\(")


@functools.cache
def _pattern(point: str) -> re.Pattern[str]:
    marks = re.escape(",."[point == ","] + _SPACES + "'\u2019")
    point, gap = re.escape(point), f"[{_SPACES}]*+"
    grouped = rf"[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+|[1-9]\d?(?:[{marks}]\d\d)+[{marks}]\d{{3}}"
    return re.compile(
        rf"(?P<open>\(?)(?P<sign>[-+\u2212]?){gap}"
        rf"(?:(?P<before>{_BEFORE}){gap}(?P<inner>[-\u2212]?))?"
        rf"(?={point}?\d)(?P<whole>{grouped}|\d*)(?:{point}(?P<fraction>\d*))?"
        rf"(?P<exponent>[eE][-+]?\d{{1,4}})?{gap}(?P<after>{_AFTER})?(?P<close>[)-]?)"
    )


@functools.lru_cache(maxsize=64)
def is_sign(unit: str) -> bool:
    return not unit or bool(re.fullmatch(_SIGN, unit))


@dataclass(frozen=True)
class NumberStyle:
    point: str
    unit: str = ""
    any_sign: bool = False
    """Amounts in different currencies may be compared."""

    def split(self, cell: str) -> tuple[Decimal, str] | None:
        """The number and its unit; None if it is no number. 5% is 0.05, and (5) is -5."""
        cell = cell.strip()
        if re.fullmatch(r"(?i)[-+]?inf(inity)?", cell):
            return Decimal(cell), ""
        if zero := _ACCOUNTING_ZERO.fullmatch(cell):
            return Decimal(0), zero[1] or zero[2]
        found = _pattern(self.point).fullmatch(_SIGN_BEFORE_BRACKET.sub(r"(\1", cell))
        if not found or (found["open"] == "(") != (found["close"] == ")"):
            return None
        whole = re.sub(r"\D", "", found["whole"])
        number = Decimal(f"{whole or 0}.{found['fraction'] or 0}{found['exponent'] or ''}")
        unit = (found["before"] or "") + (found["after"] or "")
        unit = (
            unit.removesuffix("s") if len(unit) > 2 and "/" not in unit else unit
        )  # 1 day, 2 days
        number = number.scaleb(-2, EXACT) if unit == "%" else number
        negative = found["sign"].strip("+") or found["inner"] or found["close"]
        return number.copy_negate() if negative else number, unit

    def parse(self, cell: str) -> Decimal | None:
        """None unless it is a number that can be compared with those in this style's unit."""
        if (found := self.split(cell)) is None:
            return None
        number, unit = found
        if unit == self.unit or not (unit or number):
            return number
        comparable = self.any_sign or not unit or (unit == "%" and not self.unit)
        return number if comparable and is_sign(unit) and is_sign(self.unit) else None


POINT, COMMA = NumberStyle("."), NumberStyle(",")


def unit_of(cell: str) -> str | None:
    """Empty for a bare number, and None for a cell that is no number."""
    found = POINT.split(cell) or COMMA.split(cell)
    return found[1] if found else None


def _cast(cells: pa.Array, dtype: type[np.generic]) -> Vector | None:
    try:
        return arrow.to_numpy(pc.cast(cells, pa.from_numpy_dtype(dtype)), dtype)
    except pa.ArrowInvalid:
        return None


def plain_key(array: pa.Array, style: NumberStyle, descending: bool) -> list[Column] | None:
    """The key of cells that hold bare numbers, or all end in the unit, found without Python."""
    if not is_sign(style.unit):
        if not pc.all(pc.ends_with(array, style.unit)).as_py():
            return None
        array = pc.binary_replace_slice(array, -len(style.unit.encode()), 2**31, "")
        array = pc.ascii_rtrim(array.view(pa.large_string()), " ").view(arrow.BINARY)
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
    rest: Column = Constant(INT, 0, len(cells))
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
