"""Counts a reducer's records and groups as they pass, and notes the largest groups."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from localmr.errors import brief
from localmr.plan.meter import Meter
from localmr.shuffle.groups import GroupedBlock

_LARGEST = 5


def counted(chunks: Iterator[GroupedBlock], expected: int, meter: Meter) -> Iterator[GroupedBlock]:
    largest: list[tuple[int, str]] = []
    open_size, open_key = 0, ""

    def note(size: int, key: str) -> None:
        largest[:] = sorted([*largest, (size, key)], key=lambda group: -group[0])[:_LARGEST]

    try:
        for chunk in chunks:
            starts = chunk.starts
            meter.counters["REDUCE_INPUT_RECORDS"] += chunk.size
            meter.counters["REDUCE_INPUT_GROUPS"] += len(starts)
            open_size += int(starts[0]) if len(starts) else chunk.size
            if len(starts):
                note(open_size, open_key)
                sizes = np.diff(starts)
                bigger = np.flatnonzero(sizes > (largest[-1][0] if len(largest) == _LARGEST else 0))
                for group in bigger[np.argsort(-sizes[bigger], kind="stable")[:_LARGEST]]:
                    note(int(sizes[group]), brief(chunk.key(starts[group])))
                open_size, open_key = int(chunk.size - starts[-1]), brief(chunk.key(starts[-1]))
            yield chunk
            meter.fraction = min(1.0, meter.counters["REDUCE_INPUT_RECORDS"] / expected)
    finally:
        note(open_size, open_key)
        meter.facts["largest_groups"] = [[key, size] for size, key in largest if size]
