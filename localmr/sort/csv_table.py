"""CSV rows as they were written, and the cells to sort them by."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from localmr.columns.arrow import Vector
from localmr.columns.rows import loose_name
from localmr.columns.scalars import BYTES
from localmr.columns.strings import Strings
from localmr.errors import JobError, UsageError
from localmr.formats.csv.source import CsvSource
from localmr.formats.lines import Chunk
from localmr.formats.splits import Batch, Piece
from localmr.sort.keys import Request, position_of
from localmr.sort.table import Rows, Table


def _describe(chunk: Chunk, starts: Vector, row: int) -> str:
    return f"{chunk.source.name}, line {chunk.line_at(int(starts[row]))}"


def _shape(source: CsvSource) -> tuple[object, ...]:
    names = list(map(loose_name, source.dialect.names)) if source.header else None
    return source.dialect.syntax.separator, names


class CsvTable(Table):
    sources: Sequence[CsvSource]

    def __init__(self, sources: Sequence[CsvSource], requests: Sequence[Request]) -> None:
        self.sources = [source for source in sources if source.dialect.names]
        self.requests = requests
        self.title = b"".join(dict.fromkeys(source.title for source in sources))
        if not self.sources:
            return
        first = self.sources[0]
        for other in self.sources[1:]:
            if _shape(other) != _shape(first):
                ours, theirs = (
                    source.dialect.syntax.separator.decode().join(source.dialect.names)
                    for source in (first, other)
                )
                raise UsageError(
                    f"the files must have the same columns and separator: {first.name} has "
                    f"{ours!r}, and {other.name} has {theirs!r}"
                )
        self.separator, self.header = first.dialect.syntax.separator.decode(), first.header
        names = first.dialect.names
        self._positions = [position_of(request.column, names, first.name) for request in requests]

    def read(self, piece: Piece, step: int) -> Iterator[Batch[Rows]]:
        source = piece.source
        assert isinstance(source, CsvSource)
        for chunk, grid in source.grids(piece.start, piece.end, step):
            if self.must_keep_every_line and len(grid.comments):
                raise JobError(
                    f"{_describe(chunk, grid.comments, 0)}: this comment has no place among the "
                    "sorted rows, and would be lost. Write to another file."
                )
            if len(grid):
                cells = [grid.cells([position]) for position in self._positions]
                rows = Rows(Strings(BYTES, grid.lines()), cells)
                yield Batch(rows, partial(_describe, chunk, grid.starts), len(chunk.data))
