"""Spills on their way through Spark's shuffle: ranges of their bytes, addressed to reducers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from localmr.plan.messages import MAP, Attempt, Task
from localmr.shuffle.block import Block
from localmr.shuffle.frames import file_fetch, read_columns
from localmr.shuffle.ranges import KeyRange
from localmr.shuffle.spill import Segment, Spill
from localmr.workers.assignment import MapOutput
from localmr.workers.stage import Stage

_PARCEL_BYTES = 256 << 10


class Parcel(NamedTuple):
    map: int
    spill: int
    offset: int
    data: bytes


class Manifest(NamedTuple):
    """What one map has for one receiver. It travels with the bytes, so it is the same attempt's."""

    map: int
    segments: list[list[Segment]]
    """For each spill."""
    counters: dict[str, int]
    """The map's, for just one of its receivers, so that they are counted once."""


class Contents(NamedTuple):
    """Comes before a map's parcels."""

    map: int
    spills: Sequence[Spill]
    samples: list[Parcel]
    counters: dict[str, int]


def packed(number: int, spills: Sequence[Spill], counters: dict[str, int]) -> Iterator[object]:
    """A map's `Contents`, and then its segments' bytes in order."""
    samples = [
        Parcel(number, at, spill.samples.offset, file_fetch(spill.path)(*spill.samples[:2]))
        for at, spill in enumerate(spills)
        if spill.samples
    ]
    yield Contents(number, spills, samples, counters)
    for at, spill in enumerate(spills):
        fetch, end = file_fetch(spill.path), spill.segment(-1).end
        for offset in range(0, end, _PARCEL_BYTES):
            yield Parcel(number, at, offset, fetch(offset, min(_PARCEL_BYTES, end - offset)))


def samples_of(contents: Contents) -> Iterator[Manifest | Parcel]:
    segments = [[spill.samples] if spill.samples else [] for spill in contents.spills]
    yield Manifest(contents.map, segments, {})
    yield from contents.samples


def _only_block(data: bytes) -> Block:
    block: Block = next(read_columns(lambda start, size: data[start : start + size], 0, len(data)))
    return block


def _shares(contents: Contents, stage: Stage, cuts: Block | None) -> list[list[list[Segment]]]:
    """For each spill and each reducer, the segments that it needs."""
    if cuts is None:
        return [[[segment] for segment in spill.segments()] for spill in contents.spills]
    ranges = [KeyRange(cuts, stage.ordering, number) for number in range(stage.reduces)]
    shares = [[spill.segments()] * stage.reduces for spill in contents.spills]
    for _, at, _, data in contents.samples:
        sample = _only_block(data)
        whole = contents.spills[at].segment(0)
        shares[at] = [[key_range.trim(whole, sample)] for key_range in ranges]
    return shares


def addressed(
    contents: Contents, parcels: Iterable[Parcel], stage: Stage, cuts: Block | None
) -> Iterator[tuple[int, Manifest | Parcel]]:
    shares = _shares(contents, stage, cuts)
    for reducer in range(stage.reduces):
        segments = [[part for part in share[reducer] if part.records] for share in shares]
        counters = contents.counters if reducer == contents.map % stage.reduces else {}
        if counters or any(segments):
            yield reducer, Manifest(contents.map, segments, counters)
    bounds = [np.array([(own[0].offset, own[-1].end) for own in share]).T for share in shares]
    for parcel in parcels:
        starts, ends = (bounds[parcel.spill] - parcel.offset).clip(0, len(parcel.data))
        for reducer in np.flatnonzero(ends > starts).tolist():
            start, end = int(starts[reducer]), int(ends[reducer])
            yield (
                reducer,
                parcel._replace(offset=parcel.offset + start, data=parcel.data[start:end]),
            )


def received(items: Iterable[Manifest | Parcel], folder: Path) -> list[Manifest]:
    """Parcels come in any order. Each goes where it was, in a sparse copy of its spill."""
    manifests = []
    for item in items:
        if isinstance(item, Manifest):
            manifests.append(item)
            continue
        path = folder / f"{item.map}-{item.spill}"
        with open(path, "r+b" if path.exists() else "wb") as file:
            file.seek(item.offset)
            file.write(item.data)
    return manifests


def as_map_outputs(
    manifests: Sequence[Manifest],
    folder: Path,
    stage: Stage,
    *,
    rows: int = 0,
    samples: bool = False,
) -> list[MapOutput]:
    """With `rows`, each spill has one segment, which stands for that of every partition."""
    spills: list[list[Spill]] = [[] for _ in stage.splits]
    for manifest in manifests:
        for at, segments in enumerate(manifest.segments):
            if segments:
                index = np.broadcast_to(segments, (rows or len(segments), len(Segment._fields)))
                path = str(folder / f"{manifest.map}-{at}")
                spills[manifest.map].append(Spill(path, index, segments[0] if samples else None))
    return [MapOutput(Attempt(Task(MAP, number), 0), 0, own) for number, own in enumerate(spills)]
