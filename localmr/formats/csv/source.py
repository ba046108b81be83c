"""A CSV or TSV file: its header, its splits, and its rows in chunks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from localmr.columns.layouts import Layout
from localmr.columns.rows import Row
from localmr.columns.scalars import TEXT
from localmr.errors import MAX_RECORD_BYTES, JobError, UsageError, brief
from localmr.formats.csv.checks import escape_hint, first_doubt
from localmr.formats.csv.dialect import Unclear, detect
from localmr.formats.csv.grid import Grid
from localmr.formats.csv.quoting import (
    Quotes,
    StrayQuote,
    last_sure_cell,
    row_ends,
    whole_rows_end,
)
from localmr.formats.lines import CHUNK_BYTES, LINE_END, Chunk, TextSource, after_lines, count_lines
from localmr.formats.options import Reading
from localmr.formats.splits import TABLE_BYTES, Batch

_SAMPLE_BYTES = 64 << 10
_CELLS_AT_ONCE = 1 << 17
"""Filling short rows can make a chunk many times larger."""


class CsvSource(TextSource):
    """Its header is read once, when it is made. With `header` None, its first row decides."""

    def __init__(
        self,
        path: Path,
        name: str,
        reading: Reading,
        separator: str | None = None,
        header: bool | None = True,
    ) -> None:
        super().__init__(path, name, reading)
        marks = [mark for mark in (separator, reading.quote, reading.escape) if mark]
        if len(set(marks)) < len(marks) or reading.escape == '"':
            raise UsageError(
                "--separator, --quote and --escape must differ; a doubled quote needs none"
            )
        skipped: list[bytes] = []
        sample = self._sample(skipped)
        self.line_end: bytes = next(iter(LINE_END.findall(sample[:_SAMPLE_BYTES])), b"\n")
        try:
            self.dialect = detect(self._ended(sample), reading, separator, header)
        except Unclear as unclear:
            position, question = unclear.args
            line = len(skipped) + count_lines(sample[:position]) + 1
            raise UsageError(f"{name}, line {line}: {question}") from None
        span = self.dialect.header
        self.title = b"".join(skipped) + sample[: span.start]
        self.header = self._ended(sample)[span.start : span.stop]
        self.line_end = self.header[len(self.header.rstrip(b"\r\n")) :] or self.line_end
        self._lines_above_rows = len(skipped) + len(sample[: span.stop].splitlines())
        if not self.dialect.names:  # No row is whole, so any that there is must be at fault.
            for chunk, quotes in self._row_chunks(0, self.size, CHUNK_BYTES):
                if len(grid := Grid(chunk.data, quotes, self.dialect.syntax)):
                    line = chunk.line_at(int(grid.starts[0]))
                    raise JobError(
                        f"{name}, line {line}: no row ends within {_SAMPLE_BYTES:,} bytes"
                    )

    def _sample(self, skipped: list[bytes]) -> bytes:
        chunks, parts = self.chunks(0, self.size, _SAMPLE_BYTES), []
        for chunk in after_lines(chunks, self.reading.skip_lines or 0, skipped):
            parts.append(chunk.utf8())
            comment = (self.reading.comment or "").encode()
            goes_on = comment and parts[-1].splitlines()[-1].startswith(comment)
            if len(parts) > 1 and sum(map(len, parts)) > _SAMPLE_BYTES // 2 and not goes_on:
                break
        return b"".join(parts)

    def _ended(self, data: bytes) -> bytes:
        return data if not data or data.endswith((b"\n", b"\r")) else data + self.line_end

    def _bad_quote(self, chunk: Chunk, position: int) -> JobError:
        text = chunk.data[position : position + 4096].splitlines()[0]
        return JobError(
            f"{self.name}, line {chunk.line_at(position)}: the quote that begins "
            f"{brief(text[:60].decode('utf-8', 'replace'))} is not closed at the end of a cell. A "
            "quote inside a quoted cell must be doubled. If quotes are only text, give "
            "--quote none." + escape_hint(text, self.dialect.syntax.quote)
        )

    def _quotes(self, chunk: Chunk) -> Quotes:
        try:
            return Quotes(chunk.data, self.dialect.syntax)
        except StrayQuote as stray:
            raise self._bad_quote(chunk, stray.position) from None

    def _stays_open(self, chunk: Chunk, unclosed: tuple[Chunk, int]) -> bool:
        """Does no row end in a chunk that begins inside quotes? Looks at no earlier chunk."""
        syntax = self.dialect.syntax
        if syntax.escape and unclosed[0].data.startswith(syntax.escape, unclosed[1]):
            return False
        if syntax.quote not in chunk.data:
            return True
        opening = syntax.quote + b"\n"
        try:
            quotes = Quotes(data := opening + chunk.data, syntax)
        except StrayQuote as stray:
            place = (chunk, stray.position - len(opening)) if stray.position else unclosed
            raise self._bad_quote(*place) from None
        return quotes.unclosed is not None and not whole_rows_end(data, quotes)

    def _row_chunks(self, start: int, end: int, step: int) -> Iterator[tuple[Chunk, Quotes]]:
        """Chunks of whole rows, each with its line end."""
        held: list[Chunk] = []
        held_bytes, unclosed = 0, None
        above = 0 if start else self._lines_above_rows
        for chunk in after_lines(self.chunks(start, end, step), above, []):
            chunk = replace(chunk, data=self._ended(chunk.data))
            if unclosed:
                held.append(chunk)
                held_bytes += len(chunk.data)
                if held_bytes > MAX_RECORD_BYTES:
                    break
                if self._stays_open(chunk, unclosed):
                    continue
                chunk = replace(held[0], data=b"".join(part.data for part in held))
            quotes, unclosed = self._quotes(chunk), None
            if quotes.unclosed is not None:
                whole = whole_rows_end(chunk.data, quotes)
                held, unclosed = [chunk.after(whole)], (chunk, quotes.unclosed)
                chunk, held_bytes = replace(chunk, data=chunk.data[:whole]), len(held[0].data)
            if chunk.data:
                yield chunk, quotes
        if unclosed:
            raise self._bad_quote(*unclosed)

    def align(self, offsets: Sequence[int]) -> list[int]:
        if self.codec or not self.encoding.is_utf8:
            return self.nearest_ends(offsets)
        first = next(self._row_chunks(0, self.size, _SAMPLE_BYTES), None)
        aligned = [self.size if first is None else first[0].offset + self.bom_bytes]
        for offset in offsets:
            known = aligned[-1]
            aligned.append(known if offset <= known else self._next_row(known, offset))
        return aligned[1:]

    def _unquoted_before(self, known: int, offset: int) -> int:
        """A place from `known` on that is outside quotes, and as near to `offset` as is sure."""
        start, syntax = max(known, offset - _SAMPLE_BYTES), self.dialect.syntax
        nearby = b"".join(self.read_bytes(start, offset, CHUNK_BYTES))
        if (sure := last_sure_cell(nearby, syntax)) is not None:
            return start + sure
        marks = [mark for mark in (syntax.quote, syntax.escape) if mark]
        between = self.read_bytes(known, offset, CHUNK_BYTES)
        line_start = max(nearby.rfind(b"\n"), nearby.rstrip(b"\r").rfind(b"\r")) + 1
        if not line_start or any(mark in part for part in between for mark in marks):
            return known
        return start + line_start

    def _next_row(self, known: int, offset: int) -> int:
        start = self._unquoted_before(known, offset)
        for chunk, quotes in (
            self._row_chunks(start, self.size, _SAMPLE_BYTES) if start < offset else ()
        ):
            base = start + chunk.offset + (0 if start else self.bom_bytes)
            if offset <= base + len(chunk.data):
                ends = quotes.unquoted(row_ends(chunk.data)) + base + 1
                return min(self.size, int(ends[np.searchsorted(ends, offset)]))
        return self.size if start < offset else offset

    def grids(self, start: int, end: int, step: int) -> Iterator[tuple[Chunk, Grid]]:
        """The rows between two offsets. One that could be read in two ways is an error."""
        for chunk, quotes in self._row_chunks(start, end, step) if self.dialect.names else ():
            if (data := chunk.utf8()) is not chunk.data:
                chunk = replace(chunk, data=data)
                quotes = self._quotes(chunk)
            grid = Grid(data, quotes, self.dialect.syntax)
            if len(grid) and (doubt := first_doubt(grid, self.dialect, self.reading)):
                # Whichever map fails first, the error is about the file's first such row.
                for _ in self.grids(0, start, step) if start else ():
                    pass
                place = self.describe_row(chunk, grid, doubt[0]).removeprefix("on ")
                raise JobError(f"{place}: {doubt[1]}")
            yield chunk, grid

    def describe_row(self, chunk: Chunk, grid: Grid, row: int) -> str:
        return self.describe_line(chunk, count_lines(chunk.data[: grid.starts[row]]))

    def _columns(self) -> dict[str, int]:
        """The position of each that is to be read."""
        positions = Row((name, position) for position, name in enumerate(self.dialect.names))
        wanted = self.reading.input_columns if positions else None
        if missing := [name for name in wanted or () if name not in positions]:
            raise UsageError(
                f"{self.name} has no column {missing[0]!r}. Its columns are {list(positions)}"
            )
        return {name: positions[name] for name in wanted or positions}

    def _batches(self, start: int, end: int, step: int, width: int) -> Iterator[Batch[Grid]]:
        for chunk, grid in self.grids(start, end, step):
            widest = max(width, int(grid.counts.max(initial=0)) * self.reading.ragged)
            # Rows that are full take as much room as their text, so they may all come at once.
            count = max(_CELLS_AT_ONCE, len(chunk.data)) // widest + 1
            for first in range(0, len(grid), count):
                rows = np.arange(first, min(first + count, len(grid)))
                part = grid if len(rows) == len(grid) else grid.take(rows)
                size = len(chunk.data) * len(part) // len(grid)
                yield Batch(part, partial(self.describe_row, chunk, part), size)

    def _unnamed_cells(self, grid: Grid) -> Iterator[tuple[int, list[str]]]:
        """The rows that fill cells past the last name, each with all that it has there."""
        named, most = len(self.dialect.names), int(grid.counts.max())
        if most <= named or self.reading.input_columns:
            return
        if len(rows := np.flatnonzero(grid.filled_beyond(named))):
            long, extra = grid.take(rows), most - named
            cells = TEXT.decode(long.cells(range(named, most)))
            for at, (row, count) in enumerate(
                zip(rows.tolist(), long.counts.tolist(), strict=True)
            ):
                yield row, cells[at * extra : at * extra + count - named]

    def records(self, start: int, end: int) -> Iterator[Batch[list[Any]]]:
        columns = self._columns()
        positions, layout = sorted(set(columns.values())), Layout(Row, len(columns), tuple(columns))
        places = np.searchsorted(positions, list(columns.values())).tolist()
        for batch in self._batches(start, end, CHUNK_BYTES, len(positions)):
            cells = TEXT.decode(batch.records.cells(positions))
            rows = layout.build([cells[place :: len(positions)] for place in places])
            for row, extra in self._unnamed_cells(batch.records):
                numbered = enumerate(extra, len(columns) + 1)
                rows[row].update({f"column_{number}": cell for number, cell in numbered})
            yield Batch(rows, batch.describe, batch.size)

    def tables(self, start: int, end: int) -> Iterator[Batch[pa.RecordBatch]]:
        columns = self._columns()
        for batch in self._batches(start, end, TABLE_BYTES, len(columns)):
            for row, _ in self._unnamed_cells(batch.records):
                raise JobError(
                    f"a table has no column for the last cells {batch.describe(row)}. Name it in "
                    "the header, or choose the columns with --input-columns."
                )
            cells = (batch.records.cells([position]) for position in columns.values())
            texts = [column.view(pa.large_string()).cast(pa.string()) for column in cells]
            yield Batch(
                pa.RecordBatch.from_arrays(texts, list(columns)), batch.describe, batch.size
            )
