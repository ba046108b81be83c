"""Decides how a column is to be read, and refuses one whose readings give different orders."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.scalars import BYTES, TEXT
from localmr.columns.strings import Strings
from localmr.errors import JobError, brief
from localmr.formats.missing import missing_cells
from localmr.sort.keys import Key, Request, parse
from localmr.sort.numbers import NumberStyle, is_sign, unit_of
from localmr.sort.text import matching, natural_bytes
from localmr.system.caching import cached_property

Batches = Callable[[], Iterable[pa.Array]]
_ENOUGH_CELLS = 1000
_FEW_CELLS = 100
_SAMPLED_BATCHES = 2
_BARE = re.compile(r"-?\d+\.?\d*")
_EITHER_MARK = r"\D*[1-9]\d{0,2}[.,]\d{3}\D*"
_NUMBERS_IN_PARTS = r"[-v<>~]? ?\d++(?: ?[a-z]{1,4})?(?:\W+\d++(?: ?[a-z]{1,3})?)*\+?|(?:\d+[hms])+"
_VERSION = r"(?:0|[1-9]\d{0,8})(?:\.(?:0|[1-9]\d{0,8}))+"
_DATE_READINGS = {
    r"\D*\d\d?[-/.]\d\d?[-/.].*": ("dmy", "mdy", "ymd", "version"),
    r"[a-z]+\.?[- ]\d\d?|\d\d?[- ][a-z]+\.?": ("my", "md"),
    r"\d+:[\d:.,]+": ("hours", "minutes"),
}
"""The spellings that can be read in several ways, and those ways."""
_CHOICES = {
    "dmy": ("day/month/year", "--date-order dmy"),
    "mdy": ("month/day/year", "--date-order mdy"),
    "ymd": ("year/month/day", "--date-order ymd"),
    "my": ("a month and a year", "--date-order my"),
    "md": ("a month and a day", "--date-order md"),
    "hours": ("hours and minutes", "{}:date"),
    "minutes": ("minutes and seconds", "{}:duration"),
    "version": ("a version", "{}:natural"),
    "natural": ("numbers to compare one by one", "{}:natural"),
    "text": ("text", "{}:text"),
    ".": ("a number with a decimal point", "--decimal ."),
    ",": ("one with a decimal comma", "--decimal ,"),
}


@dataclass(frozen=True)
class Conventions:
    separator: str
    decimal: str | None
    date_order: str | None


def _refusal(cell: str, name: str, readings: Sequence[str]) -> JobError:
    meanings, cures = zip(*map(_CHOICES.__getitem__, readings), strict=True)
    return JobError(
        f"{brief(cell)} in column {name} may be {' or '.join(meanings)}, and nothing in the "
        f"column settles it. Give {' or '.join(cure.format(name) for cure in cures)}"
    )


def _read(cell: str, how: NumberStyle | str) -> Any:
    if how == "version":
        return tuple(map(int, cell.split("."))) if re.fullmatch(_VERSION, cell) else None
    return parse(cell, how)


def _fitting(cells: Iterable[str], how: NumberStyle | str) -> int:
    return sum(_read(cell, how) is not None for cell in cells)


def _same_order(cells: Iterable[str], first: str, second: str) -> bool:
    pairs = {(_read(cell, first), _read(cell, second)) for cell in cells}
    both = sorted(pair for pair in pairs if None not in pair)
    return all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(both))


def _tally(cells: pa.Array) -> Counter[str]:
    distinct, codes = Strings(TEXT, cells).dictionary
    filled = np.flatnonzero(~missing_cells(distinct.array))
    counts = np.bincount(codes)[filled].tolist()
    return Counter(dict(zip(distinct.take(filled).tolist(), counts, strict=True)))


def _examples(cells: pa.Array, wanted: arrow.Vector) -> list[str]:
    distinct = Strings(TEXT, arrow.take(cells, np.flatnonzero(wanted))).dictionary[0]
    return distinct.slice(0, _FEW_CELLS).tolist()


@dataclass(frozen=True)
class OpenMark:
    """The decimal mark of a column whose first cells do not show it.

    It makes no difference to the order while all cells are like 950, or all are like 1.200. So the
    whole column is searched only if a cell of another sort turns up.
    """

    name: str
    batches: Batches
    separator: str
    assumed: NumberStyle
    dotted: bool

    def matters_to(self, cells: pa.Array) -> bool:
        data, offsets = arrow.data_of(cells), arrow.offsets_of(cells)
        if not self.dotted or not len(data):
            return bool((data | 2 == ord(".")).any())  # A comma is a point but for that bit.
        lengths, marks = np.diff(offsets), data.take(offsets[1:] - offsets[0] - 4, mode="clip")
        return bool(((lengths > 0) & ((lengths < 4) | (marks != ord(".")))).any())

    @cached_property
    def style(self) -> NumberStyle:
        point, comma = self.assumed, replace(self.assumed, point=",")
        doubts: dict[str, str] = {}
        """An example of a number with each mark, and of one with none."""
        for cells in self.batches():
            either, unmarked = matching(cells, _EITHER_MARK), matching(cells, "[^.,]*")
            telling = _examples(cells, ~either & ~unmarked)
            lead = _fitting(telling, point) - _fitting(telling, comma)
            for cell in _examples(cells, either) + _examples(cells, unmarked):
                # Only 0 and 1 come before 1.200 either way.
                if {parse(cell, point), parse(cell, comma)} - {None, 0, 1}:
                    doubts.setdefault("." * ("." in cell) + "," * ("," in cell), cell)
            # Who separates cells by commas and quotes "6,718" means thousands.
            if self.separator == "," and ("," in doubts or (lead and "." not in doubts)):
                return point
            if lead:
                return point if lead > 0 else comma
        if len(doubts) > 1:
            raise _refusal(doubts.get(".") or doubts[","], self.name, ".,")
        return point


def _number_key(key: Key, sample: list[str], batches: Batches, conventions: Conventions) -> Key:
    point, comma = key.style, replace(key.style, point=",")
    cells = list(islice(filter(re.compile("[.,]").search, sample), _FEW_CELLS))
    if conventions.decimal:
        return replace(key, style=replace(point, point=conventions.decimal))
    if lead := _fitting(cells, point) - _fitting(cells, comma):
        return replace(key, style=point if lead > 0 else comma)
    if not conventions.separator:  # JSON's numbers have points.
        return key
    dotted = any("." in cell for cell in cells)
    mark = OpenMark(key.request.column, batches, conventions.separator, point, dotted)
    if mark.matters_to(TEXT.encode(sample)):
        return replace(key, style=mark.style)
    return replace(key, open_mark=mark)


def _date_reading(
    request: Request, cells: list[str], later: Iterator[list[str]], given: str | None
) -> str:
    """Read on until one reading fits more cells than the others, or to the column's end."""
    for pattern, ways in _DATE_READINGS.items():  # noqa: B007
        if open_cells := [cell for cell in cells if re.fullmatch(pattern, cell.strip(), re.I)]:
            break
    else:
        return given if given in ("dmy", "mdy", "ymd") else ""
    if given in ways:
        return given
    if request.kind and "hours" in ways:
        return "hours"
    readings = [way for way in ways if not (request.kind and way == "version")]
    dotted = all(re.match(r"\s*\d\d?\.", cell) for cell in open_cells)
    if dotted and _fitting(cells, "dmy") >= _fitting(cells, "mdy"):
        readings = [way for way in readings if way != "mdy"]
    if all(re.search(r"\d{4}", cell) for cell in open_cells):
        readings = [way for way in readings if way != "version"]
    seen: set[str] = set()
    for batch in chain([cells], later):
        fresh = set(batch) - seen
        seen.update(fresh)
        fits = {way: _fitting(fresh, way) for way in readings}
        readings = [way for way in readings if fits[way] == max(fits.values())]
        if len(readings) == 1:
            break
    # A slip such as 31/04/21 fits year/month/day alone, yet is no proof of it.
    if readings == ["ymd"] and not any(re.match(r"\D*(00|3[2-9]|[4-9]\d|\d{4})", c) for c in seen):
        raise _refusal(open_cells[0], request.column, ["dmy", "ymd"])
    if not all(_same_order(seen, readings[0], other) for other in readings[1:]):
        raise _refusal(open_cells[0], request.column, readings)
    return readings[0]


