"""Writes the source code that stores a yielded value in slots.

It is made for the shapes that have been commonest. A value of any other shape takes `Slot.add`,
which does the same work slowly.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

from localmr.columns.builders import Scalars, Slot
from localmr.columns.layouts import Layout, tuple_layout
from localmr.errors import RecordError, brief


class Expression(NamedTuple):
    """What is yielded, as far as the source that yields it shows."""

    source: str
    shape: type | Layout | None = None
    fields: Sequence[Expression] = ()
    """Of a tuple or dict display, which need then never be built."""


def _require_pair(item: object) -> None:
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise RecordError(f"yielded {brief(item)}, which is not a (key, value) pair") from None


class StoreWriter:
    def __init__(self, slots: Sequence[Slot]) -> None:
        """One slot takes whole items, and two take (key, value) pairs."""
        self._slots = slots
        self._variables = count()
        self.bound: dict[str, Any] = {
            known.__name__: known for known in (type, tuple, str, len, ValueError, _require_pair)
        }
        """Every name that the source reads and does not assign."""

    def _bind(self, value: Any) -> str:
        name = f"b{len(self.bound)}"
        self.bound[name] = value
        return name

    def _store(self, slot: Slot, value: Expression) -> list[str]:
        part, name = slot.parts[slot.main] if slot.parts else None, value.source
        slow = f"{self._bind(slot)}.add({name})"
        if part is None or part.shape is object or value.shape not in (None, part.shape):
            return [slow]
        if isinstance(part, Scalars):
            test = f"type({name}) is {self._bind(part.shape)}"
            body = [f"{self._bind(part.values)}.append({name})"]
        else:
            test = part.shape.test(name, self._bind(part.shape.cls))
            fields = value.fields or [Expression(f"v{next(self._variables)}") for _ in part.slots]
            body = [] if value.fields else [part.shape.unpack(name, [f.source for f in fields])]
            for inner, field in zip(part.slots, fields, strict=True):
                body += self._store(inner, field)
        return body if value.shape else [f"if {test}:", *indented(body), f"else: {slow}"]

    def store(self, item: Expression) -> list[str]:
        if len(self._slots) == 1:
            return self._store(self._slots[0], item)
        lines, (key, value) = [], (Expression("key"), Expression("value"))
        if item.shape == tuple_layout(2):
            key, value = item.fields
        else:
            lines = [
                f"if type({item.source}) is not tuple: _require_pair({item.source})",
                f"try: key, value = {item.source}",
                f"except ValueError: _require_pair({item.source})",
            ]
        return [*lines, *self._store(self._slots[0], key), *self._store(self._slots[1], value)]


def indented(lines: Sequence[str], depth: int = 1) -> list[str]:
    return [" " * depth + line for line in lines]
