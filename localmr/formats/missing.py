"""Cells that hold nothing: the blank ones, and the usual marks for a missing value."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow

MISSING_MARKS = ("", "na", "n/a", "#n/a", "null", "none", "nan", "nil", "-", "--", "?", ".", "\\n")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_MARKS


def missing_cells(cells: pa.Array) -> arrow.Vector:
    marks = "|".join(map(re.escape, MISSING_MARKS))
    found = pc.match_substring_regex(cells, rf"(?i)^\s*(?:{marks})\s*$")
    return arrow.to_numpy(found, np.bool_)


def blank_cells(cells: pa.Array) -> arrow.Vector:
    offsets, data = arrow.offsets_of(cells), arrow.data_of(cells)
    if len(data) and (data.take(offsets[:-1] - offsets[0], mode="clip") <= ord(" ")).any():
        offsets = arrow.offsets_of(pc.ascii_trim(cells.view(pa.large_string()), " \t"))
    return np.diff(offsets) == 0  # type: ignore[no-any-return]
