"""One field of every key in a column."""

from __future__ import annotations

from typing import Any

from localmr.columns.base import Column
from localmr.columns.builders import column_of
from localmr.columns.column import Mixed, Records, mix
from localmr.columns.layouts import field_names
from localmr.errors import JobError, brief


def _field_of(key: Any, field: int | str) -> Any:
    names = field_names(type(key))
    try:
        if isinstance(field, int) and isinstance(key, tuple):
            return key[field]
        if isinstance(field, int) and names:
            return getattr(key, names[field])
        if isinstance(key, tuple) and field in names:
            return key[names.index(field)]
        if isinstance(field, str) and type(key).__module__ != "builtins":
            return getattr(key, field)
    except (IndexError, AttributeError):
        pass
    if names:
        hint = f"its fields are {', '.join(names)}"
    elif isinstance(key, tuple):
        hint = f"it has {len(key)}, known by position from 0"
    else:
        hint = "fields belong to tuples and dataclasses; use a key function for other keys"
    raise JobError(f"the {type(key).__name__} key {brief(key)} has no field {field!r}: {hint}")


def select_field(keys: Column, field: int | str) -> Column:
    if isinstance(keys, Records) and not issubclass(keys.shape.cls, dict):
        if isinstance(field, int) and -keys.shape.width <= field < keys.shape.width:
            return keys.fields[field]
        if field in keys.shape.names:
            return keys.fields[keys.shape.names.index(field)]
    if isinstance(keys, Mixed):
        return mix(keys.tags, [select_field(part, field) for part in keys.alternatives])
    return column_of([_field_of(key, field) for key in keys.tolist()])
