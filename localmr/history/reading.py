"""Reads a stored history."""

from __future__ import annotations

import json
from pathlib import Path

from localmr.errors import UsageError
from localmr.history.events import FILE_NAME, FORMAT_VERSION, HistoryEvent
from localmr.storage.manifest import METADATA


def read_history(place: Path) -> list[HistoryEvent]:
    """`place` is an output folder, a failed run's folder, or the file itself."""
    candidates = (place / METADATA / FILE_NAME, place / FILE_NAME, place)
    path = next((candidate for candidate in candidates if candidate.is_file()), None)
    if path is None:
        raise UsageError(
            f"{place} holds no history. Give a job's output folder, or the folder that a failed "
            "run's error names."
        )
    events = []
    with open(path, "rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    events.append(event := json.loads(line))
                    event["event"], event["time"]
            except (ValueError, TypeError, KeyError, RecursionError):
                raise UsageError(f"{path}, line {number}: this is no history event") from None
    if not events or events[0]["event"] != "run_started" or events[-1]["event"] != "run_ended":
        raise UsageError(f"{path} is not a whole history")
    if events[0]["format"] > FORMAT_VERSION:
        raise UsageError(f"{path} is in format {events[0]['format']}, from a newer localmr")
    return events
