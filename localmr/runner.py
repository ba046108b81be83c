"""One run from start to end: its folders, its engine, its stages, and the commit."""

from __future__ import annotations

import json
import math
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from localmr.cluster.engine import ENGINES, Cluster, EngineKind, Folders
from localmr.cluster.local import LocalCluster
from localmr.errors import JobError, UsageError
from localmr.formats.output import OutputFormat
from localmr.formats.splits import Source, Split, as_pieces, plan_splits
from localmr.history.events import FORMAT_VERSION, History, Observer
from localmr.plan.memory import stage_limits
from localmr.plan.meter import HADOOP_COUNTERS
from localmr.plan.options import Options
from localmr.plan.ordering import Ordering
from localmr.result import Counters, Result
from localmr.storage.commit import StagedFolder, StagedOutput
from localmr.storage.disk import local_path
from localmr.storage.manifest import COUNTERS, METADATA, Manifest
from localmr.storage.workspace import Workspace
from localmr.system.signals import uninterrupted, unwinding_on_termination
from localmr.system.terminal import reserve_standard_descriptors
from localmr.workers.stage import Program, Stage

_SPLIT_BYTES = 128 << 20
ENGINES["processes"] = ENGINES["inline"] = EngineKind(LocalCluster)


class Runner:
    """Made by `start_run`."""

    def __init__(
        self,
        options: Options,
        workspace: Workspace,
        history: History,
        output: StagedOutput | None,
        cluster: Cluster,
    ) -> None:
        self.options = options
        self.workspace = workspace
        self.history = history
        self.counters: Counter[str] = Counter()
        self._output = output
        self._manifest: Manifest = {}
        self._cluster = cluster
        self._stages = 0
        self.kept_spills: Path | None = None
        self.workers = cluster.budget.workers

    def draft_path(self, name: str) -> Path:
        """On the output's file system."""
        return (self.workspace.path if self._output is None else self._output.staging) / name

    def splits(self, sources: Sequence[Source]) -> list[Split]:
        if self.options.maps:
            return plan_splits(as_pieces(sources), self.options.maps)
        waves = math.ceil(sum(source.size for source in sources) / (self.workers * _SPLIT_BYTES))
        splits = plan_splits(as_pieces(sources), self.workers * max(1, waves))
        return [split for split in splits if split] or splits[:1]

    def plan_stage(
        self,
        program: Program,
        ordering: Ordering,
        splits: Sequence[Split],
        reduces: int,
        output: OutputFormat,
        durable: bool = True,
    ) -> Stage:
        """`durable` says that its parts are the result, and not only a step towards it."""
        size = sum(piece.end - piece.start for split in splits for piece in split)
        budget, durable = self._cluster.budget, durable and self._output is not None
        limits = stage_limits(budget, self.options, size, len(splits), program.combines)
        return Stage(program, ordering, splits, reduces, output, limits, durable)

    def run_stage(self, stage: Stage, last: bool = True) -> list[Path]:
        """Returns the part files. Those of the last stage are the run's output."""
        staged = self._output if last else None
        maps, reduces = len(stage.splits), stage.reduces
        folder = self.workspace.new_path("stage")
        home = folder if staged is None else staged.staging
        folders = Folders(folder / "spills", home / "drafts", home / "new")
        for path in folders:
            path.mkdir(parents=True)
        number, self._stages = self._stages, self._stages + 1
        policy = asdict(self._cluster.policy)
        self.history.record("stage_started", stage=number, maps=maps, reduces=reduces, **policy)
        parts, counters = self._cluster.run(stage, folders, last and not number)
        stage.output.reconcile(parts)
        parts = [part for part in parts if part.exists()]
        self._manifest = {
            str(part.relative_to(folders.parts)): part.stat().st_size for part in parts
        }
        self._put_away(folders.spills, number)
        counters = _in_order(counters, reduces)
        self.history.record("stage_ended", stage=number, counters=counters)
        self.counters.update(counters)
        return parts

    def _put_away(self, spills: Path, stage: int) -> None:
        if not self.options.keep_spills:
            shutil.rmtree(spills, ignore_errors=True)
            return
        if self.kept_spills is None:
            beside = self.workspace.path.parent
            self.kept_spills = Path(tempfile.mkdtemp(prefix="localmr-spills-", dir=beside))
        spills.rename(self.kept_spills / f"stage-{stage}")

    def finish(self) -> Result:
        """Publish the output."""
        counters, output = dict(self.counters), self._output
        self.history.record("run_ended", status="succeeded", counters=counters)
        if output is not None:
            metadata = output.new / METADATA
            metadata.mkdir()
            (output.new / COUNTERS).write_text(json.dumps(counters, indent=1) + "\n")
            self.history.write(metadata)
            with uninterrupted():
                output.commit(self._manifest)
        return Result(
            output.shown if output else None,
            [output.shown / name for name in self._manifest] if output else [],
            Counters(counters),
            self.history.now(),
            self.history.events,
            self.kept_spills,
        )


