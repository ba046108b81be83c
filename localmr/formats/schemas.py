"""The types that users give for columns."""

from __future__ import annotations

from typing import Any

import pyarrow as pa


def parse_schema(value: Any) -> pa.Schema:
    if isinstance(value, str):
        value = [entry.strip().rsplit(":", 1) for entry in value.split(",")]
    return value if isinstance(value, pa.Schema) else pa.schema(dict(value))
