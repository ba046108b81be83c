"""Finds objects of given types that a job can get at, in time that does not grow with its data."""

from __future__ import annotations

import contextlib
import functools
import gc
import logging
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from localmr import errors

_CONTAINERS = (list, tuple, set, frozenset, dict, deque)
_ITEMS_LOOKED_AT = 1024
_VISITS_IN_CONTAINERS = 20_000
_OURS = [os.path.dirname(file) for file in (__file__, errors.__file__, os.__file__)]
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


def is_users_file(file: str) -> bool:
    """As opposed to Python's, localmr's, or an installed package's."""
    installed = not _PACKAGE_FOLDERS.isdisjoint(file.split(os.sep))
    return not installed and not file.startswith(("<frozen", *(home + os.sep for home in _OURS)))


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if type(constant) is CodeType)
    return set(code.co_names).union(*inner)


def _globals_named_by(function: FunctionType) -> Iterator[Any]:
    names = sorted(_names_in(function.__code__))
    if "globals" in names or "eval" in names:
        yield from list(function.__globals__.values())
    spaces: list[Any] = [function.__globals__, sys.modules]
    modules = set()
    for space in spaces:
        for value in map(space.get, names):
            if type(value) is ModuleType and value not in modules:
                modules.add(value)
                spaces.append(vars(value))
            yield value


def _package(definition: Any) -> str:
    return str(getattr(definition, "__module__", "")).partition(".")[0]


def _attributes(value: Any, packages: set[str]) -> Iterable[Any]:
    """What it holds under a name. Of installed code, only that of `packages` is followed."""
    kind = type(value)
    if kind is FunctionType:
        own = _package(value) in packages or is_users_file(value.__code__.co_filename)
        defaults = *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()
        named = _globals_named_by(value) if own else ()
        return (*defaults, *(value.__closure__ or ()), *vars(value).values(), *named)
    if kind is ModuleType:
        file = vars(value).get("__file__")
        return list(vars(value).values()) if file and is_users_file(file) else ()
    if issubclass(kind, type):
        ours = _package(value) in ("localmr", "builtins", "pathlib", "typing")
        return () if ours else (*vars(value).values(), *value.__bases__)
    if kind is functools.partial:
        return (value.func, *value.args, *value.keywords.values())
    if issubclass(kind, logging.Logger):  # Its records go to the driver.
        return ()
    is_container = issubclass(kind, _CONTAINERS)
    held = [kind] if is_container else gc.get_referents(value)
    if kind is not CellType and kind.__dictoffset__:
        with contextlib.suppress(Exception):
            held += object.__getattribute__(value, "__dict__").values()
    return held


def _items(value: Any) -> list[Any]:
    for kind in _CONTAINERS:
        if issubclass(type(value), kind):
            items = dict.values(value) if kind is dict else kind.__iter__(value)
            return list(filter(gc.is_tracked, islice(items, _ITEMS_LOOKED_AT)))
    return []


class Reached(NamedTuple):
    named: list[Any]
    """Globals, closures' variables, attributes and default arguments, however deep."""
    contained: list[Any]
    """Those that only a list, a dict or the like leads to. Of large ones, just the start."""
    packages: set[str]
    """The installed ones whose modules, functions or objects were met on the way."""


def reach(roots: Sequence[Any], types: tuple[type, ...]) -> Reached:
    packages = set(map(_package, roots)) - {"localmr", *sys.stdlib_module_names}
    found, seen = Reached([], [], set()), {}
    named, contained, visits = deque(roots), deque[Any](), 0
    while named or (contained and visits < _VISITS_IN_CONTAINERS):
        queue, results = (named, found.named) if named else (contained, found.contained)
        value = queue.popleft()
        visits += queue is contained
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if issubclass(type(value), types):
            results.append(value)
        queue.extend(filter(gc.is_tracked, _attributes(value, packages)))
        for item in _items(value) if len(contained) < _VISITS_IN_CONTAINERS else ():
            is_part_of_job = type(item) is FunctionType or _package(type(item)) == "localmr"
            (named if is_part_of_job else contained).append(item)
    for name in set(map(_home, seen.values())) - {"localmr", *sys.stdlib_module_names}:
        module = sys.modules.get(name)
        file = getattr(module, "__file__", None) or "".join(getattr(module, "__path__", ()))
        if file and not is_users_file(file):
            found.packages.add(name)
    return found


def _home(value: Any) -> str:
    if type(value) is ModuleType:
        return value.__name__.partition(".")[0]
    return _package(value if issubclass(type(value), type | FunctionType) else type(value))
