"""Descriptors that no forked process may inherit by accident.

One stray copy of a pipe's write end hides a worker's death, and one of a lock keeps a dead run
looking alive. These are closed in the child of every fork, whoever forks, unless it is told to
keep them.
"""

from __future__ import annotations

import fcntl
import os
import socket
import threading
import warnings
from collections.abc import Collection
from pathlib import Path

_lock = threading.RLock()
_private: set[int] = set()
_kept: Collection[int] = ()


def _in_child() -> None:
    global _lock, _kept
    _lock = threading.RLock()
    close(*_private.difference(_kept))
    _kept = ()


os.register_at_fork(
    before=lambda: _lock.acquire(),
    after_in_parent=lambda: _lock.release(),
    after_in_child=_in_child,
)


def pipe() -> tuple[int, int]:
    with _lock:
        ends = os.pipe()
        _private.update(ends)
    return ends


def socket_pair(kind: int) -> tuple[int, int]:
    with _lock:
        first, second = (end.detach() for end in socket.socketpair(type=kind))
        _private.update((first, second))
    for end in (first, second):  # Whatever socket.setdefaulttimeout says.
        os.set_blocking(end, True)
    return first, second


def as_socket(descriptor: int) -> socket.socket:
    """A blocking socket on a copy of the descriptor.

    A default timeout would make it non-blocking, for every process that shares it, if its type
    did not claim to be so already.
    """
    kind = socket.SOCK_STREAM | getattr(socket, "SOCK_NONBLOCK", 0)
    wrapped = socket.socket(socket.AF_UNIX, kind, 0, os.dup(descriptor))
    wrapped.setblocking(True)
    return wrapped


def adopt(descriptor: int) -> int:
    os.set_inheritable(descriptor, False)
    with _lock:
        _private.add(descriptor)
    return descriptor


def receive(carrier: socket.socket) -> int:
    (descriptor,) = socket.recv_fds(carrier, 1, 1)[1]
    return adopt(descriptor)


def open_folder(path: Path) -> int:
    with _lock:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        _private.add(descriptor)
    return descriptor


def close(*descriptors: int) -> None:
    with _lock:
        for descriptor in descriptors:
            _private.remove(descriptor)
            os.close(descriptor)


def fork(keep: Collection[int]) -> int:
    global _kept
    with _lock, warnings.catch_warnings():
        # NumPy's and Arrow's idle native threads make Python 3.12 warn at every fork.
        warnings.simplefilter("ignore", DeprecationWarning)
        _kept = keep
        try:
            return os.fork()
        finally:
            _kept = ()


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def widen_pipe(descriptor: int, size: int) -> bool:
    """False where the system cannot, or the user's quota for pipes is spent."""
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, size)
    except (AttributeError, OSError):
        return False
    return True
