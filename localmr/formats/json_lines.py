"""Parses the lines of a chunk as JSON: whole, or only some fields of each.

Python's `json` is the specification. msgspec is several times faster and accepts less (no NaN, no
lone surrogate), so `json` has the last word on each line that msgspec refuses.
"""

from __future__ import annotations

import functools
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow
from localmr.columns.rows import loose_name
from localmr.columns.scalars import TEXT
from localmr.errors import JobError, brief
from localmr.formats.lines import CR, LF, Chunk, line_ends

Parsed = tuple[list[Any], Sequence[int]]
"""A value for each line that is not blank, and the positions of those lines in their chunk."""

ABSENT = msgspec.Raw(b"")
_REFUSED = (ValueError, RecursionError, msgspec.DecodeError)
_PYTHON = json.JSONDecoder()
_decode = msgspec.json.Decoder().decode
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_join_lines = msgspec.json.Encoder().encode_lines
_BETWEEN_TOKENS = re.compile(r"[ \t:,]*")
_NAN_STAND_IN = b"[\t]"
"""Valid just where NaN is a value: a string cannot hold a raw tab."""


def _python_value(chunk: Chunk, row: int, line: str) -> Any:
    try:
        return _PYTHON.decode(line)
    except json.JSONDecodeError as error:
        cause = f"{error.msg}, column {error.colno}"
    except (ValueError, RecursionError) as error:
        cause = "nested too deeply" if isinstance(error, RecursionError) else str(error)
    raise JobError(
        f"{chunk.source.name}, line {chunk.line_of(row)}: not valid JSON ({cause}): {brief(line)}. "
        "JSON Lines has one whole value on each line; --skip-lines and --comment leave out others."
    )


def _python_members(chunk: Chunk, row: int, line: str) -> dict[str, msgspec.Raw]:
    if not isinstance(_python_value(chunk, row, line), dict):
        raise JobError(f"{chunk.source.name}, line {chunk.line_of(row)}: this is no JSON object")

    def next_token(position: int) -> int:
        return _BETWEEN_TOKENS.match(line, position).end()  # type: ignore[union-attr]

    members = {}
    end = line.index("{") + 1
    while line[start := next_token(end)] != "}":
        name, end = _PYTHON.raw_decode(line, start)
        end = _PYTHON.raw_decode(line, start := next_token(end))[1]
        members[name] = msgspec.Raw(line[start:end].encode("utf-8", "surrogatepass"))
    return members


def _parse(
    chunk: Chunk,
    lines: list[bytes],
    fast: Callable[[bytes], Any],
    sure: Callable[[Chunk, int, str], Any],
) -> Parsed:
    values: list[Any] = []
    blanks: list[int] = []
    remaining = iter(lines)
    while True:
        try:
            values.extend(map(fast, remaining))  # It keeps the values before a refused line.
            break
        except _REFUSED:
            row = len(values) + len(blanks)
        line = lines[row].decode("utf-8", "surrogatepass")
        if line.strip():
            values.append(sure(chunk, row, line))
        else:
            blanks.append(row)
    rows = range(len(lines))
    return values, np.delete(np.arange(len(lines)), blanks).tolist() if blanks else rows


def values(chunk: Chunk) -> Parsed:
    return _parse(chunk, chunk.utf8().splitlines(), _decode, _python_value)


def members(chunk: Chunk) -> Parsed:
    """Each line's object, as a dict from its keys to its values' JSON text."""
    return _parse(chunk, chunk.utf8().splitlines(), _decode_members, _python_members)


def _refuse(line: bytes) -> Any:
    raise ValueError


@functools.lru_cache(maxsize=16)
def _picker(names: tuple[str, ...]) -> tuple[Any, Any]:
    """A class with an attribute for each name (f0, f1...), and its decoder if there can be one."""
    attributes = {f"f{number}": name for number, name in enumerate(names)}
    layout = [(attribute, msgspec.Raw, ABSENT) for attribute in attributes]
    try:
        picked = msgspec.defstruct("Picked", layout, rename=attributes, gc=False)
        return picked, msgspec.json.Decoder(picked)
    except ValueError:  # It takes no name that needs an escape.
        return msgspec.defstruct("Picked", layout), None


def _all_at_once(decoder: Any, data: bytes, bounds: arrow.Vector) -> list[Any]:
    """Empty unless each line is one object that msgspec accepts.

    `decode_lines` ignores where lines end. But `}` is never followed by `{` inside a value, so if
    each line runs from `{` to `}`, then none holds less than one, and a count shows the rest.
    """
    codes = np.frombuffer(data, np.uint8)
    last = bounds[1:] - 2
    last -= codes[last] == CR
    if (codes[bounds[:-1]] != ord("{")).any() or (codes[last] != ord("}")).any():
        return []
    try:
        objects: list[Any] = decoder.decode_lines(data)
    except _REFUSED:
        return []
    return objects if len(objects) == len(last) else []


