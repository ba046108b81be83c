"""A run's private folder for spills, and the clearing away of dead runs' folders."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from pathlib import Path

from localmr.errors import UsageError
from localmr.storage.disk import local_path, remove_tree
from localmr.storage.locks import OWNER, OwnedFolder, is_abandoned, names_in
from localmr.storage.paths import rereadable, shown_name
from localmr.storage.staging import recover

_PREFIX = "localmr-run-"
_NAME = re.compile(_PREFIX + OWNER)
_STAGING_NOTE = "staging"


def _sweep(parent: Path) -> None:
    for folder in filter(is_abandoned, map(parent.joinpath, names_in(parent, _NAME))):
        with contextlib.suppress(OSError):
            recover(Path(os.fsdecode((folder / _STAGING_NOTE).read_bytes())))
        remove_tree(folder)


class Workspace:
    def __init__(self, tmp_dir: str | os.PathLike[str] | None) -> None:
        parent = local_path(tmp_dir or tempfile.gettempdir()).absolute()
        try:
            parent.mkdir(parents=True, exist_ok=True)
            _sweep(parent)
            self._folder = OwnedFolder(parent, _PREFIX)
        except OSError as error:
            raise UsageError(f"cannot use {parent} for --tmp-dir: {error.strerror}") from None
        self.path = self._folder.path
        self._names = 0

    def new_path(self, stem: str) -> Path:
        self._names += 1
        return self.path / f"{self._names}-{stem}"

    def spooled(self, files: list[Path]) -> list[tuple[Path, str]]:
        """For each input, a path that can be read again and again, and its name in messages."""
        return [(rereadable(file, self.new_path("input")), shown_name(file)) for file in files]

    def remember_staging(self, staging: Path) -> None:
        """So that whoever sweeps this folder finds the staged output too."""
        (self.path / _STAGING_NOTE).write_bytes(os.fsencode(staging))

    def close(self) -> None:
        self._folder.remove()
