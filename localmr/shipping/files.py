"""Opens the driver's files again in a process on the same machine, without changing them."""

from __future__ import annotations

import builtins
import gc
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_open = io.open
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


@contextmanager
def keeping_files() -> Iterator[None]:
    """While a module's top level runs a second time: it has written its files already."""

    def careful(file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
        named = not isinstance(file, int) and "opener" not in keywords
        exists = named and set(mode) & set("wax") and os.path.isfile(file)
        return (_open_muted if exists else _open)(file, mode, *arguments, **keywords)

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


def reduce_file(file: Any) -> Any:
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
