"""Lines to keys and values and back, a block at a time."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.column import Numbers, Records, tuples
from localmr.columns.scalars import BYTES
from localmr.columns.strings import Coded, Strings
from localmr.formats.lines import with_lf


def _nth_marks(marks: Vector, starts: Vector, ends: Vector, n: int) -> Vector:
    """For each line, its nth mark or else its end."""
    each, extra = divmod(len(marks), max(1, len(starts)))
    if each and not extra:
        grid = marks.reshape(-1, each)
        if (grid[:, 0] >= starts).all() and (grid[:, -1] < ends).all():
            return grid[:, n - 1] if n <= each else ends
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


def _coded_lines(fields: Sequence[Coded], separator: bytes) -> Vector:
    """Each distinct string gets its separator or line end once, and one gather does the rest."""
    ends = [*[separator] * (len(fields) - 1), b"\n"]
    pieces = [
        arrow.join_rows([field.distinct.array, arrow.binary_scalar(end)], b"")
        for field, end in zip(fields, ends, strict=True)
    ]
    codes = np.stack([field.codes for field in fields], axis=1)
    codes += arrow.bounds_of(np.array(list(map(len, pieces))))[:-1].astype(codes.dtype)
    return arrow.data_of(arrow.take(pa.concat_arrays(pieces), codes.ravel()))


def as_input(*fields: Column, separator: bytes) -> bytes | Vector:
    """The lines to send to a script."""
    coded = [field for field in fields if isinstance(field, Coded)]
    if len(coded) == len(fields):
        return _coded_lines(coded, separator)
    lines = arrow.join_rows(list(map(_text, fields)), separator)
    return b"".join([arrow.join_items(lines, b"\n"), b"\n"]) if len(lines) else b""