def _ended(data: bytes) -> bytes:
    if data.endswith((b"\n", b"\r")):
        return data
    return data + (b"\r\n" if b"\r\n" in data else b"\n")


def _named(found: dict[str, msgspec.Raw], names: Sequence[str]) -> list[msgspec.Raw]:
    return [found.get(name, ABSENT) for name in names]


def _has_overlong_number(data: bytes) -> bool:
    """Python refuses an integer of thousands of digits, which msgspec would skip unread."""
    limit = sys.get_int_max_str_digits()
    if not limit or not re.search(rb"\d{16}", data[:: limit // 16]):
        return False
    return bool(re.search(rb"(?<!\d)\d{%d}" % limit, data))


class Fields:
    """Some fields of each line's object, as JSON text. The others are only checked."""

    def __init__(self, chunk: Chunk, names: Sequence[str]) -> None:
        self._chunk, self._names = chunk, tuple(dict.fromkeys(names))
        data = _ended(chunk.utf8())
        bounds = np.append(0, np.flatnonzero(line_ends(data)) + 1)
        self.lines = arrow.binary_array(bounds, data)
        """Those that are not blank, with their ends."""
        self.rows: Sequence[int] = range(len(self.lines))
        self._stands_in = b"N" in data and b"NaN" in data and _NAN_STAND_IN not in data
        data = data.replace(b"NaN", _NAN_STAND_IN) if self._stands_in else data
        picked, decoder = _picker(self._names)
        decoder = None if _has_overlong_number(data) else decoder
        self._picked = _all_at_once(decoder, data, bounds) if decoder else []
        if not self._picked:
            self._picked, self.rows = _parse(
                chunk,
                data.splitlines(),
                decoder.decode if decoder else _refuse,
                lambda *place: picked(*_named(self._sure_members(*place), self._names)),
            )
            self.lines = arrow.take(self.lines, np.array(self.rows, int))

    def _sure_members(self, chunk: Chunk, row: int, line: str) -> dict[str, msgspec.Raw]:
        line = line.replace(_NAN_STAND_IN.decode(), "NaN") if self._stands_in else line
        return _python_members(chunk, row, line)

    def written(self, name: str) -> list[msgspec.Raw]:
        """For each of `rows`; ABSENT where the object has no such key."""
        return list(map(attrgetter(f"f{self._names.index(name)}"), self._picked))

    def spelled_like(
        self, name: str, positions: arrow.Vector
    ) -> Iterator[tuple[int, str, msgspec.Raw]]:
        """In some of `rows`, each key that is `name` but for case and spaces, with its value."""
        name = loose_name(name)
        words = (
            " +".join(map(re.escape, name.split())) if name.isascii() and name.isprintable() else ""
        )
        # Only a line that may have such a key is parsed again: one with the words or an odd key.
        pattern = rf'(?i)(" *{words} *|(\\.|[^ -~])[^"]*)"\s*:'
        likely = pc.match_substring_regex(arrow.take(self.lines, positions), pattern)
        positions = positions[arrow.to_numpy(likely, np.bool_)]
        lines = arrow.take(self.lines, positions).to_pylist()
        objects = _parse(self._chunk, lines, _decode_members, _python_members)[0]
        if keys := {key for key in set().union(*objects) if loose_name(key) == name}:
            for position, one in zip(positions.tolist(), objects, strict=True):
                yield from ((position, key, one[key]) for key in one if key in keys)

    def cells(self, written: list[msgspec.Raw]) -> tuple[pa.Array, arrow.Vector]:
        """Values as cells of text, and where they are absent.

        A string is its content, null and absent are empty, and all else is as it is written.
        """
        data = _join_lines(written)
        data = data.replace(_NAN_STAND_IN, b"NaN") if self._stands_in else data
        codes = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(codes == LF)
        starts = np.append(0, ends + 1)[:-1]
        first = codes[starts]
        quoted, null = first == ord('"'), first == ord("n")
        cells = arrow.cut(data, starts + quoted, np.where(null, starts, ends - quoted))
        if b"\\" in data and quoted.any():
            strings = data
            if not quoted.all():
                strings = _join_lines([written[row] for row in np.flatnonzero(quoted).tolist()])
            texts = TEXT.encode(_strings(strings))
            if quoted.all():
                return texts, first == LF
            places = np.where(quoted, len(cells) + quoted.cumsum() - 1, np.arange(len(cells)))
            cells = arrow.take(pa.concat_arrays([cells, texts]), places)
        return cells, first == LF


def _strings(lines: bytes) -> list[str]:
    array = b"[%b]" % lines[:-1].replace(b"\n", b",")
    try:
        texts: list[str] = _decode(array)
    except _REFUSED:
        texts = _PYTHON.decode(array.decode("utf-8", "surrogatepass"))
    return texts
