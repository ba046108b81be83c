"""A key's own order, as a value that Python can compare. The column sort must agree with it."""

from __future__ import annotations

import dataclasses
import enum
import functools
import numbers
import uuid
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

from localmr.errors import UsageError, brief
from localmr.keys.raw import RawComparator

Comparator = Callable[[Any, Any], Any]
NaturalKey = tuple[Any, ...]
"""(0,) for None, (2,) for NaN and its like, and (1, something comparable) for the rest."""

_NONE, _NAN = (0,), (2,)
_SCALARS = (int, str, bytes, bytearray, date, datetime, time, timedelta, uuid.UUID)
_registered: dict[type, Comparator] = {}


class OwnOrder:
    """Holds a key that only its own `<`, or a comparator, can place. Neither less means equal."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __lt__(self, other: object) -> bool:
        return bool(self.value < (other.value if isinstance(other, OwnOrder) else other))

    def __gt__(self, other: object) -> bool:
        return bool((other.value if isinstance(other, OwnOrder) else other) < self.value)

    def __eq__(self, other: object) -> bool:
        return not (self < other or self > other)


def register_comparator(key_type: type, comparator: Comparator | RawComparator | None) -> None:
    """Make `comparator(a, b)` the own order of `key_type` and its subclasses; None undoes it."""
    if not isinstance(key_type, type) or not (comparator is None or callable(comparator)):
        raise UsageError(
            "register_comparator takes a class and a function of two keys, "
            f"not {brief(key_type)} and {brief(comparator)}"
        )
    if comparator is None:
        _registered.pop(key_type, None)
    else:
        _registered[key_type] = comparator
    _order_source.cache_clear()
    _converter.cache_clear()


def registered_comparators() -> dict[type, Comparator]:
    return dict(_registered)


@functools.lru_cache(maxsize=1024)
def _order_source(cls: type) -> type:
    """The class whose `<` or registered comparator orders `cls`; `object` if there is none."""
    return next(
        base
        for base in cls.__mro__
        if base in _registered or "__lt__" in vars(base) or "__gt__" in vars(base)
    )


def registered_comparator(cls: type) -> Comparator | None:
    return _registered.get(_order_source(cls))


def compared_fields(cls: type) -> tuple[str, ...] | None:
    """The fields that order a dataclass, or None if anything but its fields does."""
    source = _order_source(cls)
    if not dataclasses.is_dataclass(cls) or source in _registered:
        return None
    if source is object:
        equality = getattr(cls.__eq__, "__code__", None)
        if equality and not equality.co_filename.startswith("<string>"):
            return None
        source = cls
    elif not getattr(vars(source).get("__dataclass_params__"), "order", False):
        return None
    return tuple(field.name for field in dataclasses.fields(source) if field.compare)


def is_ordered_as(cls: type, base: type) -> bool:
    return _order_source(cls) is base and base not in _registered


def has_plain_order(cls: type) -> bool:
    """A quick test for the commonest types, whose values are their own natural keys."""
    return (cls is int or cls is str or cls is bytes or cls is bool) and not _registered


def _number(value: Any) -> NaturalKey:
    return (1, value) if value == value else _NAN


def _keys(values: Iterable[Any]) -> Iterable[NaturalKey]:
    return map(natural_key, values)


def is_like_nan(value: Any) -> bool:
    """Is it not equal to itself, as `pd.NaT` is? `pd.NA == pd.NA` gives `pd.NA`."""
    same = value == value
    return same is False or (same is value and value is not True)


def _own_order(value: Any) -> NaturalKey:
    return _NAN if is_like_nan(value) else (1, OwnOrder(value))


def _moment(value: datetime) -> NaturalKey:
    """In an hour that a clock change repeats or skips, `==` and the UTC time both mislead."""
    if value.tzinfo is None or type(value.tzinfo) is timezone:
        return (1, value)
    is_clear = value.utcoffset() == value.replace(fold=1 - value.fold).utcoffset()
    return (1, value if is_clear else OwnOrder(value))


def _numpy_value(value: Any) -> NaturalKey:
    plain = value.tolist()
    if plain is None:  # NumPy's NaT.
        return _NAN
    return _number(float(plain)) if type(plain) is type(value) else natural_key(plain)


@functools.lru_cache(maxsize=1024)
def _converter(cls: type) -> Callable[[Any], NaturalKey]:
    source = _order_source(cls)
    if source in _registered:
        wrap = functools.cmp_to_key(_registered[source])
        return lambda value: (1, OwnOrder(wrap(value)))
    if cls is type(None):
        return lambda value: _NONE
    if source is datetime:
        return _moment
    if source in _SCALARS:
        return lambda value: (1, value)
    if source.__module__ == "numpy":
        return _numpy_value
    if source in (float, Decimal) or (source.__module__ == "fractions"):
        return _number
    if source is tuple:
        return lambda value: (1, tuple(_keys(value)))
    if source is list:
        return lambda value: (1, list(_keys(value)))
    # The `<` of sets means subset, which is no order to sort by; dicts and enums have none.
    if source in (set, frozenset):
        return lambda value: (1, ("set", *sorted(_keys(value))))
    if issubclass(cls, dict) and source.__module__ in ("builtins", "collections"):
        return lambda value: (1, ("dict", *sorted(_keys(value.items()))))
    if issubclass(cls, enum.Enum) and source is object:
        return _enum_converter(cls)
    names = compared_fields(cls)
    if names is not None:
        family = (cls if source is object else source).__qualname__
        return lambda value: (1, (family, *_keys(getattr(value, name) for name in names)))
    return _own_order


def _enum_converter(cls: type[enum.Enum]) -> Callable[[Any], NaturalKey]:
    if issubclass(cls, enum.Flag):
        return lambda member: (1, (cls.__qualname__, (1, member.value)))
    ranks = {member: (1, (cls.__qualname__, (1, rank))) for rank, member in enumerate(cls)}
    return ranks.__getitem__


def natural_key(value: Any) -> NaturalKey:
    return _converter(type(value))(value)  # type: ignore[arg-type]


def sortable(values: list[Any], comparator: Comparator | None) -> list[Any]:
    """Stand-ins for `values` that `<` puts in the comparator's order, or else their own."""
    classes = set(map(type, values))
    if comparator is None and len(classes) == 1:
        comparator = registered_comparator(type(values[0]))
        is_own = _converter(type(values[0])) is _own_order  # type: ignore[arg-type]
        if comparator is None and is_own and not any(map(is_like_nan, values)):
            return values
    if comparator is not None:
        return list(map(functools.cmp_to_key(comparator), values))
    if all(_order_source(cls) in _SCALARS and not registered_comparator(cls) for cls in classes):
        return values
    return list(_keys(values))


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real | Decimal)
