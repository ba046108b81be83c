"""The committer. It takes the files of the attempts that won, and publishes them all or none."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from localmr.errors import JobError, UsageError
from localmr.storage.disk import copy_permissions, is_mount_point, sync
from localmr.storage.manifest import (
    METADATA,
    SUCCESS,
    Manifest,
    NotAnOutputError,
    folders_of,
    job_files,
    write_manifest,
)
from localmr.storage.staging import Staging, rename_all, stagings_in, sweep

_IMMOVABLE = (errno.EXDEV, errno.EBUSY, errno.EPERM, errno.EACCES)
"""From renaming a folder in an overlay's lower layer, or another user's in a folder like /tmp."""


def commit_task(drafts: Path, manifest: Manifest, destination: Path) -> list[Path]:
    """Move a winning attempt's files from its own folder to those of the other winners."""
    rename_all([(drafts / name, destination / name) for name in manifest])
    return [destination / name for name in manifest]


class StagedOutput(ABC):
    """End it with `close`, after `commit` if the job succeeded."""

    def __init__(self, target: Path, overwrite: bool, inputs: Sequence[Path]) -> None:
        self.shown = target
        self.target = Path(os.path.realpath(target))
        self._overwrite = overwrite
        self._inputs = inputs
        if not self.target.name:
            raise UsageError(f"{target} cannot be an output")
        try:
            self._made_parents = [parent for parent in self.target.parents if not parent.exists()]
            self._home = home = self._choose_home()
            if rival := sweep(home, self.target):
                raise UsageError(f"another job is writing to {target}: it holds {rival}")
            self._check_target()
            home.mkdir(parents=True, exist_ok=True)
            self._staging = Staging(home, self.target)
        except OSError as error:
            raise UsageError(f"cannot write the output {target}: {error.strerror}") from None
        self.staging, self.new = self._staging.path, self._staging.new

    def _choose_home(self) -> Path:
        """Where the staging folder goes."""
        return self.target.parent

    def _exists(self) -> UsageError:
        return UsageError(
            f"the output {self.shown} already exists; "
            "--overwrite (overwrite=True in Python) replaces it"
        )

    def _refusal(self, reason: object) -> UsageError:
        return UsageError(f"will not overwrite {self.shown}: {reason}")

    def _check_target(self) -> None:
        if os.path.lexists(self.target):
            if not self._overwrite:
                raise self._exists()
            self._require_replaceable()

    @abstractmethod
    def _require_replaceable(self) -> None: ...

    @abstractmethod
    def _publish(self, manifest: Manifest) -> None: ...

    def commit(self, manifest: Manifest) -> None:
        """`manifest` lists the tasks' files, which are in `new` and synced."""
        self._publish(manifest)
        for path in (self.target, *self._made_parents):
            with contextlib.suppress(PermissionError):  # A drop folder cannot be opened.
                sync(path.parent)

    def close(self) -> None:
        self._staging.close()
        with contextlib.suppress(OSError):
            for parent in self._made_parents:
                parent.rmdir()


