"""Catches what user code yields, straight into a list per field.

Each value is captured as it is yielded, so the code may reuse and change its objects.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice, starmap
from operator import length_hint
from typing import Any, Protocol

import numpy as np

from localmr.columns.base import Column
from localmr.columns.column import concat, nones, tuples
from localmr.columns.layouts import compile_function
from localmr.columns.slots import Known, Slot
from localmr.columns.stores import Expression, StoreWriter, indented
from localmr.errors import MAX_RECORD_BYTES, RecordError

BATCH_BYTES = 1 << 20
_MAX_STEP = 256
_BYTES_PER_FIELD = 10
_CALLS_BEFORE_INLINING = 512

InlinedLoop = Callable[[Iterator[Any], int], Generator[None, int, bool]]
"""Of inputs and room. It pauses for more room, and returns whether there were any inputs."""


class Function(Protocol):
    """A generator function of one input, or of a tuple of them."""

    call: Callable[..., Iterator[Any]]
    takes_tuples: bool

    def inlined(self, writer: StoreWriter) -> InlinedLoop | None:
        """Its body as a loop that stores what it would yield, if that can be made."""


def _catching_loop(writer: StoreWriter) -> Callable[..., tuple[Iterable[Any], int]]:
    """A function that catches up to `room` items; it returns where it stopped, and the room."""
    body = [*writer.store(Expression("item")), "room -= 1", "if not room: return items, 0"]
    lines = (
        f"def collect({', '.join(writer.bound)}, items, function, inputs, room):",
        " for item in items:",
        *indented(body, 2),
        " for items in inputs:",
        "  if function is not None: items = function(items)",
        "  for item in items:",
        *indented(body, 3),
        " return (), room",
    )
    return functools.partial(_compiled(lines), *writer.bound.values())


@functools.lru_cache(maxsize=256)
def _compiled(lines: tuple[str, ...]) -> Callable[..., Any]:
    return compile_function("collect", lines, {})


class Collector:
    """Turns a stream of values, or of (key, value) pairs, into columns of bounded size."""

    def __init__(self, *, pairs: bool = False, batch_bytes: int = BATCH_BYTES) -> None:
        self._slots = [Slot(0), Slot(0)] if pairs else [Slot(0)]
        self._batch_bytes = batch_bytes
        self._size = 0
        self._measured_rows = 0
        self._step = 1
        self._warm_up = iter(range(_CALLS_BEFORE_INLINING))
        self._specialize()

    def __length_hint__(self) -> int:
        """The rows caught since the last column was given out."""
        return len(self._slots[0])

    def _specialize(self) -> None:
        self._loop = _catching_loop(StoreWriter(self._slots))
        self._inlined: dict[Function, tuple[InlinedLoop | None, StoreWriter]] = {}
        leaves = [leaf for slot in self._slots for leaf in slot.leaves()]
        self._strings = [leaf.values for leaf in leaves if leaf.shape in (str, bytes, object)]
        self._fixed_bytes = _BYTES_PER_FIELD * (2 + len(leaves))

    def _measure(self) -> None:
        # Measuring every row would cost as much as catching it, so the last stands for all.
        row_bytes, rows = self._fixed_bytes, len(self._slots[-1])
        for values in self._strings:
            if values:
                row_bytes += len(values[-1])
        self._size += (rows - self._measured_rows) * row_bytes
        self._measured_rows = rows
        self._step = min(_MAX_STEP, self._step * 4, self._batch_bytes // row_bytes // 2 or 1)

    def columns(self, items: Iterable[Any]) -> Iterator[Any]:
        """Drain `items`. Pairs come out as `Records` of two fields."""
        yield from self._catch(iter([iter(items)]))
        yield from self.flush()

    def outputs(self, function: Function, inputs: Iterator[Any]) -> Iterator[Any]:
        """What `function` yields for each input. What does not fill a column waits for `flush`."""

        def call_on(some: Iterator[Any]) -> Iterator[Any]:
            if function.takes_tuples:
                return self._catch(starmap(function.call, some))
            return self._catch(some, function.call)

        # The first calls show the shapes to expect, and a small job needs no more than them.
        yield from call_on(item for _, item in zip(self._warm_up, inputs, strict=False))
        if length_hint(self._warm_up):
            return
        while True:
            loop, writer = self._inlined.get(function) or self._inline(function)
            if loop is None:
                break
            if not (yield from self._run(loop(islice(inputs, self._step), self._step), writer)):
                return
            if self._size >= self._batch_bytes * 0.9:
                yield self._finish()
        yield from call_on(inputs)

    def _inline(self, function: Function) -> tuple[InlinedLoop | None, StoreWriter]:
        writer = StoreWriter(self._slots)
        return self._inlined.setdefault(function, (function.inlined(writer), writer))

    def _run(
        self, loop: Generator[None, int, bool], writer: StoreWriter
    ) -> Generator[Column, None, bool]:
        try:
            next(loop)
            while True:
                writer.catch_up()
                self._measure()
                if self._size >= self._batch_bytes:
                    yield self._finish(respecialize=False)  # The paused loop cannot change.
                loop.send(self._step)
        except StopIteration as end:
            writer.catch_up()
            self._measure()
            return bool(end.value)

    def _catch(
        self, inputs: Iterator[Any], function: Callable[[Any], Iterator[Any]] | None = None
    ) -> Iterator[Any]:
        """Drain the iterator that `function` returns for each input, or else each input itself."""
        items: Iterable[Any] = ()
        room = 0
        while not room:
            items, room = self._loop(items, function, inputs, self._step)
            if self._step < _MAX_STEP:
                self._specialize()
            self._measure()
            if self._size >= self._batch_bytes:
                yield self._finish()

    def flush(self, known: Known | None = None) -> Iterator[Any]:
        if self._size:
            yield self._finish(known=known)

    def _finish(self, respecialize: bool = True, known: Known | None = None) -> Column:
        self._size = self._measured_rows = 0
        known = list(known or ())
        fields = [slot.finish(respecialize, known) for slot in self._slots]
        for slot in self._slots:
            for leaf in slot.leaves():
                leaf.values.clear()
        if respecialize:
            self._specialize()
        column = fields[0] if len(fields) == 1 else tuples(*fields)
        if column.nbytes > MAX_RECORD_BYTES and np.max(column.row_bytes()) > MAX_RECORD_BYTES:
            raise RecordError(f"yielded a record over the limit of {MAX_RECORD_BYTES >> 20} MiB")
        return column


def column_of(values: Iterable[Any]) -> Column:
    return concat([nones(0), *Collector().columns(values)])
