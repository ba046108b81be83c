"""Pickles for values that have no typed column, including instances of local classes."""

from __future__ import annotations

import functools
import io
import pickle
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from localmr.errors import JobError, RecordError, brief

ClassToken = tuple[str, str, int]
_adopted: dict[ClassToken, type] = {}
_adopted_tokens: dict[type, ClassToken] = {}
unnamed_classes: weakref.WeakSet[type] = weakref.WeakSet()
"""Those that have been given a token with an address."""


@contextmanager
def adopted_classes(classes: Mapping[ClassToken, type]) -> Iterator[None]:
    """Let copies of the driver's classes, on another machine, go by the driver's tokens."""
    _adopted.update(classes)
    _adopted_tokens.update({cls: token for token, cls in classes.items()})
    try:
        yield
    finally:
        _adopted.clear()
        _adopted_tokens.clear()


def _imported(module: str, qualname: str) -> Any:
    found: Any = sys.modules.get(module)
    for name in qualname.split("."):
        found = getattr(found, name, None)
    return found


def class_token(cls: type) -> ClassToken:
    """Name a class to the job's other processes.

    A class that its name does not lead to was defined in a function, or again in a notebook.
    Forked processes all hold it at one address, which tells it from its namesakes.
    """
    if cls in _adopted_tokens:
        return _adopted_tokens[cls]
    address = 0 if _imported(cls.__module__, cls.__qualname__) is cls else id(cls)
    if address:
        unnamed_classes.add(cls)
    return cls.__module__, cls.__qualname__, address


@functools.lru_cache(maxsize=256)
def _find_local_class(module: str, qualname: str, address: int) -> type:
    namesakes = {}
    pending: list[type] = [object]
    while pending:
        cls = pending.pop()
        pending += type.__subclasses__(cls)
        if cls.__qualname__ == qualname and cls.__module__ == module:
            namesakes[id(cls)] = cls
    if address in namesakes:
        return namesakes[address]
    if len(namesakes) == 1:
        return namesakes.popitem()[1]
    raise JobError(
        f"the class {qualname} was made while a task ran, so other tasks cannot read its "
        "instances; define it outside the mapper and the reducer"
    )


def find_class(module: str, qualname: str, address: int) -> type:
    if (module, qualname, address) in _adopted:
        return _adopted[module, qualname, address]
    if not address and module not in sys.modules:
        __import__(module)
    found = None if address else _imported(module, qualname)
    return found if isinstance(found, type) else _find_local_class(module, qualname, address)


class _LocalClassPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value.__module__ != "builtins":
            token = class_token(value)
            if token[2] or token in _adopted:
                return find_class, token
        return NotImplemented


def freeze(value: object) -> bytes:
    """Capture the value as it is now."""
    try:
        if not _adopted:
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