class StagedFolder(StagedOutput):
    """One rename publishes it. Where the old folder cannot move, its files are exchanged."""

    def _choose_home(self) -> Path:
        # One that holds a staging folder is a mount point to some other run.
        pinned = self.target.is_dir() and (
            is_mount_point(self.target)
            or not os.access(self.target.parent, os.W_OK)
            or stagings_in(self.target)
        )
        return self.target if pinned else self.target.parent

    def _job_files(self, folder: Path) -> list[str]:
        stays = self._home == self.target
        try:
            return job_files(folder, ["lost+found", *stagings_in(folder)] if stays else [])
        except NotAnOutputError as reason:
            raise self._refusal(reason) from None

    def _require_replaceable(self) -> None:
        for path in self._inputs:
            by_name = path.parent.resolve().is_relative_to(self.target)
            if by_name or path.resolve().is_relative_to(self.target):
                raise self._refusal(f"it holds the input {path}")
        if not self.target.is_dir():
            raise self._refusal("it is a file, not a job's output folder")
        for folder in sorted({".", *folders_of(self._job_files(self.target))}):
            if not os.access(self.target / folder, os.W_OK):
                raise self._refusal(f"{self.shown / folder} is write-protected")

    def _seal(self, manifest: Manifest) -> None:
        write_manifest(self.new, manifest)
        (self.new / SUCCESS).touch()
        folders = [self.new / name for name in {".", METADATA, *folders_of(manifest)}]
        for path in (*(self.new / METADATA).iterdir(), *folders):
            sync(path)

    def _publish(self, manifest: Manifest) -> None:
        self._seal(manifest)
        self._check_target()
        if self._overwrite and self.target.exists() and not self._step_aside():
            self._exchange_files()
            return
        try:
            self.new.rename(self.target)
        except OSError:
            if self.target.exists():
                raise JobError(f"another job wrote {self.shown} first") from None
            raise

    def _step_aside(self) -> bool:
        old = self._staging.old
        if self._home == self.target:
            return False
        self._staging.announce([(self.target, old), (self.new, self.target)])
        try:
            self.target.rename(old)
        except OSError as error:
            if error.errno in _IMMOVABLE:
                return False
            raise
        try:
            self._job_files(old)  # A file may have been saved there since the check.
        except UsageError:
            old.rename(self.target)
            raise
        copy_permissions(old, self.new)
        return True

    def _exchange_files(self) -> None:
        """`_SUCCESS` leaves first and arrives last, so no reader takes a mixture for an output."""
        old_files = self._job_files(self.target)
        leaving = [(self.target / name, self._staging.old / name) for name in old_files]
        # No rename replaces a folder that holds files, so of two jobs only one gets past METADATA.
        names = [METADATA, *sorted(set(os.listdir(self.new)) - {METADATA, SUCCESS}), SUCCESS]
        arriving = [(self.new / name, self.target / name) for name in names]
        self._staging.announce(leaving + arriving)
        rename_all(leaving)
        for folder in sorted(folders_of(old_files) - {"."}, reverse=True):
            (self.target / folder).rmdir()
        if self._job_files(self.target):
            raise JobError(f"another job wrote {self.shown} first")
        rename_all(arriving[:-1])
        sync(self.target)
        rename_all(arriving[-1:])
        sync(self.target)


class StagedFile(StagedOutput):
    """One file, made as `new/NAME`. It may replace its own input, which is read whole by then."""

    NAME = "whole"

    def __init__(self, target: Path, overwrite: bool, inputs: Sequence[Path]) -> None:
        # An input that is no file is a stream, which may be fed from the target.
        is_read = os.path.isfile(target) and any(
            not path.is_file() or path.samefile(target) for path in inputs
        )
        self._as_read = _version(target) if is_read else None
        super().__init__(target, overwrite, inputs)

    def _require_replaceable(self) -> None:
        if not self.target.is_file():
            raise self._refusal("it is not a plain file")
        if is_mount_point(self.target):
            raise self._refusal("it is a mount point; mount the folder that holds it instead")
        folder = self.target.parent.stat()
        owners = (0, folder.st_uid, self.target.stat().st_uid)
        if folder.st_mode & stat.S_ISVTX and os.geteuid() not in owners:
            raise self._refusal("it belongs to another user")

    def _publish(self, manifest: Manifest) -> None:
        whole = self.new / self.NAME
        sync(whole)
        self._check_target()
        if not self._overwrite:
            try:
                os.link(whole, self.target)  # Unlike a rename, it never replaces a file.
                return
            except FileExistsError:
                raise self._exists() from None
            except OSError:
                pass  # The file system has no links.
        elif self.target.exists():
            copy_permissions(self.target, whole)
        if self._as_read and self._as_read != _version(self.target):
            raise JobError(
                f"{self.shown} changed while it was being sorted, so it is left as it is"
            )
        whole.rename(self.target)


def _version(path: Path) -> tuple[int, ...]:
    # Opening the file makes an NFS client ask the server, and not its cache.
    with open(path, "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        return file.seek(0, os.SEEK_END), status.st_mtime_ns, status.st_ino
