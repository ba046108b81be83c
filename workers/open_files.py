"""The files that the driver has open, whose buffers and offsets a worker must not share.

A task reads at an offset of its own. What it writes is set aside, and the driver adds it to the
file once the stage has succeeded, so each line arrives once and in the order of the tasks.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import io
import os
import shutil
import stat
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from localmr.errors import JobError

_DEPTHS: dict[type, int] = {
    io.TextIOWrapper: 0,
    io.BufferedReader: 2,
    io.BufferedWriter: 2,
    io.BufferedRandom: 2,
    io.FileIO: 3,
}
_COMPRESSED = {"gzip": "GzipFile", "bz2": "BZ2File", "lzma": "LZMAFile"}


def file_types() -> tuple[type, ...]:
    loaded = (getattr(sys.modules.get(module), name, None) for module, name in _COMPRESSED.items())
    return (*_DEPTHS, *filter(None, loaded))


def _depth(layer: Any) -> int:
    """Text lies on compression, that on a buffer, and that on the raw file."""
    return _DEPTHS.get(type(layer), 1)


def _state(layer: Any) -> object:
    """Changes when the layer is used. Asking the layer itself would take its lock, which another
    of the driver's threads may have held at the fork; and after next(), text refuses to tell()."""
    if type(layer) not in _DEPTHS:
        return layer.closed or layer.tell()
    return ctypes.string_at(id(layer), type(layer).__basicsize__)[object.__basicsize__ :]


class OpenFile:
    """One descriptor, with the objects that are stacked on it."""

    def __init__(self, layers: list[Any]) -> None:
        self._layers = sorted(layers, key=_depth)
        self._top, self._raw = self._layers[0], self._layers[-1]
        self._compressed = any(type(layer) not in _DEPTHS for layer in layers)
        self._writable, self._readable = self._raw.writable(), self._raw.readable()
        status = os.fstat(self._raw.fileno())
        self._regular = stat.S_ISREG(status.st_mode)
        self.key = f"{status.st_dev}-{status.st_ino}"
        self.name = str(self._raw.name)
        self._sought = self._written = False
        self._start: list[object] = []

    @property
    def _is_direct(self) -> bool:
        """A pipe's reader is waiting, and a log that is added to by the line is safe as it is."""
        return not self._regular or (
            "a" in self._raw.mode and getattr(self._top, "line_buffering", False)
        )

    def flush(self) -> None:
        """In the driver. Another thread may be stuck in a write to a pipe."""
        if self._regular or threading.active_count() == 1:
            self._flush()

    def _flush(self) -> None:
        if self._writable and not self._compressed:
            with contextlib.suppress(OSError, ValueError):
                self._top.flush()

    def _states(self) -> list[object]:
        states = list(map(_state, self._layers))
        if not self._is_direct and not self._writable and not self._raw.closed:
            states.append(self._raw.tell())
        return states

    def _take_own_offset(self) -> None:
        descriptor = self._raw.fileno()
        path = f"/proc/self/fd/{descriptor}" if sys.platform == "linux" else self.name
        with contextlib.suppress(OSError):
            own = os.open(path, fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE)
            os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
            os.dup2(own, descriptor, inheritable=False)
            os.close(own)

    def _noting(self, seek: Callable[..., int]) -> Callable[..., int]:
        def noted(*arguments: Any, **keywords: Any) -> int:
            self._sought = True
            return seek(*arguments, **keywords)

        return noted

    def detach(self, aside: Path) -> None:
        """In a worker. The layers look each other's methods up by name, so all writes come here."""

        def set_aside(data: Any) -> int:
            self._written = True
            aside.mkdir(parents=True, exist_ok=True)
            with open(aside / self.key, "ab") as file:
                return file.write(data)

        if self._is_direct:
            vars(self._raw).pop("write", None)  # A file that was opened again came muted.
        elif not self._raw.closed:
            if self._readable:
                self._take_own_offset()
            if self._writable:
                self._raw.write = set_aside
            for layer in self._layers[:-1] or self._layers:
                layer.seek = self._noting(layer.seek)
        self._states()  # Which may itself move a compressed file's layers.
        self._start, self._sought = self._states(), False

    def finish(self) -> bool:
        """Did the task read on from where the driver was, and leave the rest for others?"""
        sought = self._sought
        if self._states() == self._start and not self._written:
            return False
        if not self._writable:
            return not (self._is_direct or sought or self._raw.closed) and bool(self._top.read(1))
        self._flush()
        if self._compressed or (self._written and sought):
            raise JobError(
                f"the job wrote to {self.name}, which the driver opened. Tasks run in processes "
                "of their own, and can only add to such a file, if it is not compressed. Yield "
                "the data instead, or open a file for each task in setup()."
            )
        return False

    def add(self, aside: Path) -> None:
        """In the driver: what one attempt wrote."""
        if not self._writable or not (aside / self.key).exists():
            return
        mark = b""
        if type(self._top) is io.TextIOWrapper:
            mark = "".encode(self._top.encoding)  # A byte order mark belongs only at the start.
            self._top.write("")
        self._top.flush()
        with open(aside / self.key, "rb") as written:
            if written.read(len(mark)) != mark:
                written.seek(0)
            shutil.copyfileobj(written, getattr(self._top, "buffer", self._top))
        self._top.flush()
        (aside / self.key).unlink()


def open_files(objects: Iterable[Any]) -> list[OpenFile]:
    by_descriptor: dict[int, list[Any]] = {}
    for layer in objects:
        with contextlib.suppress(OSError, ValueError, AttributeError):
            os.fstat(layer.fileno())
            by_descriptor.setdefault(layer.fileno(), []).append(layer)
    return [
        OpenFile(layers)
        for descriptor, layers in sorted(by_descriptor.items())
        if descriptor > 2 and io.FileIO in map(type, layers)
    ]
