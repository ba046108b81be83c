"""Cells as text: whatever their letter case, and in natural order."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.arrow import Vector


def matching(cells: pa.Array, pattern: str) -> Vector:
    """Which cells match as a whole, byte by byte."""
    return arrow.to_numpy(pc.match_substring_regex(cells, f"^(?:{pattern})$"), np.bool_)


def without_nulls(cells: pa.Array) -> pa.Array:
    return pc.coalesce(cells, arrow.binary_scalar(b"")) if cells.null_count else cells


def case_folded(cells: pa.Array) -> pa.Array:
    text = cells.view(pa.large_string())
    if arrow.data_of(cells).max(initial=0) < 128:
        return pc.ascii_lower(text).view(arrow.BINARY)
    # By way of capitals, since some have two small forms, as the Greek sigma does.
    return pc.replace_substring(pc.utf8_lower(pc.utf8_upper(text)), "ß", "ss").view(arrow.BINARY)


def natural_bytes(cells: pa.Array) -> pa.Array:
    """Bytes that put chr2 before chr10: each run of digits loses its leading zeros, and gains a
    prefix that tells its length."""
    cells = pc.replace_substring_regex(cells, r"0*([0-9]+)", r"0\1")
    data, offsets = arrow.data_of(cells), arrow.offsets_of(cells)
    offsets = offsets - offsets[0]
    is_digit = np.append(data - np.uint8(ord("0")) <= 9, False)
    continues = is_digit & np.roll(is_digit, 1)
    continues[offsets] = False
    starts = np.flatnonzero(is_digit & ~continues)
    lengths = np.flatnonzero(is_digit & ~np.roll(continues, -1)) - starts
    # The length goes after the 0 put in above: a byte of 255 for each 255 digits, then the rest.
    sizes = lengths // 255 + 1
    places = np.repeat(starts + 1, sizes)
    prefixes = np.full(len(places), 255, np.uint8)
    prefixes[np.cumsum(sizes) - 1] = lengths % 255
    return arrow.binary_array(
        offsets + places.searchsorted(offsets), np.insert(data, places, prefixes)
    )
