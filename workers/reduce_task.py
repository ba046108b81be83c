"""A reduce task: fetch a partition's segments, merge them, group them and reduce each group."""

from __future__ import annotations

from localmr.columns.codec import pack_column
from localmr.plan.meter import Meter
from localmr.shuffle.block import unpack_block
from localmr.shuffle.bundling import unbundled
from localmr.shuffle.contradictions import RecurrenceCheck
from localmr.shuffle.group_sizes import counted
from localmr.shuffle.groups import find_groups
from localmr.shuffle.merge import merge
from localmr.shuffle.ranges import KeyRange, choose_cuts
from localmr.workers.assignment import Assignment, Connect, Product
from localmr.workers.fetching import Fetcher
from localmr.workers.parts import write_part
from localmr.workers.verifying import noting_heads


def run_reduce(assignment: Assignment, connect: Connect, meter: Meter) -> Product:
    stage, partition = assignment.stage, assignment.attempt.task.number
    ordering = stage.ordering
    fetcher = Fetcher(assignment.map_outputs, connect, meter)
    key_range = None
    if assignment.cuts is None:
        runs = fetcher.partition_runs(partition)
    else:
        key_range = KeyRange(unpack_block(assignment.cuts), ordering, partition)
        runs = fetcher.range_runs(key_range)

    chunks = find_groups(merge(runs, ordering, stage.limits, assignment.scratch, meter), ordering)
    bytes_before = 0
    if key_range is not None:
        with meter.phase("merge"):
            bytes_before, chunks = key_range.own_groups(chunks)
    records = sum(run.segment.records for run in runs)
    if stage.needs_verifying:
        chunks = noting_heads(chunks, assignment)
    elif ordering.groups_may_recur:
        chunks = RecurrenceCheck(ordering, records).watch(chunks)
    chunks = unbundled(chunks, stage.limits.block)
    chunks = meter.timed("merge", counted(chunks, records, meter))

    rows = meter.timed("reduce", stage.program.reduce(chunks, meter, stage.limits))
    write_part(assignment, rows, "REDUCE_OUTPUT_RECORDS", meter, bytes_before)
    return Product()


def run_cut(assignment: Assignment, connect: Connect, meter: Meter) -> Product:
    """Choose the reducers' ranges, once for all their attempts."""
    stage = assignment.stage
    samples = Fetcher(assignment.map_outputs, connect, meter).samples()
    with meter.phase("sort"):
        return Product(keys=pack_column(choose_cuts(samples, stage.ordering, stage.reduces)))
