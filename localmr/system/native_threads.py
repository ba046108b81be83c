"""What the threads that Python did not start are doing, as far as Linux's /proc tells.

A fork copies a library's thread pool without its threads, so work given to it is never done.
"""

from __future__ import annotations

import os
import re
import sys
import threading
import time
from bisect import bisect_right
from pathlib import Path

_HOUSEKEEPING = ("jemalloc_bg_thd", "polars-ooc-clea", "ZMQbg/")
"""Threads that an import, or a notebook's kernel, starts and that no work waits for."""
_SURVIVES_FORKS = re.compile(
    r"\[|ld-|(lib)?python|lib(c|m|pthread|gcc_s|stdc\+\+|c\+\+)[.-]|lib(arrow|parquet|\w*openblas)"
)
"""The runtime, and the libraries that start their pools afresh after a fork."""
_OUR_FOLDERS = re.compile(r"/(lib-dynload|numpy|pandas|pyarrow)/")
_STACK_BYTES = 64 << 10
_FUTEX_CALL = {"x86_64": "202", "aarch64": "98"}
_UNKNOWN = "a native library"


def _system_call(thread: Path) -> list[str]:
    """Its number, six arguments, the stack pointer and the program counter; or "running"."""
    return (thread / "syscall").read_text().split()


def _libraries_on_stack(thread: Path) -> set[str]:
    """Those that its return addresses point into. The bare threads have no name that tells."""
    for _ in range(20):
        if len(call := _system_call(thread)) > 2:
            break
        time.sleep(0.001)
    else:
        return {_UNKNOWN}
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    regions = [line.split(maxsplit=5) for line in lines]
    starts, ends = ([int(fields[0].split("-")[side], 16) for fields in regions] for side in (0, 1))
    pointer = int(call[-2], 16) & ~7
    size = min(_STACK_BYTES, ends[bisect_right(starts, pointer) - 1] - pointer)
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        words = set(memoryview(os.pread(memory.fileno(), size, pointer)).cast("P"))
    hits = {at for word in words if starts[at := bisect_right(starts, word) - 1] <= word < ends[at]}
    paths = {regions[at][5] for at in hits if "x" in regions[at][1] and len(regions[at]) > 5}
    return {os.path.basename(path) for path in paths if not _OUR_FOLDERS.search(path)}


def fork_hazards() -> set[str]:
    """The libraries whose threads make it unsafe to run job code in a fork of this process.

    Ask just after a fork, which ends OpenBLAS's threads: they spin, and so cannot be recognised.
    """
    if sys.platform != "linux":
        return {"the system's libraries"}
    pythons = {str(thread.native_id) for thread in threading.enumerate()} | {str(os.getpid())}
    found: set[str] = set()
    for thread in Path("/proc/self/task").glob("*"):
        try:
            if thread.name in pythons:
                continue
            if not (thread / "comm").read_text(errors="replace").startswith(_HOUSEKEEPING):
                found |= _libraries_on_stack(thread)
        except OSError:
            if thread.exists():
                found.add(_UNKNOWN)
    return {name for name in found if not _SURVIVES_FORKS.match(name)}


def shows_deadlocks() -> bool:
    """Can `waits_for_ever` tell, on this system?"""
    return waits_for_ever(os.getpid()) is not None


def waits_for_ever(pid: int) -> bool | None:
    """Does a worker wait on a lock with no timeout and nobody to open it? None if there is no
    telling. One thread, the heartbeat's, is always up and about."""
    try:
        futex = _FUTEX_CALL[os.uname().machine]
        main = _system_call(Path(f"/proc/{pid}"))
        calls = [_system_call(thread) for thread in Path(f"/proc/{pid}/task").iterdir()]
    except (KeyError, OSError):
        return None
    return main[0] == futex and main[4] == "0x0" and sum(call[0] != futex for call in calls) <= 1
