"""The types that users give for columns."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from localmr.errors import UsageError

_ALIASES = {"int": "int64", "float": "float64", "text": "string", "date": "date32"} | {
    name: f"{name}[us]" for name in ("timestamp", "duration", "time64")
}
_COMPOUND = re.compile(r"(\w+)\s*[(<\[](.*)[)>\]]")


def _entries(text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    entries, depth = [""], 0
    for character in text:
        depth += (character in "(<[") - (character in ")>]")
        if character == "," and not depth:
            entries.append("")
        else:
            entries[-1] += character
    return [entry.strip() for entry in entries]


def _fields(text: str) -> list[tuple[str, pa.DataType]]:
    found = [re.fullmatch(r"(.+?)\s*:\s*(\w+\s*(?:[(<\[].*)?)", entry) for entry in _entries(text)]
    if not all(found):
        raise ValueError
    return [(entry[1], _parse_type(entry[2])) for entry in found if entry]


def _parse_type(text: str) -> pa.DataType:
    """Spelled as Arrow prints it: `decimal128(12, 2)`, `timestamp[ms, tz=UTC]`, `list<int32>`."""
    compound = _COMPOUND.fullmatch(text)
    name, inside = (compound[1].lower(), _entries(compound[2])) if compound else (text.lower(), [])
    if name in ("decimal", "decimal128", "decimal256"):
        return (pa.decimal256 if name == "decimal256" else pa.decimal128)(*map(int, inside))
    if name == "timestamp" and len(inside) == 2:
        return pa.timestamp(inside[0], inside[1].removeprefix("tz="))
    if name in ("list", "large_list") and len(inside) == 1:
        item = _parse_type(re.sub(r"^\w+:\s*", "", inside[0]))
        return pa.list_(item) if name == "list" else pa.large_list(item)
    if name == "map":
        return pa.map_(*map(_parse_type, inside))
    if name == "struct":
        return pa.struct(_fields(",".join(inside)))
    return pa.uuid() if name == "uuid" else pa.type_for_alias(_ALIASES.get(text.lower(), text))


def parse_schema(value: Any) -> pa.Schema:
    if isinstance(value, str):
        value = _fields(value)
    elif isinstance(value, dict) and not hasattr(value, "__arrow_c_schema__"):
        value = {
            name: _parse_type(kind) if isinstance(kind, str) else kind
            for name, kind in value.items()
        }
    schema = pa.schema(value)
    if len(set(schema.names)) < len(schema):
        raise ValueError
    return schema


def require_columns(flag: str, asked: Iterable[str], names: Sequence[str], where: str) -> None:
    for name in asked:
        if name not in names:
            close = difflib.get_close_matches(name, names, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"there are {list(names)}"
            raise UsageError(f"{flag} names {name!r}, which is no column of {where}; {hint}")
