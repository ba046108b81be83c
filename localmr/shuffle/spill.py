"""Spill files: a sorted segment for each partition, then an index. See docs/spill-format.md."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgpack
import numpy as np

from localmr.columns.arrow import Vector
from localmr.columns.base import Column
from localmr.errors import DamagedDataError
from localmr.shuffle.frames import column_frame, file_fetch, frame_header, read_frames

MAGIC = msgpack.packb(["localmr-spill", 2])
_FOOTER = struct.Struct(">BQ")


class Segment(NamedTuple):
    """A sorted run within a file."""

    offset: int
    length: int
    records: int
    heaviest_block: int
    """The memory that merging its largest block takes."""

    @property
    def end(self) -> int:
        return self.offset + self.length


@dataclass(frozen=True)
class Spill:
    path: str
    index: Vector
    """A row for each segment, with the fields of `Segment`."""
    samples: Segment | None = None
    """Present if the spill is not partitioned: one run, with these keys to cut it by."""

    def segment(self, number: int) -> Segment:
        return Segment(*self.index[number].tolist())

    def segments(self) -> list[Segment]:
        return [Segment(*row) for row in self.index.tolist()]


class SpillWriter:
    """Writes to an open file. It is whole only after `finish`."""

    def __init__(self, file: BinaryIO, compress: bool = False) -> None:
        self._file = file
        self._compress = compress
        self.position = file.write(MAGIC)

    def write_segment(self, weighed_blocks: Iterable[tuple[Column, int]]) -> Segment:
        offset, records, heaviest = self.position, 0, 0
        for block, weight in weighed_blocks:
            self.position += sum(map(self._file.write, column_frame(block, self._compress)))
            records += block.records
            heaviest = max(heaviest, weight)
        return Segment(offset, self.position - offset, records, heaviest)

    def finish(self, segments: list[Segment], samples: Segment | None = None) -> Spill:
        index = msgpack.packb({"segments": segments, "samples": samples})
        self._file.write(frame_header([index], 0) + index + _FOOTER.pack(0xCF, self.position))
        return Spill(str(self._file.name), np.array(segments, np.int64), samples)


def open_spill(path: Path) -> Spill:
    fetch, size = file_fetch(path), path.stat().st_size
    if size < len(MAGIC) + _FOOTER.size or fetch(0, len(MAGIC)) != MAGIC:
        raise DamagedDataError(f"{path} is not a localmr spill file of this release")
    marker, offset = _FOOTER.unpack(fetch(size - _FOOTER.size, _FOOTER.size))
    if marker != 0xCF or offset >= size - _FOOTER.size:
        raise DamagedDataError(f"{path} is cut short: it has no index")
    frame = next(read_frames(fetch, offset, size - _FOOTER.size))
    index: dict[str, Any] = msgpack.unpackb(frame.payload)
    samples = index["samples"] and Segment(*index["samples"])
    return Spill(str(path), np.array(index["segments"], np.int64), samples)
