"""A run's private folder for spills, and the clearing away of dead runs' folders."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

from localmr.errand import Errand
from localmr.errors import UsageError
from localmr.formats.commit import recover
from localmr.formats.locks import FolderLock

_PREFIX = "localmr-run-"
_NAME = re.compile(_PREFIX + r"[a-z0-9_]{8}")
_STAGING_LINK = "staging"


def _sweep(parent: Path) -> None:
    for name in filter(_NAME.fullmatch, os.listdir(parent)):
        folder = parent / name
        with contextlib.suppress(OSError):
            if folder.lstat().st_uid == os.getuid() and (lock := FolderLock.acquire(folder)):
                with contextlib.suppress(OSError):
                    recover((folder / _STAGING_LINK).readlink())
                lock.remove()


class Workspace:
    def __init__(self, tmp_dir: str | os.PathLike[str] | None) -> None:
        parent = Path(tmp_dir or tempfile.gettempdir()).expanduser().absolute()
        lock = None
        try:
            parent.mkdir(parents=True, exist_ok=True)
            _sweep(parent)
            while lock is None:  # Another run may sweep the folder before it is locked.
                folder = tempfile.mkdtemp(prefix=_PREFIX, dir=parent)
                with contextlib.suppress(FileNotFoundError):
                    lock = FolderLock.acquire(Path(folder))
        except OSError as error:
            raise UsageError(f"cannot use {parent} for --tmp-dir: {error.strerror}") from None
        self._lock = lock
        self.path = lock.path
        self._names = 0
        self._removals: list[Errand] = []

    def new_path(self, stem: str) -> Path:
        self._names += 1
        return self.path / f"{self._names}-{stem}"

    def remember_staging(self, staging: Path) -> None:
        """So that whoever sweeps this folder finds the staged output too."""
        (self.path / _STAGING_LINK).symlink_to(staging)

    def discard(self, path: Path) -> None:
        """Delete a folder while the run goes on. It takes a thread, so no fork may follow."""
        self._removals.append(Errand(partial(shutil.rmtree, path, ignore_errors=True)))

    def close(self) -> None:
        for removal in self._removals:
            removal.finish()
        self._lock.remove()
