"""Folders that belong to one run, and the proof that a folder's run is dead.

A lock alone is no proof: two NFS or FUSE clients do not see each other's. So no two runs share a
folder, and its name tells which process made it.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import zlib
from pathlib import Path

import psutil

from localmr.storage.disk import is_on_local_disk, remove_tree
from localmr.system import descriptors

OWNER = (
    r"(?P<system>[0-9a-f]{8})-(?P<pid>\d{1,9})-(?P<birth>[0-9a-f]{8})-(?P<disk>[ls])[0-9a-f]{12}"
)
"""The part of a name that tells its owner. The disk is `l` if local, and `s` if perhaps shared."""


def _digest(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"


def _system() -> str:
    """Equal for two processes only if a process id means the same to both."""
    if psutil.LINUX:
        with contextlib.suppress(OSError):
            boot = Path("/proc/sys/kernel/random/boot_id").read_text()
            return _digest(boot + os.readlink("/proc/self/ns/pid"))
    return _digest(f"{os.uname().nodename} {psutil.boot_time()}")


def _birth(pid: int) -> str | None:
    """Tells a process from a later one with its id. None if it has ended."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        if not psutil.LINUX:
            return _digest(str(process.create_time()))
        # In ticks since the boot, since psutil's time moves when the clock is set.
        ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
        return _digest(ticks.decode())
    except (psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        return None


def is_locked(folder: Path) -> bool:
    """True proves that its run is alive. False proves nothing."""
    with contextlib.suppress(OSError):
        descriptor = descriptors.open_folder(folder)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            descriptors.close(descriptor)
    return False


def is_abandoned(folder: Path) -> bool:
    """True only if the folder is this user's, and its run is provably dead."""
    owner = re.search(OWNER + r"(\.[\w-]+)?$", folder.name)
    try:
        if owner is None or folder.lstat().st_uid != os.geteuid() or is_locked(folder):
            return False
        if owner["system"] == _system():
            return _birth(int(owner["pid"])) != owner["birth"]
        # From another container, or from before a restart. Locks on a local disk reach both.
        return owner["disk"] == "l" and is_on_local_disk(folder)
    except (OSError, psutil.Error):
        return False


def names_in(folder: Path, pattern: re.Pattern[str]) -> list[str]:
    try:
        return list(filter(pattern.fullmatch, os.listdir(folder)))
    except OSError:
        return []


class OwnedFolder:
    """A new folder that only this user can enter, locked until `release` or the process's end."""

    def __init__(self, parent: Path, prefix: str, suffix: str = "") -> None:
        pid, disk = os.getpid(), "l" if is_on_local_disk(parent) else "s"
        while True:
            owner = f"{_system()}-{pid}-{_birth(pid)}-{disk}{os.urandom(6).hex()}"
            self.path = parent / f"{prefix}{owner}{suffix}"
            self.path.mkdir(0o700, parents=True)
            # A run in another container may sweep the folder before it is locked.
            with contextlib.suppress(FileNotFoundError):
                self._descriptor = descriptors.open_folder(self.path)
                with contextlib.suppress(OSError):  # Some network file systems have no locks.
                    fcntl.flock(self._descriptor, fcntl.LOCK_EX)
                if self.path.exists():
                    return
                self.release()

    def release(self) -> None:
        descriptors.close(self._descriptor)

    def remove(self) -> None:
        try:
            remove_tree(self.path)
        finally:
            self.release()
