"""A history's attempts, each joined from the events about it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from localmr.history.events import HistoryEvent
from localmr.plan.messages import Attempt, Task


@dataclass
class AttemptRecord:
    stage: int
    id: Attempt
    started: HistoryEvent
    ended: HistoryEvent = field(default_factory=dict)
    output_lost: str | None = None

    @property
    def kind(self) -> str:
        return self.id.task.kind

    @property
    def start(self) -> float:
        return float(self.started["time"])

    @property
    def end(self) -> float:
        return float(self.ended.get("time", self.start))

    @property
    def status(self) -> str:
        return str(self.ended.get("status", "killed"))

    def counter(self, name: str) -> int:
        return int(self.counters.get(name, 0))

    @property
    def counters(self) -> dict[str, int]:
        counters: dict[str, int] = self.ended.get("counters") or {}
        return counters


def attempt_of(event: HistoryEvent) -> Attempt:
    return Attempt(Task(event["kind"], event["task"]), event["attempt"])


def attempts_in(events: Sequence[HistoryEvent]) -> list[AttemptRecord]:
    """In the order that they started."""
    stage, found = 0, {}
    for event in events:
        if event["event"] == "stage_started":
            stage = event["stage"]
        elif event["event"] == "attempt_started":
            found[stage, attempt_of(event)] = AttemptRecord(stage, attempt_of(event), event)
        elif event["event"] == "attempt_ended":
            found[stage, attempt_of(event)].ended = event
        elif event["event"] == "output_lost":
            found[stage, attempt_of(event)].output_lost = event["reason"]
    return list(found.values())


def winners(events: Sequence[HistoryEvent]) -> list[AttemptRecord]:
    """The last attempt of each task that succeeded, by stage, kind and number."""
    won = {(a.stage, a.id.task): a for a in attempts_in(events) if a.status == "succeeded"}
    return [attempt for _, attempt in sorted(won.items(), key=lambda item: item[0])]


def phase_spans(attempt: AttemptRecord) -> Iterator[tuple[str, float, float]]:
    """(phase, start, end). Phases that alternate within a slice of time are shown in a row."""
    slices = attempt.ended.get("phases", ())
    now = max(attempt.start, attempt.end - sum(sum(part.values()) for part in slices))
    steps = (step for part in slices for step in part.items())
    for phase, alike in groupby(steps, itemgetter(0)):
        start, now = now, min(attempt.end, now + sum(seconds for _, seconds in alike))
        yield phase, start, now
