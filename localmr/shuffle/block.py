"""A block: records as columns of keys, values, and the results of the job's key functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from operator import length_hint
from typing import Any, TypeAlias

from localmr.columns.base import Column
from localmr.columns.builders import column_of
from localmr.columns.codec import unpack_column
from localmr.columns.column import Records, tuples
from localmr.columns.fields import select_field
from localmr.columns.strings import Coded
from localmr.errors import blaming, brief
from localmr.keys.raw import raw_key
from localmr.plan.ordering import ColumnFunction, Ordering, Term
from localmr.shuffle.sorting.flattening import SortColumn

Block: TypeAlias = Records
Run: TypeAlias = Iterator[Block]
"""Non-empty blocks whose records, end to end, are in sort order."""

KEY, VALUE, FIRST_DERIVED = 0, 1, 2


def unpack_block(packed: bytes) -> Block:
    block = unpack_column(packed)
    assert isinstance(block, Records)
    return block


def call_on_each(role: str, function: Callable[[Any], Any], keys: list[Any]) -> list[Any]:
    pending = iter(keys)
    with blaming(role, lambda: f"on the key {brief(keys[-length_hint(pending) - 1])}"):
        return [function(key) for key in pending]


def with_derived(pairs: Records, ordering: Ordering) -> Block:
    """Add the key functions' results, so that each is computed once for a record."""
    if not ordering.functions:
        return pairs
    column, derived = pairs.fields[KEY], []
    keys: list[Any] = []
    distinct, codes = column, None
    if isinstance(column, Coded):
        distinct, codes = column.dictionary
    for function in ordering.functions:
        if isinstance(function, ColumnFunction):
            derived.append(function(column) if codes is None else function(distinct).take(codes))
            continue
        keys = keys or column.tolist()
        role = "raw comparator" if function is raw_key else "key function"
        results = call_on_each(role, function, keys)
        with blaming(role, lambda: f"on a key near {brief(column.item(0))}"):
            derived.append(column_of(results))
    return tuples(*pairs.fields, *derived)


def sort_columns(block: Block, ordering: Ordering, terms: Sequence[Term]) -> list[SortColumn]:
    def column(source: Any) -> Column:
        if callable(source):
            return block.fields[FIRST_DERIVED + ordering.functions.index(source)]
        return block.fields[KEY] if source is None else select_field(block.fields[KEY], source)

    return [SortColumn(column(term.source), term.descending, term.comparator) for term in terms]
