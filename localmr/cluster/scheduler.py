"""Decides what runs where. Events go in and instructions come out; it has no clock and no I/O."""

from __future__ import annotations

import statistics
from bisect import insort
from dataclasses import dataclass, field

from localmr.plan.messages import (
    CUT,
    MAP,
    PHASES,
    REDUCE,
    VERIFY,
    Attempt,
    Commit,
    Discard,
    Event,
    Failed,
    FetchFailed,
    Finish,
    Instruction,
    Kill,
    Launch,
    NodeLost,
    Progressed,
    Succeeded,
    Task,
)

_STRAGGLER_FACTOR = 1.5
_STRAGGLER_MIN_SECONDS = 0.25
_MAX_LOSSES = 50


@dataclass(frozen=True)
class Policy:
    workers: int
    nodes: int = 1
    max_attempts: int = 4
    task_timeout: float | None = None
    speculate: bool = False


@dataclass
class _TaskState:
    launched: int = 0
    failures: int = 0
    losses: int = 0
    """Attempts that ended through no fault of the task."""
    signatures: set[str] = field(default_factory=set)
    verdict: str | None = None
    """Set once it is out of attempts. A backup that is still running may yet save it."""
    failed_on: int | None = None
    committed: Launch | None = None


@dataclass
class _Running:
    launch: Launch
    started: float
    progressed: float


