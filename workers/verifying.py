"""Reducers note the head of each group, and one last task checks all partitions' heads together."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from localmr.plan.messages import Attempt
from localmr.plan.meter import Meter
from localmr.shuffle.contradictions import RecurrenceCheck, group_heads, refuse_split_groups
from localmr.shuffle.frames import file_fetch, read_columns
from localmr.shuffle.groups import GroupedBlock
from localmr.shuffle.limits import weight
from localmr.shuffle.merge import StoredRun, merge
from localmr.shuffle.spill import Segment, SpillWriter, open_spill
from localmr.workers.assignment import Assignment, Product


def _heads_path(assignment: Assignment, reducer: Attempt) -> Path:
    """Beside the attempt's output, where every task can read it."""
    return assignment.part.with_name(f"{reducer.folder_name}.heads")


def noting_heads(chunks: Iterator[GroupedBlock], assignment: Assignment) -> Iterator[GroupedBlock]:
    ordering, partition = assignment.stage.ordering, assignment.attempt.task.number
    with open(_heads_path(assignment, assignment.attempt), "wb") as file:
        writer = SpillWriter(file)
        offset, records, heaviest = writer.position, 0, 0
        for chunk in chunks:
            if len(chunk.starts):
                heads = group_heads(chunk, partition)
                written = writer.write_segment([(heads, weight(heads, ordering))])
                records += written.records
                heaviest = max(heaviest, written.heaviest_block)
            yield chunk
        writer.finish([Segment(offset, writer.position - offset, records, heaviest)])


def _stored_run(path: Path) -> StoredRun:
    segment = open_spill(path).segment(0)
    return StoredRun(partial(read_columns, file_fetch(path), segment.offset, segment.end), segment)


def run_verify(assignment: Assignment, meter: Meter) -> Product:
    stage, ordering = assignment.stage, assignment.stage.ordering
    paths = [_heads_path(assignment, reducer) for reducer in assignment.reducers]
    runs = [run for run in map(_stored_run, paths) if run.segment.records]
    groups = sum(run.segment.records for run in runs)
    heads = meter.timed("merge", merge(runs, ordering, stage.limits, assignment.scratch, meter))
    if ordering.may_split_groups:
        heads = refuse_split_groups(heads, ordering, groups)
    if ordering.groups_may_recur:
        recurrence = RecurrenceCheck(ordering, groups)
        for block in heads:
            recurrence.add(block)
        recurrence.finish()
    deque(heads, 0)
    return Product()
