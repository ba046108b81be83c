"""Keeps apart the groups whose cells spell one number in different ways, as 7, 007 and 7.0 do.

Carrying every cell's text through the sort would be slow. So each number has one usual spelling,
the one that Python prints, which needs no text; nor does a padded integer, whose width is enough.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.column import Constant, integers, mix, nones
from localmr.columns.scalars import INT, TEXT
from localmr.columns.strings import Strings
from localmr.formats.missing import blank_cells, missing_cells
from localmr.sort.text import matching

_USUAL = (
    r"0|-?(?:[1-9]\d*(?:\.\d*[1-9])?|0\.0{0,3}[1-9](?:\d*[1-9])?"
    r"|[1-9](?:\.\d*[1-9])?e-(?:0[5-9]|[1-9]\d+))"
)
_WRITTEN_OUT, _MISSING, _BLANK = 2**31, 2**31 + 1, 2**31 + 2
"""Ranks after every width."""


def _doubtful(cells: pa.Array, values: Vector) -> Vector:
    """Of cells that all hold bare numbers, the rows that may not have the usual spelling."""
    data, offsets = arrow.data_of(cells), arrow.offsets_of(cells)
    offsets = offsets - offsets[0]
    starts = offsets[:-1] + (data.take(offsets[:-1]) == ord("-"))
    firsts, lasts = data.take(starts), data.take(offsets[1:] - 1)
    fractions = (firsts == ord("0")) & (data.take(starts + 1, mode="clip") == ord("."))
    sure = (firsts > ord("0")) | (fractions & (np.abs(values) > 2e-4))
    if values.dtype.kind == "f":
        sure &= lasts > ord("0")
        sure[offsets.searchsorted(np.flatnonzero(data > ord("9")), "right") - 1] = False
    return np.flatnonzero(~sure)


def spelling_key(cells: pa.Array, values: Vector, point: str, bare: bool) -> list[Column]:
    """A rank and a text. `values` has NaN for what is no number; `bare`: all are like -1.5e3."""
    count, data, offsets = len(cells), arrow.data_of(cells), arrow.offsets_of(cells)
    if bare and data.min() >= ord("0") and data.max() <= ord("9"):
        widths = np.diff(offsets)
        padded = (data.take(offsets[:-1] - offsets[0]) == ord("0")) & (widths > 1)
        return [integers(widths * padded), nones(count)]
    rows = _doubtful(cells, values) if bare else np.arange(count)
    usual = matching(arrow.take(cells, rows), _USUAL.replace(r"\.", f"[{point}]"))
    rows = rows[~usual | np.isnan(values[rows])]
    if not len(rows):
        return [Constant(INT, 0, count), nones(count)]
    unusual = arrow.take(cells, rows)
    padded, blank = matching(unusual, r"0\d+") & ~np.isnan(values[rows]), blank_cells(unusual)
    ranks, has_text = np.zeros(count, np.int64), np.zeros(count, np.uint8)
    ranks[rows] = np.select(
        [padded, blank, missing_cells(unusual)],
        [np.diff(arrow.offsets_of(unusual)), _BLANK, _MISSING],
        _WRITTEN_OUT,
    )
    rows = rows[~padded & ~blank]
    has_text[rows] = 1
    texts = Strings(TEXT, arrow.take(cells, rows))
    return [integers(ranks), mix(has_text, [nones(count - len(rows)), texts])]
