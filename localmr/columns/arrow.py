"""Zero-copy bridges between NumPy and Arrow.

`pa.array`, `pa.scalar` and `to_numpy` import pandas wherever it is installed, which would cost
every forked task a third of a second. These build on buffers instead.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Vector = NDArray[Any]
BINARY = pa.large_binary()
_LEADING_BYTES = np.array([2**64 - (1 << 8 * (8 - size)) for size in range(9)], np.uint64)


def from_numpy(values: Vector) -> pa.Array:
    if values.dtype == np.bool_:
        bits = np.packbits(values, bitorder="little")
        return pa.Array.from_buffers(pa.bool_(), len(values), [None, pa.py_buffer(bits)])
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, data])


def to_numpy(array: pa.Array, dtype: type[np.generic]) -> Vector:
    """View a fixed-width array. What lies under a null is unspecified."""
    if not len(array):
        return np.empty(0, dtype)
    end = array.offset + len(array)
    if dtype is np.bool_:
        bits = np.frombuffer(array.buffers()[1], np.uint8)
        return np.unpackbits(bits, count=end, bitorder="little")[array.offset :].view(np.bool_)
    return np.frombuffer(array.buffers()[1], dtype, end)[array.offset :]


def binary_array(offsets: Vector, data: Any) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(BINARY, len(offsets) - 1, buffers)


def bounds_of(lengths: Vector) -> Vector:
    """Where each item begins, and then where the last one ends."""
    bounds = np.empty(len(lengths) + 1, np.int64)
    bounds[0] = 0
    bounds[1:] = lengths
    return bounds.cumsum(out=bounds)


def binary_from_lengths(lengths: Vector, data: Any) -> pa.Array:
    return binary_array(bounds_of(lengths), data)


def binary_scalar(value: bytes) -> pa.Scalar:
    return binary_array(np.array([0, len(value)]), value)[0]


def offsets_of(array: pa.Array) -> Vector:
    if not len(array):
        return np.zeros(1, np.int64)
    return np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, array.offset * 8)


def data_of(array: pa.Array) -> Vector:
    """The bytes of all the array's items, end to end."""
    offsets = offsets_of(array)
    if offsets[0] == offsets[-1]:
        return np.empty(0, np.uint8)
    return np.frombuffer(array.buffers()[2], np.uint8)[offsets[0] : offsets[-1]]


def cut(data: Any, starts: Vector, ends: Vector) -> pa.Array:
    """The byte ranges of `data`, which must ascend without overlapping."""
    if not len(starts):
        return binary_array(np.zeros(1, np.int64), b"")
    offsets = np.empty(2 * len(starts), np.int64)
    offsets[0::2] = starts
    offsets[1::2] = ends
    return take(binary_array(offsets, data), np.arange(0, len(offsets), 2))


def words_at(data: Vector, starts: Vector, ends: Vector) -> Vector:
    """The first eight bytes of each range, padded with NULs, as a big-endian number."""
    padded = data if len(data) >= 8 else np.append(data, np.zeros(8, np.uint8))
    every: Vector = np.ndarray(len(padded) - 7, ">u8", padded, strides=(1,))
    words: Vector = every[np.minimum(starts, len(every) - 1)].astype(np.uint64)
    near_end = np.flatnonzero(starts >= len(every))
    words[near_end] <<= (8 * (starts[near_end] - len(every) + 1)).astype(np.uint64)
    words &= _LEADING_BYTES.take(ends - starts, mode="clip")
    return words


def take(array: pa.Array, rows: Vector) -> pa.Array:
    return pc.take(array, from_numpy(rows), boundscheck=False)


def spelled(integers: Vector) -> pa.Array:
    """In decimal."""
    return pc.cast(from_numpy(integers), pa.large_string()).view(BINARY)


def join_items(array: pa.Array, separator: bytes) -> pa.Buffer:
    whole = pa.LargeListArray.from_arrays(from_numpy(np.array([0, len(array)])), array)
    return pc.binary_join(whole, binary_scalar(separator))[0].as_buffer()


def join_rows(cells: list[pa.Array | pa.Scalar], separator: bytes) -> pa.Array:
    return pc.binary_join_element_wise(*cells, binary_scalar(separator))


def is_utf8(data: bytes) -> bool:
    try:
        binary_array(np.array([0, len(data)]), data).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True
