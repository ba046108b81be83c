"""What a finished run gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from localmr.history.events import HistoryEvent


class Counters(dict[str, int]):
    """A counter that was never counted is 0."""

    def __missing__(self, name: str) -> int:
        return 0


@dataclass(frozen=True)
class Result:
    output: Path | None
    parts: list[Path]
    """The part files, in order. Empty if the rows went to standard output."""
    counters: dict[str, int]
    """Hadoop's counters and the job's own. A pipeline's are the sums over its stages."""
    seconds: float
    events: list[HistoryEvent] = field(repr=False)
    """The run's history, as in history.jsonl."""
    spills: Path | None = None
    """With `keep_spills`, the folder that holds them."""

    def _repr_html_(self) -> str:
        from localmr.history.report import embedded_report

        return embedded_report(self.events)
