"""Writes an attempt's part file."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from localmr.columns.base import Column
from localmr.formats.commit import WRITE_BACK_BYTES, start_write_back, sync
from localmr.formats.objects import RowFiles
from localmr.formats.shared_file import SharedFile
from localmr.meter import Meter
from localmr.shuffle.ranges import KeyRange
from localmr.workers.assignment import Assignment


def write_part(
    assignment: Assignment,
    rows: Iterator[Column],
    counter: str,
    meter: Meter,
    key_range: KeyRange | None = None,
) -> None:
    stage, output, part = assignment.stage, assignment.stage.output, assignment.part

    def counted(path: Path) -> Iterator[Column]:
        unsynced = 0
        for column in rows:
            meter.counters[counter] += len(column)
            yield column
            unsynced += column.nbytes
            if stage.durable and unsynced > WRITE_BACK_BYTES:
                start_write_back(path)
                unsynced = 0

    with meter.phase("write"):
        if isinstance(output, SharedFile):
            output.write(part, counted(output.path), lambda: key_range.passed if key_range else 0)
            meter.counters["BYTES_WRITTEN"] += output.bytes_in(part, assignment.attempt.task.number)
            return
        output.write(part, counted(part))
        if stage.durable:
            sync(part)
    if not isinstance(output, RowFiles):
        meter.counters["BYTES_WRITTEN"] += part.stat().st_size
