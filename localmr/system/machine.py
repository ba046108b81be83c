"""The cores and memory that this process may use, with container limits respected."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def _cgroup_files(*names: str, controller: str = "") -> Iterator[str]:
    """The named files, joined, of this process's control group and of each one above it."""
    folders = {CGROUP_ROOT / controller}
    with contextlib.suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                folders.update(CGROUP_ROOT / controller / part for part in (own, *own.parents))
    for folder in folders:
        with contextlib.suppress(OSError):
            yield " ".join((folder / name).read_text().strip() for name in names)


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    version_1 = _cgroup_files("cpu.cfs_quota_us", "cpu.cfs_period_us", controller="cpu")
    for text in (*_cgroup_files("cpu.max"), *version_1):
        quota, period = text.split()
        if quota.isdigit():
            limits.append(math.ceil(int(quota) / int(period)))
    return min(limits)


def usable_memory() -> int:
    limits = [
        *_cgroup_files("memory.max"),
        *_cgroup_files("memory.limit_in_bytes", controller="memory"),
    ]
    return min([psutil.virtual_memory().total, *(int(text) for text in limits if text.isdigit())])
