"""Which files a job wrote. docs/output.md specifies the stored manifest."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import TypeAlias

Manifest: TypeAlias = dict[str, int]
"""The sizes of files, by their names within the output folder. A name may hold slashes."""

METADATA = ".localmr"
SUCCESS = "_SUCCESS"
MANIFEST = f"{METADATA}/manifest.json"
COUNTERS = f"{METADATA}/counters.json"
REPORT = f"{METADATA}/report.html"
_HISTORY = f"{METADATA}/history.jsonl"
_FORMAT_VERSION = 1
_PART = re.compile(r"(part-(?:[mr]-)?)(\d{5})(|\.gz|\.bz2|\.zst|\.deflate|\.parquet)")
_COMPANION = re.compile(r"\.(.+)\.crc|\._(.+)")
"""Hadoop's checksum of a file, or macOS's attributes of one."""


class NotAnOutputError(Exception):
    """Says why a folder is not known to hold only what a job wrote."""


def write_manifest(folder: Path, manifest: Manifest) -> None:
    files = [{"name": name, "bytes": size} for name, size in manifest.items()]
    text = json.dumps({"format": _FORMAT_VERSION, "files": files}, indent=1)
    (folder / MANIFEST).write_text(text + "\n")


def folders_of(names: Collection[str]) -> set[str]:
    """The folders that hold these files, up to the output folder itself, which is `.`."""
    return {str(folder) for name in names for folder in PurePosixPath(name).parents}


def _recorded(folder: Path) -> set[str]:
    try:
        stored = json.loads((folder / MANIFEST).read_bytes())
        if stored["format"] > _FORMAT_VERSION:
            raise NotAnOutputError("a newer localmr wrote it")
        return {str(file["name"]) for file in stored["files"]}
    except (ValueError, TypeError, KeyError, RecursionError):
        raise NotAnOutputError(f"its {MANIFEST} is damaged") from None


def _writer_count(folder: Path) -> float:
    """How many tasks wrote parts, if the history tells."""
    try:
        with open(folder / _HISTORY, "rb") as history:
            events = [json.loads(line) for line in history if b'"stage_started"' in line]
        return int(events[-1]["reduces"] or events[-1]["maps"])
    except (OSError, ValueError, TypeError, LookupError):
        return float("inf")


def _inferred(folder: Path) -> set[str]:
    """For an output without a manifest. One job's parts differ only in their numbers."""
    parts = [part for name in sorted(os.listdir(folder)) if (part := _PART.fullmatch(name))]
    count = _writer_count(folder)
    return {
        part[0]
        for part in parts
        if part.group(1, 3) == parts[0].group(1, 3) and int(part[2]) < count
    }


def job_files(folder: Path, ignored: Collection[str] = ()) -> list[str]:
    """Every file in an output, `_SUCCESS` first. Raises if it holds anything that no job wrote."""
    written = _recorded(folder) if (folder / MANIFEST).is_file() else _inferred(folder)
    written |= {SUCCESS, MANIFEST, COUNTERS, _HISTORY, REPORT}
    folders = folders_of(written)
    known = written | folders

    def is_ours(inside: str, name: str) -> bool:
        if companion := _COMPANION.fullmatch(name):
            return inside + (companion[1] or companion[2]) in known
        return inside + name in written or name == ".DS_Store"

    def files_in(inside: str) -> Iterator[str]:
        for entry in sorted(os.scandir(folder / inside), key=lambda entry: entry.name):
            name = inside + entry.name
            if name in folders and entry.is_dir(follow_symlinks=False):
                yield from files_in(name + "/")
            elif entry.is_file(follow_symlinks=False) and is_ours(inside, entry.name):
                yield name
            elif name not in ignored:
                raise NotAnOutputError(
                    f"it is not just a job's output folder, since it holds {name}"
                )

    files = list(files_in(""))
    if set(files) - {".DS_Store"} and SUCCESS not in files:
        raise NotAnOutputError(f"it is not a job's output folder, since it has no {SUCCESS}")
    return sorted(files, key=lambda name: (name != SUCCESS, name.startswith(METADATA)))
