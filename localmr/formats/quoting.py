"""Finds where CSV records end, given that a line break inside quotes ends nothing."""

from __future__ import annotations

import re

import numpy as np

from localmr.columns.arrow import Vector
from localmr.formats.lines import line_ends

QUOTE, LF, CR = b'"\n\r'


class StrayQuote(Exception):
    """A quote at this position opens a cell that swallows other lines, and is never well closed."""

    def __init__(self, position: int) -> None:
        self.position = position


def _scanned_marks(data: bytes, separator: bytes) -> Vector:
    edge = b"[^\r\n" + re.escape(separator) + b"]"
    marks = []
    for cell in re.finditer(b'"(?<!' + edge + b'")(?:[^"]++|"")*+(")?', data):
        start, end = cell.span()
        marks += [start, end - 1] if cell[1] else [start]
        ends_cell = data[end : end + 1] in (b"", separator, b"\r", b"\n")
        if not ends_cell and re.search(b"[\r\n]", cell[0]):
            raise StrayQuote(start)
    return np.array(marks, np.int64)


def _bits(flags: Vector) -> Vector:
    """Flag i as bit i of little-endian words."""
    words = np.zeros(len(flags) // 64 + 1, "<u8")
    words.view(np.uint8)[: (len(flags) + 7) // 8] = np.packbits(flags, bitorder="little")
    return words


def _running_parity(bits: Vector) -> Vector:
    """Each bit becomes the parity of itself and all before it."""
    parity = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        parity ^= parity << shift
    parity[1:] ^= -np.bitwise_xor.accumulate(parity[:-1] >> 63)
    return parity


class Quotes:
    """Which bytes lie in quoted text. `data` must begin outside it.

    A quote inside an unquoted cell, as in `5" pipe`, is an ordinary character.
    """

    def __init__(self, data: bytes, separator: bytes) -> None:
        self.found = b'"' in data
        self.unclosed: int | None = None
        """The position of a quote that is still open at the end."""
        if not self.found:
            return
        codes = np.frombuffer(data, np.uint8)
        is_mark, last = codes == QUOTE, data.rfind(b'"')
        may_adjoin = np.ones(len(codes) + 2, np.bool_)
        np.logical_or(is_mark, codes == ord(separator), out=may_adjoin[1:-1])
        may_adjoin[1:-1] |= (codes == LF) | (codes == CR)
        marks = _bits(is_mark)
        inside = _running_parity(marks)
        # Usually every quote opens or closes; each then has a cell's edge or a quote outside it.
        if (marks & ~(inside & _bits(may_adjoin[:-2]) | ~inside & _bits(may_adjoin[2:]))).any():
            positions = _scanned_marks(data, separator)
            is_mark[:], last = False, int(positions.max(initial=0))
            is_mark[positions] = True
            inside = _running_parity(_bits(is_mark))
        self._outside = (~inside).view(np.uint8)
        self.unclosed = last if inside[-1] >> 63 else None

    def unquoted(self, flags: Vector) -> Vector:
        """The positions of the true flags outside quotes. They may cover only the first bytes."""
        if self.found:
            outside = np.unpackbits(self._outside, count=len(flags), bitorder="little")
            flags = flags & outside.view(np.bool_)
        return np.flatnonzero(flags)


def last_sure_cell(data: bytes, separator: bytes) -> int | None:
    """A place that is outside quotes whatever came before `data`.

    A quote after text and before a cell's edge either closes a cell or is ordinary.
    """
    edges = b"\r\n" + re.escape(separator)
    found = re.search(b"[" + edges + b']"[^" ' + edges + b"]", data[::-1])
    return None if found is None else len(data) - found.start() - 1


def record_ends(data: bytes, quotes: Quotes | None = None) -> Vector:
    """The position just after each line end that is outside quotes."""
    is_end = line_ends(data)
    return (np.flatnonzero(is_end) if quotes is None else quotes.unquoted(is_end)) + 1
