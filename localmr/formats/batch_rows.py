"""How many rows of a table to take at once, given what their strings come to when spelled out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.arrow import Vector

MAX_BATCH_ROWS = 1 << 16
MAX_STRING_BYTES = 2 << 20
"""Of one column of one batch."""
_STRINGS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def string_leaves(array: pa.Array) -> Iterator[pa.Array]:
    """The arrays of strings in it, at any depth. They may be dictionary-encoded."""
    kind = array.type
    if pa.types.is_struct(kind):
        for field in array.flatten():
            yield from string_leaves(field)
    elif isinstance(array, pa.ListArray | pa.LargeListArray):
        first, last = array.offsets[0].as_py(), array.offsets[-1].as_py()
        yield from string_leaves(array.values[first:last])
    elif isinstance(array, pa.FixedSizeListArray):
        yield from string_leaves(array.flatten())
    elif (kind.value_type if pa.types.is_dictionary(kind) else kind) in _STRINGS:
        yield array


def lengths(strings: pa.Array) -> Vector:
    """Of those that are not null."""
    if pa.types.is_dictionary(strings.type):
        sizes = pc.take(pc.binary_length(strings.dictionary), strings.indices)
    else:
        sizes = pc.binary_length(strings)
    return arrow.to_numpy(sizes.drop_null().cast(pa.int64()), np.int64)


def rows_that_fit(strings: pa.Array, rows: int, wanted: int) -> int:
    """At most `wanted`. The `strings` belong to `rows` rows, and may be long only in one place."""
    bounds = arrow.bounds_of(lengths(strings))
    if bounds[-1] * max(1, wanted / rows) <= MAX_STRING_BYTES:
        return wanted
    # One string is held whole however few the rows, so the longest is not counted.
    limit = MAX_STRING_BYTES + np.diff(bounds).max()
    while wanted > 1:
        count = min(-(-wanted * len(strings) // rows), len(bounds) - 1)
        if (bounds[count:] - bounds[:-count]).max() * max(1, wanted / rows) <= limit:
            break
        wanted //= 2
    return wanted
