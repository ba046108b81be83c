"""JSON Lines as a table: each line is a row, and each object's keys name the columns."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from localmr.columns import arrow
from localmr.columns.rows import Row
from localmr.columns.scalars import BYTES, TEXT
from localmr.columns.strings import Strings
from localmr.errors import JobError
from localmr.formats.documents import JsonLinesSource
from localmr.formats.lines import Chunk, line_ends
from localmr.formats.splits import Batch, Piece
from localmr.tables.keys import Request, position_of
from localmr.tables.table import Rows, Table

_ARROW_TYPES = {str: pa.large_string(), int: pa.int64(), float: pa.float64()}
_LONG_NUMBER = re.compile(rb"[\d.]{17}")
_AS_WRITTEN = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def _objects(source: JsonLinesSource, chunk: Chunk) -> tuple[list[Any], Sequence[int]]:
    values, rows = source.parse(chunk, chunk.lines())
    for value, row in zip(values, rows, strict=True):
        if not isinstance(value, dict):
            raise JobError(f"{source.name}, line {chunk.line_at() + row}: this is no JSON object")
    return values, rows


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _describe(chunk: Chunk, rows: Sequence[int], row: int) -> str:
    return f"{chunk.source.name}, line {chunk.line_at() + rows[row]}"


class JsonTable(Table):
    sources: Sequence[JsonLinesSource]

    def __init__(self, sources: Sequence[JsonLinesSource], requests: Sequence[Request]) -> None:
        self.sources, self.requests = sources, requests
        chunks = (chunk for source in sources for chunk in source.chunks(0, source.size))
        samples = (_objects(sources[0], chunk)[0] for chunk in chunks)
        sample = next(filter(None, samples), [])
        if not sample:
            self.sources = []
            return
        names = list(dict.fromkeys(name for row in sample for name in row))
        self._names = [names[position_of(one.column, names, sources[0].name)] for one in requests]
        types = {name: {type(row.get(name)) for row in sample} for name in self._names}
        self._schema = pa.schema(
            (name, _ARROW_TYPES[next((t for t in (str, float, int) if t in found), str)])
            for name, found in types.items()
        )

    def _typed_cells(self, data: bytes, count: int) -> list[pa.Array] | None:
        """None unless every line is like the first ones, and no float could lose digits."""
        if pa.float64() in self._schema.types and _LONG_NUMBER.search(data):
            return None
        options = arrow_json.ParseOptions(self._schema, unexpected_field_behavior="ignore")
        try:
            table = arrow_json.read_json(
                pa.BufferReader(data), arrow_json.ReadOptions(False, len(data) + 1), options
            )
        except pa.ArrowInvalid:
            return None
        columns = [table[name].combine_chunks().cast(pa.large_string()) for name in self._names]
        if len(table) != count or any(column.null_count == count for column in columns):
            return None
        empty = arrow.binary_scalar(b"")
        return [pc.coalesce(column.view(arrow.BINARY), empty) for column in columns]

    def read(self, piece: Piece, step: int) -> Iterator[Batch[Rows]]:
        source = piece.source
        assert isinstance(source, JsonLinesSource)
        for chunk in source.chunks(piece.start, piece.end, step):
            data = chunk.utf8()
            data += b"" if data.endswith((b"\n", b"\r")) else b"\r\n" if b"\r\n" in data else b"\n"
            lines = Strings(
                BYTES, arrow.binary_array(np.append(0, np.flatnonzero(line_ends(data)) + 1), data)
            )
            rows: Sequence[int] = range(len(lines))
            cells = self._typed_cells(data, len(lines))
            if cells is None:
                rows, texts = _objects(source, chunk)[1], chunk.lines()
                objects = [Row(_AS_WRITTEN.decode(texts[row])) for row in rows]
                cells = [
                    TEXT.encode([_cell(one.get(name)) for one in objects]) for name in self._names
                ]
                lines = lines.take(np.array(rows, int))
            if rows:
                yield Batch(Rows(lines, cells), partial(_describe, chunk, rows), len(data))
