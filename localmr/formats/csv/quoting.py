"""Finds the separators and line breaks that are only text: those in quotes, or escaped."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from localmr.columns.arrow import Vector
from localmr.formats.lines import CR, LF, line_ends
from localmr.system.caching import cached_property


@dataclass(frozen=True)
class Syntax:
    """An empty mark means that the file has none."""

    separator: bytes
    quote: bytes = b'"'
    escape: bytes = b""
    comment: bytes = b""
    padded: bool = False
    """Spaces follow each separator, as in `a, b, c`, and are no part of the cell."""

    @cached_property
    def tokens(self) -> re.Pattern[bytes]:
        """A quoted cell, an escaped character, or a comment line, whose quotes mean nothing."""
        quote, escape, comment = map(re.escape, (self.quote, self.escape, self.comment))
        in_cell = b"[^\r\n%b]" % re.escape(self.separator)
        # A pattern that begins with a plain character is searched for many times faster.
        opening = b"(?<!%b) *+%b" if self.padded else b"%b(?<!%b%b)"
        opening %= (in_cell, quote) if self.padded else (quote, in_cell, quote)
        inside = b"[^%b%b]++|%b" % (quote, escape, quote * 2) + (b"|%b." % escape) * bool(escape)
        patterns = {
            b"(?<![^\r\n])%b[^\r\n]*" % comment: comment,
            b"(?P<cell>%b(?:%b)*+(?P<closing>%b *+)?)" % (opening, inside, quote): quote,
            b"(?P<escaped>%b.[%b ]?)" % (escape, quote): escape,
        }
        return re.compile(b"|".join(text for text, mark in patterns.items() if mark), re.DOTALL)


class StrayQuote(Exception):
    """The quote at this position opens a cell, and text follows the one that closes it."""

    def __init__(self, position: int) -> None:
        self.position = position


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
    """Which bytes of whole lines are only text. `data` must begin outside quotes.

    A quote inside an unquoted cell, as in `5" pipe`, is an ordinary character.
    """

    def __init__(self, data: bytes, syntax: Syntax) -> None:
        escapes = bool(syntax.escape) and syntax.escape in data
        self.found = escapes or (bool(syntax.quote) and syntax.quote in data)
        self.unclosed: int | None = None
        """The position of a quote that is still open at the end, or of an escaped last line end."""
        self.is_tidy = True
        """False if there may be spaces after a closing quote."""
        if self.found:
            has_comments = bool(syntax.comment) and syntax.comment in data
            inside = None if escapes or has_comments else self._by_parity(data, syntax)
            inside = self._by_scanning(data, syntax) if inside is None else inside
            self._outside = (~inside).view(np.uint8)

    def _by_parity(self, data: bytes, syntax: Syntax) -> Vector | None:
        """None unless every quote opens or closes, with a cell's edge or a quote outside it."""
        codes = np.frombuffer(data, np.uint8)
        is_quote = codes == syntax.quote[0]
        may_adjoin = np.ones(len(codes) + 2, np.bool_)
        np.logical_or(is_quote, codes == syntax.separator[0], out=may_adjoin[1:-1])
        may_adjoin[1:-1] |= (codes == LF) | (codes == CR)
        quotes = _bits(is_quote)
        inside = _running_parity(quotes)
        if (quotes & ~(inside & _bits(may_adjoin[:-2]) | ~inside & _bits(may_adjoin[2:]))).any():
            return None
        if inside[-1] >> 63:
            at_edge = np.flatnonzero(is_quote)[::2]
            self.unclosed = int(at_edge[~np.append(False, is_quote)[at_edge]][-1])
        return inside

    def _by_scanning(self, data: bytes, syntax: Syntax) -> Vector:
        starts, ends, self.is_tidy = [], [], False
        for token in syntax.tokens.finditer(data):
            (start, end), kind = token.span(), token.lastgroup
            if kind == "cell" and token["closing"]:
                if data[end : end + 1] not in (b"", syntax.separator, b"\r", b"\n"):
                    raise StrayQuote(start)
            elif kind == "cell" or (kind and end == len(data) and data[-1] in (LF, CR)):
                self.unclosed = start
            if kind:
                starts.append(start)
                ends.append(end)
        toggles = np.zeros(len(data) + 1, np.bool_)
        toggles[starts] = True
        toggles[ends] ^= True
        return _running_parity(_bits(toggles))

    def unquoted(self, flags: Vector) -> Vector:
        """The positions of the true flags outside quotes. They may cover only the first bytes."""
        if self.found:
            outside = np.unpackbits(self._outside, count=len(flags), bitorder="little")
            flags = flags & outside.view(np.bool_)
        return np.flatnonzero(flags)


def last_sure_cell(data: bytes, syntax: Syntax) -> int | None:
    """A place that is outside quotes whatever came before `data`.

    A quote after text and before a cell's edge either closes a cell or is ordinary.
    """
    if syntax.escape or syntax.comment or not syntax.quote:
        return None
    edges, quote = b"\r\n" + re.escape(syntax.separator), re.escape(syntax.quote)
    found = re.search(b"[%b]%b[^%b %b]" % (edges, quote, quote, edges), data[::-1])
    return None if found is None else len(data) - found.start() - 1


def row_ends(data: bytes) -> Vector:
    """True at the last byte of each line end. CR CR LF, a CRLF converted twice, is one."""
    is_end = line_ends(data)
    if b"\r" in data and b"\r\r\n" in data:
        codes = np.frombuffer(data, np.uint8)
        is_end[:-2] &= ~((codes[:-2] == CR) & (codes[1:-1] == CR) & (codes[2:] == LF))
    return is_end


def whole_rows_end(data: bytes, quotes: Quotes) -> int:
    """The position after the last line end that is outside quotes."""
    return int(quotes.unquoted(row_ends(data)).max(initial=-1)) + 1
