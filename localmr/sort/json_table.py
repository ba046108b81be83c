"""JSON Lines as a table: each line is a row, and each object's keys name the columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.rows import loose_name
from localmr.columns.scalars import BYTES
from localmr.columns.strings import Strings
from localmr.errors import UsageError
from localmr.formats import json_lines
from localmr.formats.documents import JsonLinesSource, place_of
from localmr.formats.splits import Batch, Piece
from localmr.sort.keys import Request, position_of
from localmr.sort.table import Rows, Table

_SAMPLE_BYTES = 64 << 10


def _leading_lines(source: JsonLinesSource) -> list[bytes]:
    """Those that are skipped, up to the last comment line before the first row."""
    skip, mark = source.reading.skip_lines or 0, (source.reading.comment or "").encode()
    lines: list[bytes] = []
    count = 0
    for chunk in source.chunks(0, source.size, _SAMPLE_BYTES):
        for line in chunk.data.splitlines(keepends=True):
            lines.append(line)
            if len(lines) <= skip or (mark and line.startswith(mark)):
                count = len(lines)
            elif line.strip():
                return lines[:count]
    return lines[:count]


class JsonTable(Table):
    sources: Sequence[JsonLinesSource]

    def __init__(self, sources: Sequence[JsonLinesSource], requests: Sequence[Request]) -> None:
        self.sources, self.requests = sources, requests
        self.title = b"".join(_leading_lines(sources[0])) if sources else b""
        self._names: list[str] = []
        self._distinct: set[str] = set()
        """Keys that were seen beside a column's, so they are no other spelling of it."""
        self._find_columns()
        if not self._names:
            self.sources = []

    def _find_columns(self) -> None:
        """Read on until each column has appeared, since any line may bring a new key."""
        keys: dict[str, None] = {}
        missing = {loose_name(one.column) for one in self.requests}
        positions = max((int(name) for name in missing if name.isdecimal()), default=0)
        missing = {name for name in missing if not name.isdecimal()}
        layouts: set[tuple[str, ...]] = set()
        for chunk in (
            chunk
            for source in self.sources
            for chunk in source.content_chunks(0, source.size, _SAMPLE_BYTES)
        ):
            found = dict.fromkeys(map(tuple, json_lines.members(chunk)[0]))
            layouts = set(found) or layouts
            keys.update(dict.fromkeys(chain.from_iterable(found)))
            missing -= set(map(loose_name, set(chain.from_iterable(found))))
            if layouts and not missing and (len(keys) >= positions or str(positions) in keys):
                break
        if layouts:
            self._names = [self._key_for(one.column, list(keys), layouts) for one in self.requests]

    def _key_for(self, column: str, keys: list[str], layouts: set[tuple[str, ...]]) -> str:
        alike = {key for key in keys if loose_name(key) == loose_name(column)}
        if not any(len(alike.intersection(layout)) > 1 for layout in layouts):
            column = column if column in alike else min(alike, default=column)
        name = keys[position_of(column, keys, self.sources[0].name)]
        self._distinct.update(key for layout in layouts if name in layout for key in layout)
        return name

    def _cells(self, fields: json_lines.Fields, name: str) -> pa.Array:
        """A line that lacks the key may spell it in another letter case."""
        written = fields.written(name)
        cells, absent = fields.cells(written)
        respelled = False
        for position, key, value in (
            fields.spelled_like(name, np.flatnonzero(absent)) if absent.any() else ()
        ):
            if key not in self._distinct:
                written[position], respelled = value, True
        cells = fields.cells(written)[0] if respelled else cells
        if not any(request.grouping for request in self.requests):
            return cells
        is_null = np.diff(arrow.offsets_of(cells)) == 0
        is_null[is_null] = [
            bytes(written[row]) != b'""' for row in np.flatnonzero(is_null).tolist()
        ]
        return pc.if_else(arrow.from_numpy(is_null), pa.nulls(len(cells), cells.type), cells)

    def _refuse_lost_comments(self, source: JsonLinesSource, piece: Piece) -> None:
        """The title is kept, but a comment among the rows has no place once they are sorted."""
        mark = (source.reading.comment or "").encode()
        kept = len(self.title.splitlines()) if source.path == self.sources[0].path else 0
        for chunk in source.content_chunks(piece.start, piece.end, comments=True):
            lines = chunk.data.splitlines() if mark in chunk.data else []
            if rows := [row for row, line in enumerate(lines) if line.startswith(mark)]:
                first = chunk.line_at()
                if lost := [first + row for row in rows if first + row > kept]:
                    raise UsageError(
                        f"{source.name}, line {lost[0]}: this comment would be lost, since the "
                        "output replaces the file. Write the output elsewhere."
                    )

    def read(self, piece: Piece, step: int) -> Iterator[Batch[Rows]]:
        source = piece.source
        assert isinstance(source, JsonLinesSource)
        if source.reading.comment and self.must_keep_every_line:
            self._refuse_lost_comments(source, piece)
        for chunk in source.content_chunks(piece.start, piece.end, step):
            fields = json_lines.Fields(chunk, self._names)
            if fields.rows:
                cells = [self._cells(fields, name) for name in self._names]
                rows = Rows(Strings(BYTES, fields.lines), cells)
                yield Batch(rows, partial(place_of, chunk, fields.rows), len(chunk.data))
