"""CSV and TSV files, in chunks of whole records. Every cell is text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from localmr.columns import arrow
from localmr.columns.interchange import dict_rows
from localmr.columns.rows import Row
from localmr.columns.scalars import TEXT
from localmr.columns.strings import Strings
from localmr.errors import MAX_RECORD_BYTES, JobError, UsageError, brief
from localmr.formats.dialect import Record, UnclearHeader, detect, parse_records
from localmr.formats.encodings import Encoding
from localmr.formats.lines import CHUNK_BYTES, Chunk, TextSource
from localmr.formats.quoting import Quotes, StrayQuote, last_sure_cell, record_ends
from localmr.formats.splits import TABLE_BYTES, Batch

_SAMPLE_BYTES = 64 << 10


def blank_cells(cells: pa.Array) -> arrow.Vector:
    offsets, data = arrow.offsets_of(cells), arrow.data_of(cells)
    if len(data) and (data.take(offsets[:-1] - offsets[0], mode="clip") <= ord(" ")).any():
        offsets = arrow.offsets_of(pc.ascii_trim(cells.view(pa.large_string()), " \t"))
    return np.diff(offsets) == 0  # type: ignore[no-any-return]


class DelimitedSource(TextSource):
    """Its header is read once, when it is made. Blank rows are skipped, and short ones filled."""

    def __init__(
        self,
        path: Path,
        name: str,
        encoding: Encoding,
        separator: str | None = None,
        header: bool | None = True,
        wanted: Sequence[str] = (),
    ) -> None:
        super().__init__(path, name, encoding)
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
        for chunk in chunks if start else self._after_header(chunks):
            if held:
                held.append(chunk)
                # Scanning again only when the data has doubled keeps a huge cell linear.
                size = sum(len(part.data) for part in held)
                if size < 2 * len(held[0].data):
                    continue
                chunk = replace(held[0], data=b"".join(part.data for part in held))
            whole, quotes, held = self._split_off_open_record(chunk)
            if whole.data:
                yield whole, quotes
            if held and len(held[0].data) > MAX_RECORD_BYTES:
                break
        if held:
            chunk = replace(held[0], data=b"".join(part.data for part in held))
            quotes = self._quotes(chunk)
            if quotes.unclosed is not None:
                raise self._unclosed(chunk, quotes.unclosed)
            yield chunk, quotes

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

    def _ragged_cells(self, chunk: Chunk) -> list[pa.Array]:
        width, rows = len(self.dialect.names), []
        for record in self._parsed(chunk):
            if record.width > width:
                raise JobError(
                    f"{self.name}, line {chunk.line_at() + record.line}: {record.width} cells, "
                    f"but the table has {width} columns: {brief(record.cells)}. A cell that holds "
                    f"the separator {self.dialect.separator!r} must be in quotes."
                )
            rows.append(record.cells + [""] * (width - len(record.cells)))
        return [TEXT.encode([row[position] for row in rows]) for position in range(width)]

    def _cells(self, start: int, end: int, step: int) -> Iterator[tuple[Chunk, list[pa.Array]]]:
        for chunk, _ in self.record_chunks(start, end, step) if self.dialect.names else ():
            regular = None if self.dialect.padded else self._regular_cells(chunk.utf8())
            yield chunk, regular or self._ragged_cells(chunk)

    def describe_row(self, chunk: Chunk, row: int) -> str:
        record = next(islice(self._parsed(chunk), row, None))
        return self.describe_line(chunk, record.line)

    def records(self, start: int, end: int) -> Iterator[Batch[list[Any]]]:
        for chunk, cells in self._cells(start, end, CHUNK_BYTES):
            rows = dict_rows(self.dialect.names, [Strings(TEXT, column) for column in cells], Row)
            yield Batch(rows.tolist(), partial(self.describe_row, chunk), len(chunk.data))

    def tables(self, start: int, end: int) -> Iterator[Batch[pa.RecordBatch]]:
        for chunk, cells in self._cells(start, end, TABLE_BYTES):
            texts = [column.view(pa.large_string()).cast(pa.string()) for column in cells]
            table = pa.RecordBatch.from_arrays(texts, self.dialect.names)
            yield Batch(table, partial(self.describe_row, chunk), len(chunk.data))
