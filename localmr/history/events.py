"""A run's events, one JSON object a line. docs/history-format.md specifies them."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
FILE_NAME = "history.jsonl"
_FAILED_RUNS_KEPT = 20

HistoryEvent = dict[str, Any]
Observer = Callable[[HistoryEvent], None]


class History:
    def __init__(self, observer: Observer | None = None) -> None:
        self.events: list[HistoryEvent] = []
        self._observer = observer
        self._began = time.monotonic()

    def now(self) -> float:
        """Seconds since the run began."""
        return time.monotonic() - self._began

    def announce(self, event: str, **fields: Any) -> HistoryEvent:
        """Tell the observer of something too frequent to keep."""
        entry = {"event": event, "time": round(self.now(), 6), **fields}
        if self._observer is not None:
            self._observer(entry)
        return entry

    def record(self, event: str, **fields: Any) -> None:
        self.events.append(self.announce(event, **fields))

    def write(self, folder: Path) -> None:
        with open(folder / FILE_NAME, "w", encoding="ascii") as file:
            file.writelines(json.dumps(event) + "\n" for event in self.events)

    def keep_as_failed(self) -> Path | None:
        """Save to the state folder, dropping its oldest runs. None if it cannot be written."""
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        runs = Path(state, "localmr", "failed")
        try:
            runs.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=runs))
            self.write(folder)
            older = sorted(run for run in runs.iterdir() if run != folder)
            for run in older[: 1 - _FAILED_RUNS_KEPT]:
                shutil.rmtree(run, ignore_errors=True)
        except OSError:
            return None
        return folder
