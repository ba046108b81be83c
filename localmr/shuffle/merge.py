"""A stable k-way merge by blocks, in as many passes as the limits require."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from localmr.plan.memory import Limits
from localmr.plan.meter import Meter
from localmr.plan.ordering import Ordering
from localmr.shuffle.block import Block, Run, sort_columns
from localmr.shuffle.bundling import concat_blocks
from localmr.shuffle.frames import file_fetch, read_columns
from localmr.shuffle.limits import Slicer, weight
from localmr.shuffle.search import SortedBlock
from localmr.shuffle.sorting.rows import sort_rows
from localmr.shuffle.spill import Segment, SpillWriter


class StoredRun(NamedTuple):
    read: Callable[[], Run]
    segment: Segment


class _Cursor:
    """The rows of one run that have been read and not yet merged."""

    def __init__(self, number: int, stored: StoredRun, ordering: Ordering) -> None:
        self.number = number
        self.block_weight = stored.segment.heaviest_block
        self.unread = stored.segment.records
        self.held: deque[SortedBlock] = deque()
        self._blocks = stored.read()
        self._ordering = ordering
        self._start = 0
        self.load()

    def load(self) -> None:
        rows = SortedBlock(next(self._blocks), self._ordering)
        self.held.append(rows)
        self.unread -= rows.block.records
        self.last_key = rows.key(len(rows.block) - 1)

    def __lt__(self, other: _Cursor) -> bool:
        """Will it run out of rows sooner?"""
        rows = self.held[-1]
        return bool(
            (rows.compare(len(rows.block) - 1, other.last_key), self.number) < (0, other.number)
        )

    def take_before(self, limiter: _Cursor | None) -> Iterator[Block]:
        """The rows that no unread row can precede."""
        while self.held:
            rows, start = self.held[0], self._start
            end = len(rows.block)
            # The limiter always gives up all it holds: the merge ends whatever a comparator says.
            if limiter is not None and limiter is not self:
                # Ties with the limit may go on in the limiting run, so later runs keep theirs.
                earlier = self.number < limiter.number
                end = rows.search(limiter.last_key, after_ties=earlier, start=start)
            if end > start:
                yield rows.block.slice(start, end)
            if end < len(rows.block):
                self._start = end
                return
            self.held.popleft()
            self._start = 0


def _read_ahead(cursors: list[_Cursor], budget: float) -> _Cursor | None:
    """Feed whichever run would run out first, so that each step merges much. Returns the next."""
    for cursor in cursors:
        if cursor.unread and not cursor.held:
            cursor.load()
    budget -= sum(cursor.block_weight * len(cursor.held) for cursor in cursors)
    unfinished = [cursor for cursor in cursors if cursor.unread]
    heapq.heapify(unfinished)
    while unfinished and budget >= unfinished[0].block_weight:
        cursor = heapq.heappop(unfinished)
        cursor.load()
        budget -= cursor.block_weight
        if cursor.unread:
            heapq.heappush(unfinished, cursor)
    return unfinished[0] if unfinished else None


def _merge_once(runs: Sequence[StoredRun], ordering: Ordering, limits: Limits) -> Run:
    if len(runs) == 1:
        yield from runs[0].read()
        return
    cursors = [_Cursor(number, run, ordering) for number, run in enumerate(runs)]
    budget = min(2 * sum(cursor.block_weight for cursor in cursors), 1.4 * limits.merge)
    while cursors:
        limiter = _read_ahead(cursors, budget)
        taken = list(filter(None, (list(cursor.take_before(limiter)) for cursor in cursors)))
        if len(taken) == 1:
            yield from taken.pop()
        else:
            block = concat_blocks([part for parts in taken for part in parts])
            del taken
            columns = sort_columns(block, ordering, ordering.sort)
            order = sort_rows(columns, merging=True, ties=False).order
            yield from Slicer(block, ordering, limits.block).blocks(order)
            del block, columns, order
        cursors = [cursor for cursor in cursors if cursor.held or cursor.unread]


def _how_many_fit(runs: Sequence[StoredRun], limits: Limits) -> int:
    """How many of the first runs one merge can take. Two always can."""
    held = np.cumsum([run.segment.heaviest_block for run in runs[: limits.fan_in]])
    return min(len(runs), max(2, int(np.searchsorted(held, limits.merge, side="right"))))


def merge(
    runs: Sequence[StoredRun], ordering: Ordering, limits: Limits, scratch: Path, meter: Meter
) -> Run:
    """Merge non-empty runs. Ties come out in the order of `runs`."""
    names = count()

    def to_disk(group: Sequence[StoredRun]) -> StoredRun:
        path = scratch / f"merge-{next(names)}.msgpack"
        blocks = meter.timed("merge", _merge_once(group, ordering, limits))
        with open(path, "wb") as file:
            writer = SpillWriter(file, limits.compress)
            segment = writer.write_segment((block, weight(block, ordering)) for block in blocks)
            writer.finish([segment])
        meter.counters["SPILLED_RECORDS"] += segment.records

        def read() -> Iterator[Block]:
            unread = segment.records
            for block in read_columns(file_fetch(path), segment.offset, segment.end):
                unread -= block.records
                if not unread:
                    path.unlink()
                yield block

        return StoredRun(read, segment)

    meter.facts.update(runs=len(runs), merge_passes=1)
    while _how_many_fit(runs, limits) < len(runs):
        # Only adjacent runs are merged, or ties would lose their order; and no more than needed.
        merged: list[StoredRun] = []
        rest = list(runs)
        while len(rest) > 1:
            excess = len(merged) + len(rest) - _how_many_fit(merged + rest, limits)
            if not excess:
                break
            size = min(excess + 1, _how_many_fit(rest, limits))
            merged.append(to_disk(rest[:size]))
            del rest[:size]
        runs = merged + rest
        meter.facts["merge_passes"] += 1
    yield from _merge_once(runs, ordering, limits)
