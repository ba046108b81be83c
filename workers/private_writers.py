"""The driver's writers that keep their state in memory, so that a task's writes would be lost."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable
from typing import Any

from localmr.errors import JobError

# For each class, what changes when something is written that only its own process could finish.
_PROGRESS: dict[tuple[str, str], Callable[[Any], object]] = {
    ("pyarrow.parquet", "ParquetWriter"): lambda writer: writer.file_handle.tell(),
    ("pyarrow", "NativeFile"): lambda file: file.writable() and file.tell(),
    ("sqlite3", "Connection"): lambda database: database.in_transaction and database.total_changes,
    ("tempfile", "SpooledTemporaryFile"): lambda file: len(file._file.getvalue()),
}


def _probes() -> dict[type, Callable[[Any], object]]:
    return {
        getattr(sys.modules[module], name): probe
        for (module, name), probe in _PROGRESS.items()
        if module in sys.modules
    }


def writer_types() -> tuple[type, ...]:
    return tuple(_probes())


def _progress(writer: Any) -> object:
    with contextlib.suppress(Exception):  # It may be closed, or belong to another thread.
        return next(probe for cls, probe in _probes().items() if isinstance(writer, cls))(writer)
    return None


class PrivateWriters:
    def __init__(self, objects: Iterable[Any]) -> None:
        self._writers = [one for one in objects if issubclass(type(one), writer_types())]
        self._at_start: list[object] = []

    def enter(self) -> None:
        self._at_start = list(map(_progress, self._writers))

    def refuse_if_written(self) -> None:
        for writer, at_start in zip(self._writers, self._at_start, strict=True):
            if (now := _progress(writer)) and now != at_start:
                raise JobError(
                    f"the job wrote to a {type(writer).__name__} that the driver opened. Tasks run "
                    "in processes of their own, so that would be lost. Yield the data instead, "
                    "or open one for each task in setup() and close it in cleanup()."
                )
