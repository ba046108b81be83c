"""Hands groups to a reducer or combiner, one call each, never holding a whole group."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat
from operator import length_hint
from typing import Any, ClassVar, NoReturn

import numpy as np

from localmr.errors import JobError, brief
from localmr.functions.passes import watched
from localmr.functions.values import Values
from localmr.plan.context import note_fast_path
from localmr.plan.meter import Meter
from localmr.shuffle.groups import GroupedBlock
from localmr.system.caching import cached_property

_ROWS_PER_LOOKUP = 32
_GROUPS_WORTH_A_PROOF = 256


class _Window:
    """One chunk as Python objects, made only when they are asked for."""

    def __init__(self, chunk: GroupedBlock) -> None:
        self.chunk = chunk
        self.starts: list[int] = chunk.starts.tolist()
        self._cheap_lookups = chunk.size // _ROWS_PER_LOOKUP

    @cached_property
    def unread(self) -> Any:
        """One iterator over all the values. Its length tells how far the reading has got."""
        return iter(self.chunk.values().tolist())

    @cached_property
    def keys_by_unread(self) -> list[Any]:
        """At position n, the key of the next value when n are unread."""
        self._cheap_lookups = 0
        return [*self.chunk.keys().tolist(), None][::-1]

    def key(self, unread: int) -> Any:
        if self._cheap_lookups:
            self._cheap_lookups -= 1
            return self.chunk.key(self.chunk.size - unread)
        return self.keys_by_unread[unread]

    def with_keys(self, values: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        counts = iter(self.unread.__length_hint__, None)
        return zip(map(self.keys_by_unread.__getitem__, counts), values, strict=False)


class _InWindows(Values):
    __slots__ = ()
    _calls: ClassVar[GroupCalls]

    @property
    def key(self) -> Any:
        calls = self._calls
        window = calls.reading
        unread = length_hint(window.unread)
        return window.key(unread if unread == calls.unread_at_start else unread + 1)

    def items(self) -> Iterator[tuple[Any, Any]]:
        return self._calls.reading.with_keys(self)


class _Inside(_InWindows, islice):  # type: ignore[type-arg, misc]
    """A group that ends within its window."""

    __slots__ = ()


class _Spanning(_InWindows, chain):  # type: ignore[type-arg, misc]
    """A window's last group, which may go on in later windows."""

    __slots__ = ()

    def items(self) -> Iterator[tuple[Any, Any]]:
        return chain.from_iterable(self._item_pieces())

    def _item_pieces(self) -> Iterator[Iterable[tuple[Any, Any]]]:
        for value in self:
            yield ((self.key, value),)
            yield self._calls.reading.with_keys(self._calls.piece)


class GroupCalls:
    reading: _Window
    """The window that the value last read came from."""
    unread_at_start: int
    """Its unread values when the current group began; -1 if that was in an earlier window."""
    piece: Iterator[Any]
    """The spanning group's values in that window."""

    def __init__(
        self,
        role: str,
        chunks: Iterator[GroupedBlock],
        meter: Meter,
        reads_once: Callable[[], bool],
    ) -> None:
        """`reads_once` says whether the function is sure to make no second pass. It may be slow."""
        self._role, self._reads_once = role, reads_once
        self._chunks = chunks
        self._meter = meter
        self._latest: _Window | None = None
        self._origin: _Window | None = None
        self._failure: Exception | None = None
        members = {"_calls": self, "__slots__": ()}
        self._inside: Any = type("Values", (_Inside,), members)
        self._spanning: Any = type("Values", (_Spanning,), members)

    def where(self) -> str:
        origin = self._origin
        if origin is None:
            return f"on the key {brief(self.reading.key(self.unread_at_start))}"
        return f"on the key {brief(origin.chunk.key(origin.starts[-1]))}"

    def close(self) -> None:
        self._meter.watched.pop("values", None)
        # The classes make a cycle, which must not keep a buffer alive until it is collected.
        vars(self).pop("reading", None)
        self._chunks = self.piece = iter(())
        self._latest = self._origin = None
        self._raise_hidden_failure()

    def _raise_hidden_failure(self) -> None:
        """The engine's errors pass through user code, which may have caught them."""
        if self._failure is not None:
            raise self._failure from self._failure.__cause__

    def _advance(self) -> _Window | None:
        self._raise_hidden_failure()
        try:
            chunk = next(self._chunks, None)
        except Exception as error:
            self._failure = error
            raise
        self._latest = None if chunk is None else _Window(chunk)
        return self._latest

    def _read_from(self, window: _Window) -> None:
        self.reading = window
        self._meter.watched["values"] = window.unread

    def _fail(self, problem: str, key: Any) -> NoReturn:
        self._failure = JobError(f"the {self._role} {problem}\non the key {brief(key)}")
        raise self._failure

    def groups(self) -> Iterator[tuple[Any, Values]]:
        """Each group's call must have ended before the next group is taken."""
        every = self._groups()

        def stretches() -> Iterator[Iterator[tuple[Any, Values]]]:
            yield watched(islice(every, _GROUPS_WORTH_A_PROOF), self._fail)
            for group in every:
                rest = chain([group], every)
                if self._reads_once():
                    note_fast_path("unwatched values")
                    yield rest
                else:
                    yield watched(rest, self._fail)

        return chain.from_iterable(stretches())

    def _groups(self) -> Iterator[tuple[Any, Values]]:
        window = self._advance()
        while window is not None:
            if window.starts:
                chunk = window.chunk
                self.unread_at_start = chunk.size - window.starts[0]
                self._read_from(window)
                window.unread.__setstate__(window.starts[0])
                keys = chunk.keys_at(chunk.starts).tolist()
                unread = (chunk.size - chunk.starts).tolist()
                groups = map(self._inside, repeat(window.unread), np.diff(chunk.starts).tolist())
                for values, key, self.unread_at_start in zip(groups, keys, unread, strict=False):
                    yield key, values
                    for _ in values:
                        pass
                self._origin, self.unread_at_start = window, unread[-1]
                yield keys[-1], self._spanning.from_iterable(self._pieces(window))
                self._origin = None
            window = self._advance() if self._latest is window else self._latest

    def _pieces(self, origin: _Window) -> Iterator[Iterator[Any]]:
        window, count = origin, origin.chunk.size - origin.starts[-1]
        while count:
            self._read_from(window)
            self.piece = islice(window.unread, count)
            yield self.piece
            if window is not origin and window.starts:
                return
            following = self._advance()
            if following is None:
                return
            window = following
            count = window.starts[0] if window.starts else window.chunk.size
            self.unread_at_start = -1
