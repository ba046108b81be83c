"""This machine as a cluster, under localmr's own scheduler."""

from __future__ import annotations

from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from localmr.cluster.engine import Folders
from localmr.cluster.execution import StageExecution
from localmr.cluster.faults import FaultPlan
from localmr.cluster.inline import InlineEngine
from localmr.cluster.processes import ProcessEngine
from localmr.cluster.scheduler import Policy
from localmr.errors import UsageError
from localmr.history.events import History
from localmr.plan import context
from localmr.plan.memory import machine_budget
from localmr.plan.options import Options
from localmr.storage.workspace import Workspace
from localmr.workers.stage import Stage


class LocalCluster:
    def __init__(
        self,
        name: str,
        options: Options,
        history: History,
        workspace: Workspace,
        resources: ExitStack,
    ) -> None:
        self._options, self._history, self._resources = options, history, resources
        self._engine: InlineEngine | ProcessEngine | None = None
        self._seeds = context.stage_seeds(options.seed)
        self.budget = machine_budget(options)
        workers = self.budget.workers
        self.policy = Policy(
            workers, options.nodes, options.max_attempts, options.timeout, options.speculate
        )
        if options.master:
            raise UsageError("--master names a Spark cluster; add --engine spark")
        if options.engine == "inline":
            if options.fault:
                raise UsageError("--fault acts on real processes, and --engine inline has none")
            self.policy = Policy(1, options.nodes, max_attempts=1)

    def run(self, stage: Stage, folders: Folders, only: bool) -> tuple[list[Path], Counter[str]]:
        faults = FaultPlan(self._options.fault, len(stage.splits), stage.reduces, self.policy.nodes)
        if only:
            faults.require_targets()
        if self._engine is None:
            self._engine = (
                InlineEngine()
                if self._options.engine == "inline"
                else ProcessEngine(busy_is_progress=self._options.task_timeout is None)
            )
            self._resources.callback(self._engine.close)
        with context.seeded(next(self._seeds)), self._engine.staging(stage, folders.spills.parent):
            return StageExecution(
                stage, self.policy, self._engine, self._history, faults, folders
            ).run()
