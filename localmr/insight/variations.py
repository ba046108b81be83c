"""The things that a cluster may do differently from one run to the next."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from localmr.columns.base import Column
from localmr.columns.column import Records, concat_records
from localmr.errors import JobError
from localmr.formats.splits import Split
from localmr.insight.laws import broken_laws
from localmr.plan.memory import Limits
from localmr.plan.meter import Meter
from localmr.plan.ordering import Ordering
from localmr.shuffle.block import KEY, with_derived
from localmr.shuffle.buffer import Combine
from localmr.shuffle.groups import GroupedBlock
from localmr.shuffle.sorting.rows import identity_changes
from localmr.workers.stage import Program

MAX_MAP_OUTPUT = 512 << 20
LAW_BROKEN = "A law is broken. "


@dataclass(frozen=True)
class Variation:
    """The default is one map, one reducer, ties in input order, and no combiner."""

    maps: int = 1
    reduces: int = 1
    ties: str = "kept"
    """Or "reversed", or "shuffled"."""
    combiner_passes: int = 0
    in_pieces: bool = False
    """Does the combiner's first pass see only a few of a key's values at a time?"""
    test_laws: Sequence[int] | None = None
    """The reducer counts to test the laws for."""
    seed: int = 0


@dataclass(frozen=True)
class VariedProgram:
    inner: Program
    ordering: Ordering
    variation: Variation

    @property
    def combines(self) -> bool:
        return self.inner.combines

    def map(self, split: Split, meter: Meter, limits: Limits, *, pairs: bool) -> Iterator[Column]:
        output, variation = self.inner.map(split, meter, limits, pairs=pairs), self.variation
        if not pairs or (variation.ties == "kept" and variation.test_laws is None):
            yield from output
            return
        blocks, size = [], 0
        for block in filter(len, output):
            blocks.append(block)
            if (size := size + block.nbytes) > MAX_MAP_OUTPUT:
                raise JobError("the map output is too large to check; give a smaller sample")
        if not blocks:
            return
        whole = concat_records(blocks)
        if variation.test_laws is not None:
            keyed = with_derived(whole, self.ordering)
            for broken in broken_laws(keyed, self.ordering, variation.test_laws):
                raise JobError(LAW_BROKEN + broken)
        if variation.ties == "reversed":
            whole = whole.take(np.arange(len(whole))[::-1])
        elif variation.ties == "shuffled":
            whole = whole.take(np.random.default_rng(variation.seed).permutation(len(whole)))
        yield whole

    def _in_pieces(self, chunks: Iterator[GroupedBlock]) -> Iterator[GroupedBlock]:
        chance = np.random.default_rng(self.variation.seed)
        for chunk in chunks:
            extra = np.flatnonzero(chance.random(chunk.size) < 0.4)
            yield chunk._replace(starts=np.union1d(chunk.starts, extra))

    @contextmanager
    def combiner(self, meter: Meter, limits: Limits) -> Iterator[Combine | None]:
        if not self.variation.combiner_passes:
            yield None
            return
        with self.inner.combiner(meter, limits) as combine:

            def passes(chunks: Iterator[GroupedBlock]) -> Iterator[Records]:
                assert combine is not None
                combined = list(
                    combine(self._in_pieces(chunks) if self.variation.in_pieces else chunks)
                )
                for _ in range(self.variation.combiner_passes - 1):
                    if combined:
                        block = concat_records(combined)
                        starts = np.flatnonzero(
                            np.append(True, identity_changes(block.fields[KEY]))
                        )
                        combined = list(combine(iter([GroupedBlock(block, starts)])))
                return iter(combined)

            yield combine and passes

    def reduce(
        self, chunks: Iterator[GroupedBlock], meter: Meter, limits: Limits
    ) -> Iterator[Column]:
        return self.inner.reduce(chunks, meter, limits)
