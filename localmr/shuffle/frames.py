"""Checksummed msgpack frames, the unit of every intermediate file and of every fetch."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from localmr.columns.base import Column
from localmr.columns.codec import packed_pieces, unpack_column
from localmr.errors import DamagedDataError

Fetch = Callable[[int, int], Any]
"""Gives the bytes at (offset, count) of one file; fewer if the file ends first."""

# The msgpack array [checksum, records, uncompressed size or 0, payload], in fixed-width forms.
_HEADER = struct.Struct(">BBIBIBIBI")
HEADER_SIZE = _HEADER.size
_CHECKED_FROM = 6


class Frame(NamedTuple):
    offset: int
    records: int
    payload: Any


def frame_header(pieces: Sequence[Any], records: int, uncompressed: int = 0) -> bytes:
    """For the payload that the pieces make, end to end."""
    fields = 0xCE, records, 0xCE, uncompressed, 0xC6, sum(map(len, pieces))
    checksum = xxhash.xxh3_64(_HEADER.pack(0x94, 0xCE, 0, *fields)[_CHECKED_FROM:])
    for piece in pieces:
        checksum.update(piece)
    return _HEADER.pack(0x94, 0xCE, checksum.intdigest() & 0xFFFFFFFF, *fields)


def column_frame(column: Column, compress: bool = False) -> list[Any]:
    """Buffers, to be written one after the other."""
    pieces, uncompressed = packed_pieces(column), 0
    if compress:
        pieces, uncompressed = [pa.compress(b"".join(pieces), "zstd")], sum(map(len, pieces))
    return [frame_header(pieces, column.records, uncompressed), *pieces]


def payload_size(header: Any) -> int:
    if len(header) != HEADER_SIZE:
        raise DamagedDataError("the data ends in the middle of a block's header")
    return int(_HEADER.unpack(header)[-1])


def read_frames(fetch: Fetch, offset: int, end: int) -> Iterator[Frame]:
    """Each fetch brings one payload and the next header, so a block costs one round trip."""
    header = fetch(offset, HEADER_SIZE) if offset < end else b""
    while offset < end:
        size = payload_size(header)
        start = offset + HEADER_SIZE
        if start + size > end:
            raise DamagedDataError(f"the block at byte {offset} runs past the end of its segment")
        data = memoryview(fetch(start, min(size + HEADER_SIZE, end - start)))
        payload = data[:size]
        _, _, _, _, records, _, uncompressed, _, _ = _HEADER.unpack(header)
        if frame_header([payload], records, uncompressed) != header:
            raise DamagedDataError(f"the block at byte {offset} fails its checksum")
        header = bytes(data[size:])
        if uncompressed:
            payload = pa.decompress(payload, uncompressed, "zstd")
        yield Frame(offset, records, payload)
        offset = start + size


def read_columns(fetch: Fetch, offset: int, end: int) -> Iterator[Any]:
    return (unpack_column(frame.payload) for frame in read_frames(fetch, offset, end))


def file_fetch(path: Path | str) -> Fetch:
    """Holds no descriptor between fetches, so any number of files can be merged."""

    def fetch(offset: int, count: int) -> bytes:
        try:
            with open(path, "rb", buffering=0) as file:
                return os.pread(file.fileno(), count, offset)
        except FileNotFoundError:
            raise DamagedDataError(f"{path} is gone") from None

    return fetch
