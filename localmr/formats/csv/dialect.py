"""Works out a CSV file's separator, title and header from its first lines, or says why not."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from localmr.columns.rows import distinct_names
from localmr.columns.scalars import TEXT
from localmr.errors import brief
from localmr.formats.csv.grid import Grid
from localmr.formats.csv.quoting import Quotes, StrayQuote, Syntax, whole_rows_end
from localmr.formats.missing import is_missing
from localmr.formats.options import Reading

YEAR = re.compile(r" *(19|20)\d\d *")
_SEPARATORS = (b"\t", b";", b"|", b",")
_SAMPLE_ROWS = 200
_EXCEL_HINT = re.compile(rb'"?sep=([^"\r\n])"?(\r*\n|\r)', re.IGNORECASE)
_STRUCTURAL_COMMA = re.compile(rb",(?! )(?:(?<!\d,)|(?!\d))")
"""One that is neither in prose nor in a number."""


class Unclear(Exception):
    """The arguments are a position in the sample, and the question with the options for it."""


class _Record(NamedTuple):
    cells: list[str]
    start: int
    end: int

    @property
    def width(self) -> int:
        """Not counting empty cells at the end."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip()), 0)


@dataclass(frozen=True)
class Dialect:
    syntax: Syntax
    names: tuple[str, ...]
    header: range
    """Its bytes in the sample. The rows begin where it stops; empty if there is no header."""
    cells: int = 0
    """How many a row may fill. Those past the names were empty throughout the sample."""
    most_cells: float = float("inf")
    """How many a row may have, if even an empty one could be the last, pushed along."""


def _records(sample: bytes, start: int, syntax: Syntax) -> tuple[list[_Record], bool]:
    """The first whole rows, and whether a stray quote ended them."""
    data, strays = sample[start:], False
    try:
        quotes = Quotes(data, syntax)
    except StrayQuote as stray:
        data, strays = data[: stray.position], True
        quotes = Quotes(data, syntax)
    if not (end := whole_rows_end(data, quotes)):
        return [], strays
    grid = Grid(data[:end], quotes, syntax)
    grid = grid.take(np.arange(min(len(grid), _SAMPLE_ROWS)))
    records: list[_Record] = []
    for count in np.unique(grid.counts).tolist():
        alike = grid.take(np.flatnonzero(grid.counts == count))
        cells = TEXT.decode(alike.cells(range(count)))
        rows = (cells[at : at + count] for at in range(0, len(cells), count))
        records += map(
            _Record, rows, (alike.starts + start).tolist(), (alike.ends + start).tolist()
        )
    return sorted(records, key=lambda record: record.start), strays


def _usual(numbers: Iterable[int]) -> int:
    tally = Counter(numbers)
    return max(tally, key=lambda number: (tally[number], number), default=0)


def _is_value(cell: str) -> bool:
    return bool(re.fullmatch(r"[^\w]*\d[\d\W_TZeE]*", cell.strip()))


def _names_years(first: _Record, rest: Sequence[_Record]) -> bool:
    """As in `Name,2023,2024`: its only numbers are years in a row, above numbers of other kinds."""
    values = [cell for cell in first.cells if _is_value(cell)]
    if len(values) < 2 or not all(map(YEAR.fullmatch, values)):
        return False
    below = [bool(YEAR.fullmatch(cell)) for row in rest for cell in row.cells if _is_value(cell)]
    steps = {abs(int(later) - int(year)) for year, later in pairwise(values)}
    return steps <= {1, 5, 10} and 4 * sum(below) < len(below)


def _looks_like_header(first: _Record, rest: Sequence[_Record]) -> bool | None:
    """A header has words above the columns that hold digits. None if nothing tells."""
    if _names_years(first, rest):
        return True
    recurs = False
    for position, cell in enumerate(first.cells):
        below = [row.cells[position] for row in rest if position < len(row.cells)]
        filled = [other for other in below if not is_missing(other)]
        numeric = 2 * sum(map(_is_value, filled)) > len(filled)
        if numeric and not is_missing(cell) and not _is_value(cell) and cell not in below:
            return True
        recurs |= cell in filled or numeric
    return False if recurs or any(map(_is_value, first.cells)) else None


def _titles(records: list[_Record], comments_settled: bool) -> tuple[int, bool]:
    """How many of the first rows may be a title, and whether they can be nothing else."""
    width = _usual(record.width for record in records if record.width > 1)
    narrow = next((at for at, record in enumerate(records) if record.width >= width), 0)
    at = narrow or 1
    if width < 2 or len(records) < at + 2 or _usual(len(row.cells) for row in records[at:]) < 2:
        return 0, True
    above, header = records[:at], records[at]
    is_set_apart = header.start > above[-1].end
    is_words = not any(map(_is_value, header.cells))
    if not narrow:
        is_comment = above[0].cells[0].startswith(("# ", "##")) and not comments_settled
        is_odd = is_set_apart or _looks_like_header(above[0], records[2:]) is False
        may_be = is_words and (is_comment or (is_odd and _looks_like_header(header, records[2:])))
        return (1, False) if may_be else (0, True)
    tops_numbers = _looks_like_header(header, records[at + 1 :]) is True
    if any(title.width > 1 for title in above):
        # Two lines of several cells could be a table of their own.
        wide = [title for title in above if title.width > 1]
        is_prose = all(cell.startswith(" ") for cell in wide[0].cells[1 : wide[0].width])
        is_sure = len(wide) == 1 and (is_set_apart or is_prose)
        return (at, is_sure) if tops_numbers and is_words else (0, True)
    # One cell could also be the name of a single column, whose own cells hold the separator.
    read_as_titles = all(
        title.cells[0].startswith("#")
        or (" " in title.cells[0].strip() and max(len(title.cells) - 1, width - 2) > 0)
        for title in above
    )
    return at, tops_numbers or (is_words and (is_set_apart or read_as_titles))


