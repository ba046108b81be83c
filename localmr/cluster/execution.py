"""Runs one stage: passes an engine's reports to the scheduler, and carries out its answers."""

from __future__ import annotations

import shutil
from collections import Counter
from pathlib import Path
from typing import Any

from localmr.cluster.engine import Engine, Folders, Report
from localmr.cluster.faults import FaultPlan, corrupt
from localmr.cluster.scheduler import Policy, Scheduler
from localmr.errors import JobError
from localmr.history.events import History
from localmr.plan.faults import NODE, Fault
from localmr.plan.messages import (
    CUT,
    MAP,
    REDUCE,
    VERIFY,
    Attempt,
    Commit,
    Discard,
    Event,
    Failed,
    FetchFailed,
    Finish,
    Kill,
    Launch,
    NodeLost,
    Progressed,
    Succeeded,
    Task,
    Tick,
)
from localmr.storage.commit import commit_task
from localmr.workers.assignment import Assignment, MapOutput, Outcome, Product
from localmr.workers.stage import Stage


class StageExecution:
    def __init__(
        self,
        stage: Stage,
        policy: Policy,
        engine: Engine,
        history: History,
        faults: FaultPlan,
        folders: Folders,
    ) -> None:
        self._stage = stage
        self._engine = engine
        self._history = history
        self._faults = faults
        self._spills, self._drafts, self._parts = folders
        self._scheduler = Scheduler(
            len(stage.splits), stage.reduces, policy, verify=stage.needs_verifying
        )
        self._writer = REDUCE if stage.reduces else MAP
        self._assignments: dict[Attempt, Assignment] = {}
        self._map_outputs: dict[int, MapOutput] = {}
        self._outcomes: dict[Task, Outcome] = {}
        self._writers: dict[Task, Attempt] = {}
        self._files: dict[Task, list[Path]] = {}
        for node in range(policy.nodes):
            self._node_folder(node).mkdir(parents=True)

    def run(self) -> tuple[list[Path], Counter[str]]:
        """The part files in order, and the counters of the attempts that won."""
        self._handle(Tick())
        while not self._scheduler.finished:
            for report in self._engine.wait():
                if isinstance(report, NodeLost):
                    self._lose_node(report.node)
                elif report.attempt in self._scheduler.running:
                    self._receive(report)
                    self._inflict_node_losses()
            self._history.announce("tick")
            self._handle(Tick())
        counters: Counter[str] = Counter()
        for task, outcome in sorted(self._outcomes.items()):
            if task.kind in (MAP, REDUCE):
                counters.update(outcome.counters)
        return [file for task in sorted(self._files) for file in self._files[task]], counters

    def _node_folder(self, node: int) -> Path:
        return self._spills / f"node-{node}"

    def _record(self, event: str, attempt: Attempt, **fields: Any) -> None:
        self._history.record(event, **attempt.as_fields(), **fields)

    def _inflicted(self, faults: list[Fault]) -> list[Fault]:
        for fault in faults:
            self._history.record("fault", fault=str(fault))
        return faults

    def _inflict_node_losses(self) -> None:
        """At the worst moment: when the last map has just finished."""
        maps_done = not self._stage.reduces or len(self._map_outputs) == len(self._stage.splits)
        if maps_done and not self._scheduler.finished:
            for fault in self._inflicted(self._faults.take("lose", NODE)):
                self._lose_node(fault.number)

    def _lose_node(self, node: int) -> None:
        if not self._scheduler.finished:
            self._engine.kill_server(node)
            self._history.record("node_lost", node=node)
            self._handle(NodeLost(node))

    def _receive(self, report: Report) -> None:
        attempt, content = report
        if not isinstance(content, Outcome):
            self._history.announce("progress", **attempt.as_fields(), **content._asdict())
            self._handle(Progressed(attempt))
            return
        self._record("attempt_ended", attempt, **content.as_fields())
        if content.product is not None:
            spills = content.product.spills
            self._outcomes[attempt.task] = content
            self._handle(Succeeded(attempt, any(spill.samples for spill in spills)))
            return
        self._clear(attempt)
        if content.damaged_source is None:
            self._handle(Failed(attempt, content.error, content.signature, content.fatal))
            return
        # A broken pipe is old news if the output that it led to has been given up already.
        source = self._map_outputs.get(content.damaged_source.task.number)
        lost_node = (
            content.lost_node if source and source.attempt == content.damaged_source else None
        )
        if lost_node is not None:
            self._engine.kill_server(lost_node)
            self._history.record("node_lost", node=lost_node)
        self._handle(FetchFailed(attempt, content.damaged_source, content.error, lost_node))

    def _handle(self, event: Event) -> None:
        for instruction in self._scheduler.handle(event, self._history.now()):
            match instruction:
                case Launch():
                    self._launch(instruction)
                case Commit(attempt):
                    self._commit(attempt)
                case Kill(attempt, reason):
                    self._engine.kill(attempt)
                    self._record("attempt_ended", attempt, status="killed", error=reason)
                    self._clear(attempt)
                case Discard(attempt, reason):
                    self._record("output_lost", attempt, reason=reason)
                    del self._map_outputs[attempt.task.number]
                    self._clear(attempt)
                case Finish(error) if error is not None:
                    raise JobError(error)

    def _product(self, task: Task) -> Product:
        outcome = self._outcomes.get(task)
        return (outcome and outcome.product) or Product()

    def _launch(self, launch: Launch) -> None:
        attempt, kind = launch.attempt, launch.attempt.task.kind
        sources = sorted(self._map_outputs) if kind in (CUT, REDUCE) else []
        sabotage, faults = self._faults.sabotage(launch)
        self._inflicted(faults)
        assignment = self._assignments[attempt] = Assignment(
            self._stage,
            attempt,
            launch.node,
            scratch=self._node_folder(launch.node) / attempt.folder_name,
            part=self._drafts / attempt.folder_name,
            map_outputs=[self._map_outputs[number] for number in sources],
            cuts=self._product(Task(CUT, 0)).keys,
            reducers=sorted(self._writers.values()) if kind == VERIFY else (),
            sabotage=sabotage,
        )
        self._record(
            "attempt_started",
            attempt,
            worker=launch.worker,
            node=launch.node,
            speculative=launch.speculative,
            pid=self._engine.launch(assignment),
        )

    def _commit(self, attempt: Attempt) -> None:
        assignment, task = self._assignments[attempt], attempt.task
        if task.kind == self._writer:
            self._writers[task], manifest = attempt, self._outcomes[task].manifest
            self._files[task] = commit_task(assignment.part, manifest, self._parts)
        if task.kind == MAP and self._stage.reduces:
            spills = self._product(task).spills
            self._map_outputs[task.number] = MapOutput(attempt, assignment.node, spills)
            if self._inflicted(self._faults.take("corrupt", *task)):
                corrupt(spills)
        else:
            self._clear(attempt)

    def _clear(self, attempt: Attempt) -> None:
        assignment = self._assignments.pop(attempt)
        shutil.rmtree(assignment.scratch, ignore_errors=True)
        shutil.rmtree(assignment.part, ignore_errors=True)
