"""KeyFieldBasedComparator and KeyFieldBasedPartitioner, as terms of the one shuffle's order."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.column import Numbers, integers, leaf, tuples
from localmr.columns.scalars import BYTES, INT
from localmr.columns.strings import Strings
from localmr.plan.ordering import WHOLE_KEY, ColumnFunction, Ordering, Term
from localmr.shuffle.partition import fold_bytes
from localmr.streaming.key_fields import KeyFields, KeySpec
from localmr.streaming.numbers import NumberOrder, number_column

_ENCODED_SURROGATE = rb"\xed[\xa0-\xbf][\x80-\xbf]?"
_BEFORE_ALL = -(2**31)


def _array(keys: Column) -> pa.Array:
    assert isinstance(keys, Strings)
    return keys.array


@lru_cache(maxsize=1)
def _fields_of(keys: Column, separator: bytes) -> KeyFields:
    """Every term of the order asks in turn about the same block."""
    return KeyFields(_array(keys), separator)


@dataclass(frozen=True)
class _SortSlice(ColumnFunction):
    spec: KeySpec
    separator: bytes

    def __call__(self, keys: Column) -> Column:
        slices = _fields_of(keys, self.separator).slices(self.spec)
        if "n" in self.spec.flags:
            return number_column(slices)
        rank = np.where(slices.missing, _BEFORE_ALL, np.minimum(slices.lengths, 0))
        return tuples(integers(rank), Strings(BYTES, slices.array))


def java_text(data: bytes) -> str:
    """Java gives one U+FFFD for an encoded surrogate, where Python gives one for each byte."""
    return re.sub(_ENCODED_SURROGATE, b"\xff", data).decode("utf-8", "replace")


def _string_hash(key: bytes) -> int:
    folded = 0
    for unit in memoryview(java_text(key).encode("utf-16-le")).cast("H"):
        folded = (31 * folded + unit) & 0xFFFFFFFF
    return folded


@dataclass(frozen=True)
class _PartitionHash(ColumnFunction):
    specs: tuple[KeySpec, ...]
    separator: bytes

    def _of_whole_keys(self, keys: Strings) -> Vector:
        if arrow.data_of(keys.array).max(initial=0) < 128:
            return fold_bytes(keys, 0)
        distinct, codes = keys.dictionary
        return np.array(list(map(_string_hash, distinct.tolist())), np.uint32).take(codes)

    def _of_slices(self, keys: Column) -> Vector:
        try:
            _array(keys).cast(pa.large_string())
        except pa.ArrowInvalid:
            keys = leaf(BYTES, [java_text(key).encode() for key in keys.tolist()])
        fields, folded = _fields_of(keys, self.separator), np.zeros(len(keys), np.uint32)
        for spec in self.specs:
            folded = fold_bytes(Strings(BYTES, fields.slices(spec).array), folded)
        return folded

    def __call__(self, keys: Column) -> Column:
        array = _array(keys)
        folded = self._of_slices(keys) if self.specs else self._of_whole_keys(Strings(BYTES, array))
        return Numbers(INT, folded.view(np.int32).astype(np.int64))


def streaming_ordering(
    sort_specs: Sequence[KeySpec], partition_specs: Sequence[KeySpec] | None, separator: bytes
) -> Ordering:
    """Whatever the comparator, Streaming groups by equal whole keys."""
    sort = tuple(
        Term(
            _SortSlice(spec, separator),
            "r" in spec.flags,
            NumberOrder() if "n" in spec.flags else None,
        )
        for spec in sort_specs
    )
    partition: tuple[Term, ...] = WHOLE_KEY
    if partition_specs is not None:
        partition = (Term(_PartitionHash(tuple(partition_specs), separator)),)
    return Ordering(sort or WHOLE_KEY, WHOLE_KEY, partition)
