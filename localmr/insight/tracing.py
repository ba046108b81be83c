"""Runs a small job on the real engine, and writes down what each step was given and gave."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from localmr.columns.base import Column
from localmr.errors import UsageError, brief
from localmr.formats.objects import RowFiles
from localmr.formats.splits import Split
from localmr.functions.batches import BatchMapper
from localmr.functions.calling import UserFunction
from localmr.functions.program import PythonProgram
from localmr.inputs import Inputs
from localmr.job import Pipeline
from localmr.plan.context import task
from localmr.plan.memory import Limits
from localmr.plan.meter import Meter
from localmr.plan.options import Options, updated
from localmr.plan.ordering import WHOLE_KEY, Ordering
from localmr.runner import start_run
from localmr.shuffle.bundling import one_row_each
from localmr.shuffle.frames import file_fetch, read_columns
from localmr.shuffle.groups import GroupedBlock
from localmr.shuffle.spill import open_spill
from localmr.workers.stage import Stage

MAX_RECORDS = 2000
MAX_INPUT_BYTES = 1 << 20
OMISSIONS = ("partitioner", "sort", "grouping")


class Pair(NamedTuple):
    key: str
    value: str


@dataclass
class Call:
    """One call of a mapper or reducer."""

    task: int
    given: str
    yielded: list[Any] = field(default_factory=list)
    source: str | None = None
    is_hook: bool = False


class Spilled(NamedTuple):
    map: int
    spill: int
    partition: int | None
    pair: Pair


class Merged(NamedTuple):
    partition: int
    pair: Pair
    begins_group: bool


@dataclass
class StageTrace:
    stage: Stage
    map_calls: list[Call] = field(default_factory=list)
    spilled: list[Spilled] = field(default_factory=list)
    merged: list[Merged] = field(default_factory=list)
    reduce_calls: list[Call] = field(default_factory=list)
    output: list[tuple[int, str]] = field(default_factory=list)


def _too_large() -> UsageError:
    return UsageError(
        f"explain shows every record, so it takes at most {MAX_RECORDS:,} of them and "
        f"{MAX_INPUT_BYTES >> 20} MiB. Try the start of the file: head -n 20 FILE | localmr "
        "explain JOB -i -"
    )


def _pairs(keys: Column, values: Column) -> list[Pair]:
    return list(map(Pair, map(brief, keys.tolist()), map(brief, values.tolist())))


def _watching(role: str, definition: Any, calls: list[Call], pairs: bool) -> Any:
    def logged(given: str, items: Iterator[Any], is_hook: bool = False) -> Iterator[Any]:
        calls.append(call := Call(task().partition, given, [], task().input_file, is_hook))
        for item in items:
            is_pair = pairs and isinstance(item, tuple | list) and len(item) == 2
            call.yielded.append(Pair(*map(brief, item)) if is_pair else brief(item))
            if len(call.yielded) > MAX_RECORDS:
                raise _too_large()
            yield item
        if is_hook and not call.yielded:
            calls.pop()
        if len(calls) > MAX_RECORDS:
            raise _too_large()

    class Watching:
        def __init__(self) -> None:
            self._inner = UserFunction(role, definition)

        def setup(self) -> Iterator[Any]:
            return logged("setup()", self._inner.hook("setup", iter), is_hook=True)

        def map(self, *arguments: Any) -> Iterator[Any]:
            return logged(brief(arguments[0]), self._inner.call(*arguments))

        reduce = map

        def cleanup(self) -> Iterator[Any]:
            return logged("cleanup()", self._inner.hook("cleanup", iter), is_hook=True)

    return definition if definition is None or isinstance(definition, BatchMapper) else Watching


@dataclass(frozen=True)
class _WatchedProgram(PythonProgram):
    trace: StageTrace

    def map(self, split: Split, meter: Meter, limits: Limits, *, pairs: bool) -> Iterator[Column]:
        for column in super().map(split, meter, limits, pairs=pairs):
            rows = column.tolist()
            if not pairs:
                self.trace.output += [(task().partition, brief(row)) for row in rows]
            if any(isinstance(mapper, BatchMapper) for mapper in self.mappers.values()):
                yielded = [Pair(*map(brief, row)) if pairs else brief(row) for row in rows]
                self.trace.map_calls.append(Call(task().partition, "a batch", yielded))
            yield column

    def _noted(self, chunks: Iterator[GroupedBlock]) -> Iterator[GroupedBlock]:
        for chunk in chunks:
            starts = set(chunk.starts.tolist())
            for row, pair in enumerate(_pairs(chunk.keys(), chunk.values())):
                self.trace.merged.append(Merged(task().partition, pair, row in starts))
            yield chunk

    def reduce(
        self, chunks: Iterator[GroupedBlock], meter: Meter, limits: Limits
    ) -> Iterator[Column]:
        for column in super().reduce(self._noted(chunks), meter, limits):
            self.trace.output += [(task().partition, brief(row)) for row in column.tolist()]
            yield column


def _without(ordering: Ordering, omission: str | None) -> Ordering:
    """What Hadoop does when that decision is left out, with nothing to stop the wrong answer."""
    unchecked = replace(ordering, may_split_groups=False, groups_may_recur=False)
    if omission == "partitioner":
        return replace(unchecked, partition=WHOLE_KEY, partitioner=None)
    if omission == "grouping":
        return replace(unchecked, group=WHOLE_KEY)
    if omission == "sort":
        has_inner_order = ordering.sort[: len(ordering.group)] == ordering.group != ordering.sort
        return replace(unchecked, sort=ordering.group if has_inner_order else WHOLE_KEY)
    return ordering


def _read_spills(folder: Path) -> Iterator[Spilled]:
    def numbers(path: Path) -> tuple[int, int]:
        return int(path.parent.stem.removeprefix("map-")), int(path.stem.removeprefix("spill-"))

    for path in sorted(folder.glob("*/map-*/spill-*"), key=numbers):
        spill = open_spill(path)
        for partition, segment in enumerate(spill.segments()):
            for block in read_columns(file_fetch(path), segment.offset, segment.end):
                for pair in _pairs(*one_row_each(block).fields[:2]):
                    yield Spilled(*numbers(path), None if spill.samples else partition, pair)


@contextmanager
def tracer(
    job: Pipeline, inputs: Inputs, options: Mapping[str, Any]
) -> Iterator[Callable[[str | None], list[StageTrace]]]:
    """Gives a function that runs the job, with one of `OMISSIONS` or none."""
    settings = replace(updated(Options(), options), engine="inline", keep_spills=True)
    with start_run(job.name or "job", settings, None, (), keep_history=False) as runner:
        runner.kept_spills = runner.workspace.new_path("kept")

        def trace(omission: str | None) -> list[StageTrace]:
            traces: list[StageTrace] = []

            def watch(stage: Stage) -> Stage:
                if sum(p.end - p.start for split in stage.splits for p in split) > MAX_INPUT_BYTES:
                    raise _too_large()
                traces.append(found := StageTrace(stage))
                program = stage.program
                assert isinstance(program, PythonProgram)
                mappers = {
                    label: _watching("mapper", mapper, found.map_calls, stage.reduces > 0)
                    for label, mapper in program.mappers.items()
                }
                reducer = _watching("reducer", program.reducer, found.reduce_calls, False)
                watched = _WatchedProgram(mappers, program.combine_with, reducer, found)
                return replace(stage, program=watched, ordering=_without(stage.ordering, omission))

            kept = runner.kept_spills
            assert kept is not None
            kept.mkdir()
            job.run_stages(runner, inputs, options, RowFiles(), vary=watch)
            folders = sorted(kept.iterdir(), key=lambda path: int(path.name.removeprefix("stage-")))
            for found, folder in zip(traces, folders, strict=True):
                found.spilled = list(_read_spills(folder))
            shutil.rmtree(kept)
            return traces

        yield trace