class _Reading(NamedTuple):
    """The sample as one separator would have it."""

    syntax: Syntax
    records: list[_Record]
    strays: bool
    titles: int
    is_sure: bool

    @property
    def fit(self) -> float:
        """The share of the table's rows that have its usual number of cells, if that is several."""
        counts = [len(record.cells) for record in self.records[self.titles :]]
        if not counts or counts[0] < 2:
            return 0
        return counts.count(max(2, _usual(counts))) / len(counts) + 0.01


def _read(sample: bytes, start: int, syntax: Syntax, reading: Reading, titled: bool) -> _Reading:
    padding = syntax.separator + b" "
    for padded in (True, False)[padding not in sample or syntax.separator == b" " :]:
        syntax = replace(syntax, padded=padded)
        records, strays = _records(sample, start, syntax)
        titles, is_sure = _titles(records, reading.comment is not None) if titled else (0, True)
        if padded and records and (first := records[titles]).width > 1:
            pieces = sample[first.start : first.end].split(padding)
            gaps = len(pieces) - 1 - sum(cell.count(padding.decode()) for cell in first.cells)
            if gaps >= first.width - 1:
                break
    return _Reading(syntax, records, strays, titles, is_sure)


def _choose(readings: list[_Reading], sample: bytes) -> _Reading:
    best = max(reading.fit for reading in readings)
    if not best:
        return readings[-1]
    fitting = [reading for reading in readings if reading.fit >= 0.9 * best]
    preferences: list[Callable[[_Reading], object]] = [
        lambda reading: not reading.strays,
        lambda reading: reading.is_sure,
        lambda reading: reading.syntax.separator == b"\t",
        lambda reading: reading.syntax.separator != b"," or _STRUCTURAL_COMMA.search(sample),
        lambda reading: not reading.titles,
    ]
    for prefers in preferences:
        fitting = list(filter(prefers, fitting)) or fitting
    if len(fitting) > 1:
        first, second = (repr(reading.syntax.separator.decode()) for reading in fitting[:2])
        raise Unclear(0, f"both {first} and {second} could be the separator. Give --separator.")
    return fitting[0]


def detect(sample: bytes, reading: Reading, separator: str | None, header: bool | None) -> Dialect:
    """`sample` is whole lines of UTF-8. With `header` None, the first row's cells decide."""
    hint = _EXCEL_HINT.match(sample)
    start, given = (hint.end(), hint[1]) if hint else (0, None)
    given = separator.encode() if separator else given
    quote = '"' if reading.quote is None else reading.quote
    marks = quote.encode(), (reading.escape or "").encode(), (reading.comment or "").encode()
    titled = header is not False and reading.skip_lines is None
    candidates = [given] if given else [one for one in _SEPARATORS if one in sample or one == b","]
    syntax, records, _, titles, is_sure = _choose(
        [_read(sample, start, Syntax(one, *marks), reading, titled) for one in candidates], sample
    )
    if not records:
        return Dialect(syntax, (), range(start, start))
    if not is_sure:
        raise Unclear(records[0].start, _about_titles(sample, records[0], records[titles]))
    first, *rest = table = records[titles:]
    if header is None and (header := bool(titles) or _looks_like_header(first, rest)) is None:
        raise Unclear(
            first.start,
            f"{brief(first.cells)} could be names or data. "
            "Give --header or --no-header, or ask for a column by its name.",
        )
    usual, filled = _usual(len(row.cells) for row in table), max(row.width for row in table)
    cells = len(first.cells) if header else filled if reading.ragged else usual
    names = distinct_names((first.cells if header else [""] * cells)[: max(1, min(cells, filled))])
    may_end_empty = any(row.width < len(names) for row in table)
    most = max(cells, usual, *(len(row.cells) for row in rest[:1])) if may_end_empty else np.inf
    return Dialect(
        syntax, names, range(first.start, first.end if header else first.start), cells, most
    )


def _about_titles(sample: bytes, first: _Record, table: _Record) -> str:
    text = sample[first.start : first.end].rstrip().decode("utf-8", "replace")
    lines = len(sample[: table.start].splitlines())
    return (
        f"{brief(text)} may be a title, a comment or the header. Leave it out with --skip-lines "
        f"{lines}{' or --comment ' + repr('#') if text.startswith('#') else ''}, or keep it with "
        "--skip-lines 0. If the file has one column, give a --separator that it does not hold."
    )
