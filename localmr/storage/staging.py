"""A run's hidden folder on the output's file system, and the undoing of a commit cut short.

A commit is a few renames. They are listed in a journal first, so that whoever finds the folder of a
dead run can put the old output back.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from localmr.storage.disk import remove_tree, sync
from localmr.storage.locks import OWNER, OwnedFolder, is_abandoned, is_locked, names_in
from localmr.storage.manifest import SUCCESS

Rename = tuple[Path, Path]

_SUFFIX = ".localmr-staging"
_NAME = re.compile(rf"(?P<prefix>\..*\.){OWNER}{re.escape(_SUFFIX)}", re.DOTALL)
_JOURNAL = "renames.json"
_LONGEST_PREFIX = 64


def _prefix(target: Path) -> str:
    name = os.fsencode(target.name)
    return f".{target.name}." if len(name) <= _LONGEST_PREFIX else f".{zlib.crc32(name):08x}."


def stagings_in(folder: Path) -> list[str]:
    return names_in(folder, _NAME)


def rename_all(renames: Sequence[Rename]) -> None:
    for source, destination in renames:
        destination.parent.mkdir(parents=True, exist_ok=True)
        source.rename(destination)


def _undo(staging: Path) -> bool:
    """False if an old output is still in `staging`, which must then be kept."""
    try:
        journal = json.loads((staging / _JOURNAL).read_bytes())
    except (FileNotFoundError, ValueError):
        return True  # No rename begins before the journal is whole.
    target = staging / journal["target"]
    renames = [(staging / source, staging / to) for source, to in journal["renames"]]
    # With a _SUCCESS in place, either nothing has moved yet or a whole output has arrived.
    if (target / SUCCESS).exists() or not renames[-1][0].exists():
        return True
    for source, destination in reversed(renames):
        if destination.exists() and not os.path.lexists(source):
            rename_all([(destination, source)])
        elif destination.exists() and destination.is_relative_to(staging / "old"):
            return False
    return True


def recover(staging: Path) -> None:
    """Clear a staging folder away, if its run is dead."""
    with contextlib.suppress(OSError):
        if _NAME.fullmatch(staging.name) and is_abandoned(staging) and _undo(staging):
            remove_tree(staging)


def sweep(home: Path, target: Path) -> Path | None:
    """Clear dead runs' folders from `home`. Returns that of a live run that writes `target`."""
    rival = None
    for name in stagings_in(home):
        recover(home / name)
        found = _NAME.fullmatch(name)
        if found and found["prefix"] == _prefix(target) and is_locked(home / name):
            rival = home / name
    return rival


class Staging(OwnedFolder):
    """The job fills `new`. What it replaces steps aside to `old`."""

    def __init__(self, home: Path, target: Path) -> None:
        super().__init__(home, _prefix(target), _SUFFIX)
        self.new, self.old = self.path / "new", self.path / "old"
        self._target = target

    def announce(self, renames: Sequence[Rename]) -> None:
        """Write the journal. Its paths are relative, as another client may mount them elsewhere."""
        journal = {
            "target": os.path.relpath(self._target, self.path),
            "renames": [[os.path.relpath(path, self.path) for path in pair] for pair in renames],
        }
        (self.path / _JOURNAL).write_text(json.dumps(journal))
        sync(self.path / _JOURNAL)
        sync(self.path)

    def close(self) -> None:
        undone = False
        with contextlib.suppress(OSError):
            undone = _undo(self.path)
        if undone:
            self.remove()
        else:
            self.release()
