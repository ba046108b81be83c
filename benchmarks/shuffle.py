"""Spill and merge throughput on one core, by buffer size and by number of runs."""

from __future__ import annotations

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.functions import map_reading
from localmr.columns.column import Records
from localmr.functions.compile.collector import Collector
from localmr.plan.memory import Limits
from localmr.plan.meter import Meter
from localmr.plan.ordering import desc, make_ordering
from localmr.shuffle.buffer import MapBuffer
from localmr.shuffle.frames import file_fetch, read_columns
from localmr.shuffle.limits import weight
from localmr.shuffle.merge import StoredRun, merge
from localmr.shuffle.spill import Spill
from localmr.workers.child import tune_process

ORDERING = make_ordering(sort_by=desc(0, 1), partition_by=0)
TASK_MEMORY = 256 << 20


def spill(blocks: list[Records], buffer: int, reduces: int, folder: Path) -> list[Spill]:
    limits = Limits.within(TASK_MEMORY, buffer, 256)
    collected = MapBuffer(folder, ORDERING, reduces, limits, Meter())
    for block in blocks:
        collected.add(block)
    return collected.finish()


def report(label: str, records: int, spills: list[Spill], began: float) -> None:
    seconds = time.perf_counter() - began
    size = sum(segment.length for one in spills for segment in one.segments())
    print(f"{label:<34}{records / seconds:>14,.0f} records/s{size / seconds / 1e6:>8.0f} MB/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=3_000_000)
    records = parser.parse_args().records
    tune_process()
    lines = data.smog(np.random.default_rng(1), range(records))
    blocks = list(
        Collector(pairs=True).columns(pair for line in lines for pair in map_reading(line))
    )
    total = sum(weight(block, ORDERING) for block in blocks)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for mebibytes in (1, 4, 16, 32, 64):
            began = time.perf_counter()
            spills = spill(blocks, mebibytes << 20, 2, folder)
            report(f"spill, {mebibytes} MiB buffer", records, spills, began)
        for wanted in (4, 16, 64, 256):
            spills = spill(blocks, total // wanted, 1, folder)
            runs = [
                StoredRun(partial(read_columns, file_fetch(one.path), part.offset, part.end), part)
                for one in spills
                for part in one.segments()
            ]
            began, meter = time.perf_counter(), Meter()
            limits = Limits.within(TASK_MEMORY, None, 256)
            assert sum(b.records for b in merge(runs, ORDERING, limits, folder, meter)) == records
            label = f"merge, {len(runs)} runs, passes: {meter.facts['merge_passes']}"
            report(label, records, spills, began)


if __name__ == "__main__":
    main()
