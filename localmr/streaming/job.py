"""A Streaming job, from its arguments to its output."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from localmr.columns.base import Column
from localmr.errors import UsageError
from localmr.formats.encodings import Encoding
from localmr.formats.objects import RowFiles
from localmr.formats.output import OutputFormat
from localmr.formats.splits import Split
from localmr.formats.writers import TextOutput
from localmr.history.events import Observer
from localmr.insight.check import REDUCER_COUNTS, Checker, CheckResult
from localmr.plan.options import Options, updated
from localmr.result import Result
from localmr.runner import Runner, start_run
from localmr.storage import disk
from localmr.storage.compression import SUFFIX_BY_CODEC
from localmr.storage.paths import rereadable
from localmr.streaming.arguments import parse_arguments
from localmr.streaming.inputs import RawSource, hadoop_splits, list_files, local_path, n_line_splits
from localmr.streaming.ordering import streaming_ordering
from localmr.streaming.program import StreamingProgram
from localmr.streaming.settings import AGGREGATE, Settings
from localmr.streaming.shipping import ship
from localmr.workers.stage import Stage


@dataclass(frozen=True)
class _StreamingOutput(TextOutput):
    lazy: bool = False

    def part_name(self, kind: str, number: int) -> str:
        return f"part-{number:05d}{SUFFIX_BY_CODEC.get(self.compression, '')}"

    def write(self, path: Path, rows: Iterator[Column]) -> None:
        first = next(filter(len, rows), None)
        if first is None and self.lazy:
            path.touch()
        else:
            super().write(path, rows if first is None else chain([first], rows))

    def reconcile(self, parts: Sequence[Path]) -> None:
        for part in parts:
            if self.lazy and not part.stat().st_size:
                part.unlink()


class StreamingJob:
    """Making it checks the arguments; `run` then checks the input and the output."""

    def __init__(self, words: Sequence[str], options: Mapping[str, Any]) -> None:
        settings = self.settings = Settings(parse_arguments(words))
        properties = settings.properties
        defaults = {
            "task_timeout": properties.number("mapreduce.task.timeout", 0) / 1000
            if properties.get("mapreduce.task.timeout")
            else None,
            "compress_spills": properties.flag("mapreduce.map.output.compress", False),
        }
        self.options = updated(Options(), {**defaults, **options})
        if self.options.reduces is not None:
            settings.reduces = self.options.reduces
        if settings.keyed_by_offset and (
            settings.sort_specs or settings.partition_specs is not None
        ):
            raise UsageError("without -mapper the keys are byte offsets, which have no key fields")
        self.name = properties.get("mapreduce.job.name", "streaming")
        lazy = "lazyOutput" in settings.arguments.given
        self._output = _StreamingOutput(Encoding(), settings.compression(), lazy)
        self._ordering = replace(
            streaming_ordering(
                settings.sort_specs, settings.partition_specs, settings.key_field_separator
            ),
            combines_segments=settings.combiner not in (None, [AGGREGATE]),
        )

    def _files(self) -> list[Path]:
        return list_files(self.settings.arguments.all("input"), self.settings.properties)

    def _splits(self, files: Sequence[Path], runner: Runner) -> list[Split]:
        properties = self.settings.properties
        sources = []
        for file in files:
            source = RawSource(
                rereadable(file.absolute(), runner.workspace.new_path("input")), properties
            )
            source.name = str(file)
            sources.append(source)
        if self.settings.input_format == "n-line":
            lines = properties.number("mapreduce.input.lineinputformat.linespermap", 1, lowest=1)
            return n_line_splits(sources, lines)
        return hadoop_splits(sources, self.options.maps or 1, properties)

    def _stage(self, runner: Runner, splits: list[Split], output: OutputFormat) -> Stage:
        cache = runner.workspace.new_path("shipped")
        ship(self.settings, cache)
        program = StreamingProgram(self.settings, cache)
        return runner.plan_stage(program, self._ordering, splits, self.settings.reduces, output)

    def run(self, observer: Observer | None = None) -> Result:
        files = self._files()
        target = disk.local_path(local_path(self.settings.arguments.one("output") or ""))
        self.settings.properties.set("mapred.output.dir", f"file:{target.absolute()}")
        with start_run(self.name, self.options, target, files, observer) as runner:
            runner.run_stage(self._stage(runner, self._splits(files, runner), self._output))
            return runner.finish()

    def check(self) -> CheckResult:
        """A reducer count that was given is compared only with one reducer."""
        files, reduces = self._files(), self.settings.reduces
        is_given = self.settings.states_reduces or self.options.reduces is not None or not reduces
        counts = [reduces] * (reduces > 1) if is_given else REDUCER_COUNTS
        with start_run(self.name, self.options, None, (), keep_history=False) as runner:
            splits = self._splits(files, runner)
            checker = Checker(
                runner,
                lambda vary: runner.run_stage(vary(self._stage(runner, splits, RowFiles()))),
                fixed=[not counts],
                resplit=self.settings.input_format != "n-line",
            )
            return checker.check(counts)
