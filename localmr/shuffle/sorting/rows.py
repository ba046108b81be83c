"""The one sort, and the one test of whether neighbours tie."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.column import Constant, Numbers
from localmr.columns.scalars import FLOAT, INT
from localmr.columns.strings import Coded, Strings
from localmr.keys.natural import Comparator, registered_comparator
from localmr.shuffle.sorting.as_integers import float_digits, push_column
from localmr.shuffle.sorting.comparators import compare, differences, python_ranks, require_signs
from localmr.shuffle.sorting.flattening import (
    SortColumn,
    identity_leaves,
    needs_python,
    order_leaves,
)
from localmr.shuffle.sorting.word_sort import WordSorter

_MOSTLY_DISTINCT = 0.95


class Sorted(NamedTuple):
    order: Vector
    """Row numbers in sort order. Ties keep the order they had."""
    starts: Vector
    """True at each position of `order` that does not tie with the one before."""


def sort_rows(columns: Sequence[SortColumn], *, merging: bool = False, ties: bool = True) -> Sorted:
    """Both options save comparator calls.

    `merging` says that the rows are a few sorted runs. Without `ties`, there may be more `starts`.
    """
    sorter, leaves = WordSorter(len(columns[0].column)), order_leaves(columns)
    for leaf in leaves:
        if needs_python(leaf):
            _push_python_ranks(
                sorter, leaf, merging, ties or leaf.descending or leaf is not leaves[-1]
            )
        else:
            push_column(sorter, leaf.column, leaf.descending)
    sorter.finish()
    return Sorted(sorter.order, sorter.starts)


def distinct(*columns: Column) -> tuple[Vector, Vector]:
    """The first row of each distinct value, and every row's position among those."""
    sorter = WordSorter(len(columns[0]))
    for column in columns:
        for leaf in identity_leaves(column):
            push_column(sorter, leaf)
    sorter.finish()
    positions = np.empty(len(sorter.order), np.int64)
    positions[sorter.order] = np.cumsum(sorter.starts) - 1
    return sorter.order[sorter.starts], positions


def _push_python_ranks(sorter: WordSorter, leaf: SortColumn, merging: bool, ties: bool) -> None:
    # Only rows that tie so far are compared, as in a tuple, and each distinct value just once.
    groups = sorter.tie_groups()
    if sorter.done:
        return
    column = leaf.column if sorter.tied is None else leaf.column.take(sorter.tied)
    firsts, positions = distinct(Numbers(INT, groups), column)
    ties = ties or len(firsts) < _MOSTLY_DISTINCT * len(column)
    if not ties:
        firsts = positions = np.arange(len(column))
    elif merging:
        by_row = np.argsort(firsts)
        firsts, positions = firsts[by_row], np.argsort(by_row)[positions]
    values = column.take(firsts).tolist()
    bounds = [0, *(np.flatnonzero(np.diff(groups[firsts])) + 1).tolist(), len(values)]
    comparator = leaf.comparator
    if comparator is None and len(set(map(type, values[:8]))) == 1:
        comparator = registered_comparator(type(values[0]))
    if comparator is not None:
        require_signs(values[: min(8, bounds[1])], comparator)
        if compare(values[0], values[0], comparator) < 0:  # It would reverse the order of ties.
            leaf = leaf._replace(comparator=_asked_in_reverse(comparator))
    ranks = np.array(python_ranks(values, bounds, leaf.comparator, ties))
    sorter.push(ranks.take(positions), leaf.descending)


def _asked_in_reverse(comparator: Comparator) -> Comparator:
    return lambda a, b: -comparator(b, a)


def tells_copies_apart(leaf: SortColumn) -> bool:
    """Does its comparator never return 0, as a way to give every record a call of its own?"""
    value = leaf.column.item(0)
    return bool(compare(value, value, leaf.comparator) != 0)


def _bits_change(leaves: Iterable[Column], count: int) -> Vector:
    changes = np.zeros(count - 1, np.bool_)
    for leaf in leaves:
        if isinstance(leaf, Coded):
            changes |= leaf.codes[1:] != leaf.codes[:-1]
        elif isinstance(leaf, Strings):
            changes |= arrow.to_numpy(pc.not_equal(leaf.array[1:], leaf.array[:-1]), np.bool_)
        elif isinstance(leaf, Numbers) and not isinstance(leaf, Constant):
            values = float_digits(leaf.values) if leaf.shape is FLOAT else leaf.values
            changes |= values[1:] != values[:-1]
    return changes


def identity_changes(column: Column) -> Vector:
    """For each row after the first: is it anything but the very same value as the row before?"""
    return _bits_change(identity_leaves(column), len(column))


def identical_starts(keys: Column, columns: Sequence[SortColumn], rows: Sorted) -> Vector:
    """`rows.starts`, and also wherever two of `keys` tie by `columns` without being the same."""
    compared = [leaf.column for leaf in order_leaves(columns) if not needs_python(leaf)]
    starts = rows.starts.copy()
    for leaf in identity_leaves(keys):
        if not any(leaf is column for column in compared):
            starts[1:] |= _bits_change([leaf.take(rows.order)], len(keys))
    return starts


def changes(columns: Sequence[SortColumn]) -> Vector:
    """For each row after the first: does it differ from the row before?"""
    count = len(columns[0].column)
    leaves = order_leaves(columns)
    changed = _bits_change((leaf.column for leaf in leaves if not needs_python(leaf)), count)
    for leaf in filter(needs_python, leaves):
        column, _, comparator = leaf
        doubts = ~changed if tells_copies_apart(leaf) else identity_changes(column) & ~changed
        if len(doubtful := np.flatnonzero(doubts)):
            wanted = np.flatnonzero(np.append(doubts, False) | np.append(False, doubts))
            values = column.take(wanted).tolist()
            places = np.searchsorted(wanted, doubtful).tolist()
            lefts, rights = [values[at] for at in places], [values[at + 1] for at in places]
            changed[doubtful] = differences(lefts, rights, comparator)
    return changed
