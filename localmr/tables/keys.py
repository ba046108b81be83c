"""Decides what a column holds, and turns its cells into columns to sort by."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.base import Column
from localmr.columns.column import Numbers, constant, interleave
from localmr.columns.rows import loose_name
from localmr.columns.scalars import BOOL, TEXT
from localmr.columns.strings import Strings
from localmr.errors import JobError, UsageError, brief
from localmr.formats.missing import blank_cells, is_missing
from localmr.tables.dates import iso_key, parse_moment
from localmr.tables.exact import exact_key
from localmr.tables.numbers import BARE_COMMA, COMMA, POINT, NumberStyle, plain_key

_KINDS = {"num": "num", "number": "num", "date": "date", "text": "text"}
_ENOUGH_CELLS = 1000
_SAMPLED_BATCHES = 2


class Request(NamedTuple):
    """A column as the user asked for it: `aqi:num:desc`."""

    column: str
    kind: str | None
    descending: bool

    @classmethod
    def parse(cls, text: str | int) -> Request:
        words, kind, descending = str(text).split(":"), None, False
        while len(words) > 1 and words[-1].strip().lower() in (*_KINDS, "asc", "desc"):
            word = words.pop().strip().lower()
            kind, descending = _KINDS.get(word, kind), descending or word == "desc"
        return cls(":".join(words).strip(), kind, descending)


class Misfit(Exception):
    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


@dataclass(frozen=True)
class Key:
    request: Request
    kind: str
    style: NumberStyle = POINT
    date_order: str = "ymd"
    lookalike: str | None = None
    """A cell of a column that is taken for text, though most of its cells begin like numbers."""

    def _parse(self, cell: str) -> Decimal | None:
        return _parse(cell, self.style if self.kind == "num" else self.date_order)

    def _problem(self, cell: str) -> str:
        name = self.request.column
        cure = f"Mend the cell, or sort the column as text with {name}:text"
        if self.kind == "num" and (POINT.parse(cell) or COMMA.parse(cell)) is not None:
            cure = "Say which mark is the decimal one with --decimal . or --decimal ,"
        if self.kind == "date" and (_parse(cell, "dmy") or _parse(cell, "mdy")) is not None:
            cure = "Say which comes first with --date-order dmy or --date-order mdy"
        what = "number" if self.kind == "num" else "date"
        return f"{brief(cell)} in column {name} is not a {what} like the others. {cure}"

    def _plain(self, cells: pa.Array) -> list[Column] | None:
        if self.kind == "date":
            return iso_key(cells, self.request.descending)
        return plain_key(cells, self.style, self.request.descending)

    def _parsed(self, cells: pa.Array) -> list[Column]:
        distinct, codes = Strings(TEXT, cells).dictionary
        texts = distinct.tolist()
        numbers = list(map(self._parse, texts))
        for code, (text, number) in enumerate(zip(texts, numbers, strict=True)):
            if number is None and not is_missing(text):
                raise Misfit(int(np.argmax(codes == code)), self._problem(text))
        return exact_key(numbers, codes, self.request.descending)

    def columns(self, cells: pa.Array) -> list[Column]:
        """Two columns, of which only a text key's second is still to be reversed for :desc."""
        if self.kind == "text":
            blank = blank_cells(cells)
            if blank.any():
                return [Numbers(BOOL, blank), Strings(TEXT, _emptied(cells, blank))]
            return [constant(BOOL, False, len(cells)), Strings(TEXT, cells)]
        if found := self._plain(cells):
            return found
        # Often only a few cells are missing or odd, and the rest can still go the fast way.
        offsets = arrow.offsets_of(cells)
        last_bytes = np.append(arrow.data_of(cells), np.uint8(0)).take(offsets[1:] - offsets[0] - 1)
        odd = (np.diff(offsets) == 0) | (
            (last_bytes - np.uint8(ord("0")) > 9) & (last_bytes != ord("Z"))
        )
        usual = self._plain(arrow.take(cells, np.flatnonzero(~odd))) if 0 < odd.mean() < 1 else None
        if not usual:
            return self._parsed(cells)
        try:
            others = self._parsed(arrow.take(cells, np.flatnonzero(odd)))
        except Misfit as misfit:
            raise Misfit(int(np.flatnonzero(odd)[misfit.row]), misfit.problem) from None
        return [interleave(odd.view(np.uint8), parts) for parts in zip(usual, others, strict=True)]


def _emptied(cells: pa.Array, blank: arrow.Vector) -> pa.Array:
    offsets = arrow.offsets_of(cells) - arrow.offsets_of(cells)[0]
    return arrow.cut(arrow.data_of(cells), offsets[:-1], np.where(blank, offsets[:-1], offsets[1:]))


@lru_cache(maxsize=1 << 15)
def _parse(cell: str, how: NumberStyle | str) -> Decimal | None:
    return parse_moment(cell, how) if isinstance(how, str) else how.parse(cell)


def _fitting(cells: Sequence[str], how: NumberStyle | str) -> int:
    return sum(_parse(cell, how) is not None for cell in cells)


