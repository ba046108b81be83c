"""Columns in folder names, as Hive writes them: `city=Oslo/`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import PurePath
from urllib.parse import unquote

import pyarrow as pa

from localmr.columns.casting import MISFITS, cast
from localmr.errors import JobError
from localmr.formats.arrays import array_of

_NULL = "__HIVE_DEFAULT_PARTITION__"
_COLUMN = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_SPELLINGS = ((pa.int64(), r"0|-?[1-9][0-9]*"), (pa.date32(), r"[0-9]{4}-[0-9]{2}-[0-9]{2}"))


def _cells(folders: Sequence[str]) -> dict[str, str | None]:
    found = filter(None, map(_COLUMN.fullmatch, folders))
    try:
        return {
            unquote(match[1]): None if match[2] == _NULL else unquote(match[2], errors="strict")
            for match in found
        }
    except UnicodeError:
        raise JobError(f"the folder name {'/'.join(folders)} is not escaped UTF-8") from None


def _typed(cells: list[str | None]) -> pa.Array:
    """Only where the value spells the name again, so 007 stays text."""
    texts = cast(array_of(cells), pa.string())
    present = [cell for cell in cells if cell is not None]
    for kind, spelling in _SPELLINGS:
        if present and all(re.fullmatch(spelling, cell) for cell in present):
            with suppress(*MISFITS):
                return texts.cast(kind)
    return texts


def folder_columns(files: Sequence[str]) -> dict[str, pa.Array]:
    """A row for each file. What lies above the table, as in run=3/sales/, is no part of it."""
    folders = [PurePath(file).parts[:-1] for file in files]
    root = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    while root and _COLUMN.fullmatch(folders[0][root - 1]):
        root -= 1
    rows = [_cells(parts[root:]) for parts in folders]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: _typed([row.get(name) for row in rows]) for name in names}