def _in_order(counters: Counter[str], reduces: int) -> Counter[str]:
    """Hadoop's counters in the order of the data's flow, zeros too; then the job's own."""
    shuffling = ("REDUCE", "COMBINE", "SPILLED", "MAP_OUTPUT_MATERIALIZED")
    standard = [name for name in HADOOP_COUNTERS if reduces or not name.startswith(shuffling)]
    names = standard + sorted(set(counters).difference(HADOOP_COUNTERS))
    return Counter({name: counters[name] for name in names})


def _claim_folders(
    options: Options,
    output: Path | None,
    stage_output: Callable[[Path], StagedOutput],
    resources: ExitStack,
) -> tuple[StagedOutput | None, Workspace]:
    """A signal that came between making a folder and arranging its removal would leak it."""
    staged, tmp_dir = None, local_path(options.tmp_dir) if options.tmp_dir else None
    if output and tmp_dir and tmp_dir.resolve().is_relative_to(output.resolve()):
        raise UsageError(f"--tmp-dir {tmp_dir} must be outside the output {output}")
    with uninterrupted():
        folders = ExitStack()
        resources.callback(uninterrupted()(folders.close))
        if output is not None:
            staged = stage_output(output)
            folders.callback(staged.close)
            if not ENGINES[options.engine].is_one_machine:
                tmp_dir = tmp_dir or staged.staging
        workspace = Workspace(tmp_dir)
        folders.callback(workspace.close)
        if staged is not None:
            workspace.remember_staging(staged.staging)
    return staged, workspace


def _keep_history(history: History, error: JobError) -> None:
    if any(event["event"] == "attempt_started" for event in history.events):
        history.events[:] = [event for event in history.events if event["event"] != "run_ended"]
        history.record("run_ended", status="failed", error=str(error))
        if folder := history.keep_as_failed():
            error.history = folder
            error.args = (f"{error}\nThe run's history is in {folder}",)


@contextmanager
def start_run(
    name: str,
    options: Options,
    output: Path | None,
    inputs: Sequence[Path],
    observer: Observer | None = None,
    *,
    keep_history: bool = True,
    stage_output: type[StagedOutput] = StagedFolder,
) -> Iterator[Runner]:
    """However the block is left, no process or temporary file outlives it."""
    reserve_standard_descriptors()
    history = History(observer)
    try:
        with ExitStack() as resources:
            resources.enter_context(unwinding_on_termination())
            staged, workspace = _claim_folders(
                options,
                output,
                lambda path: stage_output(path, options.overwrite, inputs),
                resources,
            )
            cluster = ENGINES[options.engine].start(name, options, history, workspace, resources)
            runner = Runner(options, workspace, history, staged, cluster)
            history.record(
                "run_started",
                format=FORMAT_VERSION,
                job=name,
                started=datetime.now(UTC).isoformat(timespec="seconds"),
                engine=options.engine,
                memory=cluster.budget.total,
            )
            yield runner
    except JobError as error:
        if keep_history:
            _keep_history(history, error)
        raise
    except BrokenPipeError:
        raise
    except OSError as cause:
        failure = JobError(f"{cause}. Temporary files go to --tmp-dir, and the output beside -o.")
        _keep_history(history, failure)
        raise failure from cause
