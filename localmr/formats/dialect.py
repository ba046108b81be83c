"""Works out a CSV file's separator and where its header is, from its first lines."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from localmr.columns.rows import loose_name
from localmr.errors import MAX_RECORD_BYTES
from localmr.formats.missing import is_missing

# Where two fit equally, the rarer wins: commas also occur inside numbers and prose.
SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 200
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\r\n]', re.IGNORECASE)
YEAR = re.compile(r" *(19|20)\d\d *")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")


class Record(NamedTuple):
    cells: list[str]
    line: int
    """The lines before it."""
    next_line: int

    @property
    def width(self) -> int:
        """Not counting empty cells at the end."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip()), 0)


def parse_records(text: str, separator: str, padded: bool = False) -> Iterator[Record]:
    """The records that are not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=padded)
    line = 0
    for cells in reader:
        if any(cell.strip(" \t") for cell in cells):
            yield Record(cells, line, reader.line_num)
        line = reader.line_num


class UnclearHeader(Exception):
    """The first row, whose cells are the argument, could be names or data."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: tuple[str, ...]
    width: int
    """The cells in a usual row, which may end in some that are unnamed and empty."""
    header_lines: range
    """The rows begin where it stops. Empty if there is no header."""
    padded: bool = False
    """A space follows each separator, as in `a, b, c`."""


def _usual(numbers: Sequence[int]) -> int:
    tally = Counter(numbers)
    return max(tally, key=lambda number: (tally[number], number))


def _is_title(record: Record, width: int) -> bool:
    return record.width < width and (record.width == 1 or len(record.cells) != width)


def _fit(records: list[Record]) -> float:
    """The share of the records that have the usual number of cells, leaving titles aside."""
    width = _usual([len(record.cells) for record in records]) if records else 0
    if width < 2:
        return 0
    fitting = sum(len(record.cells) == width for record in records)
    table = next(at for at, record in enumerate(records) if len(record.cells) > 1)
    split = sum(len(record.cells) > 1 for record in records)
    return (fitting + split) / (2 * len(records) - table * 1.5)


def _has_numbers(record: Record) -> bool:
    return any(_NUMBER.fullmatch(cell.strip()) for cell in record.cells)


def _first_table_row(records: list[Record], wanted: Sequence[str]) -> int:
    """Skip titles: leading rows that are narrower than the table below them."""
    for at, record in enumerate(records if wanted else ()):
        if set(map(loose_name, wanted)) <= set(map(loose_name, record.cells)):
            return at
    width = _usual([record.width for record in records])
    first = next(at for at, record in enumerate(records) if not _is_title(record, width))
    if first and _has_numbers(records[first]):
        # That may be data, under a header that lacks a name. Never skip a possible header.
        above = records[first - 1]
        later_numbers = all(_NUMBER.fullmatch(cell) for cell in records[first].cells[1:])
        if above.width > 1 and not (later_numbers and above.next_line < records[first].line):
            return first - 1
    return first


def _distinct_names(cells: Sequence[str]) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = cell.strip() or f"column_{position}"
        while name in names:
            name += f"_{position}"
        names[name] = None
    return tuple(names)


def _names_years(first: Record, rest: list[Record]) -> bool:
    """As in `Name,2023,2024`: its only numbers are years in a row, above numbers of other kinds."""
    values = [cell for cell in first.cells if _is_value(cell)]
    if len(values) < 2 or not all(map(YEAR.fullmatch, values)):
        return False
    below = [bool(YEAR.fullmatch(cell)) for row in rest for cell in row.cells if _is_value(cell)]
    steps = {abs(int(later) - int(year)) for year, later in pairwise(values)}
    return steps <= {1, 5, 10} and 4 * sum(below) < len(below)


def _looks_like_header(first: Record, rest: list[Record]) -> bool | None:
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


def _is_value(cell: str) -> bool:
    return bool(re.fullmatch(r"[^\w]*\d[\d\W_TZeE]*", cell.strip()))


def detect(
    text: str, separator: str | None, header: bool | None, wanted: Sequence[str] = ()
) -> Dialect:
    """`wanted` names columns that the header is known to have. None means: work it out."""
    hint = _EXCEL_HINT.match(text)
    candidates = separator or (hint[1] if hint else SEPARATORS)
    parsed = {
        candidate: list(islice(parse_records(text, candidate), bool(hint), _SAMPLE_ROWS))
        for candidate in candidates
    }
    separator = max(candidates, key=lambda candidate: _fit(parsed[candidate]))
    if len(candidates) > 1 and not _fit(parsed[separator]):
        separator = next(
            (candidate for candidate in candidates if _fit(parsed[candidate][:1])), ","
        )
    records = parsed[separator]
    if not records:
        return Dialect(separator, (), 0, range(bool(hint), bool(hint)))
    at = _first_table_row(records, wanted)
    later_cells = records[at].cells[1:]
    if padded := bool(later_cells) and all(cell.startswith(" ") for cell in later_cells):
        records = list(islice(parse_records(text, separator, padded), bool(hint), _SAMPLE_ROWS))
    first, rest = records[at], records[at + 1 :]
    if header is None:
        header = bool(wanted) or _looks_like_header(first, rest)
    if header is None:
        raise UnclearHeader(first.cells)
    width = _usual([len(record.cells) for record in records[at:]])
    used = max(record.width for record in records[at:])
    names = _distinct_names(first.cells[:used] if header else [""] * used)
    header_lines = range(first.line, first.next_line if header else first.line)
    return Dialect(separator, names, width, header_lines, padded)
