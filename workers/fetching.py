"""The maps' segments as runs that a merge can read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from localmr.errors import DamagedDataError
from localmr.plan.meter import Meter
from localmr.shuffle.block import Block
from localmr.shuffle.frames import read_columns
from localmr.shuffle.merge import StoredRun
from localmr.shuffle.ranges import KeyRange
from localmr.shuffle.spill import Segment, Spill
from localmr.workers.assignment import Connect, FetchError, MapOutput

_SPILLS_ENOUGH_TO_CUT_BY = 1000


class Fetcher:
    def __init__(self, outputs: Sequence[MapOutput], connect: Connect, meter: Meter) -> None:
        self._spills = [(output, spill) for output in outputs for spill in output.spills]
        self._connect = connect
        self._meter = meter
        self._bytes_by_map = meter.facts["fetched"] = [0] * len(outputs)

    def _read(self, output: MapOutput, spill: Spill, segment: Segment) -> Iterator[Block]:
        fetch = self._connect(output.node, spill.path)

        def counted(offset: int, count: int) -> object:
            if segment is not spill.samples:
                self._meter.counters["REDUCE_SHUFFLE_BYTES"] += count
                self._bytes_by_map[output.attempt.task.number] += count
            return fetch(offset, count)

        try:
            records = 0
            for block in self._meter.timed(
                "fetch", read_columns(counted, segment.offset, segment.end)
            ):
                records += block.records
                yield block
            if records != segment.records:
                raise DamagedDataError(f"a segment has {records} of its {segment.records} records")
        except DamagedDataError as error:
            message = f"the output of {output.attempt} is damaged: {error}"
            raise FetchError(message, output, node_is_down=False) from None
        except ConnectionError:
            message = f"the shuffle server of node {output.node} is gone"
            raise FetchError(message, output, node_is_down=True) from None

    def _run(self, output: MapOutput, spill: Spill, segment: Segment) -> StoredRun:
        return StoredRun(partial(self._read, output, spill, segment), segment)

    def samples(self) -> list[Block]:
        sampled = [
            (output, spill, spill.samples) for output, spill in self._spills if spill.samples
        ]
        chosen = sampled[:: 1 + len(sampled) // _SPILLS_ENOUGH_TO_CUT_BY]
        return [block for sample in chosen for block in self._read(*sample)]

    def partition_runs(self, partition: int) -> list[StoredRun]:
        runs = [
            self._run(output, spill, spill.segment(partition)) for output, spill in self._spills
        ]
        return [run for run in runs if run.segment.records]

    def range_runs(self, key_range: KeyRange) -> list[StoredRun]:
        """Every segment, less the blocks that lie wholly outside the range, where that is known."""
        runs = []
        for output, spill in self._spills:
            for segment in spill.segments():
                if spill.samples:
                    (sample,) = self._read(output, spill, spill.samples)
                    segment = key_range.trim(segment, sample)
                if segment.records:
                    runs.append(self._run(output, spill, segment))
        return runs
