"""The program of a Streaming job: blocks go to scripts as lines, and their lines become blocks."""

from __future__ import annotations

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from localmr.columns import arrow
from localmr.columns.base import Column
from localmr.columns.column import Numbers, Records, concat_records, tuples
from localmr.columns.scalars import BYTES, INT
from localmr.columns.strings import Strings
from localmr.errors import JobError, brief
from localmr.formats.lines import with_lf
from localmr.formats.splits import Batch, Piece, Split, read_pieces
from localmr.functions.program import PythonProgram
from localmr.plan import context
from localmr.plan.memory import Limits
from localmr.plan.meter import Meter
from localmr.shuffle.buffer import Combine
from localmr.shuffle.groups import GroupedBlock
from localmr.shuffle.sorting.as_integers import with_codes
from localmr.streaming import aggregate
from localmr.streaming.exchange import PIPE_BYTES
from localmr.streaming.framing import as_input, as_rows, cut_pairs, pairs_of_output
from localmr.streaming.inputs import RawSource
from localmr.streaming.script import Script
from localmr.streaming.settings import AGGREGATE, Framing, Settings
from localmr.streaming.shipping import make_working_directory
from localmr.system.terminal import remark

_JOB_NUMBER = "local0000000001_0001"


@dataclass(frozen=True)
class _Feed:
    """Lines ready for a mapper."""

    data: Any
    count: int

    def __len__(self) -> int:
        return self.count


