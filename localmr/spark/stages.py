"""Runs each stage as Spark jobs, from the driver."""

from __future__ import annotations

import json
import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from localmr.cluster.engine import Folders
from localmr.cluster.scheduler import Policy
from localmr.errors import JobError
from localmr.history.events import History
from localmr.plan.memory import cluster_budget
from localmr.plan.options import Options
from localmr.spark.identity import identity
from localmr.spark.journal import Chronicle, Journal, Lanes
from localmr.spark.session import cause_of, spark_context
from localmr.spark.shipping import Shipper
from localmr.spark.tasks import FAILURE_MARK, NEEDS_RANGES, PLAN_FILE, Plan, Win
from localmr.storage.commit import commit_task
from localmr.workers.stage import Stage

_POLL_SECONDS = 0.05
_CANCEL_SECONDS = 5


def _on_executors(folder: Path, step: str, *arguments: Any) -> Callable[..., Iterator[Any]]:
    where, ours, mark = str(folder), identity(), FAILURE_MARK

    def run(number: int, items: Iterator[Any]) -> Iterator[Any]:
        # Spark sends this function by value, so it runs even where there is no localmr.
        import json
        import socket
        import sys

        try:
            from localmr.spark.identity import identity

            theirs = identity()
            from localmr.spark.tasks import run_step
        except ImportError as error:
            theirs = f"no working localmr ({error})"
        if theirs != ours:
            message = (
                f"the executor on {socket.gethostname()} has {theirs}, and the driver has {ours}. "
                f"Install the same localmr for {sys.executable}, or name another Python in "
                "PYSPARK_PYTHON."
            )
            raise RuntimeError(mark + json.dumps(message))
        return run_step(where, step, number, items, *arguments)

    return run


def _message(error: Exception) -> str:
    found = re.search(re.escape(FAILURE_MARK) + '(".*")', str(error))
    return str(json.loads(found[1])) if found else f"Spark gave up: {cause_of(error)}"


class _StageRun:
    def __init__(
        self, context: Any, stage: Stage, journal: Journal, chronicle: Chronicle, history: History
    ) -> None:
        self._context, self._stage = context, stage
        self._journal, self._chronicle, self._history = journal, chronicle, history

    def _then(self, rdd: Any, step: str, *arguments: Any) -> Any:
        return rdd.mapPartitionsWithIndex(_on_executors(self._journal.folder, step, *arguments))

    def _catch_up(self) -> None:
        for entry in self._journal.read():
            self._chronicle.note(entry)
        self._history.announce("tick")

    def _wins(self, rdd: Any) -> list[Win]:
        """Spark's call blocks, so it gets a thread while this one follows the journal."""
        from pyspark import InheritableThread

        tag, chronicle = f"localmr-{uuid.uuid4()}", self._chronicle
        result: Future[list[Win]] = Future()

        def collect() -> None:
            try:
                self._context.addJobTag(tag)
                result.set_result(rdd.collect())
            except Exception as error:
                result.set_exception(JobError(_message(error)))

        # A plain thread would lose the caller's job group, scheduler pool and other properties.
        InheritableThread(target=collect, daemon=True).start()
        try:
            while not wait([result], _POLL_SECONDS).done and not chronicle.doom:
                self._catch_up()
            self._catch_up()
            if not result.done() and chronicle.doom:
                raise JobError(chronicle.doom.error)
            for win in result.result():
                chronicle.note(win.entry)
            return result.result()
        finally:
            if not result.done():
                self._context.cancelJobsWithTag(tag)
                wait([result], _CANCEL_SECONDS)
            chronicle.doom = None
            chronicle.end("Spark's job had ended")

    def _reduced(self, addressed: Any, cuts: bytes | None) -> list[Win]:
        return self._wins(
            self._then(addressed.partitionBy(self._stage.reduces, int), "reduce", cuts)
        )

    def _reduced_by_ranges(self, maps: Any) -> list[Win]:
        """The maps' output waits on the executors' disks until the cuts are chosen."""
        from pyspark import StorageLevel

        mapped = self._then(maps, "map").persist(StorageLevel.DISK_ONLY)
        try:
            (cut,) = self._wins(
                self._then(self._then(mapped, "samples").partitionBy(1, int), "cut")
            )
            return self._reduced(self._then(mapped, "address", cut.keys), cut.keys)
        finally:
            mapped.unpersist()

    def _shuffled(self, maps: Any) -> list[Win]:
        if self._stage.ordering.partition is None and self._stage.reduces > 1:
            return self._reduced_by_ranges(maps)
        try:
            return self._reduced(self._then(maps, "map_and_address"), None)
        except JobError as error:
            if str(error) != NEEDS_RANGES:
                raise
        return self._reduced_by_ranges(maps)

    def writers(self) -> list[Win]:
        """The attempts whose parts are the stage's output."""
        maps = self._context.parallelize([], len(self._stage.splits))
        if not self._stage.reduces:
            return self._wins(self._then(maps, "map_only"))
        wins = self._shuffled(maps)
        if self._stage.needs_verifying:
            reducers = [win.entry.attempt for win in wins]
            self._wins(self._then(self._context.parallelize(reducers, 1), "verify"))
        return wins


class SparkCluster:
    def __init__(
        self, name: str, options: Options, history: History, shared: Path, resources: ExitStack
    ) -> None:
        """`shared` is a new folder that every executor sees."""
        self._shipper = Shipper(shared, options.seed)
        self._busy_is_progress = options.task_timeout is None
        self._context = resources.enter_context(spark_context(name, options))
        self._history, self._lanes = history, Lanes()
        settings = self._context.getConf()
        self.budget = cluster_budget(options, self._context.defaultParallelism)
        self.policy = Policy(
            self.budget.workers,
            max_attempts=int(settings.get("spark.task.maxFailures", "4")),
            task_timeout=options.timeout,
            speculate=settings.get("spark.speculation", "").lower() == "true",
        )

    def run(self, stage: Stage, folders: Folders, only: bool) -> tuple[list[Path], Counter[str]]:
        journal = Journal(folders.spills)
        journal.create()
        plan = Plan(stage, folders.drafts, self.policy.task_timeout, self._busy_is_progress)
        (journal.folder / PLAN_FILE).write_bytes(self._shipper.pack(plan))
        chronicle = Chronicle(self._history, self._lanes, self.policy.speculate)
        try:
            wins = _StageRun(self._context, stage, journal, chronicle, self._history).writers()
        except JobError as error:
            raise JobError(self._shipper.with_own_paths(str(error))) from None
        parts, counters = [], Counter[str]()
        for win in wins:
            drafts = folders.drafts / win.entry.attempt.folder_name
            parts += commit_task(drafts, win.files, folders.parts)
            counters.update(win.counters)
        return parts, counters
