"""The part of an input that `check` reads: the start of each source."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from localmr.formats.documents import WholeFileSource
from localmr.formats.lines import TextSource
from localmr.formats.objects import RowFileSource, SequenceSource
from localmr.formats.splits import Batch, Piece, Source

_LEAST_SHARE = 4096
_LEAST_SOURCES = 3
_BYTES_PER_ITEM = 16


class _Head(Source):
    """The first records of a source that has no offset to stop at, such as a gzip file."""

    def __init__(self, source: Source, wanted_bytes: int) -> None:
        self._source, self._wanted_bytes = source, wanted_bytes
        self.name, self.size = source.name, source.size
        self.label, self.column_names = source.label, source.column_names

    def align(self, offsets: Sequence[int]) -> list[int]:
        return self.nearest_ends(offsets)

    def check_unchanged(self) -> None:
        self._source.check_unchanged()

    def _first(self, batches: Iterator[Batch[Any]]) -> Iterator[Batch[Any]]:
        room = self._wanted_bytes
        for batch in batches:
            if batch.size >= room:
                count = math.ceil(len(batch.records) * room / batch.size)
                yield Batch(batch.records[:count], batch.describe, room)
                return
            room -= batch.size
            yield batch

    def records(self, start: int, end: int) -> Iterator[Batch[list[Any]]]:
        return self._first(self._source.records(start, end))

    def tables(self, start: int, end: int) -> Iterator[Batch[pa.RecordBatch]]:
        return self._first(self._source.tables(start, end))


def _start_of(source: Source, share: int) -> tuple[Piece, int]:
    """About `share` bytes of the source, and how many bytes to count for that."""
    everything = Piece(source, 0, source.size)
    if isinstance(source, WholeFileSource):
        return everything, source.size
    allowed = share if source.is_file else share // _BYTES_PER_ITEM
    cut = source.align([allowed])[0] if source.size > allowed else 0
    if 0 < cut < source.size:
        return Piece(source, 0, cut), share
    size = source.size
    if isinstance(file := source.innermost, TextSource):
        size = 0  # Once expanded: a small file may hold a great deal.
        for chunk in file.chunks(0, source.size):
            if (size := size + len(chunk.data)) > share:
                # Streaming reads its sources as bytes, so they shorten themselves.
                head = source.head(share) if hasattr(source, "head") else _Head(source, share)
                return Piece(head, 0, source.size), share
    return everything, min(size, share)


def sample_of(sources: Sequence[Source], budget: int) -> list[Piece]:
    """Each side of a join is there, however many files come before it."""
    share = max(budget // max(1, len(sources)), _LEAST_SHARE)
    sample: list[Piece] = []
    spent: Counter[str | None] = Counter()
    taken: Counter[str | None] = Counter()
    for source in sources:
        if spent[source.label] < budget or taken[source.label] < _LEAST_SOURCES:
            piece, size = _start_of(source, share)
            sample.append(piece)
            spent[source.label] += size
            taken[source.label] += 1
    return sample


def divisible(piece: Piece) -> Piece:
    """Stored rows can be cut only between blocks, and a sample may be one block; a list can."""
    source = piece.source
    if not isinstance(source, RowFileSource):
        return piece
    rows = SequenceSource([row for batch in piece.records() for row in batch.records], source.name)
    rows.label, rows.column_names = source.label, source.column_names
    return Piece(rows, 0, rows.size)
