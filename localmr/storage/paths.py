"""From the paths, folders and globs that users give to a list of files, in input order."""

from __future__ import annotations

import glob
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from fnmatch import fnmatchcase
from itertools import takewhile
from operator import eq
from pathlib import Path

from localmr.errors import UsageError, brief
from localmr.storage.disk import local_path

STDIN = Path("-")
PathLike = str | os.PathLike[str]
_STDIN_NAMES = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_STDOUT_NAMES = ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")
_OF_THIS_PROCESS = ("/dev/stdin", "/dev/fd/", "/proc/self/")
_MADE_UP_SIZES = (0, os.sysconf("SC_PAGE_SIZE"))
"""What the files of /proc and /sys report, whatever they hold."""


def is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def _files_under(path: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in ancestors:
        for name in sorted(os.listdir(path)):
            if not is_hidden(name):
                yield from _files_under(path / name, ancestors | {real})


def _wildcard_found_hidden(match: Path, pattern: Path) -> bool:
    """A hidden folder, such as Hadoop's _temporary, is entered only if the pattern asks for it."""
    fixed = len(list(takewhile(bool, map(eq, match.parts, pattern.parts))))
    asked = list(filter(is_hidden, pattern.parts[fixed:-1]))
    return is_hidden(match.name) or any(
        is_hidden(name) and not any(fnmatchcase(name, wanted) for wanted in asked)
        for name in match.parts[fixed:-1]
    )


def _matches(pattern: PathLike) -> list[Path]:
    if not isinstance(pattern, str | os.PathLike) or not os.fspath(pattern):
        raise UsageError(f"an input must be a path, not {brief(pattern)}")
    path = local_path(pattern)
    if str(path) in _STDIN_NAMES:
        return [STDIN]
    if os.path.lexists(path):
        return [path]
    found = [Path(name) for name in sorted(glob.glob(str(path), recursive=True))]
    if not found:
        is_glob = glob.escape(str(path)) != str(path)
        raise UsageError(
            f"no input matches {path}" if is_glob else f"the input {path} does not exist"
        )
    found = [match for match in found if not _wildcard_found_hidden(match, path)]
    # `**` matches folders as well as what is in them, which must not be read twice.
    matched = set(found)
    return [match for match in found if matched.isdisjoint(match.parents)]


def as_patterns(given: PathLike | Iterable[PathLike]) -> list[PathLike]:
    is_one = isinstance(given, str | os.PathLike) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)  # type: ignore[list-item, arg-type]


def list_inputs(patterns: PathLike | Iterable[PathLike]) -> list[Path]:
    """Folders are read in name order and in depth, leaving out names that start with _ or ."""
    try:
        files = [
            file
            for pattern in as_patterns(patterns)
            for match in _matches(pattern)
            for file in _files_under(match)
        ]
    except OSError as error:
        raise UsageError(f"cannot read the input {error.filename}: {error.strerror}") from None
    for file in files:
        if file != STDIN and not os.access(file, os.R_OK):
            cause = "permission denied" if file.exists() else "it is a link to nothing"
            raise UsageError(f"cannot read the input {file}: {cause}")
    return files


def output_path(output: PathLike | None) -> Path | None:
    """None for standard output."""
    if output is None:
        return None
    if not isinstance(output, str | os.PathLike) or output == "":
        raise UsageError(f"the output must be a path, not {brief(output)}")
    return None if os.fspath(output) in _STDOUT_NAMES else local_path(output)


def shown_name(file: Path) -> str:
    return "standard input" if file == STDIN else str(file)


def _can_be_split(file: Path) -> bool:
    if file == STDIN or not file.is_file() or str(file).startswith(_OF_THIS_PROCESS):
        return False
    if (size := file.stat().st_size) not in _MADE_UP_SIZES:
        return True
    with open(file, "rb") as stream:
        return len(stream.read(size + 1)) == size


def rereadable(file: Path, spool: Path) -> Path:
    """Splits and retries need a true size and several readings, so a pipe is copied to `spool`."""
    if _can_be_split(file):
        return file
    copy = spool.with_name(spool.name + file.suffix)
    with (
        nullcontext(sys.stdin.buffer) if file == STDIN else open(file, "rb") as stream,
        open(copy, "wb") as target,
    ):
        shutil.copyfileobj(stream, target, 1 << 20)
    return copy
