"""Lines to keys and values and back, a block at a time."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.column import Numbers, Records, tuples
from localmr.columns.scalars import BYTES
from localmr.columns.strings import Strings
from localmr.formats.lines import with_lf


def _nth_marks(marks: Vector, starts: Vector, ends: Vector, n: int) -> Vector:
    """For each line, its nth mark or else its end."""
    found: Vector = np.append(marks, ends[-1:]).take(
        marks.searchsorted(starts) + n - 1, mode="clip"
    )
    return found.clip(max=ends)


def cut_pairs(data: bytes, starts: Vector, ends: Vector, separator: bytes, fields: int) -> Records:
    """Cut each line at its nth separator. With fewer, the whole line is the key."""
    if len(separator) == 1:
        marks = np.flatnonzero(np.frombuffer(data, np.uint8) == separator[0])
    else:
        marks = np.array([found.start() for found in re.finditer(re.escape(separator), data)], int)
    key_ends = _nth_marks(marks, starts, ends, fields)
    keys = arrow.cut(data, starts, key_ends)
    values = arrow.cut(data, np.minimum(key_ends + len(separator), ends), ends)
    return tuples(Strings(BYTES, keys), Strings(BYTES, values))


def pairs_of_output(data: bytes, separator: bytes, fields: int) -> Records:
    data = with_lf(data)
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    return cut_pairs(data, np.append(0, ends[:-1] + 1), ends, separator, fields)


def _text(column: Column) -> pa.Array:
    if isinstance(column, Numbers):
        return arrow.spelled(column.values)
    assert isinstance(column, Strings)
    return column.array


def as_rows(keys: Column, values: Column, separator: bytes) -> Strings:
    return Strings(BYTES, arrow.join_rows([_text(keys), _text(values)], separator))


def as_input(*fields: Column, separator: bytes) -> bytes:
    """The lines to send to a script."""
    lines = arrow.join_rows(list(map(_text, fields)), separator)
    return b"".join([arrow.join_items(lines, b"\n"), b"\n"]) if len(lines) else b""
