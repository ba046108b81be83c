"""What the scheduler is told, and what it tells an engine to do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

MAP, CUT, REDUCE, VERIFY = "map", "cut", "reduce", "verify"
PHASES = (MAP, CUT, REDUCE, VERIFY)
"""The kinds of task, in the order that they run."""


class Task(NamedTuple):
    kind: str
    number: int

    def __str__(self) -> str:
        return f"{self.kind} {self.number}"


class Attempt(NamedTuple):
    task: Task
    number: int

    def __str__(self) -> str:
        return f"{self.task}.{self.number}" if self.number else str(self.task)

    def as_fields(self) -> dict[str, Any]:
        """As the history names it."""
        return {"kind": self.task.kind, "task": self.task.number, "attempt": self.number}

    @property
    def folder_name(self) -> str:
        return f"{self.task.kind}-{self.task.number}.{self.number}"


@dataclass(frozen=True)
class Tick:
    """Time has passed."""


@dataclass(frozen=True)
class Progressed:
    attempt: Attempt


@dataclass(frozen=True)
class Succeeded:
    attempt: Attempt
    needs_cuts: bool = False
    """The map left spills unpartitioned, so ranges must be chosen before any reduce."""


@dataclass(frozen=True)
class Failed:
    attempt: Attempt
    reason: str
    signature: str | None = None
    """Set for an exception in user code. The same one twice fails the job."""
    fatal: bool = False


@dataclass(frozen=True)
class FetchFailed:
    attempt: Attempt
    source: Attempt
    reason: str
    lost_node: int | None = None
    """Set if it was not the data that failed, but the source's whole node."""


@dataclass(frozen=True)
class NodeLost:
    """The node's workers and map outputs are gone. It rejoins at once, empty."""

    node: int


Event = Tick | Progressed | Succeeded | Failed | FetchFailed | NodeLost


@dataclass(frozen=True)
class Launch:
    attempt: Attempt
    worker: int
    node: int
    speculative: bool = False


@dataclass(frozen=True)
class Kill:
    attempt: Attempt
    reason: str


@dataclass(frozen=True)
class Commit:
    """This attempt's output is its task's."""

    attempt: Attempt


@dataclass(frozen=True)
class Discard:
    """A committed map output is gone or damaged."""

    attempt: Attempt
    reason: str


@dataclass(frozen=True)
class Finish:
    """The last instruction. Nothing is running."""

    error: str | None = None


Instruction = Launch | Kill | Commit | Discard | Finish
