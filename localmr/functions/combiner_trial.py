"""Tries a combiner on a few of the job's own groups, to see that running it twice changes nothing.

A combiner runs once for each spill of each map, and again on its own output. A mean or a count
then gives a number that depends on how the input was split.
"""

from __future__ import annotations

import contextlib
import dataclasses
import io
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from localmr.columns.base import Column
from localmr.columns.builders import column_of
from localmr.columns.column import concat
from localmr.errors import JobError, brief
from localmr.functions.calling import UserFunction
from localmr.functions.values import Values
from localmr.keys.natural import is_number
from localmr.plan.meter import Meter
from localmr.shuffle.groups import GroupedBlock
from localmr.shuffle.sorting.rows import identity_changes

COMBINER_REFUSED = "the combiner changes the answer"
_GROUPS_PER_CHUNK = 12
_VALUES_PER_GROUP = 5
_MANY_COPIES, _MANY_BYTES = 2000, 1 << 20
_SECONDS = 0.05


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return list(value) if value.ndim else value[()]
    if dataclasses.is_dataclass(value):
        return tuple(getattr(value, field.name) for field in dataclasses.fields(value))
    return value


def _numbers_in(value: Any) -> Iterator[Any]:
    value = _plain(value)
    if is_number(value):
        yield value
    elif isinstance(value, tuple | list | Mapping):
        for member in value.values() if isinstance(value, Mapping) else value:
            yield from _numbers_in(member)


def _alike(a: Any, b: Any, scale: float) -> bool:
    """Equal but for order, and for the rounding of numbers up to `scale`. True if in doubt."""
    a, b = _plain(a), _plain(b)
    if is_number(a) and is_number(b):
        if isinstance(a, int) and isinstance(b, int):
            return a == b
        rounding = 64 * np.finfo(a if isinstance(a, np.floating) else float).eps
        close = math.isclose(a, b, rel_tol=max(1e-9, rounding), abs_tol=rounding * scale)
        return close or not (math.isfinite(a) and math.isfinite(b))
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(_alike(a[name], b[name], scale) for name in a)
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        orders = [(a, b), (sorted(a, key=repr), sorted(b, key=repr))]
        return len(a) == len(b) and any(
            all(_alike(x, y, scale) for x, y in zip(*order, strict=True)) for order in orders
        )
    if isinstance(a, str | bytes | set | frozenset) and type(a) is type(b):
        return Counter(a) == Counter(b)
    return isinstance(a, tuple | list) == isinstance(b, tuple | list)


def _is_a_statistic(values: list[Any]) -> bool:
    fields = _plain(values[0]) if len(values) == 1 else None
    return all(map(is_number, fields if isinstance(fields, tuple) else [fields]))


class CombinerTrial:
    """It calls an instance of its own, and hides what that prints and counts."""

    def __init__(self, combiner: Any, reducer: Any, meter: Meter) -> None:
        self._definition, self._reducer, self._meter = combiner, reducer, meter
        self._chunks = 0
        self._seconds_left = _SECONDS
        self._has_seen_variety = False

    def tried_on(self, chunks: Iterator[GroupedBlock]) -> Iterator[GroupedBlock]:
        for chunk in chunks:
            self._chunks += 1
            is_due = self._chunks.bit_count() == 1 or not self._has_seen_variety
            if is_due and self._seconds_left > 0:
                began = time.monotonic()
                fault = self._first_fault(chunk, began + self._seconds_left)
                self._seconds_left -= time.monotonic() - began
                if fault:
                    raise JobError(fault)
            yield chunk

    def _samples(self, chunk: GroupedBlock) -> Iterator[tuple[Any, Column]]:
        """Values of one key. Where some differ, those: the mean of equal numbers hides nothing."""
        values, starts = chunk.values(), chunk.starts
        varies = identity_changes(values)
        varies[starts[starts > 0] - 1] = False
        self._has_seen_variety |= bool(varies.any())
        for places in (np.flatnonzero(varies), starts):
            for first in places[:: 1 + 2 * len(places) // _GROUPS_PER_CHUNK].tolist():
                end = int(starts[starts > first].min(initial=chunk.size))
                rows = np.arange(first, min(end, first + _VALUES_PER_GROUP))
                same_key = np.append(0, identity_changes(chunk.keys_at(rows))).cumsum() == 0
                rows = rows[same_key]
                # One value twice, so that the parts differ in size and in their commonest value.
                yield chunk.key(first), values.take(np.append(first, rows))
                yield chunk.key(first), values.take(np.append(rows[:2], rows[:2][-1]))

    def _first_fault(self, chunk: GroupedBlock, deadline: float) -> str | None:
        counters, self._meter.counters = self._meter.counters, Counter()
        try:
            # What it raises here, it may never meet for real; and if it does, it will be reported.
            with (
                contextlib.suppress(Exception),
                contextlib.redirect_stdout(io.StringIO()) as hidden,
                contextlib.redirect_stderr(hidden),
            ):
                combiner = UserFunction("combiner", self._definition)
                if combiner.adds_values_up:
                    self._seconds_left = 0
                    return None
                list(combiner.hook("setup", iter))
                try:
                    for key, values in self._samples(chunk):
                        fault = self._fault(combiner, key, values)
                        if fault or time.monotonic() > deadline:
                            return fault
                finally:
                    list(combiner.hook("cleanup", iter))
            return None
        finally:
            self._meter.counters = counters

    def _fault(self, combiner: UserFunction, key: Any, values: Column) -> str | None:
        def combined(part: Column) -> Column:
            if not len(part):
                return part
            pairs = combiner.call(key, Values.of((key, value) for value in part.tolist()))
            return column_of([value for _, value in pairs])

        at_once, count = combined(values).tolist(), len(values)
        if not at_once:  # It may drop small totals, which together would have been large.
            copies = min(_MANY_COPIES, 1 + _MANY_BYTES // values.nbytes)
            if kept := combined(values.take(np.tile(np.arange(count), copies))).tolist():
                found = f"nothing, but {copies:,} such spills together give {brief(kept)}"
                return _message(key, values, found)
        scale = max(map(abs, map(float, _numbers_in(values.tolist()))), default=0)
        for cut in (1, 2):
            parts = [combined(values.slice(0, cut)), combined(values.slice(cut, count))]
            in_parts = combined(concat(parts)).tolist()
            # Another reducer may undo a difference in form, but hardly one in a plain number.
            if not _alike(at_once, in_parts, scale) and (
                combiner.is_same_as(self._reducer) or all(map(_is_a_statistic, (at_once, in_parts)))
            ):
                is_random = any(combined(values).tolist() != at_once for _ in range(20))
                found = f"{brief(at_once)} at once, but {brief(in_parts)} in two parts"
                return None if is_random else _message(key, values, found)
        return None


def _message(key: Any, values: Column, found: str) -> str:
    return (
        f"{COMBINER_REFUSED}: for the key {brief(key)}, the values "
        f"{brief(values.tolist())} give {found}. A combiner runs on parts of a group and again on "
        "its own output. Leave it out, or have the mapper yield what can be added up, such as "
        "(total, count) for a mean."
    )
