"""Gives a module that another process imports the globals that it has in the driver.

Only what differs from the fresh import is replaced, so that the rest keeps its identity.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import io
import pickle
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from localmr.shipping.files import keeping_files

Dump = Callable[[Any], bytes]
State = dict[tuple[str, ...], bytes | str]
"""By attribute path: a pickle, or a description of a value that has none."""


class ModuleImage(NamedTuple):
    file: str
    state: State


def _attributes(module: ModuleType) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Its globals, and the data of its classes."""
    for name, value in list(vars(module).items()):
        if name.startswith(("__", "@")) or isinstance(value, ModuleType):
            continue
        yield (name,), value
        if isinstance(value, type) and value.__module__ == module.__name__:
            for inner, member in () if issubclass(value, enum.Enum) else vars(value).items():
                if not inner.startswith(("__", "_abc_")) and not hasattr(member, "__get__"):
                    yield (name, inner), member


class _OutlinePickler(pickle.Pickler):
    """Writes only the type of what has no pickle, such as a lock, and all the data around it."""

    def reducer_override(self, value: Any) -> Any:
        if value is str:
            return NotImplemented
        if isinstance(value, io.IOBase):
            return str, ("a file",)
        if isinstance(value, type | FunctionType):
            return str, (value.__qualname__,)
        try:
            reduction = value.__reduce_ex__(4)
        except Exception:
            return str, (type(value).__qualname__,)
        return str, (value.__class__.__qualname__,), _parts(reduction)


def _parts(reduction: Any) -> Any:
    return [list(part) if isinstance(part, Iterator) else part for part in reduction[1:]]


def _description(value: Any) -> str:
    """Its type's name, and a checksum that shows whether it is still as the import made it."""
    outline = io.BytesIO()
    with contextlib.suppress(Exception):
        _OutlinePickler(outline, 4).dump(value)
    return f"{type(value).__qualname__} {zlib.crc32(outline.getvalue())}"


def state_of(module: ModuleType, dump: Dump) -> State:
    state: State = {}
    for path, value in _attributes(module):
        try:
            state[path] = dump(value)
        except Exception:
            state[path] = _description(value)
    return state


def _replace(owner: Any, name: str, value: Any) -> None:
    fresh = vars(owner).get(name)
    # A container is refilled, since default arguments and other modules may hold it too.
    if type(fresh) is type(value) and type(value) in (dict, set, list) and fresh is not value:
        fresh.clear()
        (fresh.extend if type(value) is list else fresh.update)(value)
    else:
        setattr(owner, name, value)


def _restore(module: ModuleType, wanted: State, dump: Dump, exactly: bool) -> None:
    fresh = state_of(module, dump)
    for path, stored in wanted.items():
        if stored != fresh.get(path):
            owner = functools.reduce(getattr, path[:-1], module)
            if isinstance(stored, bytes):
                _replace(owner, path[-1], pickle.loads(stored))
            elif exactly:
                name = ".".join((module.__name__, *path))
                raise pickle.PicklingError(f"{name} has changed since import, and has no pickle")
            elif path in fresh and stored.split()[0] != fresh[path].split()[0]:
                # Better missing than stale.
                delattr(owner, path[-1])


@dataclass(eq=False)
class Restorer:
    """An import finder for the modules of which it has an image."""

    images: Mapping[str, ModuleImage]
    dump: Dump
    same_machine: bool

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.images:
            return None
        (file, state), dump, local = self.images[name], self.dump, self.same_machine
        care = keeping_files if local else contextlib.nullcontext

        class Loader(SourceFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                with care():
                    super().exec_module(module)
                _restore(module, state, dump, exactly=local)

        return spec_from_file_location(name, file, loader=Loader(name, file))
