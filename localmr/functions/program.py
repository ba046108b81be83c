"""The program of a job that is written in Python."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from operator import length_hint
from typing import Any

from localmr.columns.base import Column
from localmr.columns.column import Records, tuples
from localmr.columns.pickling import freeze
from localmr.errors import RecordError, blaming, brief
from localmr.formats.splits import Batch, Piece, Split, read_pieces
from localmr.functions.batches import BatchMapper
from localmr.functions.calling import Calls, Producer, UserFunction
from localmr.functions.combiner_trial import CombinerTrial
from localmr.functions.compile.collector import BATCH_BYTES, Collector
from localmr.functions.group_calls import GroupCalls
from localmr.functions.summing import can_sum, sums
from localmr.functions.values import Values
from localmr.keys.natural import natural_key
from localmr.plan import context
from localmr.plan.memory import Limits
from localmr.plan.meter import Meter
from localmr.shuffle.buffer import Combine
from localmr.shuffle.groups import GroupedBlock, rejoined

_PAIRS = (tuple, list)
_SMALL_INPUT = 64 << 10
_IMMUTABLE = (str, int, tuple, bytes, float)


@dataclass(frozen=True)
class PythonProgram:
    mappers: Mapping[str | None, Any]
    """By the label of their input; None for a job with one mapper."""
    combine_with: Any
    reducer: Any

    @property
    def combines(self) -> bool:
        return self.combine_with is not None

    def map(self, split: Split, meter: Meter, limits: Limits, *, pairs: bool) -> Iterator[Column]:
        by_label = [
            (label, list(group)) for label, group in groupby(split, lambda p: p.source.label)
        ]
        if not by_label and None in self.mappers:
            by_label = [(None, [])]
        for label, pieces in by_label:
            definition = self.mappers[label]
            if isinstance(definition, BatchMapper):
                yield from definition.map_pieces(pieces, meter, pairs)
            else:
                yield from self._map_records(definition, pieces, meter, limits, pairs)

    def _map_records(
        self, definition: Any, pieces: list[Piece], meter: Meter, limits: Limits, pairs: bool
    ) -> Iterator[Column]:
        context.task().input_file = pieces[0].source.name if pieces else None
        mapper = UserFunction("mapper", definition)
        collector = _collector(meter, limits, "mapper", pairs=pairs)
        yield from mapper.hook("setup", collector.columns)
        unflushed = 0
        for batch in read_pieces(pieces, meter, Piece.records):
            pending = meter.watched["input"] = iter(batch.records)
            unflushed += batch.size
            with blaming("mapper", partial(_last_read, batch, pending)):
                yield from collector.outputs(mapper, pending)
                if unflushed >= _SMALL_INPUT:  # Small files share a block.
                    yield from collector.flush()
                    unflushed = 0
        with blaming("mapper", lambda: "at the end of its input"):
            yield from collector.flush()
        yield from mapper.hook("cleanup", collector.columns)

    @contextmanager
    def combiner(self, meter: Meter, limits: Limits) -> Iterator[Combine | None]:
        if self.combine_with is None:
            yield None
            return
        combiner = UserFunction("combiner", self.combine_with)
        collector = _collector(meter, limits, "combiner", pairs=True)

        checked = Calls(_keeping_keys(combiner.call), takes_tuples=True)
        trial = CombinerTrial(self.combine_with, self.reducer, meter)

        def combine(chunks: Iterator[GroupedBlock]) -> Iterator[Records]:
            first = next(chunks)
            if first.rows is not None and combiner.adds_values_up and can_sum(first):
                context.note_fast_path("sums in bulk")
                yield sums(rejoined(chain([first], chunks)))
                return
            every = trial.tried_on(chain([first], chunks))
            yield from _reduce_groups(combiner, checked, every, collector, meter)

        list(combiner.hook("setup", _refuse_output))
        yield combine
        list(combiner.hook("cleanup", _refuse_output))

    def reduce(
        self, chunks: Iterator[GroupedBlock], meter: Meter, limits: Limits
    ) -> Iterator[Column]:
        if self.combines:  # Only here do the values of different maps meet.
            chunks = CombinerTrial(self.combine_with, self.reducer, meter).tried_on(chunks)
        if self.reducer is None:
            yield from (tuples(chunk.keys(), chunk.values()) for chunk in chunks)
            return
        reducer = UserFunction("reducer", self.reducer)
        collector = _collector(meter, limits, "reducer", pairs=False)
        yield from reducer.hook("setup", collector.columns)
        if reducer.passes_values_on:
            context.note_fast_path("values passed on")
            yield from (chunk.values() for chunk in chunks)
        else:
            yield from _reduce_groups(reducer, reducer, chunks, collector, meter)
        yield from reducer.hook("cleanup", collector.columns)


def _collector(meter: Meter, limits: Limits, role: str, *, pairs: bool) -> Collector:
    collector = meter.watched[role] = Collector(
        pairs=pairs, batch_bytes=min(limits.block, BATCH_BYTES)
    )
    return collector


def _last_read(batch: Batch[list[Any]], pending: Iterator[Any]) -> str:
    return batch.describe(len(batch.records) - length_hint(pending) - 1)


def _reduce_groups(
    users: UserFunction,
    function: Calls,
    chunks: Iterator[GroupedBlock],
    collector: Collector,
    meter: Meter,
) -> Iterator[Any]:
    """`function` is the user's, or a wrapper of it."""
    calls = GroupCalls(users.role, chunks, meter, lambda: users.reads_values_once)
    try:
        with blaming(users.role, calls.where):
            yield from collector.outputs(function, calls.groups())
            yield from collector.flush()
    finally:
        calls.close()


def _keeping_keys(combiner: Producer) -> Producer:
    """A combiner's output is not sorted or partitioned again, so its keys must not change."""

    def combine(key: Any, values: Values) -> Iterator[Any]:
        for pair in combiner(key, values):
            if isinstance(pair, _PAIRS) and len(pair) == 2:
                given = key if isinstance(key, _IMMUTABLE) else values.key
                if pair[0] is not given and not _same_key(pair[0], given):
                    raise RecordError(
                        f"changed the key {brief(given)} to {brief(pair[0])}; "
                        "it must yield the key that it was given"
                    )
            yield pair

    return combine


def _same_key(a: Any, b: Any) -> bool:
    try:
        return (type(a) is type(b) is tuple and a == b) or natural_key(a) == natural_key(b)
    except (TypeError, ValueError):
        return freeze(a) == freeze(b)


def _refuse_output(items: Iterator[Any]) -> Iterator[Any]:
    for item in items:
        raise RecordError(f"yielded {brief(item)} outside any group")
    return iter(())
