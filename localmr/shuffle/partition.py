"""Which reducer each record goes to: a hash of whole columns, or the job's partitioner."""

from __future__ import annotations

import functools
import operator
from array import array
from itertools import repeat
from typing import Any

import numpy as np

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.column import Mixed, Numbers, Records, leaf, tuples
from localmr.columns.scalars import BYTES, DATETIME, FLOAT, UTC_DATETIME
from localmr.columns.strings import Strings
from localmr.errors import RecordError, brief
from localmr.keys.hashing import GOLDEN, MASK, OnlyComparable, stable_hash
from localmr.keys.natural import natural_key
from localmr.plan.ordering import Ordering, Partitioner
from localmr.shuffle.block import Block, call_on_each, sort_columns
from localmr.shuffle.sorting.as_integers import is_repetitive
from localmr.shuffle.sorting.flattening import is_plain, ordering_fields
from localmr.shuffle.sorting.rows import distinct

_INVERSE_OF_31 = pow(31, -1, 1 << 32)
_WINDOW = 1 << 16


@functools.cache
def _powers(base: int) -> Vector:
    factors = np.full(_WINDOW + 1, base, np.uint32)
    factors[0] = 1
    return np.cumprod(factors, dtype=np.uint32)


def fold_bytes(column: Strings, seeds: Vector | int) -> Vector:
    """Hadoop's `h = 31 * h + signed byte` over each string, starting from `seeds`.

    With H(i) the fold of all the column's bytes before position i, a string from a to b has
    H(b) + (seed - H(a)) * 31**(b - a). H itself is a running sum, since 31 has an inverse.
    """
    data = arrow.data_of(column.array).view(np.int8)
    offsets = arrow.offsets_of(column.array)
    offsets = offsets - offsets[0]
    folded = np.zeros(len(offsets), np.uint32)
    powers, inverses = _powers(31), _powers(_INVERSE_OF_31)[1:]
    carry = np.zeros(1, np.uint32)
    for start in range(0, len(data), _WINDOW):
        part = data[start : start + _WINDOW]
        terms = np.zeros(len(part) + 1, np.uint32)
        np.multiply(part, inverses[: len(part)], out=terms[:-1], dtype=np.uint32, casting="unsafe")
        first, last = np.searchsorted(offsets, [start, start + len(part)], side="right")
        ends = np.concatenate([[0], offsets[first:last] - start, [len(part)]])
        sums = np.add.reduceat(terms, ends[:-1], dtype=np.uint32)
        sums[ends[1:] == ends[:-1]] = 0  # For an empty range, reduceat gives the next term.
        sums[:1] += carry
        reached = np.cumsum(sums, dtype=np.uint32) * powers[ends[1:]]
        folded[first:last], carry = reached[:-1], reached[-1:]
    lengths = column.lengths()
    growth = powers.take(lengths, mode="clip")
    for row in np.flatnonzero(lengths >= _WINDOW):
        growth[row] = pow(31, int(lengths[row]), 1 << 32)
    return folded[1:] + (np.asarray(seeds, np.uint32) - folded[:-1]) * growth  # type: ignore[no-any-return]


def _hash_bytes(data: bytes) -> int:
    if len(data) > 200:
        return int(_hashes(leaf(BYTES, [data]))[0])
    folded = 1
    for byte in memoryview(data).cast("b"):
        folded = (31 * folded + byte) & MASK
    return folded


def _scrambled(words: Vector) -> Vector:
    return (words.view(np.uint64) * np.uint64(GOLDEN) >> np.uint64(32)).astype(np.uint32)


def _float_hashes(values: Vector) -> Vector:
    with np.errstate(invalid="ignore"):
        whole = np.isfinite(values) & (values == np.floor(values))
        low_bits = np.fmod(values, 2.0**32).astype(np.int64).astype(np.uint32)
    return np.where(whole, low_bits, np.where(np.isnan(values), 0, _scrambled(values)))


def _fold_fields(hashes: list[Vector], count: int) -> Vector:
    folded = np.zeros(count, np.uint32)
    for field in hashes:
        folded = folded * np.uint32(31) + field
    return folded


def _hashes(column: Column, lenient: bool = False) -> Vector:
    """`stable_hash` of every row. If `lenient`, what cannot be hashed counts as 0."""
    if isinstance(column, Numbers) and is_plain(column):
        if column.shape is FLOAT:
            return _float_hashes(column.values)
        if column.shape in (DATETIME, UTC_DATETIME):
            return _scrambled(column.values)
        return column.values.astype(np.uint32)
    if isinstance(column, Strings) and is_plain(column):
        if is_repetitive(column):
            strings, codes = column.dictionary
            return fold_bytes(strings, 1).take(codes)
        return fold_bytes(column, 1)
    if isinstance(column, Records) and (fields := ordering_fields(column)) is not None:
        return _fold_fields([_hashes(field, lenient) for field in fields], len(column))
    if isinstance(column, Mixed):
        return column.spread([_hashes(part, lenient) for part in column.alternatives], np.uint32)
    firsts, positions = distinct(column)
    hashes = [
        stable_hash(natural_key(value), _hash_bytes, lenient)
        for value in column.take(firsts).tolist()
    ]
    return np.array(hashes, np.uint32).take(positions)


def _call_partitioner(partitioner: Partitioner, column: Column, reduces: int) -> Vector:
    def choose(key: Any) -> int:
        chosen = partitioner(key, reduces)
        if not hasattr(chosen, "__index__") or not 0 <= chosen < reduces:
            raise RecordError(
                f"returned {brief(chosen)}; it must return an int from 0 to {reduces - 1}"
            )
        return operator.index(chosen)

    firsts, positions = distinct(column)
    keys = column.take(firsts).tolist()
    try:
        chosen = np.frombuffer(array("I", map(partitioner, keys, repeat(reduces))), np.uintc)
        if len(chosen) == len(keys) and chosen.max() < reduces:
            return chosen.take(positions)
    except (Exception, SystemExit):
        pass
    # Again, slowly, to learn which key was at fault.
    return np.array(call_on_each("partitioner", choose, keys)).take(positions)


def partitions_of(block: Block, ordering: Ordering, reduces: int) -> Vector | None:
    """Each record's reducer, or None if only ranges of the sort order can keep groups whole."""
    if ordering.partition is None:
        return None
    fields = [part.column for part in sort_columns(block, ordering, ordering.partition)]
    if ordering.partitioner is not None:
        given = fields[0] if len(fields) == 1 else tuples(*fields)
        return _call_partitioner(ordering.partitioner, given, reduces)
    try:
        lenient = ordering.partition != ordering.group
        hashes = _fold_fields([_hashes(field, lenient) for field in fields], len(block))
    except OnlyComparable:
        return None
    return (hashes & np.uint32(0x7FFFFFFF)) % np.uint32(reduces)
