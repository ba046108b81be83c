"""A spill file as text. It runs nothing that the file names, so any file is safe to look at."""

from __future__ import annotations

import dataclasses
import io
import pickle
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from localmr.columns.codec import unpack_column
from localmr.columns.scalars import PICKLE
from localmr.errors import UsageError, brief
from localmr.insight.units import plural
from localmr.shuffle.bundling import one_row_each
from localmr.shuffle.frames import file_fetch, read_frames
from localmr.shuffle.spill import Segment, open_spill

_HARMLESS = {("decimal", "Decimal"), ("builtins", "complex")} | {
    ("datetime", name) for name in ("date", "datetime", "time", "timedelta", "timezone")
}


class _Unopened(Exception):
    def __repr__(self) -> str:
        return f"<a pickle of {self.args[0]}>"


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _HARMLESS:
            raise _Unopened("a local class" if name == "find_class" else f"{module}.{name}")
        return super().find_class(module, name)


def _plain(data: bytes) -> Any:
    try:
        return _PlainUnpickler(io.BytesIO(data)).load()
    except _Unopened as unopened:
        return unopened


_PLAIN_PICKLES = dataclasses.replace(
    PICKLE, decode=lambda items: list(map(_plain, items.to_pylist()))
)


def _records(path: Path, segment: Segment) -> Iterator[Any]:
    for frame in read_frames(file_fetch(path), segment.offset, segment.end):
        yield from one_row_each(unpack_column(frame.payload, inert_pickles=_PLAIN_PICKLES)).tolist()


def describe_spill(path: Path, limit: int | None) -> Iterator[str]:
    """The index, then up to `limit` records of each segment."""
    if not path.is_file():
        raise UsageError(
            f"{path} is not a file; a run with --keep-spills says where its spills are"
        )
    spill = open_spill(path)
    segments = spill.segments()
    names = ["all"] if spill.samples else list(map(str, range(len(segments))))
    yield f"{path}: {plural(sum(segment.records for segment in segments), 'record')}"
    yield f"{'partition':>9}{'offset':>14}{'bytes':>14}{'records':>12}"
    for name, segment in zip(names, segments, strict=True):
        yield f"{name:>9}{segment.offset:>14,}{segment.length:>14,}{segment.records:>12,}"
    for name, segment in zip(names, segments, strict=True):
        yield f"\npartition {name}"
        for record in islice(_records(path, segment), limit):
            yield "  " + "\t".join(map(brief, record[:2] if type(record) is tuple else [record]))
        if limit is not None and segment.records > limit:
            yield f"  and {segment.records - limit:,} more (--all shows them)"
