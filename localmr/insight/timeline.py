"""Which worker ran which task when, drawn in the terminal."""

from __future__ import annotations

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from localmr.history.attempts import attempts_in
from localmr.history.events import HistoryEvent
from localmr.insight.units import duration
from localmr.plan.messages import MAP
from localmr.system.terminal import error_stream

_WIDTH = 22


def print_timeline(events: Sequence[HistoryEvent], console: Console | None = None) -> None:
    attempts = attempts_in(events)
    first, last = attempts[0].start, max(attempt.end for attempt in attempts)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("task", "worker", "node", "start", "end", "", ""):
        table.add_column(heading, justify="left" if heading in ("task", "") else "right")
    for attempt in attempts:
        left, right = (
            round(_WIDTH * (time - first) / (last - first)) for time in (attempt.start, attempt.end)
        )
        colour = "blue" if attempt.kind == MAP else "green"
        won = attempt.status == "succeeded"
        notes = ["backup"] * attempt.started["speculative"] + [attempt.status] * (not won)
        table.add_row(
            str(attempt.id),
            str(attempt.started["worker"]),
            str(attempt.started["node"]),
            duration(attempt.start - first),
            duration(attempt.end - first),
            Text(
                " " * left + ("█" if won else "░") * max(1, right - left), colour if won else "red"
            ),
            ", ".join(notes + ["output lost"] * bool(attempt.output_lost)),
        )
    (console or Console(file=error_stream(escapes=False))).print(table)
