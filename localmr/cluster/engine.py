"""What a run needs from a cluster, and what localmr's own cluster needs from an engine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Protocol

from localmr.cluster.scheduler import Policy
from localmr.history.events import History
from localmr.plan.memory import Budget
from localmr.plan.messages import Attempt, NodeLost
from localmr.plan.options import Options
from localmr.storage.workspace import Workspace
from localmr.workers.assignment import Assignment, Outcome
from localmr.workers.channel import Heartbeat
from localmr.workers.stage import Stage


class Folders(NamedTuple):
    """Attempts write under `drafts`, and the winners' files move to `parts`."""

    spills: Path
    drafts: Path
    parts: Path


class Cluster(Protocol):
    budget: Budget
    policy: Policy

    def run(self, stage: Stage, folders: Folders, only: bool) -> tuple[list[Path], Counter[str]]:
        """The part files in order, and the counters. `only` says that the run has one stage."""


class EngineKind(NamedTuple):
    start: Callable[[str, Options, History, Workspace, ExitStack], Cluster]
    """From the job's name and the rest of its run. What it opens goes on the stack."""
    is_one_machine: bool = True
    """If not, tasks see the output's folder but not $TMPDIR, and cannot write one file together."""


ENGINES: dict[str, EngineKind] = {}
"""By the name that `--engine` takes. Each engine's own package enters it."""


class Report(NamedTuple):
    attempt: Attempt
    content: Heartbeat | Outcome


class Engine(Protocol):
    def launch(self, assignment: Assignment) -> int:
        """Start an attempt, and return its process's id."""

    def kill(self, attempt: Attempt) -> None:
        """End an attempt if it is running. Nothing more is heard from it."""

    def kill_server(self, node: int) -> None:
        """End a node's shuffle server. The next launch that needs one starts another."""

    def wait(self) -> Sequence[Report | NodeLost]:
        """What has happened; nothing, if nothing does for a moment."""

    def close(self) -> None: ...
