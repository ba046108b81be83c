"""A stable sort on unsigned digits, most significant first.

Each pass packs [tie group | as many key bits as fit | position] into one 64-bit word per row and
calls `np.sort`, which is several times faster than any argsort. Later passes see only the rows
that still tie.
"""

from __future__ import annotations

import numpy as np

from localmr.columns.arrow import Vector

_GLANCE = 64


def _ascends(words: Vector) -> bool:
    return bool((words[1:] >= words[:-1]).all())


class WordSorter:
    def __init__(self, count: int) -> None:
        self.order: Vector = np.arange(count)
        """The rows, sorted by the digits flushed so far."""
        self.starts: Vector = np.zeros(count, np.bool_)
        """True at the positions of `order` whose row differs from the one before."""
        self.starts[:1] = True
        self.tied: Vector | None = None
        """The rows that still tie, in their present order. None before the first pass."""
        self._places: Vector | None = None
        """Where in `order` those rows stand. Only these places change in a later pass."""
        self._count = count if count > 1 else 0
        """How many rows still tie: the length of `tied`, `_places` and `_words`."""
        self._words: Vector | None = None
        """For each tied row, the number of its tie group and then the digits pushed since."""
        self._room = 64 - self._position_bits
        """The bits of a word that are still free, once those of the position are set aside."""
        self._pending = False
        """Do the words hold digits that `order` does not yet follow?"""

    @property
    def done(self) -> bool:
        return not self._count

    @property
    def _position_bits(self) -> int:
        return max(1, self._count - 1).bit_length()

    def of_tied(self, values: Vector) -> Vector:
        return values if self.tied is None else values.take(self.tied)

    def tie_groups(self) -> Vector:
        """Sort by what was pushed; then number the groups of tied rows."""
        self.flush()
        return np.zeros(self._count, np.int64) if self._words is None else self._words.view("i8")

    def push(self, digits: Vector, descending: bool = False) -> None:
        """Break ties by `digits`: one signed or unsigned integer for each tied row."""
        if self.done:
            return
        low, high = digits.min(), digits.max()
        bits = (int(high) - int(low)).bit_length()
        if not bits:
            return
        if digits.itemsize < 8:
            digits = digits.astype(np.int64)
        digits = (high - digits if descending else digits - low).view(np.uint64)
        if bits > 16:
            either = int(np.bitwise_or.reduce(digits))
            if unused := (either & -either).bit_length() - 1:
                digits >>= np.uint64(unused)
                bits -= unused
        while bits > self._room:
            bits -= self._room
            self._append(digits >> np.uint64(bits), self._room)
            survivors = self._sort()
            if self.done:
                return
            digits = digits.take(survivors) & np.uint64((1 << bits) - 1)
        self._append(digits, bits)

    def _append(self, digits: Vector, bits: int) -> None:
        if self._words is None:
            self._words = digits
        else:
            self._words <<= np.uint64(bits)
            self._words |= digits
        self._room -= bits
        self._pending = True

    def flush(self) -> None:
        if self._pending:
            self._sort()

    def finish(self) -> None:
        if self._pending:
            self._sort_words()

    def _moves(self, words: Vector) -> tuple[Vector, Vector]:
        """Where each word of the sorted ones stood, and those words."""
        positions = self.order if self.tied is None else np.arange(len(words))
        if _ascends(words[:_GLANCE]) and _ascends(words):
            return positions, words
        if 64 - self._position_bits - self._room <= 16:  # NumPy then sorts by radix.
            short = words.astype(np.uint16)
            moves = short.argsort(kind="stable")
            return moves, short.take(moves)
        shift = np.uint64(self._position_bits)
        words <<= shift
        words |= positions.view(np.uint64)
        words.sort()
        moves = (words & np.uint64((1 << int(shift)) - 1)).view(np.int64)
        words >>= shift
        return moves, words

    def _sort_words(self) -> tuple[Vector, Vector, Vector]:
        assert self._words is not None
        moves, words = self._moves(self._words)
        starts = np.ones(len(words), np.bool_)
        np.not_equal(words[1:], words[:-1], out=starts[1:])
        self._words, self._pending = None, False
        if self.tied is None:
            self.order, self.starts = moves, starts
            return moves, moves, starts
        rows = self.tied.take(moves)
        self.order[self._places] = rows
        self.starts[self._places] = starts
        return moves, rows, starts

    def _sort(self) -> Vector:
        """One pass. Returns where each row that still ties stood among the tied rows before."""
        moves, rows, starts = self._sort_words()
        alone = starts.copy()
        alone[:-1] &= starts[1:]
        keep = np.flatnonzero(~alone)
        self.tied = rows.take(keep)
        self._places = keep if self._places is None else self._places.take(keep)
        self._count = len(keep)
        if self._count:
            self._words = np.cumsum(starts.take(keep), dtype=np.uint64)
            self._room = 64 - self._position_bits - int(self._words[-1]).bit_length()
        return moves.take(keep)
