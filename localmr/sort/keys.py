"""Turns a column's cells into columns to sort by."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.base import Column
from localmr.columns.column import Constant, Mixed, Numbers, interleave
from localmr.columns.rows import loose_name
from localmr.columns.scalars import BOOL, BYTES, TEXT
from localmr.columns.strings import Strings
from localmr.errors import JobError, UsageError, brief
from localmr.formats.missing import blank_cells, is_missing
from localmr.sort.dates import iso_key, parse_moment
from localmr.sort.exact import exact_key
from localmr.sort.numbers import POINT, NumberStyle, is_sign, plain_key, unit_of
from localmr.sort.spellings import spelling_key
from localmr.sort.text import case_folded, natural_bytes, without_nulls

if TYPE_CHECKING:
    from localmr.sort.readings import OpenMark

_KINDS = {"num": "num", "number": "num", "date": "date", "duration": "duration"}
_KINDS |= dict.fromkeys(("text", "natural", "nocase"), "text")


class Request(NamedTuple):
    """A column as the user asked for it: `aqi:num:desc`."""

    column: str
    kind: str | None
    descending: bool
    natural: bool = False
    nocase: bool = False
    grouping: bool = False

    @classmethod
    def parse(cls, text: str | int) -> Request:
        parts, words = str(text).split(":"), []
        while len(parts) > 1 and parts[-1].strip().lower() in (*_KINDS, "asc", "desc"):
            words.append(parts.pop().strip().lower())
        kinds = {_KINDS[word] for word in words if word in _KINDS}
        if len(kinds) > 1:
            raise UsageError(f"{brief(text)} asks for {' and '.join(sorted(kinds))} at once")
        name, kind = ":".join(parts).strip(), next(iter(kinds), None)
        return cls(name, kind, "desc" in words, "natural" in words, "nocase" in words)


class Misfit(Exception):
    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


@dataclass(frozen=True)
class Key:
    request: Request
    kind: str
    style: NumberStyle = POINT
    reading: str = ""
    """Of a date that has several; see `parse_moment`."""
    as_written: bool = False
    """For groups: cells tie only if they are spelled alike, and one that does not fit is text."""
    open_mark: OpenMark | None = None

    @property
    def reversals(self) -> list[bool]:
        """For each of `columns`, whether the sort has to reverse it. Numbers come negated."""
        down = self.request.descending
        if self.kind == "text":
            own = [False, down] + [down] * (self.as_written and self.request.natural)
        else:
            own = [False, False] + [False, down] * self.as_written
        return own + [False] * self.as_written

    def _parse(self, cell: str) -> Decimal | None:
        return parse(cell, self.style if self.kind == "num" else self.reading)

    def _problem(self, cell: str) -> str:
        name, unit = self.request.column, unit_of(cell)
        cure = f"Mend the cell, or sort the column as text with {name}:text or {name}:natural"
        if self.kind == "date":
            ways = [
                way for way in ("dmy", "mdy", "ymd", "my", "md") if parse(cell, way) is not None
            ]
            cure = f"Say which comes first with --date-order {' or '.join(ways)}" if ways else cure
        elif any(replace(self.style, point=mark).parse(cell) is not None for mark in ".,"):
            cure = "Say which mark is the decimal one with --decimal . or --decimal ,"
        elif unit is not None:
            others = brief(self.style.unit) if self.style.unit else "none"
            cure = f"Their unit is {others}, and units are not converted. {cure}"
            if is_sign(unit) and is_sign(self.style.unit):
                cure += f". To compare the amounts alone, give {name}:num"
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
            if number is None and not self.as_written and not is_missing(text):
                raise Misfit(int(np.argmax(codes == code)), self._problem(text))
        return exact_key(numbers, codes, self.request.descending)

    def _text(self, cells: pa.Array) -> list[Column]:
        blank = blank_cells(cells)
        last: Column = Constant(BOOL, False, len(cells))
        if blank.any():
            last, cells = Numbers(BOOL, blank), _emptied(cells, blank)
        written = Strings(TEXT, case_folded(cells) if self.request.nocase else cells)
        if not self.request.natural:
            return [last, written]
        return [last, Strings(BYTES, natural_bytes(written.array)), *[written] * self.as_written]

    def columns(self, cells: pa.Array) -> list[Column]:
        """A null sorts as an empty cell does, but is another group."""
        nulls: Column = Constant(BOOL, False, len(cells))
        if cells.null_count:
            nulls = Numbers(BOOL, arrow.to_numpy(cells.is_null(), np.bool_))
        return self._of_text(without_nulls(cells)) + [nulls] * self.as_written

    def _of_text(self, cells: pa.Array) -> list[Column]:
        if self.kind == "text":
            return self._text(cells)
        if self.open_mark and self.open_mark.matters_to(cells):
            style = self.open_mark.style
            if self.open_mark.dotted and style != self.style:
                # Other maps have taken their cells' points for decimal ones.
                raise JobError(
                    f"column {self.request.column} seems to have decimal points at first, and "
                    "thousands marks later. Give --decimal . or --decimal ,"
                )
            return replace(self, style=style, open_mark=None)._of_text(cells)
        plain = self._plain(cells)
        values = plain or self._mixed(cells)
        if not self.as_written:
            return values
        point = self.style.point
        bare = bool(plain) and self.kind == "num" and point == "." and is_sign(self.style.unit)
        return values + spelling_key(cells, _vector(values[0]), point, bare)

    def _mixed(self, cells: pa.Array) -> list[Column]:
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


def _vector(numbers: Column) -> arrow.Vector:
    if isinstance(numbers, Mixed):
        return numbers.spread(list(map(_vector, numbers.alternatives)), np.float64)
    assert isinstance(numbers, Numbers)
    return numbers.values


def _emptied(cells: pa.Array, blank: arrow.Vector) -> pa.Array:
    offsets = arrow.offsets_of(cells) - arrow.offsets_of(cells)[0]
    return arrow.cut(arrow.data_of(cells), offsets[:-1], np.where(blank, offsets[:-1], offsets[1:]))


@lru_cache(maxsize=1 << 15)
def parse(cell: str, how: NumberStyle | str) -> Decimal | None:
    return parse_moment(cell, how) if isinstance(how, str) else how.parse(cell)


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
