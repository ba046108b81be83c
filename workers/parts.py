"""Writes an attempt's part file, and enters it in the attempt's manifest."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from localmr.columns.base import Column
from localmr.formats.objects import RowFiles
from localmr.formats.shared_file import SharedFile
from localmr.plan.meter import Meter
from localmr.storage.disk import sync
from localmr.system.background import BackgroundCall
from localmr.workers.assignment import Assignment

_SYNC_EVERY = 8 << 20


def _syncing(rows: Iterator[Column], path: Path) -> Iterator[Column]:
    """Lets the disk work while a file is written, so that the last sync finds little to do."""
    unsynced = 0
    syncs: list[BackgroundCall] = []
    for column in rows:
        yield column
        unsynced += column.nbytes
        if unsynced > _SYNC_EVERY and not (syncs and syncs[-1].is_alive()) and path.exists():
            syncs.append(BackgroundCall(partial(sync, path)))
            unsynced = 0
    for call in syncs:
        call.finish()  # A failed write is reported to one sync only.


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
        for column in _syncing(rows, path) if stage.durable else rows:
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
