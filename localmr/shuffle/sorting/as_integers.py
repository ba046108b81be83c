"""Feeds number and string columns to the word sorter."""

from __future__ import annotations

import random

import numpy as np
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.column import Constant, Numbers, Records
from localmr.columns.scalars import FLOAT
from localmr.columns.strings import Coded, Strings
from localmr.plan.context import note_fast_path
from localmr.shuffle.sorting.word_sort import WordSorter

_SAMPLE = np.frombuffer(random.Random(0).randbytes(4 * 2048), np.uint32).astype(np.int64)
_MAX_WORDS = 6
_SMALL = 512
_COLLISIONS_IF_REPETITIVE = 2.5
_PREFIX_WORTH_SKIPPING = 4


def is_repetitive(column: Strings) -> bool:
    """Does the average string come up several times? Judged by the collisions in a sample."""
    count = len(column)
    if isinstance(column, Coded):
        return True
    if count < _SMALL:
        return False
    size = min(len(_SAMPLE), 4 * int(count**0.5))
    collisions = size - len(pc.unique(column.take(_SAMPLE[:size] % count).array))
    return collisions * count > _COLLISIONS_IF_REPETITIVE * size * size


def with_codes(column: Column, always: bool = False) -> Column:
    """Repetitive strings (or all) as codes, which are cheaper to move and to make objects of."""
    if isinstance(column, Records):
        return Records(column.shape, [with_codes(field, always) for field in column.fields])
    if type(column) is Strings and (always or is_repetitive(column)):
        note_fast_path("coded strings")
        return Coded(*column.dictionary)
    return column


def float_digits(values: Vector) -> Vector:
    """Integers in the floats' order, with both zeros equal and every NaN last."""
    missing = np.isnan(values)
    if has_missing := missing.any():
        values = np.where(missing, values[missing.argmin()] if not missing.all() else 0, values)
    with np.errstate(invalid="ignore"):
        digits = values.astype(np.int64) if values[0] % 1 == 0 else None
    # Whole numbers take far fewer bits as integers, which often saves a pass.
    if digits is None or (digits != values).any() or digits.max() > 2**62:
        digits = (values + 0.0).view(np.int64)
        digits ^= (digits >> 63) & np.int64(2**63 - 1)
    if has_missing:
        digits[missing] = digits.max() + 1
    return digits


def _push_dictionary(sorter: WordSorter, column: Strings, descending: bool) -> None:
    distinct, codes = (column if sorter.tied is None else column.take(sorter.tied)).dictionary
    ranks = np.empty(len(distinct), np.int64)
    ranks[arrow.to_numpy(pc.sort_indices(distinct.array), np.int64)] = np.arange(len(distinct))
    sorter.push(ranks.take(codes), descending)


def _shared_prefix(column: Strings) -> int:
    sample = arrow.take(column.array, _SAMPLE[:8] % len(column)).to_pylist()
    if len({item[:_PREFIX_WORTH_SKIPPING] for item in sample}) > 1:
        return 0
    low, high = (np.frombuffer(end, np.uint8) for end in pc.min_max(column.array).as_py().values())
    length = min(len(low), len(high))
    return int(np.flatnonzero(low[:length] != high[:length]).min(initial=length))


def _push_words(sorter: WordSorter, column: Strings, descending: bool) -> None:
    data = arrow.data_of(column.array)
    offsets = arrow.offsets_of(column.array)
    offsets = offsets - offsets[0] if offsets[0] else offsets
    note_fast_path("word sorting")
    skipped = _shared_prefix(column)
    for _ in range(_MAX_WORDS):
        starts, ends = sorter.of_tied(offsets[:-1]) + skipped, sorter.of_tied(offsets[1:])
        words, longest = arrow.words_at(data, starts, ends), (ends - starts).max()
        del starts, ends
        sorter.push(words, descending)
        if sorter.done:
            return
        if longest <= 8:
            # Padding looks like NUL bytes, so strings that may end in them differ by length.
            if not data.all():
                sorter.push(sorter.of_tied(column.lengths()), descending)
            return
        skipped += 8
    # One long key must not cost a pass for every eight of its bytes.
    sorter.flush()
    if not sorter.done:
        _push_dictionary(sorter, column, descending)


def push_column(sorter: WordSorter, column: Column, descending: bool = False) -> None:
    """Break the sorter's ties by a column's bits."""
    if sorter.done:
        return
    if isinstance(column, Numbers):
        if isinstance(column, Constant):
            return
        values = sorter.of_tied(column.values)
        if values.dtype == np.bool_:
            values = values.view(np.uint8)
        sorter.push(float_digits(values) if column.shape is FLOAT else values, descending)
        return
    assert isinstance(column, Strings)
    if len(column) < _SMALL or is_repetitive(column):
        _push_dictionary(sorter, column, descending)
    else:
        _push_words(sorter, column, descending)
