"""Namedtuple classes that are made while a task runs, as `DataFrame.itertuples` makes one a call.

No other process has such a class, but its name and its fields are enough to make it again.
"""

from __future__ import annotations

import functools
from collections import namedtuple
from typing import NamedTuple

from localmr.columns.class_tokens import ClassToken, class_token


class _Model(NamedTuple):
    """Has what every named tuple has."""


# Pickling an instance adds `__slotnames__` to its class.
_USUAL_MEMBERS = {*vars(_Model), "__annotations__", "__annotate_func__", "__slotnames__"}


def is_bare_named_tuple(cls: type) -> bool:
    """Does it have fields, and no methods or constants of its own?"""
    if cls.__bases__ != (tuple,) or not hasattr(cls, "_fields"):
        return False
    return set(vars(cls)) <= {*cls._fields, *_USUAL_MEMBERS}


@functools.lru_cache(maxsize=256)
def _made_again(module: str, qualname: str, fields: tuple[str, ...]) -> type:
    cls = namedtuple(qualname.rpartition(".")[2], fields, rename=True, module=module)  # type: ignore[misc]
    cls.__qualname__ = qualname
    return cls


@functools.lru_cache(maxsize=256)
def find_named_tuple(token: ClassToken, fields: tuple[str, ...]) -> type:
    """The very class if this process has it, or else one like it."""
    module, qualname, _ = token
    alike = [
        cls
        for cls in tuple.__subclasses__()
        if cls.__qualname__ == qualname
        and cls.__module__ == module
        and getattr(cls, "_fields", None) == fields
    ]
    found = [cls for cls in alike if class_token(cls) == token] or alike
    return found[0] if len(found) == 1 else _made_again(module, qualname, fields)
