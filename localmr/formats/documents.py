"""JSON Lines, and whole files, as input."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa

from localmr.columns.scalars import TEXT
from localmr.errors import MAX_RECORD_BYTES, JobError
from localmr.formats import json_columns
from localmr.formats.lines import CHUNK_BYTES, Chunk, TextSource
from localmr.formats.options import Reading
from localmr.formats.splits import TABLE_BYTES, Batch, Source


def place_of(chunk: Chunk, rows: Sequence[int], position: int) -> str:
    return f"{chunk.source.name}, line {chunk.line_of(rows[position])}"


class JsonLinesSource(TextSource):
    """Each line that is not blank holds one JSON value."""

    def __init__(self, path: Path, name: str, reading: Reading) -> None:
        super().__init__(path, name, reading)
        # Not at start-up, which every job pays for, but before the workers are forked.
        import_module("localmr.formats.json_lines")
        self._types: dict[str, pa.DataType] | None = None
        # A float cannot stand between the file and these types: 3.10 would become 3.1.
        self._as_text = [
            field.name
            for field in reading.input_schema or ()
            if field.type in (pa.string(), pa.large_string()) or pa.types.is_decimal(field.type)
        ]

    def _values(self, chunk: Chunk) -> tuple[list[Any], Sequence[int]]:
        from localmr.formats import json_lines

        values, rows = json_lines.values(chunk)
        if names := self.reading.input_columns:
            objects = json_columns.as_objects(values)
            values = [{name: one[name] for name in names if name in one} for one in objects]
        if self._as_text and all(type(value) is dict for value in values):
            fields = json_lines.Fields(chunk, self._as_text)
            for name in self._as_text if values else ():
                texts = TEXT.decode(fields.cells(fields.written(name))[0])
                for one, text in zip(values, texts, strict=True):
                    if one.get(name) is not None:
                        one[name] = text
        return values, rows

    def mentions(self, name: str) -> bool:
        """Could some line have this key? It seldom takes more than the first chunk to tell."""
        key = f'"{name}"'.encode() if re.fullmatch(r"[\w .-]*", name, re.ASCII) else b""
        return any(key in chunk.data for chunk in self.chunks(0, self.size))

    def records(self, start: int, end: int) -> Iterator[Batch[list[Any]]]:
        for chunk in self.content_chunks(start, end):
            values, rows = self._values(chunk)
            yield Batch(values, partial(self._describe, chunk, rows), len(chunk.data))

    def _describe(self, chunk: Chunk, rows: Sequence[int], position: int) -> str:
        return self.describe_line(chunk, rows[position])

    def _objects(
        self, start: int, end: int, step: int
    ) -> Iterator[tuple[Chunk, list[Any], Sequence[int]]]:
        for chunk in self.content_chunks(start, end, step):
            values, rows = self._values(chunk)
            if objects := json_columns.as_objects(values):
                yield chunk, objects, rows

    def tables(self, start: int, end: int) -> Iterator[Batch[pa.RecordBatch]]:
        settle_json_columns([self])
        types = self._types or {}
        for chunk, objects, rows in self._objects(start, end, TABLE_BYTES):
            where = partial(place_of, chunk, rows)
            table = json_columns.table_of(objects, types, where)
            yield Batch(table, partial(self._describe, chunk, rows), len(chunk.data))


def settle_json_columns(sources: Iterable[Source]) -> None:
    """Give the tables of those that are JSON Lines the same columns and types.

    That takes a pass over every line, so it is best done once, before the sources go to tasks.
    """
    files = [file for source in sources if isinstance(file := source.innermost, JsonLinesSource)]
    if all(source._types is not None for source in files):
        return
    shape = json_columns.Shape()
    for source in files:
        for chunk, objects, rows in source._objects(0, source.size, CHUNK_BYTES):
            shape.widen(objects, partial(place_of, chunk, rows))
    types = shape.types()
    for source in files:
        declared = [field.name for field in source.reading.input_schema or ()]
        names = source.reading.input_columns or [*types, *declared]
        source._types = {name: types.get(name, pa.null()) for name in names}


class WholeFileSource(TextSource):
    """Its one record is (path, text)."""

    column_names = ("path", "content")
    tables = Source.tables

    def align(self, offsets: Sequence[int]) -> list[int]:
        return self.nearest_ends(offsets)

    def _within_limit(self, parts: Iterator[Any]) -> Iterator[Any]:
        size = 0
        for part in parts:
            size += len(part)
            if max(size, self.size) > MAX_RECORD_BYTES:
                raise JobError(
                    f"{self.name} is over the limit of {MAX_RECORD_BYTES >> 20} MiB for one "
                    "record; read it by lines instead"
                )
            yield part

    def content(self) -> str | bytes:
        return "".join(self._within_limit(map(Chunk.text, self.chunks(0, self.size))))

    def records(self, start: int, end: int) -> Iterator[Batch[list[Any]]]:
        yield Batch([(self.name, self.content())], lambda _: f"on {self.name}", self.size)


class BinaryFileSource(WholeFileSource):
    """Its one record is (path, bytes)."""

    def _choose_codec(self) -> str | None:
        return self.codec

    def content(self) -> bytes:
        return b"".join(self._within_limit(self.read_bytes(0, self.size, CHUNK_BYTES)))
