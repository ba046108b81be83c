"""What users define and run: a job, or a pipeline of them."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from localmr.errors import UsageError, brief, without_engine_frames
from localmr.formats.choice import keeping_types, output_format
from localmr.formats.console import print_parts
from localmr.formats.documents import settle_json_columns
from localmr.formats.objects import RowFiles, RowFileSource, read_rows
from localmr.formats.options import Formats
from localmr.formats.output import OutputFormat
from localmr.functions.batches import BatchMapper
from localmr.functions.calling import require_definition
from localmr.functions.program import PythonProgram
from localmr.history.events import Observer
from localmr.inputs import Inputs
from localmr.keys.natural import Comparator
from localmr.plan.options import Options, converted, refuse_unknown, updated, whole_number
from localmr.plan.ordering import By, Partitioner, make_ordering
from localmr.result import Result
from localmr.runner import Runner, start_run
from localmr.storage.paths import PathLike, output_path
from localmr.workers.stage import Stage

Paths: TypeAlias = PathLike | Iterable[PathLike]
Mapper: TypeAlias = Callable[[Any], Iterable[Any] | None] | type | BatchMapper
Reducer: TypeAlias = Callable[[Any, Any], Iterable[Any] | None] | type


class Pipeline:
    """Jobs in a row. Each one's mapper receives the rows of the one before, as objects."""

    def __init__(self, jobs: Sequence[Job], name: str | None = None) -> None:
        self.jobs = tuple(jobs)
        self.name = name

    def then(self, following: Pipeline) -> Pipeline:
        if not isinstance(following, Pipeline):
            raise UsageError(f"then() takes a Job, not {brief(following)}")
        if None not in following.jobs[0].program.mappers:
            raise UsageError("only the first job of a pipeline can have several inputs")
        reading = following.jobs[0].formats
        if reading.input_columns or reading.input_schema:
            raise UsageError("only the first job of a pipeline has input_columns or input_schema")
        return Pipeline(self.jobs + following.jobs, self.name)

    @without_engine_frames
    def run(
        self,
        input: Paths | Mapping[str, Paths],
        output: PathLike | None = None,
        *,
        observer: Observer | None = None,
        **options: Any,
    ) -> Result:
        """Read files, and write a folder of part files or, without `output`, standard output.

        `options` are those of `localmr run`, with underscores. `observer` is called with each
        event of the run's history as it happens. Raises JobError if the job fails.
        """
        refuse_unknown(options, Options, Formats)
        inputs = Inputs(input, self.jobs[0].program.mappers, paths=True)
        formats = updated(self.jobs[-1].formats, options)
        writer, typed = output_format(formats), formats.output_format == "parquet"
        target = output_path(output)
        settings = updated(Options(), options)
        with start_run(self.name or "job", settings, target, inputs.files, observer) as runner:
            if typed:
                reading = updated(self.jobs[0].formats, options)
                between = [job.formats.output_schema for job in self.jobs[:-1]]
                sources = inputs.sources(reading, runner.workspace)
                writer = keeping_types(writer, sources, [reading.input_schema, *between])
            if target is not None:
                self.run_stages(runner, inputs, options, writer, typed)
            elif writer.concatenates:
                print_parts(self.run_stages(runner, inputs, options, writer))
            else:
                parts = self.run_stages(runner, inputs, options, RowFiles(), typed)
                whole_output = runner.workspace.new_path("output")
                writer.write(whole_output, read_rows(parts))
                print_parts([whole_output])
            return runner.finish()

    @without_engine_frames
    def collect(self, input: Any, *, observer: Observer | None = None, **options: Any) -> list[Any]:
        """The job's rows for an iterable of records, an Arrow table, or the files at a Path."""
        refuse_unknown(options, Options, Formats)
        inputs = Inputs(input, self.jobs[0].program.mappers, paths=False)
        with start_run(
            self.name or "job", updated(Options(), options), None, (), observer
        ) as runner:
            rows: list[Any] = []
            for column in read_rows(self.run_stages(runner, inputs, options, RowFiles())):
                rows += column.tolist()
            runner.finish()
            return rows

    def run_stages(
        self,
        runner: Runner,
        inputs: Inputs,
        options: Mapping[str, Any],
        writer: OutputFormat,
        typed: bool = False,
        vary: Callable[[Stage], Stage] | None = None,
    ) -> list[Path]:
        """With `typed`, the last rows are bound for a format that has Arrow's types.

        `vary` is given each stage as it was planned, and returns the one to run in its place.
        """
        sources = inputs.sources(updated(self.jobs[0].formats, options), runner.workspace)
        for label, mapper in self.jobs[0].program.mappers.items():
            if isinstance(mapper, BatchMapper):
                settle_json_columns(source for source in sources if source.label == label)
        asked = runner.options.reduces
        parts: list[Path] = []
        for number, job in enumerate(self.jobs, 1):
            last = number == len(self.jobs)
            choices = (asked, job.reduces, 1) if last else (job.reduces, asked or 1)
            reduces = next(choice for choice in choices if choice is not None)
            program = _staying_in_arrow(job.program) if last and typed else job.program
            output, splits = writer if last else RowFiles(), runner.splits(sources)
            stage = runner.plan_stage(program, job.ordering, splits, reduces, output, durable=last)
            consumed, parts = parts, runner.run_stage(vary(stage) if vary else stage, last)
            if consumed:
                shutil.rmtree(consumed[0].parent)
            if not last:
                name = f"stage {number}'s part"
                sources = [
                    RowFileSource(part, f"{name} {position}", job.formats.columns)
                    for position, part in enumerate(parts)
                ]
        return parts


