"""Reads text files in chunks of whole lines. LF, CRLF and a lone CR each end a line."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.errors import MAX_RECORD_BYTES, JobError, UsageError, brief
from localmr.formats.encodings import Encoding
from localmr.formats.files import FileSource
from localmr.formats.options import Reading
from localmr.formats.splits import TABLE_BYTES, Batch
from localmr.storage.compression import CODECS, MAGIC_BYTES, compression_of

CHUNK_BYTES = 256 << 10
SPREADSHEETS = (".xlsx", ".xls", ".ods")
LF, CR = b"\n\r"
LINE_END = re.compile(rb"\r\n?|\n")


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def line_ends(data: bytes) -> Vector:
    """True at the last byte of each line end."""
    codes = np.frombuffer(data, np.uint8)
    is_end: Vector = codes == LF
    if b"\r" in data:
        lone_cr = codes == CR
        lone_cr[:-1] &= ~is_end[1:]
        is_end |= lone_cr
    return is_end


def with_lf(data: bytes) -> bytes:
    """The same lines, each ended by LF."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"


def whole_lines(parts: Iterator[bytes]) -> Iterator[bytes]:
    """Regroup bytes so that each chunk but the last ends with a whole line end.

    Raises OverflowError at a line over the size limit.
    """
    held: list[bytes] = []
    held_bytes = 0
    for part in parts:
        # CRs at the very end may yet be followed by their LF.
        end = part.rfind(b"\n") + 1
        end = max(end, part.rfind(b"\r", end, len(part.rstrip(b"\r"))) + 1)
        if end:
            yield b"".join([*held, memoryview(part)[:end]])
            held, held_bytes = [], 0
        held.append(part[end:])
        held_bytes += len(part) - end
        if held_bytes > MAX_RECORD_BYTES:
            raise OverflowError
    if held_bytes:
        yield b"".join(held)


@dataclass(frozen=True)
class Chunk:
    """Whole lines as UTF-8, not yet validated."""

    data: bytes
    source: TextSource
    piece_start: int
    offset: int
    """The bytes in the piece's earlier chunks."""

    def line_at(self, position: int = 0) -> int:
        """The number of the line that holds a byte. Reads the file again, so only for errors."""
        earlier = self.source.lines_before(self.piece_start, self.offset)
        return earlier + count_lines(self.data[:position]) + 1

    def line_of(self, row: int) -> int:
        """The number in the file of one of the chunk's lines. As slow as `line_at`."""
        return self.line_at() + row

    def text(self, data: bytes | None = None) -> str:
        """Decode the chunk, or `data`, which must be the chunk with other line ends."""
        encoding = self.source.encoding
        try:
            errors = encoding.errors if encoding.is_utf8 else "surrogatepass"
            return (data or self.data).decode("utf-8", errors)
        except UnicodeDecodeError as error:
            line = self.line_of(count_lines(error.object[: error.start]))
            raise self.source.encoding_error(line, error) from None

    def lines(self) -> list[str]:
        lines = self.text(with_lf(self.data)).split("\n")
        lines.pop()
        return lines

    def utf8(self) -> bytes:
        """The chunk as valid UTF-8, but for the surrogates that `encoding_errors` may let in."""
        if self.data.isascii() or arrow.is_utf8(self.data):
            return self.data
        return self.text().encode("utf-8", "surrogatepass")

    def after(self, position: int) -> Chunk:
        return replace(self, data=self.data[position:], offset=self.offset + position)


@dataclass(frozen=True)
class Excerpt(Chunk):
    """What is left of a chunk without its comment lines."""

    rows: Sequence[int]
    """The position that each line had in the whole chunk."""

    def line_of(self, row: int) -> int:
        return super().line_of(self.rows[row])


def after_lines(chunks: Iterator[Chunk], count: int, skipped: list[bytes]) -> Iterator[Chunk]:
    for chunk in chunks:
        if count:
            lines = chunk.data.splitlines(keepends=True)[:count]
            skipped += lines
            chunk, count = chunk.after(sum(map(len, lines))), count - len(lines)
        if chunk.data:
            yield chunk


def _without_comments(chunk: Chunk, mark: bytes) -> Chunk:
    data = chunk.data
    if not (data.startswith(mark) or b"\n" + mark in data or b"\r" + mark in data):
        return chunk
    lines = data.splitlines(keepends=True)
    rows = [row for row, line in enumerate(lines) if not line.startswith(mark)]
    kept = [lines[row] for row in rows]
    if b"\r" in data:  # An empty line's LF must not join a lone CR that now stands before it.
        kept = [b"\r\n" if line == b"\n" else line for line in kept]
    return Excerpt(b"".join(kept), chunk.source, chunk.piece_start, chunk.offset, rows)


def line_array(data: bytes) -> pa.Array:
    """The lines without their ends."""
    data = with_lf(data)
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    return arrow.cut(data, np.append(0, ends[:-1] + 1), ends)


