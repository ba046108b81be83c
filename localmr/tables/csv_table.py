"""CSV rows as they were written, and the cells to sort them by, cut straight from the bytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.columns.rows import loose_name
from localmr.columns.scalars import BYTES
from localmr.columns.strings import Strings
from localmr.errors import JobError, UsageError
from localmr.formats.delimited import DelimitedSource
from localmr.formats.lines import LINE_END, Chunk, line_ends
from localmr.formats.quoting import CR, LF, QUOTE, Quotes
from localmr.formats.splits import Batch, Piece
from localmr.tables.keys import Request, position_of
from localmr.tables.table import Rows, Table


class _Grid:
    """Where the rows and cells of a chunk lie. A cell that a short row lacks is empty."""

    def __init__(self, data: bytes, quotes: Quotes, separator: bytes) -> None:
        self._data, self._codes = data, np.frombuffer(data, np.uint8)
        self._has_quotes = quotes.found
        self._separator = separator
        is_end = line_ends(data)
        self._edges = quotes.unquoted(is_end | (self._codes == separator[0]))
        ends_row = is_end.take(self._edges)
        self._width, extra = divmod(len(self._edges), int(np.count_nonzero(ends_row)))
        self._first: Vector | None = None
        """Each row's first edge, if the rows differ in width."""
        if extra or not ends_row[self._width - 1 :: self._width].all():
            last = np.flatnonzero(ends_row)
            self._first, self._stops = np.append(0, last[:-1] + 1), self._edges.take(last)
        else:
            self._stops = self._edges[self._width - 1 :: self._width]
        self.bounds = np.zeros(len(self._stops) + 1, np.int64)
        np.add(self._stops, 1, out=self.bounds[1:])
        self.starts = self.bounds[:-1]
        if b"\r" in data:
            crlf = (self._codes[self._stops] == LF) & (self._codes[self._stops - 1] == CR)
            self._stops = self._stops - (crlf & (self._stops > self.starts))

    def _cell_stops(self, position: int) -> Vector:
        if self._first is not None:
            edges: Vector = self._edges.take(self._first + position, mode="clip")
            return edges.clip(max=self._stops)
        return self._edges[position :: self._width] if position < self._width - 1 else self._stops

    def cells(self, position: int) -> pa.Array:
        stops = self._cell_stops(position)
        starts = np.minimum(self._cell_stops(position - 1) + 1, stops) if position else self.starts
        if not self._has_quotes:
            return arrow.cut(self._data, starts, stops)
        enclosed = (self._codes.take(starts) == QUOTE) & (self._codes.take(stops - 1) == QUOTE)
        enclosed &= stops - starts > 1
        cells = arrow.cut(self._data, starts + enclosed, stops - enclosed)
        if (arrow.data_of(cells) == QUOTE).any():
            undoubled = pc.replace_substring(cells, '""', '"')
            cells = pc.if_else(arrow.from_numpy(enclosed), undoubled, cells)
        return cells

    def filled_rows(self) -> Vector | None:
        """The rows that are not blank; None if that is all of them."""
        filler = b' \t\r\n"' + self._separator
        firsts = self._codes.take(self.starts)
        if firsts.min() > max(filler):
            return None
        is_filler = np.zeros(256, np.bool_)
        is_filler[list(filler)] = True
        suspects = np.flatnonzero(is_filler.take(firsts))
        seconds = self._codes.take((self.starts + (self._stops > self.starts)).take(suspects))
        if not is_filler.take(seconds).any():
            return None
        filled = np.add.reduceat(~is_filler[self._codes], self.starts, dtype=np.bool_)
        return None if filled.all() else np.flatnonzero(filled)


def _describe(source: DelimitedSource, chunk: Chunk, starts: Vector, row: int) -> str:
    return f"{source.name}, line {chunk.line_at(int(starts[row]))}"


class CsvTable(Table):
    sources: Sequence[DelimitedSource]

    def __init__(self, sources: Sequence[DelimitedSource], requests: Sequence[Request]) -> None:
        self.sources = [source for source in sources if source.dialect.names]
        self.requests = requests
        if not self.sources:
            return
        first = self.sources[0]
        names = first.dialect.names
        for other in self.sources[1:]:
            if other.separator != first.separator or (
                first.header and _loose(other.dialect.names) != _loose(names)
            ):
                raise UsageError(
                    f"the files must have the same columns and separator: {first.name} has "
                    f"{first.dialect.separator.join(names)!r}, and {other.name} has "
                    f"{other.dialect.separator.join(other.dialect.names)!r}"
                )
        self.separator, self.title = first.dialect.separator, first.title
        self._positions = [position_of(request.column, names, first.name) for request in requests]
        start = next(first.chunks(0, first.size)).data
        self._line_end = (
            LINE_END.findall(first.header[-2:]) or LINE_END.findall(start) or [b"\n"]
        )[0]
        self.header = self._ended(first.header) if first.header else b""

    def _ended(self, data: bytes) -> bytes:
        return data if data.endswith((b"\n", b"\r")) else data + self._line_end

    def read(self, piece: Piece, step: int) -> Iterator[Batch[Rows]]:
        source = piece.source
        assert isinstance(source, DelimitedSource)
        for chunk, quotes in source.record_chunks(piece.start, piece.end, step):
            data = self._ended(chunk.utf8())
            if data is not chunk.data:
                chunk, quotes = replace(chunk, data=data), Quotes(data, source.separator)
            if source.dialect.padded and (at := data.find(source.separator + b' "')) >= 0:
                raise JobError(
                    f"{source.name}, line {chunk.line_at(at)}: a space stands before an opening "
                    "quote, so the quote may be text or may enclose the cell. Remove the space."
                )
            grid = _Grid(data, quotes, source.separator)
            rows, starts = Strings(BYTES, arrow.binary_array(grid.bounds, data)), grid.starts
            cells = [grid.cells(position) for position in self._positions]
            if (filled := grid.filled_rows()) is not None:
                rows, starts = rows.take(filled), starts[filled]
                cells = [arrow.take(column, filled) for column in cells]
            if len(rows):
                yield Batch(Rows(rows, cells), partial(_describe, source, chunk, starts), len(data))


def _loose(names: Sequence[str]) -> list[str]:
    return list(map(loose_name, names))
