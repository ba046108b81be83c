"""Live progress: bars on a terminal, and a plain line now and then anywhere else."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from localmr.history.attempts import attempt_of
from localmr.history.events import HistoryEvent, Observer
from localmr.insight.units import duration, plural
from localmr.plan.messages import MAP, REDUCE, Attempt, Task
from localmr.system.terminal import error_stream, remark

if TYPE_CHECKING:
    from rich.live import Live

_PLAIN_SECONDS = 10
_REDRAW_SECONDS = 0.1
_QUIET_START = 0.3
_WORKERS_SHOWN = 12


class StageProgress:
    def __init__(self, started: HistoryEvent) -> None:
        self.totals = {MAP: started["maps"], REDUCE: started["reduces"]}
        self.title = f"stage {started['stage'] + 1} " if started["stage"] else ""
        self.running: dict[Attempt, HistoryEvent] = {}
        self.retries = 0
        self.now = started["time"]
        self._done: dict[str, dict[Task, int]] = defaultdict(dict)
        """By kind, the records that each finished task read."""
        self._records: Counter[str] = Counter()
        self._began: dict[str, float] = {}
        self._latest: dict[str, float] = {}

    def update(self, event: HistoryEvent) -> None:
        self.now, name = event["time"], event["event"]
        if "attempt" not in event:
            return
        attempt = attempt_of(event)
        task, kind = attempt.task, attempt.task.kind
        self._began.setdefault(kind, self.now)
        self._latest[kind] = self.now
        if name == "attempt_started":
            self.running[attempt] = {**event, "phase": "start", "fraction": 0, "records": 0}
            self.retries += attempt.number > 0 and not event["speculative"]
        elif name == "progress":
            self.running[attempt].update(event)
        elif name == "output_lost":
            self._records[kind] -= self._done[kind].pop(task)
        elif self.running.pop(attempt, None) and event["status"] == "succeeded":
            records = event["counters"].get(f"{kind.upper()}_INPUT_RECORDS", 0)
            self._records[kind] += records - self._done[kind].get(task, 0)
            self._done[kind][task] = records

    def phase(self, kind: str) -> tuple[float, str]:
        """How much of the maps or the reduces is done, and the figures to show beside that."""
        done = self._done[kind]
        by_fraction = sorted(self.running.items(), key=lambda item: item[1]["fraction"])
        ahead = {a.task: state for a, state in by_fraction if a.task.kind == kind}.values()
        fraction = (len(done) + sum(state["fraction"] for state in ahead)) / self.totals[kind]
        words = [f"{len(done)}/{self.totals[kind]}"]
        if fraction and (seconds := self._latest[kind] - self._began[kind]):
            records = self._records[kind] + sum(state["records"] for state in ahead)
            words.append(f"{records / seconds:,.0f} records/s")
            if fraction < 1:
                words.append(f"{duration(max(1, seconds * (1 - fraction) / fraction))} left")
        return fraction, ", ".join(words)

    def kinds(self) -> list[str]:
        return [kind for kind, total in self.totals.items() if total]

    def line(self) -> str:
        phases = ((kind, *self.phase(kind)) for kind in self.kinds())
        return self.title + "; ".join(f"{kind} {part:.0%} ({text})" for kind, part, text in phases)

    def picture(self) -> Any:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        bars, workers = Table.grid(padding=(0, 1)), Table.grid(padding=(0, 2))
        for kind in self.kinds():
            fraction, text = self.phase(kind)
            bar = ProgressBar(1, fraction, 24, complete_style="blue", finished_style="green")
            bars.add_row(self.title + kind, bar, f"{fraction:4.0%}", text)
        busy = sorted(self.running.items(), key=lambda item: item[1]["worker"])
        for attempt, state in busy[:_WORKERS_SHOWN]:
            note = "backup" if state["speculative"] else "retry" * bool(attempt.number)
            place = f"  worker {state['worker']}, node {state['node']}"
            workers.add_row(place, str(attempt), state["phase"], f"{state['fraction']:.0%}", note)
        notes = [f"{len(busy) - _WORKERS_SHOWN} more workers"] * (len(busy) > _WORKERS_SHOWN)
        notes += [f"{plural(self.retries, 'task')} started again"] * bool(self.retries)
        return Group(bars, workers, *(f"  {note}" for note in notes))


def _trouble(event: HistoryEvent) -> str | None:
    if event["event"] == "node_lost":
        return f"node {event['node']} was lost"
    if event["event"] != "attempt_started" or not event["attempt"]:
        return None
    return f"{attempt_of(event).task} " + (
        "gets a backup" if event["speculative"] else "runs again"
    )


class _Display:
    """Draws only when it is told of an event: a thread here would make forking unsafe."""

    def __init__(self) -> None:
        self._screen = error_stream(escapes=False)
        self._on_terminal = self._screen.isatty() and os.environ.get("TERM") != "dumb"
        self._stage: StageProgress | None = None
        self._live: Live | None = None
        self._due = _QUIET_START if self._on_terminal else _PLAIN_SECONDS
        self._causes: dict[Task, str] = {}

    def __call__(self, event: HistoryEvent) -> None:
        if event["event"] == "stage_started":
            self._stage = StageProgress(event)
        elif event["event"] == "stage_ended":
            self.close()
        elif event["event"] == "note":
            remark(event["text"])
        if self._stage is None:
            return
        self._stage.update(event)
        self._mention(event)
        if event["time"] >= self._due:
            self._due = event["time"] + (_REDRAW_SECONDS if self._on_terminal else _PLAIN_SECONDS)
            self._draw(self._stage)

    def _mention(self, event: HistoryEvent) -> None:
        if "attempt" in event and (cause := event.get("error") or event.get("reason")):
            self._causes[attempt_of(event).task] = cause.splitlines()[0].partition(". ")[0]
        if trouble := _trouble(event):
            cause = "attempt" in event and self._causes.pop(attempt_of(event).task, None)
            remark(f"{trouble}: {cause}" if cause else trouble)

    def _draw(self, stage: StageProgress) -> None:
        if not self._on_terminal:
            remark(f"{duration(stage.now)}: {stage.line()}")
            return
        if self._live is None:
            from rich.console import Console
            from rich.live import Live

            self._live = Live(
                console=Console(file=self._screen),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start()
        self._live.update(stage.picture(), refresh=True)

    def close(self) -> None:
        if self._live is not None:
            self._live.stop()
        self._live = self._stage = None


@contextmanager
def show_progress() -> Iterator[Observer]:
    """An observer for `run` or `collect` that shows progress on standard error."""
    display = _Display()
    try:
        yield display
    finally:
        display.close()
