"""Refuses the rows that could be read in two ways, naming the option that settles each."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from localmr.formats.csv.dialect import Dialect
from localmr.formats.csv.grid import Grid
from localmr.formats.lines import count_lines
from localmr.formats.options import Reading

_RARELY_QUOTED = (b"\t", b"|")


def escape_hint(row: bytes, dialect_marks: bytes) -> str:
    escaped = any(b"\\" + bytes([mark]) in row for mark in dialect_marks)
    return " If backslashes escape characters, give --escape '\\'." * escaped


def _long_rows(grid: Grid, dialect: Dialect) -> Iterator[tuple[int, str]]:
    if grid.counts.max() <= dialect.cells:
        return
    is_long = grid.filled_beyond(dialect.cells) | (grid.counts > dialect.most_cells)
    for row in np.flatnonzero(is_long)[:1].tolist():
        separator, count = dialect.syntax.separator, int(grid.counts.take(row, mode="clip"))
        whose = "header has" if dialect.header else "other rows have"
        problem = (
            f"{count} cells, but the {whose} {dialect.cells}. A cell that holds the separator "
            f"{separator.decode()!r} must be in quotes; if that is not the --separator, name it. "
            "--ragged keeps the extra cells."
        )
        if dialect.header and 2 * is_long.sum() > len(grid) > 1:
            problem += (
                " If the header is a title, give --skip-lines; if it lacks the first column's "
                "name, add that, or give --skip-lines 1 --no-header."
            )
        text = grid.data[grid.starts[row] : grid.ends[row]]
        if separator + b"'" in separator + text:
            problem += """ If single quotes enclose cells, give --quote "'"."""
        yield row, problem + escape_hint(text, separator)


def _comments(grid: Grid, dialect: Dialect) -> Iterator[tuple[int, str]]:
    is_short = grid.counts < len(dialect.names)
    if is_short.any():
        for row in np.flatnonzero(is_short & grid.begin_with(b"#"))[:1].tolist():
            yield row, "this may be a comment or a short row. Give --comment '#' or --comment none."


def _literal_quotes(grid: Grid, dialect: Dialect) -> Iterator[tuple[int, str]]:
    """A quoted cell of several lines, each of which would be a whole row without the quotes."""
    separator, gaps = dialect.syntax.separator, len(dialect.names) - 1
    if not (grid.quotes.found and gaps and separator in _RARELY_QUOTED):
        return
    if count_lines(grid.data) == len(grid):
        return
    before = np.flatnonzero(np.frombuffer(grid.data, np.uint8) == separator[0]).searchsorted
    for row in np.flatnonzero(before(grid.ends) - before(grid.starts) >= 2 * gaps).tolist():
        lines = list(filter(None, grid.data[grid.starts[row] : grid.ends[row]].splitlines()))
        if len(lines) > 1 and all(line.count(separator) == gaps for line in lines):
            yield (
                row,
                f"a quote here may enclose a cell of {len(lines)} lines, or those may be rows "
                "with quotes in their text. Give --quote '\"' or --quote none.",
            )


def first_doubt(grid: Grid, dialect: Dialect, reading: Reading) -> tuple[int, str] | None:
    """A row, and what is unclear about it."""
    checks = {
        _long_rows: reading.ragged,
        _comments: reading.comment is not None,
        _literal_quotes: reading.quote is not None,
    }
    doubts = (next(check(grid, dialect), None) for check, settled in checks.items() if not settled)
    return min(filter(None, doubts), default=None)