class Scheduler:
    """Each phase starts when the one before is complete, and lost map output reopens the first."""

    def __init__(self, maps: int, reduces: int, policy: Policy, *, verify: bool = False) -> None:
        self._policy = policy
        self.tasks: dict[Task, _TaskState] = {}
        self.running: dict[Attempt, _Running] = {}
        self.finished = False
        self._waiting: dict[str, list[Task]] = {kind: [] for kind in PHASES}
        self._unfinished = dict.fromkeys(PHASES, 0)
        self._durations: dict[str, list[float]] = {kind: [] for kind in PHASES}
        # With more nodes than workers, the nodes take turns.
        self._idle = list(range(max(policy.workers, policy.nodes)))
        self._out: list[Instruction] = []
        for kind, count in ((MAP, maps), (REDUCE, reduces), (VERIFY, int(verify))):
            for number in range(count):
                self._add(Task(kind, number))
        self._reduces = reduces

    def handle(self, event: Event, now: float) -> list[Instruction]:
        """Begin with a `Tick`. Events about attempts that are over are ignored."""
        if self.finished:
            return []
        if isinstance(event, NodeLost):
            self._lose_node(event.node)
        elif isinstance(event, Progressed | Succeeded | Failed | FetchFailed):
            if event.attempt in self.running:
                self._hear(event, now)
        else:
            self._time_out(now)
        if not self.finished:
            self._schedule(now)
        instructions, self._out = self._out, []
        return instructions

    def _add(self, task: Task) -> None:
        self.tasks[task] = _TaskState()
        self._waiting[task.kind].append(task)
        self._unfinished[task.kind] += 1

    def _attempts_of(self, task: Task) -> list[Attempt]:
        return [attempt for attempt in self.running if attempt.task == task]

    def _end(self, attempt: Attempt) -> _Running:
        """Free the worker, and queue the task again unless it is done or running elsewhere."""
        ended = self.running.pop(attempt)
        self._idle.append(ended.launch.worker)
        task = attempt.task
        if self.tasks[task].committed is None and not self._attempts_of(task):
            insort(self._waiting[task.kind], task)
        return ended

    def _kill(self, attempt: Attempt, reason: str) -> None:
        self._out.append(Kill(attempt, reason))
        self._end(attempt)

    def _finish(self, error: str | None = None) -> None:
        if self.finished:
            return
        for attempt in list(self.running):
            self._kill(attempt, "the job failed" if error else "it was not needed any more")
        self._out.append(Finish(error))
        self.finished = True

    def _hear(self, event: Progressed | Succeeded | Failed | FetchFailed, now: float) -> None:
        attempt = event.attempt
        running, state = self.running[attempt], self.tasks[attempt.task]
        if isinstance(event, Progressed):
            running.progressed = now
        elif isinstance(event, Succeeded):
            state.committed = running.launch
            self._end(attempt)
            for rival in self._attempts_of(attempt.task):
                self._kill(rival, f"attempt {attempt.number} finished first")
            self._out.append(Commit(attempt))
            self._unfinished[attempt.task.kind] -= 1
            self._durations[attempt.task.kind].append(now - running.started)
            if event.needs_cuts and Task(CUT, 0) not in self.tasks:
                self._add(Task(CUT, 0))
        elif isinstance(event, FetchFailed):
            self._end(attempt)
            if event.lost_node is not None:
                self._lose_node(event.lost_node)
            source = self.tasks[event.source.task].committed
            if source and source.attempt == event.source and not self.finished:
                self._discard(source, event.reason)
                self._count_failure(source, event.reason)
            self._count_loss(attempt.task)
        else:
            self._end(attempt)
            if event.fatal or event.signature in state.signatures:
                self._finish(event.reason)
            if event.signature is not None:
                state.signatures.add(event.signature)
            self._count_failure(running.launch, event.reason)

    def _count_failure(self, launch: Launch, reason: str) -> None:
        task = launch.attempt.task
        state = self.tasks[task]
        state.failures += 1
        state.failed_on = launch.node
        if state.failures >= self._policy.max_attempts:
            times = "" if state.failures == 1 else f" {state.failures} times, the last"
            state.verdict = f"{task} failed{times} because {reason}"
            if not self._attempts_of(task):
                self._finish(state.verdict)

    def _count_loss(self, task: Task) -> None:
        self.tasks[task].losses += 1
        if self.tasks[task].losses > _MAX_LOSSES + len(self.tasks):
            self._finish(f"{task} was started again and again, but nodes kept being lost")

    def _discard(self, launch: Launch, reason: str) -> None:
        task = launch.attempt.task
        self.tasks[task].committed = None
        self._unfinished[MAP] += 1
        insort(self._waiting[MAP], task)
        self._out.append(Discard(launch.attempt, reason))

    def _lose_node(self, node: int) -> None:
        reason = f"node {node} was lost"
        hit = [attempt for attempt, state in self.running.items() if state.launch.node == node]
        for attempt in hit:
            self._kill(attempt, reason)
        if self._unfinished[REDUCE]:
            for task, state in self.tasks.items():
                if task.kind == MAP and state.committed and state.committed.node == node:
                    hit.append(state.committed.attempt)
                    self._discard(state.committed, reason)
        for attempt in hit:
            self._count_loss(attempt.task)

    def _time_out(self, now: float) -> None:
        limit = self._policy.task_timeout
        for attempt, state in list(self.running.items()):
            if limit and not self.finished and now - state.progressed > limit:
                reason = f"it made no progress for {limit:g} s (--task-timeout)"
                self._kill(attempt, reason)
                self._count_failure(state.launch, reason)

    def _phase(self) -> str | None:
        needs_maps = not self._reduces or self._unfinished[REDUCE]
        kinds = PHASES if needs_maps else (VERIFY,)
        return next((kind for kind in kinds if self._unfinished[kind]), None)

    def _schedule(self, now: float) -> None:
        phase = self._phase()
        if phase is None:
            self._finish()
            return
        waiting = self._waiting[phase]
        while waiting and len(self.running) < self._policy.workers:
            task = waiting.pop(0)
            if self.tasks[task].verdict:
                self._finish(self.tasks[task].verdict)
                return
            elsewhere = self._worker_avoiding(self.tasks[task].failed_on)
            self._launch(task, self._idle[0] if elsewhere is None else elsewhere, now)
        if self._policy.speculate and len(self.running) < self._policy.workers:
            self._speculate(phase, now)

    def _worker_avoiding(self, node: int | None) -> int | None:
        nodes = self._policy.nodes
        return next((idle for idle in self._idle if nodes == 1 or idle % nodes != node), None)

    def _speculate(self, phase: str, now: float) -> None:
        if not self._durations[phase]:
            return
        usual = statistics.median(self._durations[phase])
        patience = max(_STRAGGLER_FACTOR * usual, _STRAGGLER_MIN_SECONDS)
        for attempt, state in list(self.running.items()):
            task = attempt.task
            if (
                task.kind == phase
                and now - state.started > patience
                and len(self._attempts_of(task)) == 1
                and self.tasks[task].failures + 1 < max(2, self._policy.max_attempts)
                and len(self.running) < self._policy.workers
                and (worker := self._worker_avoiding(state.launch.node)) is not None
            ):
                self._launch(task, worker, now, speculative=True)

    def _launch(self, task: Task, worker: int, now: float, speculative: bool = False) -> None:
        state = self.tasks[task]
        attempt = Attempt(task, state.launched)
        state.launched += 1
        self._idle.remove(worker)
        launch = Launch(attempt, worker, worker % self._policy.nodes, speculative)
        self.running[attempt] = _Running(launch, now, now)
        self._out.append(launch)
