"""Starts and ends child processes, each in a process group with whatever it starts in turn."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Collection
from types import FrameType

from localmr.system import descriptors
from localmr.workers import janitor


def _become_child() -> None:
    # Out of the terminal's group: Ctrl-C is for the driver, which then ends its children.
    os.setpgid(0, 0)
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    os.close(nothing)


def _fork(body: Callable[[], None], keep: Collection[int]) -> int:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
    parent, status = os.getpid(), 1
    try:
        if pid := descriptors.fork(keep):
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)
            return pid
        _become_child()
        body()
        status = 0
    except BaseException:
        if os.getpid() == parent:
            raise
        traceback.print_exc()
    finally:
        if os.getpid() != parent:
            os._exit(status)
    raise AssertionError("a child never returns")


def _reap(pid: int) -> int:
    try:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except ChildProcessError:  # The host program ignores SIGCHLD, or reaps for itself.
        return 1


def kill_group(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


class Children:
    def __init__(self) -> None:
        self._live: set[int] = set()
        notices, self._notices = descriptors.pipe()
        self._janitor = _fork(lambda: janitor.watch(notices), [notices])
        descriptors.close(notices)

    def _notify(self, group: int) -> None:
        with contextlib.suppress(BrokenPipeError):
            os.write(self._notices, janitor.NOTICE.pack(group))

    def start(self, body: Callable[[], None], keep: Collection[int]) -> int:
        def announced() -> None:
            # The child announces itself, so there is no moment when nobody knows of it.
            self._notify(os.getpid())
            descriptors.close(self._notices)
            body()

        pid = _fork(announced, [*keep, self._notices])
        self._live.add(pid)
        return pid

    def end(self, pid: int) -> int:
        """Kill the child's group. Returns its exit status; negative for a signal."""
        kill_group(pid)
        status = _reap(pid)
        self._live.discard(pid)
        self._notify(-pid)
        return status

    def close(self) -> None:
        for pid in self._live:
            kill_group(pid)
        for pid in list(self._live):
            self.end(pid)
        descriptors.close(self._notices)
        _reap(self._janitor)


class Suspension:
    """Passes Ctrl-Z on to the workers, which the terminal does not reach in their own groups."""

    def __init__(self, groups: Callable[[], Collection[int]]) -> None:
        self._groups = groups
        self._asked = False
        self._installed = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL
        )
        if self._installed:
            signal.signal(signal.SIGTSTP, self._ask)

    def _ask(self, number: int, frame: FrameType | None) -> None:
        self._asked = True
        if not self._groups():
            self.carry_out()

    def _tell(self, number: int) -> None:
        for group in self._groups():
            with contextlib.suppress(OSError):
                os.killpg(group, number)

    def carry_out(self) -> bool:
        """Stop, if that was asked for. The caller picks the moment, so it knows of the pause."""
        if not self._asked:
            return False
        self._asked = False
        self._tell(signal.SIGSTOP)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        try:
            signal.raise_signal(signal.SIGTSTP)
        finally:
            signal.signal(signal.SIGTSTP, self._ask)
            self._tell(signal.SIGCONT)
        return True

    def close(self) -> None:
        if self._installed:
            self.carry_out()
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