def _text_key(key: Key, cells: list[str], in_parts: bool) -> Key:
    """Cells such as 1.10.2 or 5-9 are no numbers, but their order as text may not be meant."""
    if not in_parts or key.as_written:
        return key
    cells = sorted(cells)
    natural = BYTES.decode(natural_bytes(TEXT.encode(cells)))
    for cell, (before, after) in zip(cells, pairwise(natural), strict=False):
        if before > after:
            raise _refusal(cell, key.request.column, ["natural", "text"])
    return replace(key, request=key.request._replace(natural=True))


def choose_key(request: Request, batches: Batches, conventions: Conventions) -> Key:
    """By the column's first cells. A later cell that does not fit raises Misfit in the map."""
    key = Key(request, "text", as_written=request.grouping and request.kind in (None, "text"))
    if request.kind == "text":
        return key
    if request.kind == "duration":
        return replace(key, kind="date", reading="minutes")
    filled = (cells for cells in batches() if not missing_cells(cells).all())
    first = _tally(pa.concat_arrays([TEXT.encode([]), *islice(filled, _SAMPLED_BATCHES)]))
    sample = [cell for cell, _ in first.most_common()]
    cells = sample[:_ENOUGH_CELLS]
    later = chain([sample[_ENOUGH_CELLS:]], map(list, map(_tally, filled)))

    def most(fits: Callable[[str], object]) -> bool:
        return sum(first[cell] if fits(cell) else -first[cell] for cell in cells) > 0

    def is_date(cell: str) -> bool:
        ways = ("dmy", "mdy", "ymd", "my", "md", "minutes")
        # Unless the user says otherwise, 20200105 is a number.
        return not re.fullmatch(r"\D*|\w{18,}|[-\d]?[\d ]*\.?\d*", cell) and any(
            parse(cell, way) is not None for way in ways
        )

    def is_number(cell: str) -> bool:
        return bool(_BARE.fullmatch(cell)) or unit_of(cell) is not None

    if request.kind == "date" or (not request.kind and most(is_date)):
        reading = _date_reading(request, cells, later, conventions.date_order)
        if reading == "version":
            return _text_key(key, sample, in_parts=True)
        return replace(key, kind="date", reading=reading)
    if not request.kind and not most(is_number):
        return _text_key(key, sample, most(re.compile(_NUMBERS_IN_PARTS).fullmatch))
    worded = islice(filter(re.compile(r"[^-+.,\deE]").search, sample), _ENOUGH_CELLS)
    units = Counter(filter(None, map(unit_of, worded)))
    unit = max(units, key=units.__getitem__, default="")
    if not is_sign(unit) and not most(lambda cell: unit_of(cell) == unit):
        if key.as_written and not most(lambda cell: unit_of(cell) == ""):
            return key
        unit = "" if most(lambda cell: unit_of(cell) == "") else unit
    style = NumberStyle(".", unit, any_sign=request.kind == "num")
    return _number_key(replace(key, kind="num", style=style), sample, batches, conventions)
