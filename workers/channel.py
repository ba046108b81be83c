"""Messages from a worker to the driver, on a pipe that no other worker shares."""

from __future__ import annotations

import pickle
import struct
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from localmr.system.descriptors import write_all

_LENGTH = struct.Struct(">I")


class Heartbeat(NamedTuple):
    """Sent only when the attempt has got somewhere since the last."""

    phase: str
    fraction: float
    records: int


class Sender:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lock = threading.RLock()

    def send(self, message: object) -> None:
        data = pickle.dumps(message)
        with self._lock:
            write_all(self._descriptor, _LENGTH.pack(len(data)) + data)


class Receiver:
    """Takes whatever bytes have come, so a worker that stops mid-message blocks nobody."""

    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, data: bytes) -> Iterator[Any]:
        self._held += data
        while len(self._held) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._held)[0]
            if len(self._held) < end:
                return
            message = pickle.loads(self._held[_LENGTH.size : end])
            del self._held[:end]
            yield message
