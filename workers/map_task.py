"""A map task: read a split, map it, and spill it sorted; or write it out, if nothing reduces."""

from __future__ import annotations

from localmr.plan.meter import Meter
from localmr.shuffle.buffer import MapBuffer
from localmr.workers.assignment import Assignment, Product
from localmr.workers.parts import write_part


def run_map(assignment: Assignment, meter: Meter) -> Product:
    stage = assignment.stage
    split = stage.splits[assignment.attempt.task.number]
    output = meter.timed(
        "map", stage.program.map(split, meter, stage.limits, pairs=stage.reduces > 0)
    )
    if not stage.reduces:
        write_part(assignment, output, "MAP_OUTPUT_RECORDS", meter)
        return Product()
    with stage.program.combiner(meter, stage.limits) as combine, meter.phase("map"):
        buffer = MapBuffer(
            assignment.scratch, stage.ordering, stage.reduces, stage.limits, meter, combine
        )
        for pairs in output:
            meter.counters["MAP_OUTPUT_RECORDS"] += len(pairs)
            buffer.add(pairs)
        spills = buffer.finish()
    meter.facts["spills"] = len(spills)
    return Product(spills)
