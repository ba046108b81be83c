"""The three decisions of a secondary sort, as users state them, checked and made uniform."""

from __future__ import annotations

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from localmr.columns.base import Column
from localmr.errors import UsageError, brief
from localmr.keys.natural import Comparator
from localmr.keys.raw import RawComparator, raw_key
from localmr.system.caching import cached_property

KeyFunction = Callable[[Any], Any]
Partitioner = Callable[[Any, int], int]


@dataclass(frozen=True)
class Descending:
    selector: By


By: TypeAlias = "int | str | KeyFunction | Descending | tuple[By, ...] | list[By]"


def desc(*selectors: By) -> Descending:
    """Reverse the order of a field, a key function, or several of them."""
    return Descending(selectors)


class ColumnFunction(ABC):
    """A key function that takes a whole column of keys."""

    @abstractmethod
    def __call__(self, keys: Column) -> Column: ...


class ColumnComparator(ABC):
    """A comparator that can often be replaced by the natural order of some columns."""

    @abstractmethod
    def __call__(self, a: Any, b: Any) -> int: ...

    @abstractmethod
    def as_columns(self, column: Column) -> list[Column] | None: ...


@dataclass(frozen=True)
class Term:
    """One step of an order: a field, a function of the key, or (None) the whole key."""

    source: int | str | KeyFunction | None = None
    descending: bool = False
    comparator: Comparator | None = None


WHOLE_KEY = (Term(),)


@dataclass(frozen=True)
class Ordering:
    """Records are sorted by `sort`; neighbours that tie in `group` share a reducer call."""

    sort: tuple[Term, ...] = WHOLE_KEY
    group: tuple[Term, ...] = WHOLE_KEY
    partition: tuple[Term, ...] | None = WHOLE_KEY
    """What is hashed, or given to the partitioner. None asks for ranges of the sort order."""
    partitioner: Partitioner | None = None
    may_split_groups: bool = False
    groups_may_recur: bool = False
    combines_segments: bool = False
    """The combiner may change keys, so, as in Hadoop, it runs on each partition of a spill."""

    @cached_property
    def functions(self) -> list[KeyFunction]:
        """The key functions, whose results travel with each record."""
        terms = (*self.sort, *self.group, *(self.partition or ()))
        found: list[KeyFunction] = []
        for term in terms:
            if callable(term.source) and term.source not in found:
                found.append(term.source)
        return found


def require_function(name: str, function: object, *parameters: str) -> None:
    """Refuse anything that cannot be called with those parameters."""
    usage = f"{name} must be a function of ({', '.join(parameters)})"
    if not callable(function):
        raise UsageError(f"{usage}, not {brief(function)}")
    if inspect.isfunction(function):
        signature = inspect.signature(function, follow_wrapped=False)
        try:
            signature.bind(*parameters)
        except TypeError:
            raise UsageError(f"{usage}, but {function.__name__} takes {signature}") from None


def _terms(name: str, by: By, descending: bool = False) -> tuple[Term, ...]:
    if isinstance(by, Descending):
        return _terms(name, by.selector, not descending)
    if isinstance(by, tuple | list) and by:
        return tuple(term for part in by for term in _terms(name, part, descending))
    if isinstance(by, RawComparator | type(functools.cmp_to_key(min))):
        raise UsageError(f"{name} takes no comparator; use sort_comparator or grouping_comparator")
    if callable(by):
        require_function(f"a function in {name}", by, "key")
    elif isinstance(by, bool) or not isinstance(by, int | str):
        raise UsageError(
            f"{name} must be a field's position or name, a key function, desc(...) of those, "
            f"or a tuple of them, not {brief(by)}"
        )
    return (Term(by, descending),)


def _comparator_terms(name: str, comparator: Comparator) -> tuple[Term, ...]:
    if isinstance(comparator, RawComparator):
        require_function(name, comparator.function, "a", "b")
        return (Term(raw_key, comparator=comparator.function),)
    require_function(name, comparator, "a", "b")
    return (Term(comparator=comparator),)


def _could_split(partition: tuple[Term, ...], group: tuple[Term, ...]) -> bool:
    """True if only the data can tell. Raises if the fields already show it."""
    sources = [term.source for term in group if term.comparator is None]
    loose = [term.source for term in partition if term.source not in sources]
    if not loose or None in sources:
        return False
    named = all(isinstance(source, str) for source in loose + sources)
    numbered = all(isinstance(source, int) and source >= 0 for source in loose + sources)
    if sources and (named or numbered):
        raise UsageError(
            f"partition_by field {loose[0]!r} is not among the group_by fields, "
            "so one group could be split between reducers"
        )
    return True


def make_ordering(
    *,
    partition_by: By | None = None,
    partitioner: Partitioner | None = None,
    sort_by: By | None = None,
    sort_comparator: Comparator | None = None,
    group_by: By | None = None,
    grouping_comparator: Comparator | None = None,
    total_order: bool = False,
    whole_key_names: Collection[int | str] = (),
) -> Ordering:
    def terms(name: str, by: By) -> tuple[Term, ...]:
        return tuple(
            replace(term, source=None)
            if not callable(term.source) and term.source in whole_key_names
            else term
            for term in _terms(name, by)
        )

    if sort_by is not None and sort_comparator is not None:
        raise UsageError("give sort_by or sort_comparator, not both")
    if group_by is not None and grouping_comparator is not None:
        raise UsageError("give group_by or grouping_comparator, not both")
    custom_partitions = partition_by is not None or partitioner is not None
    if total_order and custom_partitions:
        raise UsageError("total_order chooses the partitions: drop partition_by and partitioner")

    sort: tuple[Term, ...] = WHOLE_KEY
    group: tuple[Term, ...] = WHOLE_KEY
    if sort_comparator is not None:
        sort = group = _comparator_terms("sort_comparator", sort_comparator)
    elif sort_by is not None:
        sort = terms("sort_by", sort_by) + (WHOLE_KEY if group_by is None else ())
    if group_by is not None:
        group = terms("group_by", group_by)
        sort = group + sort
    elif grouping_comparator is not None:
        group = _comparator_terms("grouping_comparator", grouping_comparator)
    ordering = Ordering(sort, group, groups_may_recur=grouping_comparator is not None)

    if partitioner is not None:
        require_function("partitioner", partitioner, "key", "reduces")
    if not custom_partitions:
        by_ranges = total_order or group[0].comparator is not None
        return replace(ordering, partition=None if by_ranges else group)
    partition = WHOLE_KEY if partition_by is None else terms("partition_by", partition_by)
    return replace(
        ordering,
        partition=partition,
        partitioner=partitioner,
        may_split_groups=_could_split(partition, group) or partitioner is not None,
    )
