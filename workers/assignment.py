"""What an attempt is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from localmr.errors import JobError
from localmr.plan.messages import Attempt
from localmr.shuffle.frames import Fetch
from localmr.shuffle.spill import Spill
from localmr.storage.manifest import Manifest
from localmr.workers.sabotage import Sabotage
from localmr.workers.stage import Stage

Connect = Callable[[int, str], Fetch]
"""From a node and the path of one of its spills to a way of reading it."""


@dataclass(frozen=True)
class MapOutput:
    attempt: Attempt
    node: int
    spills: Sequence[Spill]


@dataclass(frozen=True)
class Assignment:
    stage: Stage
    attempt: Attempt
    node: int
    scratch: Path
    """A folder of the attempt's own on its node, which it must create."""
    part: Path
    """The attempt's own folder for output files, in one that all of the stage's tasks see."""
    map_outputs: Sequence[MapOutput] = ()
    cuts: bytes | None = None
    reducers: Sequence[Attempt] = ()
    """For the verify task: the attempts that won."""
    sabotage: Sabotage = field(default_factory=Sabotage)


@dataclass
class Product:
    spills: Sequence[Spill] = ()
    keys: bytes | None = None
    """A packed block: a cut task's cuts."""


@dataclass
class Outcome:
    """The one message that ends an attempt. It has either a product or an error."""

    product: Product | None = None
    error: str = ""
    signature: str | None = None
    fatal: bool = False
    damaged_source: Attempt | None = None
    lost_node: int | None = None
    counters: dict[str, int] = field(default_factory=dict)
    measurements: dict[str, Any] = field(default_factory=dict)

    @property
    def manifest(self) -> Manifest:
        """The output files that the attempt wrote. The history keeps it too."""
        return dict(self.measurements.get("files", ()))

    def as_fields(self) -> dict[str, Any]:
        """As the history tells it."""
        verdict = (
            {"status": "succeeded"} if self.product else {"status": "failed", "error": self.error}
        )
        return {**verdict, "counters": self.counters, **self.measurements}


class FetchError(JobError):
    def __init__(self, message: str, source: MapOutput, node_is_down: bool) -> None:
        super().__init__(message)
        self.source = source
        self.node_is_down = node_is_down
