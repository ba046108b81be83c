"""A group's values, watched so that a second pass over them fails rather than finding nothing."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NoReturn

from localmr.functions import readers
from localmr.functions.readers import Stack, stack_from
from localmr.functions.values import Values

Fail = Callable[[str, Any], NoReturn]
"""Fails the job, given the problem and the group's key."""
_CURE = "keep them with values = list(values)"
_OPENINGS_KEPT = 8


class Passes:
    """Who has read one group so far. `values` and each `values.items()` share it."""

    def __init__(self, key: Any, values: Values, fail: Fail) -> None:
        self._key, self._values, self._fail = key, values, fail
        self._openings: list[Stack] = []
        """Where `iter` was last called on them, as every loop and `sum` and `islice` does."""
        self._ended: Stack | None = None
        """Where the end was first reached."""
        self._searched: Stack | None = None
        self._views: list[_Watched] = []
        self._is_closed = False

    @property
    def values(self) -> Values:
        if self._is_closed:
            self._refuse_if_closed(stack_from(sys._getframe(1)))
        return self._values

    def view(self, items: Iterator[Any]) -> _Watched:
        view = _Watched(items, self._end())
        view.passes = self
        self._views.append(view)
        return view

    def _end(self) -> Iterator[Any]:
        if self._ended is None:
            self._ended = stack_from(sys._getframe(1))
        for view in self._views:
            view.__class__ = _Ended
        yield from ()

    def close(self) -> None:
        """The call has ended."""
        self._is_closed = True
        for view in self._views:
            view.__class__ = _Ended
        self._views.clear()

    def _refuse_if_closed(self, stack: Stack) -> None:
        if self._is_closed:
            self._fail(
                "read a group's values after the call for that group had ended "
                f"({readers.place_of(stack)}); {_CURE}",
                self._key,
            )

    def _refuse(self, first: Stack, second: Stack) -> NoReturn:
        self._fail(
            f"read a group's values ({readers.place_of(first)}) and then read them again "
            f"({readers.place_of(second)}). They can be read only once; {_CURE}",
            self._key,
        )

    def _whole_pass(self) -> Stack | None:
        """Where the values were read by something that meant to read them all."""
        ended = self._ended
        if ended is None or any(map(readers.may_stop_early, [ended, *self._openings[-1:]])):
            return None
        return ended

    def open(self, stack: Stack) -> None:
        self._refuse_if_closed(stack)
        if self._openings:
            last = self._openings[-1]
            is_search = readers.searches(last) and not readers.may_stop_early(last)
            first = self._searched or self._whole_pass() or (last if is_search else None)
            if first is not None and not _is_one_library_call(first, stack):
                self._refuse(first, stack)
            if self._ended is not None:
                return
            del self._openings[:-_OPENINGS_KEPT]
        self._openings.append(stack)

    def search(self, stack: Stack) -> None:
        self.open(stack)
        self._searched = stack

    def read_past_the_end(self, stack: Stack) -> None:
        """`groupby` and `tee` do that in one pass; a fault only if two readers were under way."""
        self._refuse_if_closed(stack)
        first = self._whole_pass() if len(self._openings) > 1 else None
        if first is None or readers.is_in_a_branch_of(first, stack):
            return
        rivals = {
            tuple(readers.own_frames(opening))
            for opening in self._openings
            if not readers.may_stop_early(opening) and not readers.only_names_the_iterator(opening)
        }
        if len(rivals) > 1:
            self._refuse(first, stack)


def _is_one_library_call(first: Stack, second: Stack) -> bool:
    own = readers.own_frames(second)
    return own[:1] != second[:1] and own == readers.own_frames(first)


class _Watched(Values, chain):  # type: ignore[type-arg]
    """Stepping through it runs no Python."""

    __slots__ = ("passes",)
    passes: Passes

    @property
    def key(self) -> Any:
        return self.passes.values.key

    def items(self) -> Iterator[tuple[Any, Any]]:
        return self.passes.view(self.passes.values.items())

    def __iter__(self) -> _Watched:
        self.passes.open(stack_from(sys._getframe(1)))
        return self

    def __contains__(self, wanted: object) -> bool:
        self.passes.search(stack_from(sys._getframe(1)))
        return wanted in iter(self.__next__, _NEVER)


class _Ended(_Watched):
    """What a view turns into at the end, when slower steps cost nothing."""

    __slots__ = ()

    def __next__(self) -> Any:
        self.passes.read_past_the_end(stack_from(sys._getframe(1)))
        raise StopIteration


_NEVER = object()
_Watched.__name__ = _Ended.__name__ = "Values"  # As Python's own messages will call them.


def watched(groups: Iterator[tuple[Any, Values]], fail: Fail) -> Iterator[tuple[Any, Values]]:
    for key, values in groups:
        passes = Passes(key, values, fail)
        yield key, passes.view(values)
        passes.close()
