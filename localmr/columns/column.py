"""Columns of numbers, records and mixed shapes, and the joining of columns of any kind."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from localmr.columns.arrow import Vector
from localmr.columns.arrow_column import ArrowColumn, concat_arrow
from localmr.columns.base import Column
from localmr.columns.layouts import Layout, tuple_layout
from localmr.columns.scalars import BOOL, FLOAT, INT, KINDS_BY_TYPE, NONE, PICKLE, Kind
from localmr.columns.strings import Strings, concat_strings
from localmr.system.caching import cached_property

MAX_ALTERNATIVES = 16


class Numbers(Column):
    """Fixed-width scalars in a NumPy array."""

    shape: Kind

    def __init__(self, kind: Kind, values: Vector) -> None:
        self.shape = kind
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Vector) -> Numbers:
        return Numbers(self.shape, self.values.take(rows))

    def slice(self, start: int, end: int) -> Numbers:
        return Numbers(self.shape, self.values[start:end])

    def tolist(self) -> list[Any]:
        return self.shape.decode(self.values)

    def item(self, row: int) -> Any:
        if self.shape is INT or self.shape is FLOAT or self.shape is BOOL:
            return self.values.item(row)
        return self.shape.decode(self.values[row : row + 1])[0]

    def row_bytes(self) -> int:
        return self.values.itemsize

    @property
    def nbytes(self) -> int:
        return len(self) * self.row_bytes()


class Constant(Numbers):
    """One number in every row, which takes no memory and no time to reorder."""

    def __init__(self, kind: Kind, value: Any, count: int) -> None:
        self.value = value
        super().__init__(
            kind, np.ndarray(count, kind.dtype, np.array([value], kind.dtype), 0, (0,))
        )

    def take(self, rows: Vector) -> Constant:
        return Constant(self.shape, self.value, len(rows))

    def slice(self, start: int, end: int) -> Constant:
        return Constant(self.shape, self.value, len(self.values[start:end]))

    def tolist(self) -> list[Any]:
        return self.shape.decode(self.values[:1]) * len(self)

    def row_bytes(self) -> int:
        return 1


class Records(Column):
    """Objects of one layout, as a column per field."""

    shape: Layout

    def __init__(self, layout: Layout, fields: Sequence[Column]) -> None:
        self.shape = layout
        self.fields = tuple(fields)

    def __len__(self) -> int:
        return len(self.fields[0])

    def take(self, rows: Vector) -> Records:
        return Records(self.shape, [field.take(rows) for field in self.fields])

    def slice(self, start: int, end: int) -> Records:
        return Records(self.shape, [field.slice(start, end) for field in self.fields])

    def tolist(self) -> list[Any]:
        return self.shape.build([field.tolist() for field in self.fields])

    def item(self, row: int) -> Any:
        return self.shape.build([[field.item(row)] for field in self.fields])[0]

    def row_bytes(self) -> Vector | int:
        return sum(field.row_bytes() for field in self.fields)

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in self.fields)

    @property
    def records(self) -> int:
        return self.fields[:2][-1].records  # Only a block's second field, its values, is bundled.


class Mixed(Column):
    """Rows of several shapes: `tags` says which alternative holds each. Made by `mix`."""

    shape = None

    def __init__(self, tags: Vector, alternatives: Sequence[Column]) -> None:
        self.tags = tags
        self.alternatives = tuple(alternatives)

    def __len__(self) -> int:
        return len(self.tags)

    @cached_property
    def positions(self) -> Vector:
        """Each row's position within its alternative."""
        positions = np.empty(len(self), np.int32)
        for tag, alternative in enumerate(self.alternatives):
            positions[self.tags == tag] = np.arange(len(alternative))
        return positions

    def take(self, rows: Vector) -> Column:
        tags, positions = self.tags.take(rows), self.positions.take(rows)
        taken = [part.take(positions[tags == tag]) for tag, part in enumerate(self.alternatives)]
        return mix(tags, taken)

    def slice(self, start: int, end: int) -> Column:
        return self.take(np.arange(start, min(end, len(self))))

    def tolist(self) -> list[Any]:
        sources = [iter(alternative.tolist()).__next__ for alternative in self.alternatives]
        return list(map(operator.call, map(sources.__getitem__, self.tags.tolist())))

    def item(self, row: int) -> Any:
        return self.alternatives[self.tags[row]].item(int(self.positions[row]))

    def spread(self, results: Sequence[Vector | int], dtype: type[np.generic]) -> Vector:
        """Lay out per-alternative `results` in row order."""
        merged = np.empty(len(self), dtype)
        for tag, result in enumerate(results):
            merged[self.tags == tag] = result
        return merged

    def row_bytes(self) -> Vector:
        return self.spread([part.row_bytes() for part in self.alternatives], np.int64) + 1

    @property
    def nbytes(self) -> int:
        return len(self) + sum(alternative.nbytes for alternative in self.alternatives)


