"""The one rule for writing values of other libraries and classes: whole, or not at all.

`str` of a long array or frame leaves out its middle, and `str` of a plain object is its address.
pandas and Polars are looked up, never imported: without them no value can be one of theirs.
"""

from __future__ import annotations

import copy
import dataclasses
import enum
import functools
import gc
import re
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from localmr.columns.layouts import field_names
from localmr.errors import JobError
from localmr.keys.natural import natural_key

SCALARS = frozenset(
    {type(None), bool, int, float, str, bytes, date, datetime, time, timedelta, Decimal}
)
_MAY_LEAVE_OUT = re.compile(r"\.\.|…|0x")
_CODE = (type, types.ModuleType, types.FunctionType)


def in_fixed_order(members: set[Any] | frozenset[Any]) -> list[Any]:
    """A set's own order changes with the hash seed."""
    try:
        return sorted(members, key=natural_key)
    except TypeError:
        return sorted(members, key=repr)


def refusal(value: Any, reason: str) -> JobError:
    return JobError(f"cannot write a value of type {type(value).__name__}: {reason}")


def _derives_from(cls: type, library: str, *names: str) -> bool:
    module = sys.modules.get(library)
    return any(issubclass(cls, getattr(module, name, ())) for name in names)


def _by_label(owner: Any, labels: list[Any], values: Iterable[Any]) -> dict[Any, Any]:
    labelled = dict(zip(labels, values, strict=True))
    if len(labelled) < len(labels):
        raise refusal(owner, "two of its labels or column names are the same; make them distinct")
    return labelled


def _frame_rows(frame: Any, names: list[Any], columns: Iterable[list[Any]]) -> list[Any]:
    return [_by_label(frame, names, row) for row in zip(*columns, strict=True)]


def _numpy_scalar(value: Any) -> Any:
    item = value.item()
    # Python has no type for nanoseconds, and `item` would give a bare count of them.
    return value if value.dtype.kind in "mM" and isinstance(item, int) else item


def _numpy_array(array: Any) -> Any:
    if array.dtype.kind in "mM" or array.dtype.names:
        return list(array.view(np.ndarray) if type(array) is np.matrix else array)
    return array.tolist()


def _pandas_list(values: Any) -> list[Any]:
    items: list[Any] = values.tolist()
    if getattr(values, "nlevels", 1) == 1:
        for position in np.flatnonzero(values.isna()):
            items[position] = None
    return items


def _has_labels(table: Any) -> bool:
    """Is a pandas index data, rather than the numbers of the rows?"""
    index = table.index
    if any(name is not None for name in index.names) or index.dtype.kind not in "iu":
        return True
    if table.ndim == 1 and table.name in ("count", "proportion"):  # From `value_counts`.
        return True
    if np.array_equal(index, np.arange(len(index))):
        return False
    raise refusal(
        table,
        "its index of integers has no name, so it may be data or only old row numbers. "
        'Drop it with .reset_index(drop=True), or keep it with .rename_axis("name")',
    )


def _pandas_series(series: Any) -> Any:
    values = _pandas_list(series)
    return _by_label(series, series.index.tolist(), values) if _has_labels(series) else values


def _pandas_frame(frame: Any) -> list[Any]:
    if _has_labels(frame):
        frame = frame.reset_index(allow_duplicates=True)
    columns = (_pandas_list(column) for _, column in frame.items())
    return _frame_rows(frame, frame.columns.tolist(), columns)


def _polars_series(series: Any) -> list[Any]:
    # Polars' own `to_list` drops nanoseconds, and Arrow cannot hold Python objects.
    is_objects = series.dtype == sys.modules["polars"].Object
    return series.to_list() if is_objects else series.to_arrow().to_pylist()  # type: ignore[no-any-return]


def _polars_frame(frame: Any) -> list[Any]:
    return _frame_rows(frame, frame.columns, map(_polars_series, frame.get_columns()))


def _arrow_table(table: Any) -> list[Any]:
    return _frame_rows(table, table.schema.names, (part.to_pylist() for part in table.columns))


def _other_array(value: Any) -> Any:
    """Such as a tensor or a sparse matrix. A quantity or another value of no shape is kept."""
    shape = getattr(value, "shape", None)
    if not isinstance(shape, tuple) or not shape:
        return value
    try:
        return value.tolist()
    except (AttributeError, NotImplementedError):
        raise refusal(value, "it prints only in part; yield a NumPy array or a list") from None


def _lazy(value: Any) -> Any:
    cure = "its .collect()" if hasattr(value, "collect") else "list(...) of it"
    raise refusal(value, f"its items have not been computed; yield {cure}")


_ROWS_METHOD_BY_FRAME: dict[object, str] = {
    _pandas_frame: 'to_dict("records")',
    _polars_frame: "to_dicts()",
    _arrow_table: "to_pylist()",
}


