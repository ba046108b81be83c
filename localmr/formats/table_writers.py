"""CSV and JSON Lines as output."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.base import Column
from localmr.columns.column import Mixed, Records
from localmr.columns.layouts import field_names
from localmr.columns.scalars import BYTES, INT, PICKLE, TEXT
from localmr.formats.json_text import JSON_ESCAPES, quoted, to_json
from localmr.formats.tabular import Tabulator
from localmr.formats.text_rows import TextRows, by_tags
from localmr.formats.whole_values import as_row
from localmr.formats.writers import TextOutput


@dataclass(frozen=True)
class CsvOutput(TextOutput):
    """Arrow's own writer quotes by a column's type, which here may change from block to block."""

    columns: Sequence[str] | None = None
    separator: str = ","

    @property
    def concatenates(self) -> bool:
        return False

    def _quoted(self, cells: pa.Array, alone: bool) -> pa.Array:
        special = b'"\r\n' + self.separator.encode()
        data = arrow.data_of(cells).tobytes()
        if not alone and not any(byte in data for byte in special):
            return cells
        # A row of one empty cell would be a blank line, which readers skip.
        pattern = f"[{re.escape(special.decode())}]" + "|^$" * alone
        quote = arrow.binary_scalar(b'"')
        enclosed = arrow.join_rows([quote, pc.replace_substring(cells, '"', '""'), quote], b"")
        return pc.if_else(pc.match_substring_regex(cells, pattern), enclosed, cells)

    def _lines(self, fields: Sequence[Column], text: TextRows) -> pa.Array:
        cells = []
        for field in fields:
            plain = text.plain_cells(field)
            if plain is None:
                values = (list(v) if isinstance(v, tuple) else v for v in field.tolist())
                plain = BYTES.encode(list(map(text.cell, values)))
            cells.append(self._quoted(plain, alone=len(fields) == 1))
        return arrow.join_rows(cells, self.separator.encode())

    def _line(self, cells: Sequence[Any], text: TextRows) -> bytes:
        values = (list(cell) if isinstance(cell, tuple) else cell for cell in cells)
        written = self._quoted(BYTES.encode(list(map(text.cell, values))), alone=len(cells) == 1)
        return self.separator.encode().join(written.to_pylist())

    def lines(self, rows: Iterator[Column], text: TextRows) -> Iterator[pa.Array]:
        tabulator, header = Tabulator(self.columns), None
        for column in filter(len, rows):
            tabulator.begin(column)
            if header is None and (header := tabulator.names):
                yield BYTES.encode([self._line(header, text)])
            by_column = header and not tabulator.is_wide(column)
            if fields := tabulator.fields(column) if by_column else tabulator.typed_fields(column):
                yield self._lines(fields, text)
            else:
                ragged = map(tabulator.cells, column.tolist())
                yield BYTES.encode([self._line(cells, text) for cells in ragged])
        if header is None and self.columns:
            yield BYTES.encode([self._line(self.columns, text)])


def _json_object(names: Sequence[str], fields: Sequence[Column], text: TextRows) -> pa.Array:
    pieces: list[Any] = []
    for name, field in zip(names, fields, strict=True):
        lead = f"{', ' if pieces else '{'}{to_json(name)}: "
        pieces += [arrow.binary_scalar(text.encode(lead)), _json_cells(field, text)]
    return arrow.join_rows([*pieces, arrow.binary_scalar(b"}")], b"")


def _enclosed(opening: bytes, cells: pa.Array, closing: bytes) -> pa.Array:
    return arrow.join_rows([arrow.binary_scalar(opening), cells, arrow.binary_scalar(closing)], b"")


def _json_cells(column: Column, text: TextRows) -> pa.Array:
    """`to_json` of every row."""
    if isinstance(column, Mixed):
        return by_tags(column, [_json_cells(part, text) for part in column.alternatives])
    if isinstance(column, Records) and issubclass(column.shape.cls, tuple):
        fields = [_json_cells(field, text) for field in column.fields]
        return _enclosed(b"[", arrow.join_rows(fields, b", "), b"]")
    if isinstance(column, Records):
        return _json_object(column.shape.names, column.fields, text)
    plain = text.plain_cells(column) if column.shape in (INT, TEXT) else None
    if plain is not None and column.shape is INT:
        return plain
    if plain is not None:
        data = arrow.data_of(plain)
        if not np.any((data < 32) | (data == ord('"')) | (data == ord("\\"))):
            return _enclosed(b'"', plain, b'"')
    quote = quoted if column.shape is TEXT else to_json
    return BYTES.encode([text.encode(quote(value)) for value in column.tolist()])


def _as_object(row: Any) -> Any:
    row = as_row(row)
    names = field_names(type(row)) if isinstance(row, tuple) else ()
    return dict(zip(names, row, strict=True)) if names else row


@dataclass(frozen=True)
class JsonLinesOutput(TextOutput):
    """A NamedTuple row is an object, and so is every row if there are `columns`."""

    columns: Sequence[str] | None = None

    def write(self, path: Path, rows: Iterator[Column]) -> None:
        output = self
        if self.encoding.errors in ("backslashreplace", "namereplace"):
            output = replace(self, encoding=replace(self.encoding, errors=JSON_ESCAPES))
        TextOutput.write(output, path, rows)

    def _lines(self, column: Column, text: TextRows) -> pa.Array:
        if self.columns:
            tabulator = Tabulator(self.columns)
            if not tabulator.is_wide(column):
                return _json_object(self.columns, tabulator.fields(column), text)
            cells = map(tabulator.cells, column.tolist())
            objects = (dict(zip(self.columns, row, strict=True)) for row in cells)
            return BYTES.encode([text.encode(to_json(row)) for row in objects])
        if isinstance(column, Mixed):
            return by_tags(column, [self._lines(part, text) for part in column.alternatives])
        if isinstance(column, Records) and column.shape.names:
            return _json_object(column.shape.names, column.fields, text)
        if column.shape is PICKLE:
            return BYTES.encode([text.encode(to_json(_as_object(row))) for row in column.tolist()])
        return _json_cells(column, text)

    def lines(self, rows: Iterator[Column], text: TextRows) -> Iterator[pa.Array]:
        return (self._lines(column, text) for column in filter(len, rows))
