"""CSV and TSV files, in chunks of whole records. Every cell is text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from localmr.columns import arrow
from localmr.columns.interchange import dict_rows
from localmr.columns.rows import Row
from localmr.columns.scalars import TEXT
from localmr.columns.strings import Strings
from localmr.errors import MAX_RECORD_BYTES, JobError, UsageError, brief
from localmr.formats.dialect import Record, UnclearHeader, detect, parse_records
from localmr.formats.lines import CHUNK_BYTES, Chunk, TextSource
from localmr.formats.missing import blank_cells
from localmr.formats.quoting import Quotes, StrayQuote, last_sure_cell, record_ends
from localmr.formats.splits import TABLE_BYTES, Batch, RecordsT
from localmr.options import Reading

_SAMPLE_BYTES = 64 << 10
_CELLS_AT_ONCE = 1 << 17
_WIDE = 256
"""With more columns, a chunk has so few rows that the work for each column outweighs them."""


class DelimitedSource(TextSource):
    """Its header is read once, when it is made. Blank rows are skipped, and short ones filled."""

    def __init__(
        self,
        path: Path,
        name: str,
        reading: Reading,
        separator: str | None = None,
        header: bool | None = True,
        wanted: Sequence[str] = (),
    ) -> None:
        super().__init__(path, name, reading)
        sample = b"".join(chunk.utf8() for chunk in self._first_chunks())
        try:
            text = sample.decode("utf-8", "surrogatepass")
            self.dialect = detect(text, separator, header, wanted)
        except UnclearHeader as unclear:
            raise UsageError(
                f"{name} begins with {brief(unclear.args[0])}, which could be names or data. "
                "Give --header or --no-header, or ask for a column by its name."
            ) from None
        self.separator = self.dialect.separator.encode()
        lines, header_lines = sample.splitlines(keepends=True), self.dialect.header_lines
        self.title = b"".join(lines[: header_lines.start])
        self.header = b"".join(lines[header_lines.start : header_lines.stop])

    def _first_chunks(self) -> Iterator[Chunk]:
        for count, chunk in enumerate(self.chunks(0, self.size, _SAMPLE_BYTES), 1):
            yield chunk
            if chunk.offset + len(chunk.data) > _SAMPLE_BYTES // 2 and count > 1:
                return

    def _unclosed(self, chunk: Chunk, position: int) -> JobError:
        shown = chunk.data[position : position + 60].decode("utf-8", "replace")
        return JobError(
            f"{self.name}, line {chunk.line_at(position)}: the quote that begins {brief(shown)} "
            "is not closed at the end of a cell. A quote inside a quoted cell must be doubled."
        )

    def _after_header(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        skip = self.dialect.header_lines.stop
        for chunk in chunks:
            if skip:
                lines = chunk.data.splitlines(keepends=True)[:skip]
                skip -= len(lines)
                chunk = chunk.after(sum(map(len, lines)))
            if chunk.data:
                yield chunk

    def record_chunks(
        self, start: int, end: int, step: int = CHUNK_BYTES
    ) -> Iterator[tuple[Chunk, Quotes]]:
        """Chunks of whole records."""
        chunks = self.chunks(start, end, step)
        held: list[Chunk] = []
        held_bytes, unclosed = 0, None
        for chunk in chunks if start else self._after_header(chunks):
            if unclosed:
                held.append(chunk)
                held_bytes += len(chunk.data)
                if self._stays_open(chunk, unclosed):
                    if held_bytes > MAX_RECORD_BYTES:
                        break
                    continue
                chunk = replace(held[0], data=b"".join(part.data for part in held))
            whole, quotes, held = self._split_off_open_record(chunk)
            held_bytes = len(chunk.data) - len(whole.data)
            unclosed = None if quotes.unclosed is None else (chunk, quotes.unclosed)
            if whole.data:
                yield whole, quotes
        if unclosed:
            raise self._unclosed(*unclosed)

    def _stays_open(self, chunk: Chunk, unclosed: tuple[Chunk, int]) -> bool:
        """Does no record end in a chunk that begins inside quotes? Looks at no earlier chunk."""
        if b'"' not in chunk.data:
            return True
        opening = b'"\n'
        data = opening + chunk.data
        try:
            quotes = Quotes(data, self.separator)
        except StrayQuote as stray:
            place = (chunk, stray.position - len(opening)) if stray.position else unclosed
            raise self._unclosed(*place) from None
        return quotes.unclosed is not None and not len(record_ends(data, quotes))

    def _quotes(self, chunk: Chunk) -> Quotes:
        try:
            return Quotes(chunk.data, self.separator)
        except StrayQuote as stray:
            raise self._unclosed(chunk, stray.position) from None

    def _split_off_open_record(self, chunk: Chunk) -> tuple[Chunk, Quotes, list[Chunk]]:
        quotes = self._quotes(chunk)
        if quotes.unclosed is None:
            return chunk, quotes, []
        end = int(record_ends(chunk.data, quotes).max(initial=0))
        return replace(chunk, data=chunk.data[:end]), quotes, [chunk.after(end)]

    def align(self, offsets: Sequence[int]) -> list[int]:
        if self.codec or not self.encoding.is_utf8:
            return self.nearest_ends(offsets)
        first = next(self.record_chunks(0, self.size, _SAMPLE_BYTES), None)
        aligned = [self.size if first is None else first[0].offset + self.bom_bytes]
        for offset in offsets:
            known = aligned[-1]
            aligned.append(known if offset <= known else self._next_record(known, offset))
        return aligned[1:]

    def _unquoted_before(self, known: int, offset: int) -> int:
        """A place from `known` on that is outside quotes, and as near to `offset` as is sure."""
        start = max(known, offset - _SAMPLE_BYTES)
        nearby = b"".join(self.read_bytes(start, offset, CHUNK_BYTES))
        if (sure := last_sure_cell(nearby, self.separator)) is not None:
            return start + sure
        has_quotes = any(b'"' in part for part in self.read_bytes(known, offset, CHUNK_BYTES))
        return known if has_quotes else offset - 1 - nearby.endswith(b"\r\n")

    def _next_record(self, known: int, offset: int) -> int:
        start = self._unquoted_before(known, offset)
        for chunk, quotes in self.record_chunks(start, self.size, _SAMPLE_BYTES):
            base = start + chunk.offset
            if offset <= base + len(chunk.data):
                ends = np.append(record_ends(chunk.data, quotes), len(chunk.data)) + base
                return int(ends[np.searchsorted(ends, offset)])
        return self.size

    def _regular_cells(self, data: bytes) -> list[pa.Array] | None:
        """The columns, or None if the rows are not all alike."""
        names = [str(position) for position in range(self.dialect.width)]
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(b"\n" + data),  # Arrow would drop a U+FEFF at the very start.
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                arrow_csv.ParseOptions(delimiter=self.dialect.separator, newlines_in_values=True),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, arrow.BINARY)),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.combine_chunks() for column in table.columns]
        named = len(self.dialect.names)
        if len(columns) < named or not all(blank_cells(extra).all() for extra in columns[named:]):
            return None
        blank = blank_cells(columns[0])
        for column in columns[1:named]:
            if blank.any():
                blank &= blank_cells(column)
        kept = np.flatnonzero(~blank)
        return [arrow.take(column, kept) if blank.any() else column for column in columns[:named]]

    def _parsed(self, chunk: Chunk) -> Iterator[Record]:
        return parse_records(chunk.text(), self.dialect.separator, self.dialect.padded)

    def _filled_rows(self, chunk: Chunk) -> Iterator[list[str]]:
        width = len(self.dialect.names)
        for record in self._parsed(chunk):
            if record.width > width:
                raise JobError(
                    f"{self.name}, line {chunk.line_at() + record.line}: {record.width} cells, "
                    f"but the table has {width} columns: {brief(record.cells)}. A cell that holds "
                    f"the separator {self.dialect.separator!r} must be in quotes."
                )
            yield record.cells[:width] + [""] * (width - len(record.cells))

    def _batches(
        self,
        chunks: Iterator[tuple[Chunk, Quotes]],
        of_columns: Callable[[list[pa.Array]], RecordsT] | None,
        of_rows: Callable[[list[list[str]]], RecordsT],
    ) -> Iterator[Batch[RecordsT]]:
        """Filling short rows can make a chunk many times larger, so they come a few at a time."""
        width = len(self.dialect.names)
        for chunk, _ in chunks if width else ():
            size = len(chunk.data)
            if (
                of_columns
                and not self.dialect.padded
                and (cells := self._regular_cells(chunk.utf8()))
            ):
                yield Batch(of_columns(cells), partial(self._describe_from, chunk, 0), size)
                continue
            rows, count, first = self._filled_rows(chunk), _CELLS_AT_ONCE // width + 1, 0
            while some := list(islice(rows, count)):
                yield Batch(of_rows(some), partial(self._describe_from, chunk, first), size)
                first, size = first + count, 0

    def _describe_from(self, chunk: Chunk, first: int, row: int) -> str:
        return self.describe_row(chunk, first + row)

    def describe_row(self, chunk: Chunk, row: int) -> str:
        record = next(islice(self._parsed(chunk), row, None))
        return self.describe_line(chunk, record.line)

    def records(self, start: int, end: int) -> Iterator[Batch[list[Any]]]:
        names = self.dialect.names

        def of_columns(cells: list[pa.Array]) -> list[Any]:
            return dict_rows(names, [Strings(TEXT, column) for column in cells], Row).tolist()

        def of_rows(rows: list[list[str]]) -> list[Any]:
            return [Row(zip(names, cells, strict=True)) for cells in rows]

        chunks = self.record_chunks(start, end, CHUNK_BYTES)
        return self._batches(chunks, of_columns if len(names) <= _WIDE else None, of_rows)

    def tables(self, start: int, end: int) -> Iterator[Batch[pa.RecordBatch]]:
        def of_columns(cells: list[pa.Array]) -> pa.RecordBatch:
            texts = [column.view(pa.large_string()).cast(pa.string()) for column in cells]
            return pa.RecordBatch.from_arrays(texts, self.dialect.names)

        def of_rows(rows: list[list[str]]) -> pa.RecordBatch:
            return of_columns([TEXT.encode(list(cells)) for cells in zip(*rows, strict=True)])

        step = TABLE_BYTES * min(4, 1 + len(self.dialect.names) // _WIDE)
        return self._batches(self.record_chunks(start, end, step), of_columns, of_rows)
