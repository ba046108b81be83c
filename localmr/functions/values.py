"""What a reducer or combiner is given for each group."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any


class Values:
    """An iterator over the values of one group. It can be read once, during its reducer call."""

    # The real classes also derive from an itertools class, so that stepping runs no Python.
    __slots__ = ()

    if TYPE_CHECKING:

        def __iter__(self) -> Iterator[Any]: ...
        def __next__(self) -> Any: ...

    @property
    def key(self) -> Any:
        """The key of the value last read; before any, the group's first key."""
        raise NotImplementedError

    def items(self) -> Iterator[tuple[Any, Any]]:
        """The remaining values as (key, value), each with its own key."""
        raise NotImplementedError

    @staticmethod
    def of(pairs: Iterable[tuple[Any, Any]]) -> Values:
        """The values of these (key, value) pairs, as a reducer would be given them."""
        return _Listed(list(pairs))

    def __repr__(self) -> str:
        return "<the values of one group>"

    def __reduce__(self) -> Any:
        raise TypeError("it can be read only during its reducer call; use list(values)")


class _Listed(Values):
    def __init__(self, pairs: list[tuple[Any, Any]]) -> None:
        self._unread = iter(pairs)
        self._key = pairs[0][0] if pairs else None

    @property
    def key(self) -> Any:
        return self._key

    def items(self) -> Iterator[tuple[Any, Any]]:
        return ((self._key, value) for value in self)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        self._key, value = next(self._unread)
        return value
