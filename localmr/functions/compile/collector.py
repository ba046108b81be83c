"""Catches what user code yields, straight into a list per field.

Each value is captured as it is yielded, so the code may reuse and change its objects.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain, islice, pairwise, starmap
from operator import length_hint
from typing import Any, Protocol

import numpy as np

from localmr.columns.base import Column
from localmr.columns.builders import Inventory, Slot
from localmr.columns.column import tuples
from localmr.columns.layouts import compile_function
from localmr.errors import MAX_RECORD_BYTES, RecordError
from localmr.functions.compile.appending import Expression, StoreWriter, indented

BATCH_BYTES = 1 << 20
_MAX_STEP = 61
"""Rows between two looks at the last one. A prime, so that no usual pattern always escapes them."""
_STEPS_PER_MEASURE = 8
_WARY_ROWS = 4096
"""After a large value, this many rows are measured exactly."""
_BYTES_PER_FIELD = 10
_CALLS_BEFORE_INLINING = 512

InlinedLoop = Callable[[Iterator[Any], int], Generator[None, int, bool]]
"""Takes the inputs, and how many items it may store before it pauses to be sent that number again.

It returns whether there were any inputs.
"""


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
        self._inventory = Inventory()
        self._slots = [Slot(self._inventory) for _ in range(1 + pairs)]
        """Between two items, every slot holds the same number of rows."""
        self._batch_bytes = batch_bytes
        self._large = max(256, batch_bytes // _MAX_STEP // 2)
        """A value this long could, in one step of its like, fill half a batch."""
        self._wary_rows = 0
        """While above 0, sizes are added up exactly, not estimated from the last row."""
        self._steps_per_measure = self._steps_to_measure = 1
        self._size = 0
        """The estimated bytes of the first `_measured_rows` rows that the slots hold."""
        self._measured_rows = 0
        self._step = 1
        """How many rows a loop may store before it pauses. It grows if they prove to be small."""
        self._warm_up = iter(range(_CALLS_BEFORE_INLINING))
        self._specialize()

    def __length_hint__(self) -> int:
        """The rows caught since the last column was given out."""
        return len(self._slots[0])

    def _specialize(self) -> None:
        """The loops append to the lists of each slot's main part, so they go when that changes."""
        self._loop = _catching_loop(StoreWriter(self._slots))
        self._inlined: dict[Function, InlinedLoop | None] = {}

    def _must_measure(self) -> bool:
        """After each step: a measure is due, or the last row has a large value."""
        self._steps_to_measure -= 1
        for values in self._inventory.strings:
            if values and len(values[-1]) > self._large:
                return True
        return self._steps_to_measure <= 0

    def _measure(self) -> None:
        # Measuring every row would cost as much as catching it, so the last stands for all,
        # except for a while after a large value.
        inventory, rows = self._inventory, len(self._slots[-1])
        added, self._measured_rows = rows - self._measured_rows, rows
        row_bytes = fixed = _BYTES_PER_FIELD * (2 + len(inventory.leaves))
        for values in inventory.strings:
            if values:
                row_bytes += len(values[-1])
        if row_bytes > self._large or self._wary_rows > 0:
            lengths = (leaf.total_length() for leaf in inventory.leaves if leaf.has_lengths)
            before, self._size = self._size, rows * fixed + sum(lengths)
            row_bytes = max(fixed, (self._size - before) // max(1, added))
            self._wary_rows = _WARY_ROWS if row_bytes > self._large else self._wary_rows - added
        else:
            self._size += added * row_bytes
        rows_that_fit = self._batch_bytes // row_bytes // 2 or 1
        steady = self._step == _MAX_STEP and self._wary_rows <= 0
        steps = min(_STEPS_PER_MEASURE, rows_that_fit // _MAX_STEP) if steady else 1
        self._steps_per_measure = self._steps_to_measure = steps or 1
        self._step = min(_MAX_STEP, self._step * 4, rows_that_fit)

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
            if function not in self._inlined:
                self._inlined[function] = function.inlined(StoreWriter(self._slots))
            if (loop := self._inlined[function]) is None:
                break
            if not (yield from self._run(loop, inputs)):
                return
            yield from self._finish()
        yield from call_on(inputs)

    def _steps(self, inputs: Iterator[Any]) -> Iterator[Iterator[Any]]:
        """The inputs up to the next measure. Cheaper than starting the loop at each step."""
        strings, large = self._inventory.strings, self._large
        for _ in range(self._steps_per_measure):
            yield islice(inputs, self._step)
            for values in strings:
                if values and len(values[-1]) > large:
                    return

    def _run(self, loop: InlinedLoop, inputs: Iterator[Any]) -> Generator[Column, None, bool]:
        """Until a column is nearly full between two inputs. False if the inputs end first."""
        while True:
            running = loop(chain.from_iterable(self._steps(inputs)), self._step)
            try:
                next(running)
                while True:
                    if self._must_measure():
                        self._measure()
                        if self._size >= self._batch_bytes:
                            # The paused loop cannot change.
                            yield from self._finish(respecialize=False)
                    running.send(self._step)
            except StopIteration as end:
                any_inputs = bool(end.value)
            self._measure()
            if not any_inputs or self._size >= self._batch_bytes * 0.9:
                return any_inputs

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
            if room or self._must_measure():
                self._measure()
                if self._size >= self._batch_bytes:
                    yield from self._finish()

    def flush(self) -> Iterator[Any]:
        if self._size:
            yield from self._finish()

    def _finish(self, respecialize: bool = True) -> Iterator[Column]:
        self._size = self._measured_rows = 0
        fields = [slot.finish(respecialize) for slot in self._slots]
        for leaf in self._inventory.leaves:
            leaf.clear()
        if respecialize:
            self._specialize()
        column = fields[0] if len(fields) == 1 else tuples(*fields)
        size = column.nbytes
        if size > MAX_RECORD_BYTES and np.max(column.row_bytes()) > MAX_RECORD_BYTES:
            raise RecordError(f"yielded a record over the limit of {MAX_RECORD_BYTES >> 20} MiB")
        if size <= 2 * max(self._batch_bytes, BATCH_BYTES):
            yield column
            return
        self._wary_rows = _WARY_ROWS
        # Large values came between two looks. Later steps copy a column, so it goes in parts.
        ends = np.cumsum(np.broadcast_to(column.row_bytes(), len(column)))
        cuts = np.flatnonzero(np.diff(ends // max(self._batch_bytes, BATCH_BYTES))) + 1
        for start, end in pairwise([0, *cuts.tolist(), len(column)]):
            yield column.slice(start, end)
