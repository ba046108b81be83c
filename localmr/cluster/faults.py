"""Faults on demand: what `--fault` does to real processes and files."""

from __future__ import annotations

import random
from collections.abc import Sequence

from localmr.errors import UsageError
from localmr.plan.faults import NODE, Fault
from localmr.plan.messages import MAP, REDUCE, Launch
from localmr.shuffle.frames import HEADER_SIZE
from localmr.shuffle.spill import Spill
from localmr.workers.sabotage import Sabotage


def _chaos(seed: int, counts: dict[str, int]) -> list[Fault]:
    menu = [("kill", MAP), ("kill", REDUCE), ("corrupt", MAP), ("lose", NODE), ("slow", NODE)]
    chance = random.Random(seed)
    picks = chance.choices([pick for pick in menu if counts[pick[1]]], k=chance.randint(2, 5))
    return [
        Fault(action, target, chance.randrange(counts[target]), 2 if action == "slow" else 1)
        for action, target in picks
    ]


class FaultPlan:
    """The faults of one stage. Each but `slow:node` strikes once."""

    def __init__(self, faults: Sequence[Fault], maps: int, reduces: int, nodes: int) -> None:
        self._counts = {MAP: maps, REDUCE: reduces, NODE: nodes}
        expanded = (
            _chaos(fault.number, self._counts) if fault.action == "chaos" else [fault]
            for fault in faults
        )
        self.pending = list(dict.fromkeys(fault for group in expanded for fault in group))

    def require_targets(self) -> None:
        for fault in self.pending:
            count = self._counts[fault.target]
            if fault.number >= count:
                raise UsageError(
                    f"--fault {fault} has no target: {fault.target}s are numbered from 0, and the "
                    f"job has {count}. See --{fault.target}s."
                )

    def take(self, action: str, target: str, number: int | None = None) -> list[Fault]:
        taken = [
            fault
            for fault in self.pending
            if (fault.action, fault.target) == (action, target) and number in (None, fault.number)
        ]
        self.pending = [fault for fault in self.pending if fault not in taken]
        return taken

    def sabotage(self, launch: Launch) -> tuple[Sabotage, list[Fault]]:
        """What the attempt is to do to itself, and the faults that are thereby used up."""
        task = launch.attempt.task
        fatal = self.take("kill", *task) or self.take("hang", *task)
        slow = self.take("slow", *task)
        on_node = [f for f in self.pending if f[:3] == ("slow", NODE, launch.node)]
        factor = max((fault.factor for fault in slow + on_node), default=1)
        return Sabotage(fatal[0].action if fatal else None, factor), fatal + slow + on_node


def corrupt(spills: Sequence[Spill]) -> None:
    """Flip one bit in the first block of a map's output."""
    for spill in spills[:1]:
        segment = next(segment for segment in spill.segments() if segment.records)
        with open(spill.path, "r+b") as file:
            file.seek(segment.offset + HEADER_SIZE + 1)
            flipped = file.read(1)[0] ^ 1
            file.seek(-1, 1)
            file.write(bytes([flipped]))
