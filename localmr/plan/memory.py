"""Where `--memory` goes: to tasks in equal shares, and from a share to buffers and blocks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from localmr.plan.options import Options
from localmr.system import machine

_MEMORY_PER_WORKER = 256 << 20
_LEAST_TASK_MEMORY = 16 << 20
_LEAST_BUFFER = 16 << 20
_BUFFERS_PER_INPUT = 4
_LEAST_SPILL_BLOCK = 200 << 10
"""Below this, the work for each block costs more than a second pass over larger ones."""


class Budget(NamedTuple):
    workers: int
    """How many tasks may run at once."""
    per_task: int
    total: int


def machine_budget(options: Options) -> Budget:
    """On one machine, `--memory` is for all tasks together."""
    workers = options.workers or max(machine.usable_cores(), options.nodes)
    total = options.memory or min(workers * _MEMORY_PER_WORKER, machine.usable_memory() // 2)
    workers = max(1, min(workers, total // _LEAST_TASK_MEMORY))
    return Budget(workers, total // workers, total)


def cluster_budget(options: Options, workers: int) -> Budget:
    """Where another scheduler decides how many tasks run, `--memory` is for each of them."""
    per_task = options.memory or _MEMORY_PER_WORKER
    return Budget(workers, per_task, workers * per_task)


@dataclass(frozen=True)
class Limits:
    """One task's sizes. They are weights: a record's bytes, plus what sorting it takes."""

    memory: int
    """The task's whole share."""
    buffer: int
    """What a map task holds before it spills. Sorting takes as much again."""
    block: int
    merge: int
    """The most that one block from each of the merged runs may come to."""
    fan_in: int
    compress: bool
    maps: int

    @classmethod
    def within(
        cls, memory: int, buffer: int | None, fan_in: int, compress: bool = False, maps: int = 1
    ) -> Limits:
        buffer = min(buffer or memory, int(memory * 0.36))
        block = max(64, min(memory // 128, buffer // 4, 2 << 20))
        return cls(memory, buffer, block, memory // 5, fan_in, compress, maps)

    @property
    def table_read(self) -> int:
        """The bytes of input that `sort` parses at a time."""
        return max(64, min(1 << 20, self.buffer // 16))

    @property
    def unique_rows(self) -> int:
        """What `sort --unique` may hold while it looks for repeats."""
        return self.buffer // 4

    @property
    def script_output(self) -> int:
        """What is gathered from a streaming script before it goes to the buffer."""
        return self.buffer // 6

    def spill_block(self, spills: int) -> int:
        """Small enough for one pass to merge as many spills from every map, if that pays."""
        for_one_pass = int(0.9 * self.merge / (spills * self.maps))
        return min(self.block, for_one_pass) if for_one_pass > _LEAST_SPILL_BLOCK else self.block


def stage_limits(
    budget: Budget, options: Options, input_bytes: int, maps: int, combines: bool
) -> Limits:
    # A small buffer sorts within the CPU's cache; a large input needs fewer, longer runs.
    # With a combiner, the more it holds, the fewer calls each key takes.
    usual = budget.per_task if combines else max(_LEAST_BUFFER, input_bytes // _BUFFERS_PER_INPUT)
    buffer = options.spill_buffer or usual
    return Limits.within(budget.per_task, buffer, options.fan_in, options.compress_spills, maps)
