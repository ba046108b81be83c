"""A stage as a file, for workers on this machine that are no forks of the driver."""

from __future__ import annotations

import copy
import csv
import dataclasses
import locale
import os
import pickle
import sys
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import psutil
import pyarrow as pa

from localmr.columns.class_tokens import unnamed_classes
from localmr.errors import JobError
from localmr.formats.objects import RowFileSource, SequenceSource
from localmr.functions.compile.definitions import nested_code
from localmr.shipping.files import reduce_file
from localmr.shipping.items import StoredItems, StoredTable
from localmr.shipping.package import Packer, unpacked
from localmr.workers.logs import LogSettings
from localmr.workers.reach import is_users_file
from localmr.workers.stage import Stage


def _own_modules() -> dict[ModuleType, str]:
    """The user's, as opposed to installed ones."""
    return {
        module: file
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and (file := vars(module).get("__file__") or "").endswith(".py")
        and module.__name__ == name
        and name.partition(".")[0] not in ("localmr", "__main__")
        and is_users_file(file)
        and os.path.isfile(file)
    }


def _is_edited(module: ModuleType, file: str) -> bool:
    """Does its file no longer hold the functions that the driver runs?"""
    # A second early, since the system rounds a process's start.
    if os.path.getmtime(file) < psutil.Process().create_time() - 1:
        return False
    classes = [vars(value) for value in vars(module).values() if isinstance(value, type)]
    values = [value for space in (vars(module), *classes) for value in space.values()]
    running = {value.__code__ for value in values if type(value) is FunctionType}
    with warnings.catch_warnings(action="ignore"):
        written = set(
            nested_code(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True))
        )
    return any(code.co_filename == file and code not in written for code in running)


class Settings(NamedTuple):
    """What a program sets for its whole process, and a fork would have kept."""

    path: list[str]
    arguments: list[str]
    environment: dict[str, str]
    locale: str
    recursion_limit: int
    digits_limit: int
    field_size_limit: int
    float_errors: Any
    warning_filters: list[Any]
    logs: LogSettings

    @classmethod
    def current(cls) -> Settings:
        filters = [one for one in warnings.filters if one[2].__module__ == "builtins"]
        limits = sys.getrecursionlimit(), sys.get_int_max_str_digits(), csv.field_size_limit()
        process = sys.path, sys.argv, dict(os.environ), locale.setlocale(locale.LC_ALL)
        return cls(*process, *limits, np.geterr(), filters, LogSettings.current())

    def apply(self) -> None:
        sys.path[:], sys.argv[:] = self.path, self.arguments
        os.environ.clear()
        os.environ.update(self.environment)
        locale.setlocale(locale.LC_ALL, self.locale)
        sys.setrecursionlimit(self.recursion_limit)
        sys.set_int_max_str_digits(self.digits_limit)
        csv.field_size_limit(self.field_size_limit)
        np.seterr(**self.float_errors)
        warnings.resetwarnings()
        warnings.filters[:] = self.warning_filters  # type: ignore[index]
        self.logs.apply()


class StagePackage(NamedTuple):
    settings: Settings
    libraries: list[str]
    """Installed modules that the job is known to need."""
    job: Path

    def load(self, resources: ExitStack) -> Stage:
        stage: Stage = resources.enter_context(unpacked(self.job.read_bytes()))
        self.settings.logs.apply()  # Again, since the job's modules have set theirs up anew.
        return stage


def _with_stored_inputs(stage: Stage, folder: Path) -> Stage:
    cuts: dict[SequenceSource, list[int]] = {}
    for piece in (piece for split in stage.splits for piece in split):
        if isinstance(piece.source, SequenceSource) and type(piece.source._items) is not range:
            cuts.setdefault(piece.source, []).append(piece.start)
    stored: dict[Any, Any] = {source: copy.copy(source) for source in cuts}
    for number, (source, starts) in enumerate(cuts.items()):
        items, path = source._items, folder / f"input-{number}"
        is_table = isinstance(items, pa.Table)
        stored[source]._items = (
            StoredTable(items, path) if is_table else StoredItems(items, starts, path)
        )
    splits = [
        [piece._replace(source=stored.get(piece.source, piece.source)) for piece in split]
        for split in stage.splits
    ]
    return dataclasses.replace(stage, splits=splits)


class StagePacker:
    def __init__(self) -> None:
        self._sent: list[Any] = []

    def pack(self, stage: Stage, folder: Path) -> StagePackage:
        """Raises whatever pickling does."""
        folder.mkdir()
        own = _own_modules()
        packer = Packer(own, reduce_file)  # Anew for each stage, which may move a generator on.
        packer.by_value = self._sent
        if any(isinstance(p.source, RowFileSource) for split in stage.splits for p in split):
            # Rows on disk may be of classes that the job never names.
            script = [v for v in vars(sys.modules["__main__"]).values() if isinstance(v, type)]
            for cls in (*script, *unnamed_classes):
                with suppress(Exception):
                    packer.dumps(cls)
                    packer.by_value.append(cls)
        (folder / "job").write_bytes(packer.pack(_with_stored_inputs(stage, folder)))
        self._sent = packer.by_value
        used = [module for module in own if module.__name__ in packer.imports]
        for module in used:  # Which grows, by the modules that each of them has imported.
            if _is_edited(module, own[module]):
                raise JobError(f"{own[module]} was edited after its import, and needs reloading")
            for value in vars(module).values():
                is_definition = type(value) is FunctionType or isinstance(value, type)
                home = sys.modules.get(value.__module__) if is_definition else value
                if type(home) is ModuleType and home in own and home not in used:
                    used.append(home)
        named = {v.__name__ for m in used for v in vars(m).values() if type(v) is ModuleType}
        libraries = (packer.imports | named) - {"__main__", *(module.__name__ for module in own)}
        package = StagePackage(Settings.current(), sorted(libraries), folder / "job")
        pickle.dumps(package)
        return package
