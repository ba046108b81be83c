"""What other tools note in a file's footer, which they trust over the columns themselves."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

import pyarrow as pa

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_SPARK_TYPES = {
    pa.string(): "string",
    pa.int64(): "long",
    pa.float64(): "double",
    pa.bool_(): "boolean",
    pa.date32(): "date",
}


def _pandas_notes(schema: pa.Schema) -> dict[str, Any]:
    try:
        notes = json.loads((schema.metadata or {})[b"pandas"])
        return notes if {"columns", "index_columns"} <= notes.keys() else {}
    except (KeyError, ValueError, AttributeError):
        return {}


def named_range(schema: pa.Schema, rows: int) -> tuple[str, range] | None:
    """pandas stores an index of evenly spaced numbers as its two ends, and not as a column."""
    for index in _pandas_notes(schema).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *schema.names):
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == rows and isinstance(index["name"], str):
                return index["name"], numbers
    return None


def _spark_schema(stored: pa.Schema, unchanged: Collection[str], written: pa.Schema) -> str | None:
    """Spark sees only the columns that this lists, and knows its intervals only from here."""
    try:
        notes = json.loads((stored.metadata or {})[_SPARK_SCHEMA])
        known = {field["name"]: field for field in notes["fields"] if field["name"] in unchanged}
        fields = [
            known.get(field.name) or {"name": field.name, "type": _SPARK_TYPES[field.type]}
            for field in written
        ]
    except (KeyError, ValueError, TypeError):
        return None
    return json.dumps(
        {**notes, "fields": [{"metadata": {}, **f, "nullable": True} for f in fields]}
    )


def still_true(stored: pa.Schema, unchanged: Collection[str], written: pa.Schema) -> dict[Any, Any]:
    """The notes of a file with the `stored` schema that hold for one with the `written`."""
    metadata = dict(stored.metadata or {}) if set(stored.names) <= set(unchanged) else {}
    metadata.pop(_SPARK_SCHEMA, None)
    if spark_schema := _spark_schema(stored, unchanged, written):
        metadata[_SPARK_SCHEMA] = spark_schema
    if unchanged and (notes := _pandas_notes(stored)):
        described = {*stored.names} & {*unchanged}
        columns = [c for c in notes["columns"] if c.get("field_name", c["name"]) in described]
        names = [
            each["name"] if isinstance(each, dict) else each for each in notes["index_columns"]
        ]
        indexes = [name for name in names if name in unchanged]
        numbers = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
        columns += [{"name": n, "field_name": n, **numbers} for n in indexes if n not in described]
        if set(written.names) - described - set(indexes):  # The labels may no longer be numbers.
            notes["column_indexes"] = []
        metadata[b"pandas"] = json.dumps({**notes, "columns": columns, "index_columns": indexes})
    return metadata
