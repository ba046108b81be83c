"""What runs on executors. Each attempt is forked and run just as the default engine's are."""

from __future__ import annotations

import json
import os
import socket
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from localmr.cluster.engine import Report
from localmr.cluster.processes import ProcessEngine
from localmr.errors import JobError, user_traceback
from localmr.plan.messages import CUT, MAP, REDUCE, VERIFY, Task
from localmr.shuffle.block import unpack_block
from localmr.spark import parcels
from localmr.spark.journal import Entry, Journal
from localmr.spark.shipping import unpacked
from localmr.storage.manifest import Manifest
from localmr.storage.workspace import Workspace
from localmr.workers.assignment import Assignment, Outcome, Product
from localmr.workers.stage import Stage

FAILURE_MARK = "localmr says: "
NEEDS_RANGES = "its keys cannot be hashed, so the maps run again for ranges"
PLAN_FILE = "plan.pickle"
_ENTRY_SECONDS = 0.25


@dataclass(frozen=True)
class Plan:
    stage: Stage
    drafts: Path
    task_timeout: float | None
    busy_is_progress: bool


class Win(NamedTuple):
    """All that goes back to the driver from a task that has no shuffle after it."""

    entry: Entry
    counters: Counter[str]
    """Its own, and those of the maps that it counts for."""
    keys: bytes | None
    files: Manifest


class _Attempt:
    def __init__(self, plan: Plan, journal: Journal, task: Task, folder: Path) -> None:
        self._plan, self._journal, self.folder = plan, journal, folder
        self.entry = Entry(journal.claim(task), (socket.gethostname(), os.getppid()), os.getpid())
        self.tell(None)

    def tell(self, state: Any) -> None:
        self.entry = replace(self.entry, state=state)
        self._journal.write(self.entry)

    def fail(self, outcome: Outcome) -> JobError:
        self.tell(outcome)
        return JobError(outcome.error)

    def run(self, **given: Any) -> tuple[Outcome, Product]:
        attempt = self.entry.attempt
        scratch, part = self.folder / "scratch", self._plan.drafts / attempt.folder_name
        with closing(ProcessEngine(self._plan.busy_is_progress)) as engine:
            engine.launch(Assignment(self._plan.stage, attempt, 0, scratch, part, **given))
            outcome = self._outcome(engine)
        if outcome.product is None:
            raise self.fail(outcome)
        return outcome, outcome.product

    def _outcome(self, engine: ProcessEngine) -> Outcome:
        state, limit = None, self._plan.task_timeout
        progressed = told = time.monotonic()
        while not limit or time.monotonic() - progressed < limit:
            for report in engine.wait():
                if isinstance(report, Report) and isinstance(report.content, Outcome):
                    return report.content
                if isinstance(report, Report):
                    state, progressed = report.content, time.monotonic()
            if time.monotonic() - told > _ENTRY_SECONDS:
                self.tell(state)
                told = time.monotonic()
        return Outcome(error=f"it made no progress for {limit:g} s (--task-timeout)")

    def won(self, outcome: Outcome, manifests: Sequence[parcels.Manifest] = ()) -> Win:
        assert outcome.product is not None
        counters = Counter(outcome.counters)
        for manifest in manifests:
            counters.update(manifest.counters)
        self.tell(replace(outcome, product=Product()))
        return Win(self.entry, counters, outcome.product.keys, outcome.manifest)


class Steps:
    """Each is a function of one Spark partition's number and items."""

    def __init__(self, plan: Plan, journal: Journal) -> None:
        self._plan, self._journal, self._stage = plan, journal, plan.stage

    @contextmanager
    def _attempt(self, kind: str, number: int) -> Iterator[_Attempt]:
        local = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")
        with closing(Workspace(local[number % len(local)])) as workspace:
            yield _Attempt(self._plan, self._journal, Task(kind, number), workspace.path)

    def map_only(self, number: int, items: Iterator[Any]) -> Iterator[Win]:
        with self._attempt(MAP, number) as attempt:
            yield attempt.won(attempt.run()[0])

    def map(self, number: int, items: Iterator[Any], ranged: bool = True) -> Iterator[Any]:
        with self._attempt(MAP, number) as attempt:
            outcome, product = attempt.run()
            if not ranged and any(spill.samples for spill in product.spills):
                raise attempt.fail(Outcome(error=NEEDS_RANGES, fatal=True))
            yield from parcels.packed(number, product.spills, outcome.counters)
            attempt.won(outcome)

    def samples(self, number: int, items: Iterator[Any]) -> Iterator[tuple[int, Any]]:
        for item in items:
            if isinstance(item, parcels.Contents):
                yield from ((0, sample) for sample in parcels.samples_of(item))

    def cut(self, number: int, items: Iterator[Any]) -> Iterator[Win]:
        with self._attempt(CUT, number) as attempt:
            manifests = parcels.received((item for _, item in items), attempt.folder)
            outputs = parcels.as_map_outputs(manifests, attempt.folder, self._stage, samples=True)
            sampled = any(output.spills for output in outputs)
            yield attempt.won(
                attempt.run(map_outputs=outputs)[0] if sampled else Outcome(Product())
            )

    def address(self, number: int, items: Iterator[Any], cuts: bytes | None) -> Iterator[Any]:
        return parcels.addressed(
            next(items), items, self._stage, unpack_block(cuts) if cuts else None
        )

    def map_and_address(self, number: int, items: Iterator[Any]) -> Iterator[Any]:
        return self.address(number, self.map(number, items, ranged=False), None)

    def reduce(self, number: int, items: Iterator[Any], cuts: bytes | None) -> Iterator[Win]:
        with self._attempt(REDUCE, number) as attempt:
            manifests = parcels.received((item for _, item in items), attempt.folder)
            rows = 0 if cuts else self._stage.reduces
            outputs = parcels.as_map_outputs(manifests, attempt.folder, self._stage, rows=rows)
            yield attempt.won(attempt.run(map_outputs=outputs, cuts=cuts)[0], manifests)

    def verify(self, number: int, items: Iterator[Any]) -> Iterator[Win]:
        with self._attempt(VERIFY, number) as attempt:
            yield attempt.won(attempt.run(reducers=list(items))[0])


def run_step(
    folder: str, step: str, number: int, items: Iterator[Any], *more: Any
) -> Iterator[Any]:
    try:
        packed_plan = Path(folder, PLAN_FILE).read_bytes()
    except OSError as error:
        raise marked(
            f"the executor on {socket.gethostname()} cannot read {folder} ({error.strerror}). The "
            "input, the output and --tmp-dir must be on a file system that every executor sees "
            "under the same path, as the same user."
        ) from None
    with ExitStack() as loaded:
        try:
            plan = loaded.enter_context(unpacked(packed_plan))
        except Exception as error:
            cause = user_traceback(error)
            raise marked(
                f"the executor on {socket.gethostname()} cannot load the job:\n{cause}"
            ) from None
        try:
            yield from getattr(Steps(plan, Journal(Path(folder))), step)(number, items, *more)
        except JobError as error:
            raise marked(str(error)) from None
    deque(items, 0)  # Or Spark would not use this Python worker again.


def marked(message: str) -> RuntimeError:
    """An error whose message can be found again, whole, in Spark's."""
    return RuntimeError(FAILURE_MARK + json.dumps(message))
