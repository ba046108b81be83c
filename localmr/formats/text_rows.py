"""Rows as lines of text. `_line` is the rule; `lines` applies it to whole columns where it can."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.base import Column
from localmr.columns.column import Mixed, Numbers, Records, interleave
from localmr.columns.scalars import BYTES, FLOAT, INT, NONE, TEXT
from localmr.columns.strings import Strings
from localmr.errors import JobError, brief
from localmr.formats.encodings import Encoding
from localmr.formats.json_text import to_json
from localmr.formats.whole_values import SCALARS, as_row, unwrapped, whole_text

_BREAK = re.compile(rb"[\t\r\n]")


def flatten(row: Any) -> Iterator[Any]:
    if isinstance(row, tuple):
        for field in row:
            yield from flatten(field)
    else:
        yield row


def _has_surrogates(data: arrow.Vector) -> bool:
    if data.max(initial=0) < 0xED:
        return False
    return bool((data[np.flatnonzero(data[:-1] == 0xED) + 1] >= 0xA0).any())


class TextRows:
    """Formats in an encoding that extends ASCII."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding

    def encode(self, text: str) -> bytes:
        try:
            return text.encode(self._encoding.name, self._encoding.errors)
        except UnicodeEncodeError as error:
            raise unencodable(error) from None

    def cell(self, value: Any) -> bytes:
        if isinstance(value, str):
            return self.encode(value)
        if isinstance(value, bytes | bytearray):
            return bytes(value)
        if isinstance(value, list | dict):
            return self.encode(to_json(value))
        if type(value) in SCALARS:
            return b"" if value is None else self.encode(str(value))
        inner = unwrapped(value)
        if isinstance(value, np.generic) and not isinstance(value, np.void) and inner is not None:
            return self.encode(str(value))  # A float32's 0.1, which as a float is 0.10000000149.
        if type(inner) is type(value):
            return self.encode(whole_text(value))
        return self.cell(list(inner) if isinstance(inner, tuple) else inner)

    def plain_cells(self, column: Column) -> pa.Array | None:
        """`cell` of every row, if that takes no Python."""
        if isinstance(column, Numbers) and column.shape is INT:
            return arrow.spelled(column.values)
        if column.shape is NONE:
            return arrow.binary_array(np.zeros(len(column) + 1, np.int64), b"")
        if column.shape is FLOAT:
            return TEXT.encode(list(map(repr, column.tolist())))
        if isinstance(column, Strings) and column.shape is TEXT:
            data = arrow.data_of(column.array)
            if self._encoding.is_utf8 and not _has_surrogates(data):
                return column.array
            return column.array if data.max(initial=0) < 128 else None
        return column.array if isinstance(column, Strings) and column.shape is BYTES else None

    def _line(self, row: Any) -> bytes:
        if isinstance(row, str | bytes | bytearray):
            return self.cell(row)
        row = as_row(row)
        cells = list(map(self.cell, flatten(row)))
        if isinstance(row, tuple) and any(map(_BREAK.search, cells)):
            raise JobError(
                f"the row {brief(row)} has a tab or a line break inside a field, which would "
                'corrupt a text table. Use output_format="csv", or yield the line as one str.'
            )
        return b"\t".join(cells)

    def _fields(self, column: Column) -> pa.Array | None:
        """The column as part of a tuple, or None if a row needs a closer look."""
        if isinstance(column, Records) and issubclass(column.shape.cls, tuple):
            fields = list(map(self._fields, column.fields))
            return None if any(part is None for part in fields) else arrow.join_rows(fields, b"\t")
        if isinstance(column, Mixed):
            parts = list(map(self._fields, column.alternatives))
            return None if any(part is None for part in parts) else by_tags(column, parts)
        cells = self.plain_cells(column)
        if cells is None:
            values = column.tolist()
            if any(isinstance(value, tuple) for value in values):
                return None
            cells = BYTES.encode(list(map(self.cell, values)))
        data = arrow.data_of(cells)
        return None if data.min(initial=255) < 14 and _BREAK.search(data.data) else cells

    def lines(self, column: Column) -> pa.Array:
        if isinstance(column, Mixed):
            return by_tags(column, list(map(self.lines, column.alternatives)))
        lines = self._fields(column) if isinstance(column, Records) else self.plain_cells(column)
        return BYTES.encode(list(map(self._line, column.tolist()))) if lines is None else lines


def by_tags(column: Mixed, parts: list[Any]) -> pa.Array:
    """Put the alternatives' cells in row order."""
    merged = interleave(column.tags, [Strings(BYTES, part) for part in parts])
    assert isinstance(merged, Strings)
    return merged.array


def unencodable(error: UnicodeEncodeError) -> JobError:
    line = error.object[error.object.rfind("\n", 0, error.start) + 1 :].partition("\n")[0]
    return JobError(
        f"cannot write {brief(line)} in {error.encoding}: it holds "
        f"{error.object[error.start]!a}. See --encoding and --encoding-errors."
    )
