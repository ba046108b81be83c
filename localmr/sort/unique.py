"""Drops repeated rows from a sorted run, and leaves the others in their order."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.columns.scalars import BYTES
from localmr.columns.strings import Strings
from localmr.shuffle.groups import GroupedBlock


def _contents(rows: Column) -> pa.Array:
    """Bytes that are equal just where the rows are. A line's end is no part of its row."""
    if isinstance(rows, Strings):
        return pc.ascii_rtrim(rows.array.view(pa.large_string()), "\r\n").view(arrow.BINARY)
    return BYTES.encode([repr(row).encode() for row in rows.tolist()])


def _firsts(contents: pa.Array) -> Vector:
    # Codes are given out in order, so a new row is one whose code is the highest yet.
    codes = Strings(BYTES, contents).dictionary[1]
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def first_copies(rows: Column) -> Vector:
    return _firsts(_contents(rows))


class _SeenRows:
    """A set that may outgrow memory: SQLite moves a nameless database to a temporary file."""

    def __init__(self, cache_bytes: int) -> None:
        self._database, self._count = sqlite3.connect(""), 0
        self._database.executescript(
            f"PRAGMA cache_size = -{cache_bytes >> 10}; PRAGMA journal_mode = OFF;"
            "CREATE TABLE seen (number INTEGER PRIMARY KEY, digest BLOB UNIQUE)"
        )

    def add(self, contents: pa.Array) -> Vector:
        """Returns the positions of the rows that are new."""
        first, self._count = self._count, self._count + len(contents)
        digests = (blake2b(row, digest_size=20).digest() for row in contents.to_pylist())
        insert = "INSERT OR IGNORE INTO seen VALUES (?, ?)"
        self._database.executemany(insert, enumerate(digests, first))
        new = self._database.execute("SELECT number FROM seen WHERE number >= ?", [first])
        return np.sort(np.fromiter((number - first for (number,) in new), np.int64))

    def clear(self) -> None:
        self._database.execute("DELETE FROM seen")

    def close(self) -> None:
        self._database.close()


def without_repeats(
    chunks: Iterable[GroupedBlock], cache_bytes: int
) -> Iterator[tuple[Column, Vector]]:
    """Each chunk's rows that are left, and where groups begin among them.

    Copies of a row are in one group, so only a group that spans chunks has to be remembered.
    """
    with closing(_SeenRows(cache_bytes)) as seen:
        last_group = None
        for chunk in chunks:
            rows, starts = chunk.values(), chunk.starts
            contents = _contents(rows)
            kept = _firsts(contents)
            if carried := int(kept.searchsorted(starts[0])) if len(starts) else len(kept):
                if last_group is not None:
                    seen.clear()
                    seen.add(last_group)
                    last_group = None
                new = seen.add(arrow.take(contents, kept[:carried]))
                kept = np.append(kept[new], kept[carried:])
            if len(starts):
                last_group = arrow.take(contents, kept[kept >= starts[-1]])
            yield rows.take(kept), kept.searchsorted(starts)
