"""What file systems do differently from each other: syncing, mounts, owners and addresses."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import shutil
import stat
from pathlib import Path

import psutil

from localmr.errors import UsageError

_LOCAL_KINDS = re.compile(r"ext[234]|xfs|btrfs|zfs|f2fs|tmpfs|overlay|apfs|hfs|vfat|exfat")
_UNSUPPORTED = (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY)
_ADDRESS = re.compile(r"([A-Za-z][A-Za-z0-9+._-]*:)(//|/|$)")


def local_path(given: str | os.PathLike[str]) -> Path:
    """Refuses an address such as s3://bucket, which would pass for a folder named `s3:`."""
    text = os.fspath(given)
    if address := _ADDRESS.match(text):
        scheme, slashes = address.groups()
        # A Path has lost the second slash, so only a string can show that it never had one.
        if slashes == "//" or not isinstance(given, str) or (slashes and not os.path.isdir(scheme)):
            raise UsageError(
                f"{scheme}//{text[address.end() :]} is an address, and localmr reads and writes "
                f"only local paths. If a folder is really named {scheme}, give its absolute path."
            )
    return Path(os.path.expanduser(text))


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, would survive a loss of power."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        # On macOS, fsync leaves the data in the drive's own cache.
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
            try:
                fcntl.fcntl(descriptor, full_sync)
                return
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    raise
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _mounts() -> dict[Path, str]:
    """The kind of file system at each mount point."""
    try:
        return {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    except OSError:
        return {}


def is_mount_point(resolved: Path) -> bool:
    """Unlike `os.path.ismount`, this knows a bind mount within one file system."""
    return resolved in _mounts()


def is_on_local_disk(path: Path) -> bool:
    mounts, resolved = _mounts(), path.resolve()
    kinds = (mounts[place] for place in (resolved, *resolved.parents) if place in mounts)
    return bool(_LOCAL_KINDS.fullmatch(next(kinds, "")))


def copy_permissions(old: Path, new: Path) -> None:
    """Owner, group, mode and access lists, as far as this user and file system may set them."""
    wanted = old.stat()
    for owner, group in ((-1, wanted.st_gid), (wanted.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.chown(new, owner, group)
    with contextlib.suppress(OSError):
        made = new.stat()
        shutil.copystat(old, new)
        if made.st_gid != wanted.st_gid:  # Another group must gain nothing that others lack.
            beyond_others = stat.S_IRWXG & ~(wanted.st_mode << 3)
            new.chmod(stat.S_IMODE(wanted.st_mode) & ~beyond_others)
    with contextlib.suppress(OSError):
        os.utime(new)


def remove_tree(folder: Path) -> None:
    """Write-protected folders inside it too."""
    shutil.rmtree(folder, ignore_errors=True)
    for inner, _, _ in os.walk(folder):
        with contextlib.suppress(OSError):
            os.chmod(inner, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