@functools.lru_cache(maxsize=256)
def _converter(cls: type) -> Callable[[Any], Any] | None:
    rules: list[tuple[str, tuple[str, ...], Callable[[Any], Any]]] = [
        ("numpy.ma.core", ("MaskedConstant",), lambda _: None),
        ("numpy", ("generic",), _numpy_scalar),
        ("numpy", ("ndarray",), lambda array: _numpy_array(array) if array.ndim else array[()]),
        ("pandas.api.typing", ("NAType", "NaTType"), lambda _: None),
        ("pandas", ("DataFrame",), _pandas_frame),
        ("pandas", ("Series",), _pandas_series),
        ("pandas", ("Index",), _pandas_list),
        ("pandas.api.extensions", ("ExtensionArray",), _pandas_list),
        ("polars", ("DataFrame",), _polars_frame),
        ("polars", ("Series",), _polars_series),
        ("polars", ("LazyFrame",), _lazy),
        ("pyarrow", ("Table", "RecordBatch"), _arrow_table),
        ("pyarrow", ("Array", "ChunkedArray"), lambda array: array.to_pylist()),
        ("pyarrow", ("Scalar",), lambda scalar: scalar.as_py()),
        ("collections.abc", ("Iterator",), _lazy),
    ]
    for library, names, convert in rules:
        if _derives_from(cls, library, *names):
            return convert
    is_array = hasattr(cls, "shape") or hasattr(cls, "__array__")
    return _other_array if is_array and not field_names(cls) else None


def unwrapped(value: Any) -> Any:
    """An array as a list, a frame as a list of dicts, a missing value as None; others as they are.

    What the result holds is not converted.
    """
    cls: type = type(value)
    while convert := _converter(cls):
        value = convert(value)
        if type(value) is cls:
            break
        cls = type(value)
    return value


def as_row(row: Any) -> Any:
    """A whole row of the output, which a frame cannot be: it would count as one record."""
    cls: type = type(row)
    convert = _converter(cls)
    if cure := _ROWS_METHOD_BY_FRAME.get(convert):
        raise refusal(row, f"it is many rows, not one. Use `yield from frame.{cure}`")
    return row if convert is None or isinstance(row, np.generic) else unwrapped(row)


@functools.lru_cache(maxsize=256)
def _printed_fields(cls: type) -> tuple[str, ...]:
    """A dataclass's fields, unless it has a way of its own to print them."""
    generated = hasattr(cls.__repr__, "__wrapped__") and cls.__str__ is object.__str__  # type: ignore[comparison-overlap]
    return field_names(cls) if generated else ()


def converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    """`convert` of the value, and then of all that the result holds."""
    if type(value) in SCALARS:
        return value
    value = convert(value)
    cls: type = type(value)
    if isinstance(value, dict):
        if SCALARS.issuperset(map(type, value.values())):
            return value
        return {key: converted(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | deque):
        if SCALARS.issuperset(map(type, value)):
            return value
        items = [converted(item, convert) for item in value]
        if isinstance(value, tuple):
            return tuple.__new__(cls, items) if field_names(cls) else tuple(items)
        return cls(items) if cls in (set, frozenset, deque) else items
    original = value
    for name in _printed_fields(cls):
        field = getattr(original, name, None)
        if type(field) not in SCALARS:
            value = copy.copy(original) if value is original else value
            object.__setattr__(value, name, converted(field, convert))
    return value


def as_data(value: Any) -> Any:
    """`unwrapped`, for a format that has lists and objects but no classes."""
    value = unwrapped(value)
    if isinstance(value, set | frozenset):
        return in_fixed_order(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {name: getattr(value, name) for name in field_names(type(value))}
    if isinstance(value, deque):
        return list(value)
    return as_data(value.value) if isinstance(value, enum.Enum) else value


def _parts(value: Any) -> Iterator[Any]:
    """The value and the objects that it holds, however deep."""
    seen, pending = {id(value)}, [value]
    while pending:
        part = pending.pop()
        yield part
        if not isinstance(part, _CODE):
            held = {id(inner): inner for inner in gc.get_referents(part) if id(inner) not in seen}
            seen.update(held)
            pending += (inner for inner in held.values() if type(inner) not in SCALARS)


def _require_whole(value: Any, text: str) -> None:
    for part in _parts(value):
        if re.search(f"0x0*{id(part):x}", text, re.IGNORECASE):
            raise refusal(
                part,
                "it prints only as its address. Yield its data, as a tuple, dict or dataclass, "
                "or give its class a __str__",
            )
        if hasattr(part, "__len__") and _converter(part.__class__):
            for printed in (str(part), repr(part)):
                if _MAY_LEAVE_OUT.search(printed) and printed in text:
                    raise refusal(
                        value,
                        f"it prints only a part of the {type(part).__name__} that it holds. "
                        "Yield its data, as a tuple, dict or dataclass",
                    )


def _printed(value: Any) -> str:
    if type(value) in (set, frozenset) and value:
        members = "{" + ", ".join(map(repr, in_fixed_order(value))) + "}"
        return members if type(value) is set else f"frozenset({members})"
    return str(value)


def whole_text(value: Any) -> str:
    """`str` of a value that is not itself an array, with those that it holds spelled out."""
    try:
        value = converted(value, unwrapped)
    except RecursionError:
        raise refusal(value, "it holds itself, or is nested too deeply") from None
    text = _printed(value)
    if _MAY_LEAVE_OUT.search(text):
        _require_whole(value, text)
    return text
