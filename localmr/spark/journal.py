"""How attempts on executors tell the driver what they are doing: a small file each.

It feeds the history and ends a doomed job early. Output and counters never depend on it.
"""

from __future__ import annotations

import contextlib
import os
import pickle
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from localmr.history.events import History
from localmr.plan.messages import PHASES, Attempt, Task
from localmr.workers.assignment import Outcome
from localmr.workers.channel import Heartbeat


@dataclass(frozen=True)
class Entry:
    attempt: Attempt
    executor: tuple[str, int]
    """Its host, and the id of the process that forks its Python workers."""
    pid: int
    state: Heartbeat | Outcome | None = None


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._claims, self._entries = folder / "claims", folder / "entries"

    def create(self) -> None:
        for folder in (self._claims, self._entries):
            folder.mkdir(parents=True)

    def claim(self, task: Task) -> Attempt:
        """Spark's own attempt numbers start again whenever it reruns a stage."""
        for attempt in (Attempt(task, number) for number in count()):
            with contextlib.suppress(FileExistsError):
                (self._claims / attempt.folder_name).touch(exist_ok=False)
                break
        return attempt

    def write(self, entry: Entry) -> None:
        """Raises FileNotFoundError once the run is over."""
        draft = self._claims / f"{entry.attempt.folder_name}.draft"
        draft.write_bytes(pickle.dumps(entry))
        draft.rename(self._entries / entry.attempt.folder_name)

    def read(self) -> list[Entry]:
        """The latest of each attempt. One that has ended is given only once."""
        entries: list[Entry] = []
        for name in os.listdir(self._entries):
            with contextlib.suppress(OSError):
                entries.append(pickle.loads((self._entries / name).read_bytes()))
                if isinstance(entries[-1].state, Outcome):
                    (self._entries / name).unlink()
        return sorted(
            entries, key=lambda entry: (PHASES.index(entry.attempt.task.kind), entry.attempt)
        )


class Lanes:
    """Numbers executors as nodes, and the attempts that run at once on one as its workers."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[str, int], int] = {}
        self._node_of_worker: list[int] = []

    def place(self, executor: tuple[str, int], busy: set[int]) -> tuple[int, int]:
        node = self._nodes.setdefault(executor, len(self._nodes))
        for worker, its_node in enumerate(self._node_of_worker):
            if its_node == node and worker not in busy:
                return node, worker
        self._node_of_worker.append(node)
        return node, len(self._node_of_worker) - 1


class Chronicle:
    """Turns one stage's entries into the events that the default engine would record."""

    def __init__(self, history: History, lanes: Lanes, speculates: bool) -> None:
        self._history, self._lanes, self._speculates = history, lanes, speculates
        self._workers: dict[Attempt, int] = {}
        """Of the attempts that are running."""
        self._seen: set[Attempt] = set()
        self._winners: dict[Task, Attempt] = {}
        self._signatures: set[tuple[Task, str]] = set()
        self.doom: Outcome | None = None
        """A failure that no retry can cure."""

    def note(self, entry: Entry) -> None:
        attempt, state = entry.attempt, entry.state
        if attempt not in self._seen:
            self._start(entry)
        if attempt not in self._workers or state is None:
            return
        if isinstance(state, Heartbeat):
            self._history.announce("progress", **attempt.as_fields(), **state._asdict())
            return
        del self._workers[attempt]
        self._history.record("attempt_ended", **attempt.as_fields(), **state.as_fields())
        if state.product is not None:
            self._winners[attempt.task] = attempt
            self.end("another attempt finished first", attempt.task)
        elif state.fatal or (attempt.task, state.signature) in self._signatures:
            self.doom = self.doom or state
        elif state.signature:
            self._signatures.add((attempt.task, state.signature))

    def _start(self, entry: Entry) -> None:
        attempt, task = entry.attempt, entry.attempt.task
        self._seen.add(attempt)
        if lost := self._winners.pop(task, None):
            self._history.record("output_lost", **lost.as_fields(), reason="Spark ran it again")
        if not self._speculates:
            self.end("Spark lost it", task)
        rivals = any(other.task == task for other in self._workers)
        node, worker = self._lanes.place(entry.executor, set(self._workers.values()))
        self._workers[attempt] = worker
        place = {"worker": worker, "node": node, "speculative": rivals, "pid": entry.pid}
        self._history.record("attempt_started", **attempt.as_fields(), **place)

    def end(self, reason: str, task: Task | None = None) -> None:
        """Give up on the running attempts of a task, or of every task."""
        for attempt in [running for running in self._workers if task in (None, running.task)]:
            del self._workers[attempt]
            fields = attempt.as_fields()
            self._history.record("attempt_ended", **fields, status="killed", error=reason)
