"""Opens the driver's files again in a process on the same machine, without changing them."""

from __future__ import annotations

import builtins
import csv
import functools
import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from localmr.workers.reach import is_users_file

_open = io.open
_DESTRUCTIVE = frozenset(
    {"os.remove", "os.rename", "os.truncate", "shutil.rmtree", "shutil.copyfile", "sqlite3.connect"}
    | {"os.system", "subprocess.Popen"}
)
_CSV_WRITER = type(csv.writer(io.StringIO()))
_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)


def _raw(file: Any) -> Any:
    binary = getattr(file, "buffer", file)
    return getattr(binary, "raw", binary)


def _open_muted(path: Any, mode: str, *arguments: Any, **keywords: Any) -> Any:
    """Its writes go nowhere until a worker takes it over."""

    def opener(path: Any, flags: int) -> int:
        return os.open(path, flags & ~(os.O_TRUNC | os.O_EXCL))

    file = _open(path, mode, *arguments, **keywords, opener=opener)  # type: ignore[call-overload]
    _raw(file).write = len
    return file


class UnrepeatableImport(BaseException):
    """No Exception, which the module might catch and then go on without what it needed."""


def _refuse_destruction(event: str, arguments: Any) -> None:
    if event in _DESTRUCTIVE and builtins.open is not _open:
        frame: Any = sys._getframe(1)
        while frame.f_globals.get("__name__", "").partition(".")[0] in sys.stdlib_module_names:
            frame = frame.f_back
        is_importing = sys._getframe(1).f_code.co_filename.startswith("<frozen importlib")
        if is_users_file(frame.f_code.co_filename) and not is_importing:
            raise UnrepeatableImport(
                f"to import {frame.f_code.co_filename} again would run {event}"
            )


@functools.cache
def _watch_for_destruction() -> None:
    sys.addaudithook(_refuse_destruction)


@contextmanager
def keeping_files() -> Iterator[None]:
    """While a module's top level runs a second time: it has written its files already."""

    def careful(file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
        named = not isinstance(file, int) and "opener" not in keywords
        exists = named and set(mode) & set("wax") and os.path.isfile(file)
        return (_open_muted if exists else _open)(file, mode, *arguments, **keywords)

    _watch_for_destruction()
    before = builtins.open
    builtins.open = io.open = careful
    try:
        yield
    finally:
        builtins.open = io.open = before


def _reopened(path: str, mode: str, text: dict[str, Any], position: int | None) -> Any:
    if position is None:
        with _open(os.devnull) as closed:
            return closed
    file = _open_muted(path, mode, **text)
    file.seek(position)
    return file


def _csv_writer(file: Any, dialect: dict[str, Any]) -> Any:
    return csv.writer(file, **dialect)


def reduce_file(file: Any) -> Any:
    if type(file) is _CSV_WRITER:  # It holds only its file's `write` method.
        write = next(held for held in gc.get_referents(file) if hasattr(held, "__self__"))
        names = (name for name in dir(file.dialect) if not name.startswith("_"))
        return _csv_writer, (write.__self__, {name: getattr(file.dialect, name) for name in names})
    if type(file) not in _FILES or type(raw := _raw(file)) is not io.FileIO:
        return NotImplemented
    if file.closed:
        return _reopened, ("", "", {}, None)
    if isinstance(raw.name, int) or not os.path.isfile(raw.name):
        raise TypeError(f"the open file {raw.name} has no path")
    if not os.path.samestat(os.stat(raw.name), os.fstat(raw.fileno())):
        raise TypeError(f"the open file {raw.name} has moved")
    mode = raw.mode
    text: dict[str, Any] = {}
    if type(file) is io.TextIOWrapper:
        mode = mode.replace("b", "")
        text = {"encoding": file.encoding, "errors": file.errors}
        text["buffering"] = 1 if file.line_buffering else -1
        # The `newline` that it was opened with is no attribute, but it is among what it holds.
        held = [one for one in gc.get_referents(file) if type(one) is str]
        text["newline"] = next((one for one in held[1:2] if one in ("", "\n", "\r", "\r\n")), None)
    return _reopened, (os.path.abspath(raw.name), mode, text, file.tell())
