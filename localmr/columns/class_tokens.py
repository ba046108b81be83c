"""Names a class to the job's other processes, even one that was defined inside a function."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from localmr.errors import JobError

ClassToken = tuple[str, str, int]
adopted: dict[ClassToken, type] = {}
_tokens_of_adopted: dict[type, ClassToken] = {}
unnamed_classes: weakref.WeakSet[type] = weakref.WeakSet()
"""Those that have been given a token with an address."""


@contextmanager
def adopted_classes(classes: Mapping[ClassToken, type]) -> Iterator[None]:
    """Let copies of the driver's classes, on another machine, go by the driver's tokens."""
    adopted.update(classes)
    _tokens_of_adopted.update({cls: token for token, cls in classes.items()})
    try:
        yield
    finally:
        adopted.clear()
        _tokens_of_adopted.clear()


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
    if cls in _tokens_of_adopted:
        return _tokens_of_adopted[cls]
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
    if (module, qualname, address) in adopted:
        return adopted[module, qualname, address]
    if not address and module not in sys.modules:
        __import__(module)
    found = None if address else _imported(module, qualname)
    return found if isinstance(found, type) else _find_local_class(module, qualname, address)