class TextSource(FileSource):
    """Its records are lines, without their ends."""

    def __init__(self, path: Path, name: str, reading: Reading) -> None:
        super().__init__(path, name)
        self.reading = reading
        self.encoding = Encoding(reading.encoding, reading.encoding_errors)
        self.codec = self._choose_codec()

    def _compressed_with(self) -> str | None:
        """Going by the file's first bytes."""
        try:
            with open(self.path, "rb", buffering=0) as file:
                return compression_of(file.read(MAGIC_BYTES))
        except OSError as error:
            raise JobError(f"cannot read {self.name}: {error.strerror}") from None

    def _choose_codec(self) -> str | None:
        codec = self.codec or (self._compressed_with() if self.size else None)
        if codec is None or codec in CODECS:
            return codec
        if self.path.suffix.lower() in SPREADSHEETS:
            raise UsageError(f"{self.name} is a spreadsheet: save it as CSV first.")
        raise UsageError(
            f"{self.name} is compressed with {codec}, which localmr cannot read. Expand it first."
        )

    @property
    def bom_bytes(self) -> int:
        return len(codecs.BOM_UTF8) * (next(self.read_bytes(0, 3, 3), b"") == codecs.BOM_UTF8)

    def align(self, offsets: Sequence[int]) -> list[int]:
        if self.codec or not (self.encoding.is_utf8 or self.encoding.extends_ascii):
            return self.nearest_ends(offsets)
        aligned = [0]
        for offset in offsets:
            aligned.append(aligned[-1] if offset <= aligned[-1] else self._next_line(offset - 1))
        return aligned[1:]

    def _next_line(self, offset: int) -> int:
        for part in self.read_bytes(offset, min(self.size, offset + MAX_RECORD_BYTES), 8192):
            if found := LINE_END.search(part):
                offset += found.end()
                half = found.group() == b"\r" and found.end() == len(part)
                return offset + (half and b"\n" in self.read_bytes(offset, offset + 1, 1))
            offset += len(part)
        return self.size

    def encoding_error(self, line: int, error: UnicodeError) -> JobError:
        detail = str(error)
        if isinstance(error, UnicodeDecodeError):
            detail = f"byte {error.object[error.start]:#04x}: {error.reason}"
        cure = (
            "Name the file's encoding with --encoding (encoding= in Python), such as cp1252, "
            "gbk or utf-16, or give up the bad bytes with --encoding-errors replace."
        )
        if self.path.suffix.lower() in SPREADSHEETS:
            cure = "It is a spreadsheet: save it as CSV first."
        elif self.path.suffix.lower() == ".parquet":
            cure = "Give --input-format parquet."
        return JobError(
            f"{self.name}, line {line}: not valid {self.encoding.name} ({detail}). {cure}"
        )

    def _as_utf8(self, parts: Iterator[bytes]) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(self.encoding.name)(self.encoding.errors)
        for part in parts:
            state = decoder.getstate()
            try:
                yield decoder.decode(part).encode("utf-8", "surrogatepass")
            except UnicodeError:
                # Byte by byte up to the fault, so that its line can be named.
                decoder.setstate(state)
                for byte in part:
                    yield decoder.decode(bytes([byte])).encode("utf-8", "surrogatepass")
        yield decoder.decode(b"", final=True).encode("utf-8", "surrogatepass")

    def _lines(self, start: int, end: int, step: int) -> Iterator[bytes]:
        parts = self.read_bytes(start, end, step)
        chunks = whole_lines(parts if self.encoding.is_utf8 else self._as_utf8(parts))
        if not start and (first := next(chunks, b"").removeprefix(codecs.BOM_UTF8)):
            yield first
        yield from chunks

    def chunks(self, start: int, end: int, step: int = CHUNK_BYTES) -> Iterator[Chunk]:
        offset = 0
        try:
            for data in self._lines(start, end, step):
                yield Chunk(data, self, start, offset)
                offset += len(data)
        except UnicodeError as error:
            raise self.encoding_error(self.lines_before(start, offset) + 1, error) from None
        except OverflowError:
            raise JobError(
                f"{self.name}, line {self.lines_before(start, offset) + 1}: "
                f"the line is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB"
            ) from None

    def content_chunks(
        self, start: int, end: int, step: int = CHUNK_BYTES, *, comments: bool = False
    ) -> Iterator[Chunk]:
        """`chunks` without the lines that `skip_lines` and, unless `comments`, `comment` name."""
        mark = b"" if comments else (self.reading.comment or "").encode()
        for chunk in after_lines(self.chunks(start, end, step), self._left_to_skip(start), []):
            chunk = _without_comments(chunk, mark) if mark else chunk
            if chunk.data:
                yield chunk

    def _left_to_skip(self, start: int) -> int:
        skip = self.reading.skip_lines or 0
        earlier = whole_lines(self.read_bytes(0, start, 8192))
        while skip > 0 and (data := next(earlier, b"")):
            skip -= count_lines(data)
        return max(skip, 0)

    def lines_before(self, piece_start: int, offset: int) -> int:
        lines = sum(map(count_lines, whole_lines(self.read_bytes(0, piece_start, 1 << 20))))
        chunks = self._lines(piece_start, self.size, CHUNK_BYTES)
        while offset > 0:
            data = next(chunks)
            lines += count_lines(data[:offset])
            offset -= len(data)
        return lines

    def records(self, start: int, end: int) -> Iterator[Batch[list[Any]]]:
        for chunk in self.content_chunks(start, end):
            lines = chunk.lines()
            yield Batch(lines, partial(self._describe_text, chunk), len(chunk.data))

    def tables(self, start: int, end: int) -> Iterator[Batch[pa.RecordBatch]]:
        for chunk in self.content_chunks(start, end, TABLE_BYTES):
            lines = line_array(chunk.utf8()).view(pa.large_string()).cast(pa.string())
            table = pa.RecordBatch.from_arrays([lines], ["line"])
            yield Batch(table, partial(self.describe_line, chunk), len(chunk.data))

    def _describe_text(self, chunk: Chunk, row: int) -> str:
        kind = self.path.suffix.lower()[1:]
        hint = f" (a line of text; --input-format {kind} would give it as a dict)"
        return self.describe_line(chunk, row) + hint * (kind in ("csv", "tsv", "jsonl"))

    def describe_line(self, chunk: Chunk, row: int) -> str:
        line = with_lf(chunk.data).split(b"\n")[row].decode("utf-8", "replace")
        return f"on {self.name}, line {chunk.line_of(row)}: {brief(line)}"
