"""The map side: buffer records, then sort, combine, partition and spill them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from localmr.columns.arrow import Vector
from localmr.columns.column import Records, concat_records, tuples
from localmr.plan.memory import Limits
from localmr.plan.meter import Meter
from localmr.plan.ordering import WHOLE_KEY, Ordering
from localmr.shuffle.block import KEY, VALUE, Block, sort_columns, with_derived
from localmr.shuffle.bundling import bundled
from localmr.shuffle.groups import GroupedBlock, find_groups
from localmr.shuffle.limits import Slicer, weight
from localmr.shuffle.partition import partitions_of
from localmr.shuffle.ranges import BlockStart, sample_keys
from localmr.shuffle.sorting.as_integers import with_codes
from localmr.shuffle.sorting.flattening import needs_python, order_leaves
from localmr.shuffle.sorting.rows import Sorted, identical_starts, sort_rows
from localmr.shuffle.spill import Spill, SpillWriter

Combine = Callable[[Iterator[GroupedBlock]], Iterator[Records]]
"""From groups of equal keys to fewer pairs with those same keys, in the same order."""

_OVERHEAD_PER_BLOCK = 1024


class _Pile:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.weight = 0
        self.runs = 0
        """Of combined records: how many sorted runs the blocks make."""

    def take_all(self) -> Block:
        block = concat_records(self.blocks)
        self.blocks, self.weight, self.runs = [], 0, 0
        return block


class MapBuffer:
    def __init__(
        self,
        folder: Path,
        ordering: Ordering,
        reduces: int,
        limits: Limits,
        meter: Meter,
        combine: Combine | None = None,
    ) -> None:
        self._folder = folder
        self._ordering = ordering
        self._reduces = reduces
        self._limits = limits
        self._meter = meter
        self._combine = combine
        self._fresh, self._settled = _Pile(), _Pile()
        self._spills: list[Spill] = []

    def add(self, pairs: Records) -> None:
        if len(pairs):
            self._hold(self._fresh, pairs)
        if self._fresh.weight + self._settled.weight >= self._limits.buffer:
            self._drain(last=False)

    def finish(self) -> list[Spill]:
        """The spills, oldest first. Ties are in input order within and across them."""
        self._drain(last=True)
        return self._spills

    def _hold(self, pile: _Pile, pairs: Records) -> None:
        block = with_derived(pairs, self._ordering)
        pile.blocks.append(block)
        pile.weight += weight(block, self._ordering) + _OVERHEAD_PER_BLOCK

    def _sorted(self, pile: _Pile) -> tuple[Block, Sorted]:
        with self._meter.phase("sort"):
            keys, values, *derived = pile.take_all().fields
            block = tuples(with_codes(keys), values, *map(with_codes, derived))
            self._note_slow_keys(block)
            columns = sort_columns(block, self._ordering, self._ordering.sort)
            return block, sort_rows(columns, ties=self._combine is not None)

    def _settle(self, pile: _Pile) -> None:
        """Combine a pile's records, and add the result to the settled ones."""
        if pile.blocks:
            for pairs in self._combined(self._equal_keys(*self._sorted(pile))):
                self._hold(self._settled, pairs)
            self._settled.runs += 1

    def _drain(self, last: bool) -> None:
        if self._combine is None or self._ordering.combines_segments:
            if self._fresh.blocks:
                self._spill(*self._sorted(self._fresh))
            return
        self._settle(self._fresh)
        settled, room = self._settled, 0 if last else self._limits.buffer
        if settled.runs > 1 and settled.weight >= room // 4:
            self._settle(settled)
        if settled.blocks and settled.weight >= room // 2:
            block = settled.take_all()
            self._spill(block, Sorted(np.arange(len(block)), np.ones(len(block), np.bool_)))

    def _combined(self, chunks: Iterator[GroupedBlock]) -> Iterator[Records]:
        def counted() -> Iterator[GroupedBlock]:
            for chunk in chunks:
                self._meter.counters["COMBINE_INPUT_RECORDS"] += chunk.size
                yield chunk

        assert self._combine is not None
        for pairs in filter(len, self._meter.timed("combine", self._combine(counted()))):
            self._meter.counters["COMBINE_OUTPUT_RECORDS"] += len(pairs)
            yield pairs

    def _segment_blocks(self, blocks: Iterator[Block]) -> Iterator[Block]:
        if self._combine is None or not self._ordering.combines_segments:
            return blocks
        combined = self._combined(find_groups(blocks, self._ordering))
        return (with_derived(pairs, self._ordering) for pairs in combined)

    def _note_slow_keys(self, block: Block) -> None:
        for leaf in order_leaves(sort_columns(block, self._ordering, self._ordering.sort)):
            if needs_python(leaf) and leaf.comparator is None:
                sample = leaf.column.take(np.linspace(0, len(block) - 1, 16).astype(int)).tolist()
                self._meter.facts["slow_key_types"] = sorted({type(key).__name__ for key in sample})

    def _equal_keys(self, block: Block, sorted_rows: Sorted) -> Iterator[GroupedBlock]:
        # Only neighbours are combined, so the records that tie keep their order.
        order, starts = sorted_rows
        columns = sort_columns(block, self._ordering, self._ordering.sort)
        if self._ordering.sort[-1:] != WHOLE_KEY or any(map(needs_python, order_leaves(columns))):
            starts = identical_starts(block.fields[KEY], columns, sorted_rows)
        position = 0
        for rows in Slicer(block, self._ordering, self._limits.block).pieces(order):
            yield GroupedBlock(block, np.flatnonzero(starts[position : position + len(rows)]), rows)
            position += len(rows)

    def _by_partition(self, block: Block, order: Vector) -> list[Vector] | None:
        if self._reduces == 1:
            # A field that the keys lack is an error now, and not only once there are two reducers.
            sort_columns(block.slice(0, 1), self._ordering, self._ordering.partition or ())
            return [order]
        partitions = partitions_of(block, self._ordering, self._reduces)
        if partitions is None:
            return None
        partitions = partitions.astype(np.min_scalar_type(self._reduces)).take(order)
        ends = np.cumsum(np.bincount(partitions, minlength=self._reduces))
        return np.split(order.take(np.argsort(partitions, kind="stable")), ends[:-1])

    def _spill(self, block: Block, rows: Sorted) -> None:
        with self._meter.phase("spill"):
            keys, values, *derived = block.fields
            block, order = tuples(keys, with_codes(values), *derived), rows.order
            if self._combine is None:
                bundles = bundled(block, rows, self._ordering, self._limits.block // 8)
                if bundles is not None:
                    block, order = bundles, np.arange(len(bundles))
            self._write_spill(block, order)

    def _write_spill(self, block: Block, order: Vector) -> None:
        partitions = self._by_partition(block, order)
        likely_spills = math.ceil((len(self._spills) + 1) / (self._meter.fraction or 1))
        slicer = Slicer(block, self._ordering, self._limits.spill_block(likely_spills))
        block_starts: list[BlockStart] = []

        def blocks(rows: Vector) -> Iterator[tuple[Block, int]]:
            records = content = 0
            for taken in self._segment_blocks(slicer.blocks(rows)) if len(rows) else ():
                if partitions is None:
                    block_starts.append(BlockStart(writer.position, records, content))
                    records += taken.records
                    content += taken.fields[VALUE].content_bytes
                yield taken, weight(taken, self._ordering)

        with open(self._folder / f"spill-{len(self._spills)}.msgpack", "wb") as file:
            writer = SpillWriter(file, self._limits.compress)
            segments = [writer.write_segment(blocks(rows)) for rows in partitions or [order]]
            samples = None
            if partitions is None:
                sample = sample_keys(block, order, block_starts, self._reduces)
                samples = writer.write_segment([(sample, 0)])
            self._spills.append(writer.finish(segments, samples))
        self._meter.counters["SPILLED_RECORDS"] += sum(s.records for s in segments)
        self._meter.counters["MAP_OUTPUT_MATERIALIZED_BYTES"] += sum(s.length for s in segments)
