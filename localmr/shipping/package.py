"""Packs a job, so that another process finds as near as can be what a forked worker would."""

from __future__ import annotations

import contextlib
import decimal
import enum
import io
import linecache
import os
import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from localmr.columns.class_tokens import adopted_classes, class_token
from localmr.keys.natural import register_comparator, registered_comparators
from localmr.plan import context
from localmr.shipping.module_state import ModuleImage, Restorer, state_of
from localmr.shipping.pickler import (
    JobPickler,
    JobUnpickler,
    Reduce,
    dumps,
    scripts,
    scripts_by_value,
)

_NAMED_ANYWAY = (type, ModuleType, FunctionType, BuiltinFunctionType, enum.Enum)


def _homes(modules: Iterable[ModuleType]) -> dict[int, tuple[str, str]]:
    return {
        id(value): (module.__name__, name)
        for module in modules
        for name, value in vars(module).items()
        if not name.startswith("__") and not isinstance(value, _NAMED_ANYWAY)
    }


def _sources(definitions: Iterable[Any]) -> dict[str, list[str]]:
    """Of the script, or a notebook's cells: for tracebacks, and to inline their functions."""
    files = {one.__code__.co_filename for one in definitions if isinstance(one, FunctionType)}
    return {file: linecache.getlines(file) for file in files}


class Packer:
    """The receiver imports the user's modules, which then take on the driver's globals."""

    def __init__(self, modules: Mapping[ModuleType, str], reduce: Reduce | None = None) -> None:
        """`modules` are the user's, each with its file's path for the receiver."""
        running = scripts()
        modules = {one: file for one, file in modules.items() if one.__name__ not in running}
        self._names = frozenset(module.__name__ for module in modules)
        self._homes, self._reduce = _homes(modules), reduce
        self.dumps = partial(dumps, self._names, reduce)
        self._images = {
            module.__name__: ModuleImage(file, state_of(module, self.dumps))
            for module, file in modules.items()
        }
        self.by_value: list[Any] = []
        """Of every stage so far, since a stage may read objects of classes that it never names."""
        self.imports: set[str] = set()
        """The modules that the latest package names."""

    @scripts_by_value()
    def pack(self, content: Any, path: Iterable[str] = ()) -> bytes:
        """`path` goes before the receiver's import path. Raises whatever pickling does."""
        body = io.BytesIO()
        pickler = JobPickler(body, self._names, self._homes, self._reduce)
        pickler.dump((content, registered_comparators(), decimal.getcontext(), self.by_value))
        self.by_value = list(pickler.by_value)
        classes = {class_token(cls): cls for cls in self.by_value if isinstance(cls, type)}
        script_globals = vars(sys.modules["__main__"]).items()
        sent = set(map(id, self.by_value))
        pickler.dump((classes, {name: one for name, one in script_globals if id(one) in sent}))
        self.imports = pickler.imports - scripts()
        restorer = Restorer(self._images, self.dumps, same_machine=self._reduce is not None)
        head = list(path), os.getcwd(), _sources(self.by_value), restorer, context.stage_seed.get()
        return pickle.dumps(head) + body.getvalue()


def _forget_modules(folders: list[str], names: Iterable[str]) -> None:
    inside = tuple(os.path.join(folder, "") for folder in folders)
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if name in names or (file and file.startswith(inside)):
            del sys.modules[name]
    for folder in folders:
        sys.path_importer_cache.pop(folder, None)


def _forget_comparators() -> None:
    for key_type in registered_comparators():
        register_comparator(key_type, None)


@contextlib.contextmanager
def unpacked(data: bytes) -> Iterator[Any]:
    """Spark reuses its Python workers, so nothing of the job stays behind."""
    stream = io.BytesIO(data)
    path, directory, sources, restorer, seed = pickle.load(stream)
    with contextlib.ExitStack() as undo:
        undo.enter_context(context.seeded(seed))
        undo.callback(setattr, sys, "path", sys.path)
        sys.path = [*path, *sys.path]
        sys.meta_path.insert(0, restorer)
        undo.callback(sys.meta_path.remove, restorer)
        undo.callback(_forget_modules, path, restorer.images)
        if os.path.isdir(directory):
            undo.enter_context(contextlib.chdir(directory))
        undo.callback(linecache.clearcache)
        linecache.cache.update({file: (0, None, lines, file) for file, lines in sources.items()})
        unpickler = JobUnpickler(stream)
        content, comparators, arithmetic, _ = unpickler.load()
        undo.enter_context(decimal.localcontext(arithmetic))
        classes, functions = unpickler.load()
        undo.enter_context(adopted_classes(classes))
        # Values that hold one of the script's functions are pickled by its name.
        undo.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
        sys.modules["__main__"] = ModuleType("__main__")
        vars(sys.modules["__main__"]).update(functions)
        undo.callback(_forget_comparators)
        for key_type, comparator in comparators.items():
            register_comparator(key_type, comparator)
        del data, stream, unpickler
        yield content
