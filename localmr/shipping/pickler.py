"""Pickles a job so that each of the user's modules exists just once where it is unpickled."""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import pickle
import re
import sys
import traceback
import types
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import cloudpickle

from localmr.functions.compile.definitions import nested_code

Reduce = Callable[[Any], Any]
"""As `reducer_override`."""
_UNCHANGING = (type(None), bool, int, float, str, bytes, tuple, frozenset)
_CACHE_TYPE = type(functools.cache(len))


def _globals_of(module: str) -> dict[str, Any]:
    return vars(importlib.import_module(module))


def _global(module: str, name: str) -> Any:
    return _globals_of(module)[name]


_OF_EACH_PROCESS = [
    ("random", "_inst"),
    ("numpy.random.mtrand", "_rand"),
    ("os", "environ"),
    *(("sys", name) for name in ("stdout", "stderr", "__stdout__", "__stderr__")),
]
"""Objects of which the receiver has its own."""


class JobUnpickler(pickle.Unpickler):
    def persistent_load(self, home: tuple[str, str]) -> Any:
        return _global(*home)


class _Globals:
    def __init__(self, module: str) -> None:
        self._module = module

    def __reduce__(self) -> Any:
        return _globals_of, (self._module,)


def _code_in(file: str, make: Callable[..., types.CodeType], arguments: Any) -> types.CodeType:
    return make(*arguments).replace(co_filename=file)


def _cached(function: Any, parameters: Mapping[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class JobPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """What `modules` define is named, and what a script or notebook defines goes by value.

    `homes` gives, by id, the module and name of objects that must stay the very same global.
    """

    def __init__(
        self,
        file: io.BytesIO,
        modules: Collection[str],
        homes: Mapping[int, tuple[str, str]] | None = None,
        reduce: Reduce | None = None,
    ) -> None:
        super().__init__(file)
        self._reduce = reduce
        self._of_each_process = {
            id(getattr(sys.modules[module], name)): (module, name)
            for module, name in _OF_EACH_PROCESS
            if module in sys.modules
        }
        self.imports: set[str] = set()
        """The modules that the pickle names."""
        self._modules, self._homes = modules, homes or {}
        self.by_value: list[Any] = []
        """The classes and functions that went so."""

    def persistent_id(self, value: Any) -> tuple[str, str] | None:
        home = None if type(value) in _UNCHANGING else self._homes.get(id(value))
        if home:
            self.imports.add(home[0])
        return home

    def reducer_override(self, value: Any) -> Any:
        if type(value) is types.CodeType:  # With its file's name, which cloudpickle may leave out.
            return _code_in, (value.co_filename, *self.dispatch_table[types.CodeType](value))
        if id(value) in self._of_each_process:
            return _global, self._of_each_process[id(value)]
        if self._reduce and (special := self._reduce(value)) is not NotImplemented:
            return special
        if isinstance(value, types.ModuleType):
            self.imports.add(value.__name__)
        elif isinstance(value, type | types.FunctionType):
            self.imports.add(str(value.__module__))
        if type(value) is functools.cached_property:
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if type(value) is _CACHE_TYPE and not _is_importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        reduction = super().reducer_override(value)
        if reduction is NotImplemented:
            return reduction
        if isinstance(value, type | types.FunctionType):
            self.by_value.append(value)
        module = isinstance(value, types.FunctionType) and value.__globals__.get("__name__")
        if module and module not in self._modules:
            reduction[2][1]["__globals__"].update(self._named_in_strings(value))
        if module not in self._modules:
            return reduction
        # A lambda or closure must use its module's real globals, and not a copy of them.
        make, (code, _, *arguments), (attributes, slots), *rest = reduction
        state = attributes, {**slots, "__globals__": {}}
        return make, (code, _Globals(str(module)), *arguments), state, *rest

    def _named_in_strings(self, function: types.FunctionType) -> Iterator[tuple[str, Any]]:
        """The globals that `eval`, `globals()` or the `@name` of pandas' queries may ask for."""
        codes, space = list(nested_code(function.__code__)), function.__globals__
        texts = " ".join(text for code in codes for text in code.co_consts if type(text) is str)
        names = set(re.findall(r"@(\w+)", texts))
        if any({"eval", "globals"}.intersection(code.co_names) for code in codes):
            names = {name for name in space if not name.startswith("_")}
        for name in sorted(names.intersection(space)):
            with contextlib.suppress(Exception):  # Leave out what has no pickle.
                cloudpickle.dumps(space[name])
                yield name, space[name]


def scripts() -> set[str]:
    """The modules whose top level is running this job, and would again if they were imported."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    running = (frame.f_globals for frame in frames if frame.f_code.co_name == "<module>")
    return {"__main__", *(str(space.get("__name__")) for space in running)}


@contextlib.contextmanager
def scripts_by_value() -> Iterator[None]:
    names = scripts() - {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    with contextlib.ExitStack() as undo:
        for name in names.intersection(sys.modules):
            if name.partition(".")[0] != "localmr":
                cloudpickle.register_pickle_by_value(sys.modules[name])
                undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        yield


def _is_importable(function: Any) -> bool:
    name = function.__module__
    return name not in scripts() and name in sys.modules and "<" not in function.__qualname__


def dumps(modules: Collection[str], reduce: Reduce | None, value: Any) -> bytes:
    stream = io.BytesIO()
    JobPickler(stream, modules, reduce=reduce).dump(value)
    return stream.getvalue()