class Job(Pipeline):
    """A mapper, a reducer, and the three decisions of a secondary sort.

    | decision         | by fields or a key function | by a function of Hadoop's kind |
    |------------------|-----------------------------|--------------------------------|
    | which reducer    | `partition_by`              | `partitioner(key, reduces)`    |
    | order            | `sort_by`                   | `sort_comparator(a, b)`        |
    | one reducer call | `group_by`                  | `grouping_comparator(a, b)`    |

    `formats` are the job's defaults for `input_format`, `output_format`, `encoding` and the like.
    """

    def __init__(
        self,
        mapper: Mapper | Mapping[str, Mapper],
        reducer: Reducer | None = None,
        *,
        combiner: Reducer | None = None,
        partition_by: By | None = None,
        partitioner: Partitioner | None = None,
        sort_by: By | None = None,
        sort_comparator: Comparator | None = None,
        group_by: By | None = None,
        grouping_comparator: Comparator | None = None,
        total_order: bool = False,
        reduces: int | None = None,
        name: str | None = None,
        **formats: Any,
    ) -> None:
        super().__init__([self], name)
        mappers: dict[Any, Any] = dict(mapper) if isinstance(mapper, Mapping) else {None: mapper}
        if isinstance(mapper, Mapping) and {type(label) for label in mappers} != {str}:
            raise UsageError(f"mappers need str labels, not {brief(list(mappers))}")
        for definition in mappers.values():
            if not isinstance(definition, BatchMapper):
                require_definition("mapper", definition)
        for role, definition in (("combiner", combiner), ("reducer", reducer)):
            if definition is not None:
                require_definition(role, definition)
        self.program = PythonProgram(mappers, combiner, reducer)
        self.ordering = make_ordering(
            partition_by=partition_by,
            partitioner=partitioner,
            sort_by=sort_by,
            sort_comparator=sort_comparator,
            group_by=group_by,
            grouping_comparator=grouping_comparator,
            total_order=total_order,
            whole_key_names=_names_of_a_bare_key(mappers.values()),
        )
        self.reduces = None if reduces is None else converted("reduces", reduces, whole_number(0))
        refuse_unknown(formats, Formats)
        self.formats = updated(Formats(), formats)


def _staying_in_arrow(program: PythonProgram) -> PythonProgram:
    """If no function reads what a batch mapper returns, that can keep its exact types."""
    if program.reducer is not None or program.combines:
        return program
    mappers = {
        label: mapper.staying_in_arrow() if isinstance(mapper, BatchMapper) else mapper
        for label, mapper in program.mappers.items()
    }
    return replace(program, mappers=mappers)


def _names_of_a_bare_key(mappers: Iterable[Any]) -> set[int | str]:
    """A batch mapper's only key column is the key itself, yet can be asked for as a field."""
    keys = [mapper.key if isinstance(mapper, BatchMapper) else [] for mapper in mappers]
    return {0, *(key[0] for key in keys)} if all(len(key) == 1 for key in keys) else set()
