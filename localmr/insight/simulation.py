"""Replays a run's measured tasks through the real scheduler, on a virtual clock."""

from __future__ import annotations

import heapq
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from localmr.cluster.scheduler import Policy, Scheduler
from localmr.errors import UsageError
from localmr.history.attempts import attempts_in, winners
from localmr.history.events import HistoryEvent
from localmr.plan.messages import (
    CUT,
    MAP,
    REDUCE,
    VERIFY,
    Attempt,
    Event,
    Failed,
    Finish,
    Launch,
    Succeeded,
    Task,
    Tick,
)

_TICKS_PER_TASK = 20


@dataclass(frozen=True)
class Weather:
    """What goes wrong. The same attempts are struck whatever the number of workers."""

    stragglers: float = 0
    slowdown: float = 5
    failures: float = 0
    speculate: bool = False
    seed: int = 0

    def fate(self, stage: int, attempt: Attempt, seconds: float) -> tuple[float, bool]:
        """How long the attempt lasts, and whether it then succeeds."""
        chance = random.Random(f"{self.seed} {stage} {attempt}")
        slow, fails, when = chance.random(), chance.random(), chance.random()
        seconds *= self.slowdown if slow < self.stragglers else 1
        return (seconds * when, False) if fails < self.failures else (seconds, True)


class Replay:
    def __init__(self, events: Sequence[HistoryEvent]) -> None:
        if events[-1]["status"] != "succeeded":
            raise UsageError("only a run that succeeded can be replayed")
        self.stages: list[dict[Task, float]] = [
            {attempt.id.task: attempt.end - attempt.start for attempt in stage}
            for _, stage in groupby(winners(events), lambda attempt: attempt.stage)
        ]
        busy = reached = 0.0
        for attempt in attempts_in(events):
            busy += max(0, attempt.end - max(reached, attempt.start))
            reached = max(reached, attempt.end)
        self.measured: float = events[-1]["time"]
        self.driver_seconds: float = self.measured - busy
        """When no task was running: planning, forking and committing."""

    def _phases(self) -> list[tuple[int, dict[Task, float]]]:
        phases = [
            (number, {task: seconds for task, seconds in stage.items() if task.kind == kind})
            for number, stage in enumerate(self.stages)
            for kind in (MAP, CUT, REDUCE, VERIFY)
        ]
        return [phase for phase in phases if phase[1]]

    def critical_path(self) -> list[tuple[str, float]]:
        """The longest task of each phase. No number of workers beats their sum."""
        path = [("driver", self.driver_seconds)]
        for number, tasks in self._phases():
            task, seconds = max(tasks.items(), key=lambda item: item[1])
            path.append((f"stage {number + 1} " * (len(self.stages) > 1) + str(task), seconds))
        return path

    def serial_share(self) -> float:
        """Of one worker's time: the driver's, and that of phases with only one task."""
        work = [list(tasks.values()) for _, tasks in self._phases()]
        serial = self.driver_seconds + sum(times[0] for times in work if len(times) == 1)
        return serial / (self.driver_seconds + sum(map(sum, work)))

    def amdahl(self, workers: int) -> float:
        serial = self.serial_share()
        return 1 / (serial + (1 - serial) / workers)

    def seconds(self, workers: int, weather: Weather) -> float | None:
        """None if a task would run out of attempts."""
        total = self.driver_seconds
        for number in range(len(self.stages)):
            seconds = self._stage_seconds(number, workers, weather)
            if seconds is None:
                return None
            total += seconds
        return total

    def _stage_seconds(self, stage: int, workers: int, weather: Weather) -> float | None:
        tasks = self.stages[stage]
        maps, reduces = (sum(task.kind == kind for task in tasks) for kind in (MAP, REDUCE))
        policy = Policy(workers, speculate=weather.speculate)
        scheduler = Scheduler(maps, reduces, policy, verify=Task(VERIFY, 0) in tasks)
        endings: list[tuple[float, Attempt, bool]] = []
        now = 0.0
        event: Event = Tick()
        while True:
            for instruction in scheduler.handle(event, now):
                if isinstance(instruction, Finish):
                    return None if instruction.error else now
                if isinstance(instruction, Launch):
                    attempt = instruction.attempt
                    seconds, succeeds = weather.fate(stage, attempt, tasks[attempt.task])
                    heapq.heappush(endings, (now + seconds, attempt, succeeds))
            tick = now + max(tasks[endings[0][1].task], 0.01) / _TICKS_PER_TASK
            if weather.speculate and tick < endings[0][0]:
                now, event = tick, Tick()
                continue
            now, attempt, succeeds = heapq.heappop(endings)
            needs_cuts = Task(CUT, 0) in tasks
            event = Succeeded(attempt, needs_cuts) if succeeds else Failed(attempt, "simulated")
