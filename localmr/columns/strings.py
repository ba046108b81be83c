"""Columns of byte strings: spelled out, or as codes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.scalars import PICKLE, Kind
from localmr.system.caching import cached_property

_SHORT_STRING = 24


class Strings(Column):
    """Text, bytes or pickles in an Arrow array of byte strings."""

    shape: Kind

    def __init__(self, kind: Kind, array: pa.Array) -> None:
        self.shape = kind
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def take(self, rows: Vector) -> Strings:
        return Strings(self.shape, arrow.take(self.array, rows))

    def slice(self, start: int, end: int) -> Strings:
        return Strings(self.shape, self.array[start:end])

    def tolist(self) -> list[Any]:
        return self.shape.decode(self.array)

    def item(self, row: int) -> Any:
        if self.shape is PICKLE:
            return super().item(row)
        offsets, content = self._views
        data = bytes(content[offsets[row] : offsets[row + 1]])
        return data.decode("utf-8", "surrogatepass") if self.shape.python_type is str else data

    @cached_property
    def _views(self) -> tuple[Any, Any]:
        return arrow.offsets_of(self.array).data, memoryview(self.array.buffers()[2] or b"")

    def lengths(self) -> Vector:
        offsets = arrow.offsets_of(self.array)
        return offsets[1:] - offsets[:-1]

    def row_bytes(self) -> Vector | int:
        return self.lengths() + 8

    @property
    def content_bytes(self) -> int:
        offsets = arrow.offsets_of(self.array)
        return int(offsets[-1] - offsets[0])

    @property
    def nbytes(self) -> int:
        return self.content_bytes + 8 * len(self)

    @property
    def dictionary(self) -> tuple[Strings, Vector]:
        """The distinct strings, and each row's position among them."""
        encoded = self.array.dictionary_encode()
        return Strings(self.shape, encoded.dictionary), arrow.to_numpy(encoded.indices, np.int32)


class Coded(Strings):
    """Repetitive strings, as positions among the distinct ones. It weighs what they would."""

    def __init__(self, distinct: Strings, codes: Vector) -> None:
        self.shape = distinct.shape
        self.distinct, self.codes = distinct, codes

    @property
    def dictionary(self) -> tuple[Strings, Vector]:
        return self.distinct, self.codes

    def take(self, rows: Vector) -> Strings:
        return coded(self.distinct, self.codes.take(rows))

    @cached_property
    def array(self) -> pa.Array:
        return arrow.take(self.distinct.array, self.codes)

    def __len__(self) -> int:
        return len(self.codes)

    def slice(self, start: int, end: int) -> Strings:
        return Coded(self.distinct, self.codes[start:end])

    def tolist(self) -> list[Any]:
        if self.shape is PICKLE or len(self.distinct) > len(self):
            return super().tolist()
        return np.array(self.distinct.tolist(), object).take(self.codes).tolist()  # type: ignore[no-any-return]

    def item(self, row: int) -> Any:
        return self.distinct.item(self.codes[row])

    def lengths(self) -> Vector:
        return self.distinct.lengths().take(self.codes)

    def row_bytes(self) -> Vector | int:
        longest = int(self.distinct.lengths().max())
        return longest + 8 if longest <= _SHORT_STRING else super().row_bytes()

    @property
    def content_bytes(self) -> int:
        return int(self.lengths().sum())

    @cached_property
    def nbytes(self) -> int:
        sizes = self.row_bytes()
        return sizes * len(self) if isinstance(sizes, int) else int(sizes.sum())

    def compacted(self) -> Coded:
        """Without the distinct strings that no row has."""
        used = np.zeros(len(self.distinct), np.bool_)
        used[self.codes] = True
        if used.all():
            return self
        renumbered = np.cumsum(used, dtype=np.int32) - 1
        return Coded(self.distinct.take(np.flatnonzero(used)), renumbered.take(self.codes))


def coded(distinct: Strings, codes: Vector) -> Strings:
    """A few rows are spelled out, so that they do not keep a large dictionary alive."""
    if len(codes) > len(distinct):
        return Coded(distinct, codes)
    return Strings(distinct.shape, arrow.take(distinct.array, codes))


def concat_strings(columns: Sequence[Strings]) -> Strings:
    parts = [column.distinct if isinstance(column, Coded) else column for column in columns]
    if 2 * sum(map(len, parts)) > sum(map(len, columns)):
        return Strings(columns[0].shape, pa.concat_arrays([column.array for column in columns]))
    distinct, renumbered = concat_strings(parts).dictionary
    codes = np.split(renumbered, np.cumsum(list(map(len, parts)))[:-1])
    for position, column in enumerate(columns):
        if isinstance(column, Coded):
            codes[position] = codes[position].take(column.codes)
    return Coded(distinct, np.concatenate(codes))
