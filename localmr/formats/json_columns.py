"""JSON values as Arrow columns, whose names and types hold for the whole input."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from types import NoneType
from typing import Any

import pyarrow as pa

from localmr.errors import JobError, brief

MAX_COLUMNS = 10_000
_SCALARS = {
    NoneType: pa.null(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
}
_CURE = "Leave the field out with --input-columns, or read it as a string with --input-schema."


def as_objects(values: list[Any]) -> list[dict[str, Any]]:
    """A line that holds no object gets its columns' names here."""
    return values if set(map(type, values)) <= {dict} else list(map(_as_object, values))


def _as_object(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        return {f"column_{position}": item for position, item in enumerate(value, 1)}
    return {} if value is None else {"line" if isinstance(value, str) else "value": value}


class _Misfit(Exception):
    """A value for which its column has no type."""


class Shape:
    """The narrowest Arrow type for all the values seen so far at one place in the objects."""

    def __init__(self, path: str = "") -> None:
        self._path = path
        self._example: Any = None
        self._children: dict[str, Shape] = {}

    def widen(self, objects: list[dict[str, Any]], where: Callable[[int], str]) -> None:
        try:
            self._take_in(objects)
        except (_Misfit, RecursionError):
            for position, one in enumerate(objects):
                try:
                    self._take_in([one])
                except _Misfit as misfit:
                    raise JobError(f"{where(position)}: {misfit}. {_CURE}") from None
                except RecursionError:
                    raise JobError(f"{where(position)}: nested too deeply for a table") from None

    def _take_in(self, values: list[Any]) -> None:
        kinds = set(map(type, values))
        if NoneType in kinds:
            values = [value for value in values if value is not None]
            kinds.remove(NoneType)
        if not values:
            return
        if self._example is None:
            self._example = values[0]
        known = type(self._example)
        if kinds | {known} == {int, float}:
            self._example = next(one for one in [self._example, *values] if type(one) is float)
        elif kinds != {known}:
            other = next(value for value in values if type(value) is not known)
            raise _Misfit(
                f"the field {self._path!r} holds {brief(other)} here and "
                f"{brief(self._example)} before, and a column has one type"
            )
        elif known is list:
            self._child("[]")._take_in(list(chain.from_iterable(values)))
        elif known is dict:
            for name in dict.fromkeys(chain.from_iterable(values)):
                self._child(name)._take_in([one.get(name) for one in values])

    def _child(self, name: str) -> Shape:
        if name not in self._children:
            if len(self._children) == MAX_COLUMNS:
                raise _Misfit(
                    f"{self._path or 'the input'} has over {MAX_COLUMNS:,} different keys"
                )
            self._children[name] = Shape(f"{self._path}.{name}" if self._path else name)
        return self._children[name]

    def types(self) -> dict[str, pa.DataType]:
        """Of the fields of the objects, in the order of their first appearance."""
        return {name: child._type() for name, child in self._children.items()}

    def _type(self) -> pa.DataType:
        if isinstance(self._example, list):
            return pa.list_(self._child("[]")._type())
        if isinstance(self._example, dict):
            return pa.struct(self.types())
        return _SCALARS[type(self._example)]


def _converted(values: list[Any], kind: pa.DataType) -> pa.Array | None:
    try:
        return pa.array(values, kind)
    except (ValueError, TypeError, OverflowError):
        return None


def table_of(
    objects: list[dict[str, Any]], types: dict[str, pa.DataType], where: Callable[[int], str]
) -> pa.RecordBatch:
    if (rows := _converted(objects, pa.struct(types))) is not None:
        return pa.RecordBatch.from_struct_array(rows)
    position, name = next(
        (position, name)
        for position, one in enumerate(objects)
        for name, kind in types.items()
        if _converted([one.get(name)], kind) is None
    )
    raise JobError(
        f"{where(position)}: the field {name!r} holds {brief(objects[position][name])}, "
        f"which a column of {types[name]} cannot hold exactly. {_CURE}"
    )