@dataclass(frozen=True)
class StreamingProgram:
    settings: Settings
    cache: Path
    """The shipped files."""

    @property
    def combines(self) -> bool:
        return self.settings.combiner is not None or self.settings.aggregates

    def _environment(self, piece: Piece | None, folder: Path) -> dict[str, str]:
        task, properties = context.task(), self.settings.properties.copy()
        task_id = f"{_JOB_NUMBER}_{task.kind[0]}_{task.partition:06d}"
        facts = {
            "job.id": f"job_{_JOB_NUMBER}",
            "job.name": properties.get("mapreduce.job.name", "streamjob.jar"),
            "job.maps": task.maps,
            "job.reduces": task.reduces,
            "task.partition": task.partition,
            "task.ismap": str(task.kind == "map").lower(),
            "task.id": f"task_{task_id}",
            "task.attempt.id": f"attempt_{task_id}_{task.attempt}",
            "task.output.dir": f"file:{folder / 'output'}",
        }
        if piece is not None:
            assert isinstance(piece.source, RawSource)
            facts["map.input.file"] = "file:" + os.path.normpath(piece.source.path)
            facts.update(
                {"map.input.start": piece.start, "map.input.length": piece.end - piece.start}
            )
        for name, value in facts.items():
            properties.set(f"mapreduce.{name}", value)
        own = {"TMPDIR": str(folder / "tmp"), **self.settings.command_environment(properties)}
        return {**properties.host.environment(), **properties.environment(), **own}

    def _run(
        self,
        role: str,
        inputs: Iterator[Any],
        meter: Meter,
        reading: Callable[[], str],
        piece: Piece | None = None,
    ) -> Iterator[Records]:
        settings = self.settings
        framing: Framing = settings.map_side if role == "mapper" else settings.reduce_side
        with tempfile.TemporaryDirectory(prefix="script-", dir=context.task().scratch) as name:
            folder = Path(name)
            make_working_directory(self.cache, folder / "work")
            for subfolder in ("tmp", "output"):
                (folder / subfolder).mkdir()
            script = Script(
                role,
                getattr(settings, role),
                folder / "work",
                self._environment(piece, folder),
                settings.exit_status_matters,
            )
            for data in script.run(inputs, meter, reading):
                yield pairs_of_output(data, framing.output_separator, framing.key_fields)
            if side_files := os.listdir(folder / "output"):
                raise JobError(
                    f"{script} wrote {side_files[0]} to mapreduce_task_output_dir, and localmr "
                    "cannot commit such side files"
                )

    def _input_pairs(self, piece: Piece) -> Iterator[Batch[Records]]:
        assert isinstance(piece.source, RawSource)
        name = "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
        separator = os.fsencode(self.settings.properties.get(name) or "\t")[:1]
        for lines in piece.source.lines(piece.start, piece.end):
            pairs = tuples(Numbers(INT, lines.offsets), Strings(BYTES, lines.array))
            if self.settings.input_format == "key-value":
                data, offsets = arrow.data_of(lines.array), arrow.offsets_of(lines.array)
                pairs = cut_pairs(data.tobytes(), offsets[:-1], offsets[1:], separator, 1)
            yield Batch(pairs, str, pairs.nbytes)

    def _feeds(self, piece: Piece) -> Iterator[Batch[_Feed]]:
        source, settings = piece.source, self.settings
        assert isinstance(source, RawSource)
        if settings.ignore_key and settings.input_format != "key-value" and source.has_plain_lines:
            for chunk in source.chunks(piece.start, piece.end):
                data = with_lf(chunk.data)
                count = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))
                yield Batch(_Feed(data, int(count)), str, len(chunk.data))
            return
        for batch in self._input_pairs(piece):
            fields = batch.records.fields[settings.ignore_key :]
            lines = as_input(*fields, separator=settings.map_side.input_separator)
            yield Batch(_Feed(lines, len(batch.records)), str, batch.size)

    def _map_piece(self, piece: Piece, meter: Meter) -> Iterator[Records]:
        if self.settings.mapper is None:
            return (batch.records for batch in read_pieces([piece], meter, self._input_pairs))
        before = meter.counters["MAP_INPUT_RECORDS"]

        def reading() -> str:
            assert isinstance(piece.source, RawSource)
            first = piece.source.lines_before(piece.start, 0)
            last = first + meter.counters["MAP_INPUT_RECORDS"] - before
            return f"while reading {piece.source.name}, lines {min(first + 1, last)} to {last}"

        inputs = (batch.records.data for batch in read_pieces([piece], meter, self._feeds))
        return self._run("mapper", inputs, meter, reading, piece)

    def map(self, split: Split, meter: Meter, limits: Limits, *, pairs: bool) -> Iterator[Column]:
        # With codes, a key's fields are found once, however often it comes.
        output = chain.from_iterable(self._map_piece(piece, meter) for piece in split)
        return map(with_codes, _in_blocks(output, limits)) if pairs else map(self._rows, output)

    def _rows(self, pairs: Records) -> Column:
        keys, values = pairs.fields
        return as_rows(keys, values, self.settings.output_separator)

    def _through(
        self, role: str, chunks: Iterator[GroupedBlock], meter: Meter
    ) -> Iterator[Records]:
        sent: deque[tuple[GroupedBlock, int]] = deque()
        """The script may be anywhere in these: the last, and what the pipe holds before it."""

        def inputs() -> Iterator[Any]:
            held = 0
            for chunk in chunks:
                while sent and held - sent[0][1] >= PIPE_BYTES:
                    held -= sent.popleft()[1]
                separator = self.settings.reduce_side.input_separator
                lines = as_input(chunk.keys(), chunk.values(), separator=separator)
                sent.append((chunk, len(lines)))
                held += len(lines)
                yield lines

        def reading() -> str:
            if not sent:
                return "on no input"
            place = f"while reading partition {context.task().partition}, " * (role == "reducer")
            keys = sent[0][0].key(0), sent[-1][0].key(sent[-1][0].size - 1)
            first, last = (brief(key.decode(errors="replace")) for key in keys)
            return f"{place}the keys {first} to {last}"

        return self._run(role, inputs(), meter, reading)

    def _aggregator(self) -> PythonProgram:
        return PythonProgram(
            {}, aggregate.combine, aggregate.reducer(self.settings.output_separator)
        )

    @contextmanager
    def combiner(self, meter: Meter, limits: Limits) -> Iterator[Combine | None]:
        if self.settings.combiner is None or self.settings.combiner == [AGGREGATE]:
            program = self._aggregator() if self.combines else PythonProgram({}, None, None)
            with program.combiner(meter, limits) as combine:
                yield combine
        else:
            yield partial(self._through, "combiner", meter=meter)

    def reduce(
        self, chunks: Iterator[GroupedBlock], meter: Meter, limits: Limits
    ) -> Iterator[Column]:
        if self.settings.aggregates:
            yield from self._aggregator().reduce(chunks, meter, limits)
        elif self.settings.reducer is None:
            yield from (self._rows(tuples(chunk.keys(), chunk.values())) for chunk in chunks)
        elif (first := next(chunks, None)) is not None:
            yield from map(self._rows, self._through("reducer", chain([first], chunks), meter))
        elif sum(map(len, self._through("reducer", chunks, meter))):
            note = "Hadoop throws away what a reducer prints when its partition is empty"
            remark(f"trap: {note}, so this part is empty")


def _in_blocks(output: Iterator[Records], limits: Limits) -> Iterator[Records]:
    """A few to a buffer: large enough to repeat their keys, and small enough to fit."""
    held: list[Records] = []
    room = capacity = limits.script_output
    for pairs in filter(len, output):
        step = max(1, len(pairs) * capacity // (4 * pairs.nbytes))
        for start in range(0, len(pairs), step):
            held.append(pairs.slice(start, start + step))
            room -= held[-1].nbytes
            if room <= 0:
                yield concat_records(held)
                held, room = [], capacity
    if held:
        yield concat_records(held)
