"""Makes an output folder appear whole or not at all.

The job fills `.NAME.localmr-staging/new` beside the target, and one rename publishes it. An old
output first steps aside to `old`, from where it is put back if the run dies between the renames.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from localmr.errors import UsageError
from localmr.formats.locks import FolderLock

METADATA = ".localmr"
_STAGING_SUFFIX = ".localmr-staging"
_JOB_FILE = re.compile(r"_SUCCESS|\.localmr|\.DS_Store|\..*\.crc|part-([mr]-)?\d{5,}(\.\w+)*")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _put_back(staging: Path) -> bool:
    """Restore an output that stepped aside. False if it is still there, and must be kept."""
    target = staging.with_name(staging.name[1 : -len(_STAGING_SUFFIX)])
    old = staging / "old"
    if old.exists() and (staging / "new").exists():
        if os.path.lexists(target):
            return False
        old.rename(target)
    return True


def _give_up(lock: FolderLock) -> None:
    if _put_back(lock.path):
        lock.remove()
    else:
        lock.release()


def recover(staging: Path) -> None:
    """Clear away a dead run's staging folder."""
    with contextlib.suppress(OSError):
        if staging.name.endswith(_STAGING_SUFFIX) and (lock := FolderLock.acquire(staging)):
            _give_up(lock)


class StagedOutput:
    """End it with `close`, after `commit` if the job succeeded."""

    def __init__(self, target: Path, overwrite: bool, inputs: Sequence[Path]) -> None:
        self.shown = target
        self.target = target.resolve()
        self._overwrite = overwrite
        self._inputs = inputs
        self._made_parents = [parent for parent in self.target.parents if not parent.exists()]
        if not self.target.name:
            raise UsageError(f"{target} cannot be an output")
        self.staging = self.target.with_name(f".{self.target.name}{_STAGING_SUFFIX}")
        self.new = self.staging / "new"
        recover(self.staging)
        self._check_target()
        try:
            self._lock = self._claim()
        except OSError as error:
            raise UsageError(f"cannot write the output {target}: {error.strerror}") from None

    def _claim(self) -> FolderLock:
        lock = None
        self.target.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError, FileNotFoundError):
            self.staging.mkdir()
            lock = FolderLock.acquire(self.staging)
        if lock is None:
            raise UsageError(f"another job is writing to {self.shown}: it holds {self.staging}")
        return lock

    def _check_target(self) -> None:
        if not self.target.exists():
            return
        if not self._overwrite:
            raise UsageError(
                f"the output {self.shown} already exists; "
                "--overwrite (overwrite=True in Python) replaces it"
            )
        if reason := self._reason_to_keep():
            raise UsageError(f"will not overwrite {self.shown}: {reason}")

    def _reason_to_keep(self) -> str | None:
        for path in self._inputs:
            by_name = path.parent.resolve().is_relative_to(self.target)
            if by_name or path.resolve().is_relative_to(self.target):
                return f"it holds the input {path}"
        if not self.target.is_dir():
            return "it is a file, not a job's output folder"
        names = sorted(os.listdir(self.target))
        if strangers := [name for name in names if not _JOB_FILE.fullmatch(name)]:
            return f"it is not just a job's output folder, since it holds {strangers[0]}"
        if names and "_SUCCESS" not in names:
            return "it is not a job's output folder, since it has no _SUCCESS"
        return None

    def _seal(self) -> None:
        (self.new / "_SUCCESS").touch()
        for path in (*(self.new / METADATA).iterdir(), self.new / METADATA, self.new):
            sync(path)

    def commit(self) -> None:
        self._seal()
        self._check_target()
        if self.target.is_dir():
            shutil.copymode(self.target, self.new)
            self.target.rename(self.staging / "old")
        self.new.rename(self.target)
        sync(self.target.parent)

    def close(self) -> None:
        _give_up(self._lock)
        with contextlib.suppress(OSError):
            for parent in self._made_parents:
                parent.rmdir()


class StagedFile(StagedOutput):
    """One file, made as `new/NAME`. It may replace its own input, which is read whole by then."""

    NAME = "whole"

    def _reason_to_keep(self) -> str | None:
        return None if self.target.is_file() else "it is not a plain file"

    def commit(self) -> None:
        whole = self.new / self.NAME
        sync(whole)
        self._check_target()
        if self.target.exists():
            shutil.copymode(self.target, whole)
        whole.rename(self.target)
        sync(self.target.parent)
