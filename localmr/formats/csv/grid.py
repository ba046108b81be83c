"""The CSV parser: where the rows and cells of a chunk lie, and the cutting out of cells."""

from __future__ import annotations

import copy
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.formats.csv.quoting import Quotes, Syntax, row_ends
from localmr.formats.lines import CR, LF

_SPACE = ord(" ")


def _among(codes: Vector, members: bytes) -> Vector:
    table = np.zeros(256, np.bool_)
    table[list(members)] = True
    return table.take(codes)


class Grid:
    """The rows of whole lines, less comments and blank rows. A cell that a row lacks is empty.

    A row is blank if it holds nothing but separators, spaces and tabs. `""` is a cell.
    """

    def __init__(self, data: bytes, quotes: Quotes, syntax: Syntax) -> None:
        self.data, self.quotes, self._syntax = data, quotes, syntax
        self._codes = np.frombuffer(data, np.uint8)
        is_end = row_ends(data)
        self._edges = quotes.unquoted(is_end | (self._codes == syntax.separator[0]))
        """The separator or line end after each cell."""
        ends_row = is_end.take(self._edges)
        width, extra = divmod(len(self._edges), int(np.count_nonzero(ends_row)))
        self._first: Vector | None = None
        """Each row's first edge. None while every row is there, with the same number of cells."""
        self.counts: Vector = np.array([width])
        """The cells in each row; just one number while `_first` is None."""
        if extra or not ends_row[width - 1 :: width].all():
            last = np.flatnonzero(ends_row)
            self._first, self._stops = np.append(0, last[:-1] + 1), self._edges.take(last)
            self.counts = last + 1 - self._first
        else:
            self._stops = self._edges[width - 1 :: width]
        self._bounds = np.zeros(len(self._stops) + 1, np.int64)
        np.add(self._stops, 1, out=self._bounds[1:])
        self.starts, self.ends = self._bounds[:-1], self._bounds[1:]
        """Of each row, with its line end."""
        if b"\r" in data:
            is_lf = self._codes.take(self._stops) == LF
            for _ in range(1 + (b"\r\r\n" in data)):
                follows_cr = is_lf & (self._codes.take(self._stops - 1) == CR)
                self._stops = self._stops - (follows_cr & self._is_unescaped_end(self._stops - 1))
        self.comments = self.starts[:0]
        """Where the comment lines begin."""
        self._drop_what_is_no_row()

    def __len__(self) -> int:
        return len(self.starts)

    def _is_unescaped_end(self, places: Vector) -> Vector:
        inside_row: Vector = places >= self.starts
        if not self._syntax.escape:
            return inside_row
        return inside_row & np.isin(places, self.quotes.unquoted(self._codes == CR))

    def _drop_what_is_no_row(self) -> None:
        filler, kept = b" \t\r\n" + self._syntax.separator, None
        firsts = self._codes.take(self.starts)
        if firsts.min() <= max(filler):
            suspects = np.flatnonzero(_among(firsts, filler))
            seconds = (self.starts + (self._stops > self.starts)).take(suspects)
            if _among(self._codes.take(seconds), filler).any():
                kept = np.add.reduceat(~_among(self._codes, filler), self.starts, dtype=np.bool_)
        if self._syntax.comment:
            is_comment = self.begin_with(self._syntax.comment)
            self.comments = self.starts[is_comment]
            kept = ~is_comment if kept is None else kept & ~is_comment
        if kept is not None and not kept.all():
            vars(self).update(vars(self.take(np.flatnonzero(kept))))

    def take(self, rows: Vector) -> Grid:
        part = copy.copy(self)
        if self._first is None:
            part._first, part.counts = rows * self.counts[0], self.counts.repeat(len(rows))
        else:
            part._first, part.counts = self._first.take(rows), self.counts.take(rows)
        part.starts, part.ends = self.starts.take(rows), self.ends.take(rows)
        part._stops = self._stops.take(rows)
        return part

    def lines(self) -> pa.Array:
        """Each row as it was written, with its line end."""
        if len(self) == len(self._bounds) - 1:
            return arrow.binary_array(self._bounds, self.data)
        return arrow.cut(self.data, self.starts, self.ends)

    def begin_with(self, prefix: bytes) -> Vector:
        return arrow.to_numpy(pc.starts_with(self.lines(), prefix.decode()), np.bool_)

    def _cell_stops(self, positions: Vector) -> Vector:
        """A row of the result for each row."""
        if self._first is None and len(positions) == 1 and 0 <= positions[0] < self.counts[0]:
            at, width = int(positions[0]), int(self.counts[0])
            return (self._edges[at::width] if at < width - 1 else self._stops)[:, None]
        first = np.arange(len(self)) * self.counts[0] if self._first is None else self._first
        edges = self._edges.take(first[:, None] + positions, mode="clip")
        return np.minimum(edges, self._stops[:, None], out=edges)

    def _spans(self, positions: Sequence[int]) -> tuple[Vector, Vector]:
        wanted = np.asarray(positions)
        stops = self._cell_stops(wanted)
        if len(wanted) == 1 and not wanted[0]:
            return self.starts, stops[:, 0]
        starts = self._cell_stops(wanted - 1) + 1
        np.minimum(starts, stops, out=starts)
        if not wanted[0]:
            starts[:, 0] = self.starts
        return starts.reshape(-1), stops.reshape(-1)

    def cells(self, positions: Sequence[int]) -> pa.Array:
        """Those at the ascending `positions` of the first row, then of the second, and so on."""
        (starts, stops), quote = self._spans(positions), self._syntax.quote
        if self._syntax.padded or not self.quotes.is_tidy:
            solid = np.flatnonzero(self._codes != _SPACE)
        if self._syntax.padded:
            starts = np.minimum(solid.take(solid.searchsorted(starts)), stops)
        if not self.quotes.found:
            return arrow.cut(self.data, starts, stops)
        enclosed = (self._codes.take(starts) == (quote[0] if quote else -1)) & (stops > starts)
        if not self.quotes.is_tidy:
            stops = np.where(enclosed, solid.take(solid.searchsorted(stops) - 1) + 1, stops)
        return self._unescaped(arrow.cut(self.data, starts + enclosed, stops - enclosed), enclosed)

    def _unescaped(self, cells: pa.Array, enclosed: Vector) -> pa.Array:
        quote, escape = self._syntax.quote.decode(), self._syntax.escape.decode()
        if escape:
            escaped, mark = f"(?s){re.escape(escape)}(.)", re.escape(quote)
            plain = pc.replace_substring_regex(cells, escaped, r"\1")
            if not enclosed.any():
                return plain
            undoubled = pc.replace_substring_regex(cells, f"{escaped}|{mark}({mark})", r"\1\2")
        elif (arrow.data_of(cells) == ord(quote)).any():
            plain, undoubled = cells, pc.replace_substring(cells, quote * 2, quote)
        else:
            return cells
        return pc.if_else(arrow.from_numpy(enclosed), undoubled, plain)

    def filled_beyond(self, width: int) -> Vector:
        """For each row: does a cell after the first `width` hold anything?"""
        starts = self._cell_stops(np.array([width - 1]))[:, 0]
        if (self._stops - starts <= np.maximum(self.counts - width, 0)).all():  # Only separators.
            return np.zeros(len(self), np.bool_)
        filler = b" \t" + self._syntax.separator + self._syntax.quote
        filled = arrow.bounds_of(~_among(self._codes, filler))
        return filled.take(self._stops) > filled.take(starts)