def tuples(*fields: Column) -> Records:
    return Records(tuple_layout(len(fields)), fields)


def integers(values: Vector) -> Numbers:
    """A constant column, if it can be."""
    uniform = len(values) and values.min() == values.max()
    return Constant(INT, values[0], len(values)) if uniform else Numbers(INT, values)


def nones(count: int) -> Numbers:
    return Constant(NONE, False, count)


def leaf(kind: Kind, values: list[Any]) -> Column:
    if kind is NONE:
        return nones(len(values))
    if (
        kind is INT
        and values
        and values[0] == values[-1]
        and values.count(values[0]) == len(values)
    ):
        return Constant(INT, kind.encode(values[:1])[0], len(values))
    encoded = kind.encode(values)
    return Numbers(kind, encoded) if kind.dtype else Strings(kind, encoded)


def scalar_column(python_type: type, values: list[Any]) -> Column:
    """A column of values that are all exactly of `python_type`."""
    for kind in KINDS_BY_TYPE[python_type]:
        try:
            return leaf(kind, values)
        except ValueError:
            continue
    return leaf(PICKLE, values)


def interleave(tags: Vector, parts: Sequence[Column]) -> Column:
    """Row i is the next unused row of `parts[tags[i]]`, whatever the parts' shapes."""
    rows = np.empty(len(tags), np.int64)
    rows[np.argsort(tags, kind="stable")] = np.arange(len(tags))
    return concat(parts).take(rows)


def mix(tags: Vector, alternatives: Sequence[Column]) -> Column:
    """As `interleave`, without copying when the alternatives have distinct shapes."""
    used = [part for part in alternatives if len(part)]
    if len(used) < 2:
        return used[0] if used else nones(0)
    shapes = {part.shape for part in used}
    if None in shapes or len(shapes) < len(used):
        return interleave(tags, alternatives)
    if len(used) < len(alternatives):
        tags = (np.cumsum([len(part) > 0 for part in alternatives]) - 1).astype(np.uint8)[tags]
    return Mixed(tags, used)


def concat(columns: Sequence[Column]) -> Column:
    filled = [column for column in columns if len(column)] or columns[:1]
    first = filled[0]
    if len(filled) == 1:
        return first
    if first.shape is None or any(column.shape != first.shape for column in filled):
        return _concat_mixed(filled)
    alike: Sequence[Any] = filled
    if isinstance(first, Numbers):
        same = (isinstance(each, Constant) and each.value == first.values[0] for each in filled)
        if first.shape is not FLOAT and all(same):
            return Constant(first.shape, first.values[0], sum(map(len, filled)))
        return Numbers(first.shape, np.concatenate([column.values for column in alike]))
    if isinstance(first, ArrowColumn):
        return concat_arrow(alike)
    return concat_strings(alike) if isinstance(first, Strings) else concat_records(alike)


def concat_records(columns: Sequence[Records]) -> Records:
    """Join records of one layout."""
    fields = zip(*(column.fields for column in columns), strict=True)
    return Records(columns[0].shape, [concat(field) for field in fields])


def _concat_mixed(columns: Sequence[Column]) -> Column:
    parts = [column.alternatives if isinstance(column, Mixed) else (column,) for column in columns]
    shapes = list(dict.fromkeys(part.shape for group in parts for part in group))
    if len(shapes) > MAX_ALTERNATIVES:
        return concat([leaf(PICKLE, column.tolist()) for column in columns])
    tags = []
    for column, group in zip(columns, parts, strict=True):
        renumbered = np.array([shapes.index(part.shape) for part in group], np.uint8)
        own = column.tags if isinstance(column, Mixed) else np.zeros(len(column), np.uint8)
        tags.append(renumbered.take(own))
    alternatives = [
        concat([part for group in parts for part in group if part.shape == shape])
        for shape in shapes
    ]
    return Mixed(np.concatenate(tags), alternatives)
