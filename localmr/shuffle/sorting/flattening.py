"""Takes sort columns apart into the parts that can be compared without Python."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from localmr.columns.arrow_column import ArrowColumn
from localmr.columns.base import Column
from localmr.columns.column import Mixed, Numbers, Records
from localmr.columns.scalars import BOOL, BYTES, FLOAT, INT, NONE, PICKLE
from localmr.columns.strings import Strings
from localmr.keys.natural import Comparator, compared_fields, is_ordered_as, registered_comparator
from localmr.plan.ordering import ColumnComparator


class SortColumn(NamedTuple):
    column: Column
    descending: bool = False
    comparator: Comparator | None = None


def is_plain(column: Column) -> bool:
    """Do the column's bits alone give its values' own order?"""
    return (
        isinstance(column, Numbers | Strings)
        and column.shape is not PICKLE
        and registered_comparator(column.shape.python_type) is None
    )


def needs_python(leaf: SortColumn) -> bool:
    return leaf.comparator is not None or not is_plain(leaf.column)


def ordering_fields(records: Records) -> list[Column] | None:
    """The fields that give the records' own order, or None if something else does."""
    layout = records.shape
    if is_ordered_as(layout.cls, tuple):
        return list(records.fields)
    names = compared_fields(layout.cls)
    return None if names is None else [records.fields[layout.names.index(name)] for name in names]


def _filled(column: Mixed, tag: int) -> Column:
    """One alternative at full length; its first row stands in for the other alternatives' rows."""
    return column.alternatives[tag].take(np.where(column.tags == tag, column.positions, 0))


def _mixed_leaves(column: Mixed) -> list[Column] | None:
    parts = column.alternatives
    present = [tag for tag, part in enumerate(parts) if part.shape is not NONE]
    leaves: list[Column] = []
    if len(present) < len(parts):
        flags = column.spread([part.shape is not NONE for part in parts], np.bool_)
        leaves.append(Numbers(INT, flags.astype(np.int64)))
    if len(present) == 1:
        inner = list(_own_leaves(_filled(column, present[0])))
        return leaves + inner if all(map(is_plain, leaves + inner)) else None
    numbers = [part.values for part in parts if isinstance(part, Numbers) and _fits_float(part)]
    if len(numbers) < len(parts) or registered_comparator(float) or registered_comparator(int):
        return None
    return [*leaves, Numbers(FLOAT, column.spread(numbers, np.float64))]


def _fits_float(column: Numbers) -> bool:
    if column.shape is INT:
        return bool(column.values.min() >= -(2**53) and column.values.max() <= 2**53)
    return column.shape in (NONE, BOOL, FLOAT) and is_plain(column)


def _own_leaves(column: Column) -> Iterator[Column]:
    if isinstance(column, Records) and (fields := ordering_fields(column)) is not None:
        for field in fields:
            yield from _own_leaves(field)
    elif isinstance(column, Mixed):
        yield from _mixed_leaves(column) or [column]
    else:
        yield column


def order_leaves(columns: Iterable[SortColumn]) -> list[SortColumn]:
    """The same order, with records taken apart and repeated columns left out."""
    leaves: list[SortColumn] = []
    for column, descending, comparator in columns:
        if comparator is not None:
            typed = isinstance(comparator, ColumnComparator) and comparator.as_columns(column)
            leaves += [SortColumn(part, descending) for part in typed or ()] or [
                SortColumn(column, descending, comparator)
            ]
            continue
        for part in _own_leaves(column):
            if not any(part is leaf.column and leaf.comparator is None for leaf in leaves):
                leaves.append(SortColumn(part, descending))
    return leaves


def identity_leaves(column: Column) -> Iterator[Numbers | Strings]:
    """Columns that are all equal in two rows only if the rows hold the very same value."""
    if isinstance(column, Records):
        for field in column.fields:
            yield from identity_leaves(field)
    elif isinstance(column, Mixed):
        yield Numbers(INT, column.tags)
        for tag in range(len(column.alternatives)):
            yield from identity_leaves(_filled(column, tag))
    elif isinstance(column, ArrowColumn):
        yield Strings(BYTES, column.identities())
    elif isinstance(column, Numbers) and column.shape is FLOAT:
        yield Numbers(INT, column.values.view(np.int64))
    else:
        assert isinstance(column, Numbers | Strings)
        yield column
