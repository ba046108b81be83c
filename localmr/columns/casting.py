"""Changes an Arrow array's type, or refuses. Arrow's own safe cast still cuts a time off a date."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow, nesting
from localmr.columns.nesting import FieldPath

Categories = Mapping[FieldPath, pa.Array]
"""The values of dictionary-encoded columns, in their order, used or not."""
MISFITS = (ValueError, TypeError, OverflowError, NotImplementedError)
"""What a value that does not fit raises; Arrow's errors derive from these."""
_types = pa.types
_FAMILIES = {
    "integer": _types.is_integer,
    "float": _types.is_floating,
    "decimal": _types.is_decimal,
    "text": (pa.string(), pa.large_string(), pa.string_view()).__contains__,
    "bytes": (pa.binary(), pa.large_binary(), pa.binary_view()).__contains__,
    "date": _types.is_date,
    "time": _types.is_time,
    "duration": _types.is_duration,
    "struct": _types.is_struct,
    "map": _types.is_map,
    "list": _types.is_nested,
}


def family(kind: pa.DataType) -> str:
    """Types of one family give the same class of Python values."""
    if isinstance(kind, pa.UuidType):
        return "uuid"
    kind = nesting.storage_type(kind)
    if _types.is_timestamp(kind):
        return "instant" if kind.tz else "timestamp"
    if _types.is_fixed_size_binary(kind) and not _types.is_decimal(kind):
        return "bytes"
    return next((name for name, test in _FAMILIES.items() if test(kind)), None) or str(kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """One for the same values that every Arrow kernel takes, and that needs no dictionary."""

    def plain(kind: pa.DataType) -> pa.DataType:
        kind = nesting.storage_type(kind)
        if _types.is_list_view(kind) or _types.is_large_list_view(kind):
            return pa.large_list(kind.value_field)
        if _FAMILIES["text"](kind):
            return pa.large_string()
        return pa.large_binary() if _FAMILIES["bytes"](kind) else kind

    return nesting.retyped(kind, plain)


def same_values(first: pa.Array, second: pa.Array) -> bool:
    if _types.is_floating(first.type):
        first, second = (array.drop_null().cast(pa.float64()) for array in (first, second))
        left, right = arrow.to_numpy(first, np.float64), arrow.to_numpy(second, np.float64)
        return np.array_equal(left, right, equal_nan=True)
    return bool(first.equals(second))


def _cast_leaf(array: pa.Array, kind: pa.DataType) -> pa.Array:
    source, target = family(array.type), family(kind)
    if "instant" in (source, target) and {source, target} & {"timestamp", "date"}:
        raise ValueError("only one of the two has a time zone")
    if (source, target) == ("integer", "decimal"):  # Arrow wants room for the widest integer.
        array = array.cast(pa.decimal128(38, 0))
    if (source, target) == ("text", "uuid"):
        from uuid import UUID

        cells = [text and UUID(text).bytes for text in array.to_pylist()]
        return pa.array(cells, kind)
    if (source, target) == ("text", "time"):
        from datetime import time

        times = [text and time.fromisoformat(text) for text in array.to_pylist()]
        return pa.array(times).cast(kind)
    if (source, target) == ("text", "float") and kind != pa.float64():
        return _cast_leaf(array.cast(pa.float64()), kind)
    if {source, target} == {"float", "decimal"}:  # By its digits, so that 19.99 is 19.99.
        result = array.cast(pa.string()).cast(kind)
        if target == "decimal":
            return result
    else:
        result = array.cast(kind, safe=(source, target) != ("integer", "float"))
    if source == target == "float":  # Whoever asks for a narrower float asks for rounding.
        infinite = (pc.is_inf(side.cast(pa.float64())) for side in (array, result))
        if not same_values(*infinite):
            raise ValueError("it is too large")
    elif source not in (target, "text") and not same_values(array, result.cast(array.type)):
        raise ValueError("a part of it would be lost")
    return result


def _encoded(values: pa.Array, kind: pa.DataType, known: pa.Array | None) -> pa.Array:
    if known is not None:
        known = known.cast(values.type)
        codes = pc.index_in(values, known)
    if known is None or codes.null_count > values.null_count:
        encoded = values.dictionary_encode()
        codes, known = encoded.indices, encoded.dictionary
    return pa.DictionaryArray.from_arrays(codes.cast(kind.index_type), known, ordered=kind.ordered)


def _without_nulls(array: pa.Array) -> pa.Array:
    """Parquet wants some value in a required field, even where the struct around it is null."""
    absent, plain = nesting.missing(array), plain_type(array.type)
    if absent.all():
        filled = pa.array([None] * len(array), pa.struct({"blank": plain})).field(0)
    else:
        rows = np.where(absent, absent.argmin(), np.arange(len(array)))
        filled = arrow.take(cast(array, plain), rows)
    return cast(filled, array.type)


def _cast_nested(
    array: pa.Array, kind: pa.DataType, categories: Categories, path: FieldPath
) -> pa.Array:
    absent, is_struct = nesting.missing(array), _types.is_struct(kind)
    sizes, found = None if is_struct else np.zeros(len(array), np.int64), {}
    if not absent.all():
        if not _types.is_nested(array.type) or _types.is_struct(array.type) != is_struct:
            raise TypeError(f"it is no {family(kind)}")
        sizes = None if is_struct else nesting.counts(array)
        found = dict(zip(nesting.steps(array.type), nesting.children(array), strict=True))
    count = len(array) if sizes is None else int(sizes.sum())
    parts = []
    for step, field in zip(nesting.steps(kind), nesting.child_fields(kind), strict=True):
        part = found.pop(step) if step in found else pa.nulls(count)
        if not field.nullable and part.null_count > is_struct * array.null_count:
            raise ValueError(f"its {step} may not be null")
        if _types.is_fixed_size_list(kind):
            if np.any(sizes != ~absent * kind.list_size):
                raise ValueError("it has another length")
            part = nesting.spread(cast(part, plain_type(part.type)), absent.repeat(kind.list_size))
        part = cast(part, field.type, categories, (*path, step))
        parts.append(_without_nulls(part) if part.null_count and not field.nullable else part)
    if lost := [step for step, part in found.items() if part.null_count < len(part)]:
        raise ValueError(f"its {lost[0]} would be lost")
    return nesting.assembled(kind, parts, absent, sizes)


def cast(
    array: pa.Array, kind: pa.DataType, categories: Categories | None = None, path: FieldPath = ()
) -> pa.Array:
    """Raises one of MISFITS if a value would change. Text is parsed."""
    if array.type == kind:
        return array
    array, categories = nesting.storage(array), categories or {}
    if isinstance(kind, pa.BaseExtensionType):
        if (family(array.type), family(kind)) == ("text", "uuid"):
            return _cast_leaf(array, kind)
        return pa.ExtensionArray.from_storage(kind, cast(array, kind.storage_type))
    if _types.is_dictionary(kind):
        return _encoded(cast(array, kind.value_type), kind, categories.get(path))
    if _types.is_nested(kind):
        return _cast_nested(array, kind, categories, path)
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    return array if array.type == kind else _cast_leaf(array, kind)


def first_misfit(values: Any, attempt: Callable[[Any], object]) -> int:
    """The position of the value that makes `attempt` fail on these, found by halving."""
    good, bad = 0, len(values)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            attempt(values[:middle])
            good = middle
        except MISFITS:
            bad = middle
    return good
