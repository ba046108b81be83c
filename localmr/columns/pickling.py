"""Pickles for values that have no typed column, including instances of local classes."""

from __future__ import annotations

import io
import pickle
from typing import Any

from localmr.columns.class_tokens import adopted, class_token, find_class
from localmr.columns.named_tuples import find_named_tuple, is_bare_named_tuple
from localmr.errors import RecordError, brief


class _LocalClassPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value.__module__ != "builtins":
            token = class_token(value)
            if token[2] and is_bare_named_tuple(value):
                return find_named_tuple, (token, value._fields)  # type: ignore[attr-defined]
            if token[2] or token in adopted:
                return find_class, token
        return NotImplemented


def freeze(value: object) -> bytes:
    """Capture the value as it is now."""
    try:
        if not adopted:
            try:
                return pickle.dumps(value, 5)
            except (pickle.PicklingError, AttributeError):
                pass
        stream = io.BytesIO()
        _LocalClassPickler(stream, 5).dump(value)
        return stream.getvalue()
    except RecursionError:
        raise RecordError("produced a value that is nested too deeply to store") from None
    except Exception as error:
        raise RecordError(f"produced {brief(value)}, which cannot be stored: {error}") from None