def _same_order(cells: Sequence[str], first: NumberStyle | str, second: NumberStyle | str) -> bool:
    pairs = {(_parse(cell, first), _parse(cell, second)) for cell in cells}
    both = sorted(pair for pair in pairs if None not in pair)
    return all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(both))  # type: ignore[operator]


def _settle(
    cells: list[str],
    later: Iterator[list[str]],
    first: NumberStyle | str,
    second: NumberStyle | str,
) -> NumberStyle | str | None:
    """Read on until a cell fits only one way. None if none does, and the two orders differ."""
    seen: set[str] = set()
    for batch in chain([cells], later):
        fresh = list(set(batch) - seen)
        if lead := _fitting(fresh, first) - _fitting(fresh, second):
            return first if lead > 0 else second
        seen.update(fresh)
    return first if _same_order(list(seen), first, second) else None


@dataclass(frozen=True)
class Conventions:
    separator: str
    decimal: str | None
    date_order: str | None


def _number_style(
    name: str, cells: list[str], later: Iterator[list[str]], conventions: Conventions
) -> NumberStyle:
    if conventions.decimal:
        return POINT if conventions.decimal == "." else COMMA
    if lead := _fitting(cells, POINT) - _fitting(cells, COMMA):
        return POINT if lead > 0 else COMMA
    dotted = next((cell for cell in cells if "." in cell), None)
    if conventions.separator != ";":
        return POINT
    if dotted is None:
        return BARE_COMMA
    style = _settle(cells, later, POINT, COMMA)
    if not isinstance(style, NumberStyle):
        raise JobError(
            f"{brief(dotted)} in column {name} may have a decimal point or a thousands mark, and "
            "nothing in the column settles it. Give --decimal . or --decimal ,"
        )
    return style


def _date_order(name: str, cells: list[str], later: Iterator[list[str]]) -> str:
    open_cells = [cell for cell in cells if re.match(r"\D*\d\d?[-/.]\d\d?[-/.]", cell)]
    if not open_cells:
        return "ymd"
    if all(re.match(r"\s*\d\d?\.", cell) for cell in open_cells) and _fitting(cells, "dmy") == len(
        cells
    ):
        return "dmy"
    order = _settle(cells, later, "dmy", "mdy")
    if not isinstance(order, str):
        raise JobError(
            f"{brief(open_cells[0])} in column {name} may be day/month or month/day, and nothing "
            "in the column settles it. Give --date-order dmy or --date-order mdy"
        )
    return order


def _tally(cells: pa.Array) -> Counter[str]:
    distinct, codes = Strings(TEXT, cells).dictionary
    counts = zip(distinct.tolist(), np.bincount(codes).tolist(), strict=True)
    return Counter({cell: count for cell, count in counts if not is_missing(cell)})


def choose_key(
    request: Request, batches: Callable[[], Iterable[pa.Array]], conventions: Conventions
) -> Key:
    """By the column's first cells. A later cell that does not fit raises Misfit in the map."""
    if request.kind == "text":
        return Key(request, "text")
    tallies = filter(None, map(_tally, batches()))
    first = sum(islice(tallies, _SAMPLED_BATCHES), Counter[str]())
    commonest = [cell for cell, _ in first.most_common()]
    cells, later = commonest[:_ENOUGH_CELLS], chain([commonest[_ENOUGH_CELLS:]], map(list, tallies))
    kind = request.kind
    for candidate, ways in (("num", (POINT, COMMA)), ("date", ("dmy", "mdy"))):
        fitting = (cell for cell in cells if any(_parse(cell, way) is not None for way in ways))
        if kind is None and 2 * sum(map(first.__getitem__, fitting)) > sum(
            map(first.__getitem__, cells)
        ):
            kind = candidate
    if kind == "num":
        return Key(request, kind, _number_style(request.column, cells, later, conventions))
    if kind == "date":
        order = conventions.date_order or _date_order(request.column, cells, later)
        return Key(request, kind, date_order=order)
    alike = [cell for cell in cells if re.match(r"\W*\d+\b", cell)]
    return Key(request, "text", lookalike=alike[0] if 2 * len(alike) > len(cells) else None)


def position_of(column: str, names: Sequence[str], file: str) -> int:
    """By name, exact or loose; or else by position from 1."""
    for same in (lambda name: name == column, lambda name: loose_name(name) == loose_name(column)):
        if matches := [position for position, name in enumerate(names) if same(name)]:
            if len(matches) > 1:
                raise UsageError(f"{file} has several columns named {column!r}; give a position")
            return matches[0]
    if column.isdecimal() and 1 <= int(column) <= len(names):
        return int(column) - 1
    listed = ", ".join(f"{position} {name!r}" for position, name in enumerate(names, 1))
    hint = ""
    if re.search(r"[:,]|\s(a|de)sc", column, re.IGNORECASE):
        hint = ". Write NAME:desc to reverse one, and repeat the option for several"
    elif names and names[0] == "column_1":
        hint = ". If its first row holds names, give --header"
    raise UsageError(f"{file} has no column {column!r}. Its columns are: {listed}{hint}")
