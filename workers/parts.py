"""Writes an attempt's part file, and enters it in the attempt's manifest."""

from __future__ import annotations

from collections.abc import Iterator

from localmr.columns.base import Column
from localmr.formats.objects import RowFiles
from localmr.formats.shared_file import SharedFile
from localmr.plan.meter import Meter
from localmr.storage.disk import sync
from localmr.workers.assignment import Assignment


def write_part(
    assignment: Assignment,
    rows: Iterator[Column],
    counter: str,
    meter: Meter,
    bytes_before: int = 0,
) -> None:
    stage, output = assignment.stage, assignment.stage.output
    name = output.part_name(*assignment.attempt.task)
    part = assignment.part / name
    path = output.path if isinstance(output, SharedFile) else part

    def counted() -> Iterator[Column]:
        for column in rows:
            meter.counters[counter] += len(column)
            yield column

    with meter.phase("write"):
        assignment.part.mkdir(exist_ok=True)
        if isinstance(output, SharedFile):
            output.write(part, counted(), bytes_before)
            written = output.bytes_in(part, assignment.attempt.task.number)
        else:
            output.write(part, counted())
            written = part.stat().st_size
        if stage.durable:
            sync(path)
    meter.facts.setdefault("files", {})[name] = written
    if not isinstance(output, RowFiles):
        meter.counters["BYTES_WRITTEN"] += written
