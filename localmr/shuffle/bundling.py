"""Neighbours with the very same key travel as one row: the key once, and a bundle of values.

Partitioning, the spill and the merge then work for each distinct key, and not for each record.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from localmr.columns.base import Column
from localmr.columns.bundles import BYTES_PER_MEMBER, Bundles, concat_bundles
from localmr.columns.column import Records, concat, concat_records, tuples
from localmr.columns.strings import Coded, Strings
from localmr.ordering import Ordering
from localmr.shuffle.block import VALUE, Block, Run, sort_columns
from localmr.shuffle.sort import Sorted, identical_starts

_LEAST_MEAN_BUNDLE = 6


def bundles_of(block: Column) -> Bundles | None:
    values = block.fields[VALUE] if isinstance(block, Records) and block.fields[1:] else None
    return values if isinstance(values, Bundles) else None


def records_in(block: Column) -> int:
    bundles = bundles_of(block)
    return len(block if bundles is None else bundles.values)


def bundled(block: Block, rows: Sorted, ordering: Ordering, capacity: int) -> Block | None:
    """In sort order, with no bundle over `capacity` bytes. None if too few keys repeat."""
    keys, values, *derived = block.fields
    most = len(block) // _LEAST_MEAN_BUNDLE
    if np.count_nonzero(rows.starts) > most:
        return None
    starts = identical_starts(keys, sort_columns(block, ordering, ordering.sort), rows)
    starts[:: max(1, capacity // int(np.max(values.row_bytes()) + BYTES_PER_MEMBER))] = True
    heads = np.flatnonzero(starts)
    if len(heads) > most:
        return None
    keys, *derived = (column.take(rows.order.take(heads)) for column in (keys, *derived))
    return tuples(keys, Bundles(values, np.append(heads, len(block)), rows.order), *derived)


def concat_blocks(blocks: Sequence[Block]) -> Block:
    if all(bundles_of(block) is None for block in blocks):
        return concat_records(blocks)
    keys, values, *derived = zip(*(block.fields for block in blocks), strict=True)
    return tuples(concat(keys), concat_bundles(values), *map(concat, derived))


def _cheap_to_repeat(column: Column) -> Column:
    if isinstance(column, Records):
        return Records(column.shape, list(map(_cheap_to_repeat, column.fields)))
    return Coded(*column.dictionary) if type(column) is Strings else column


def _records(block: Block, bundles: Bundles, capacity: int) -> Iterator[Block]:
    heads = tuples(*map(_cheap_to_repeat, block.fields[:VALUE] + block.fields[VALUE + 1 :]))
    owners = np.repeat(np.arange(len(block)), bundles.counts)
    pieces = math.ceil(len(owners) * int(np.max(heads.row_bytes())) / capacity)
    step = math.ceil(len(owners) / pieces)
    for start in range(0, len(owners), step):
        end = min(start + step, len(owners))
        keys, *derived = heads.take(owners[start:end]).fields
        yield tuples(keys, bundles.values.slice(start, end), *derived)


def unbundled(blocks: Iterable[Any], capacity: int = 1 << 20) -> Run:
    """A row for each record, in blocks whose repeated keys come to about `capacity` at most."""
    for block in blocks:
        bundles = bundles_of(block)
        yield from [block] if bundles is None else _records(block, bundles, capacity)
