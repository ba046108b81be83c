"""A reducer's end of its pipes to the shuffle servers."""

from __future__ import annotations

import os
import socket
from collections.abc import Mapping

import numpy as np

from localmr.shuffle.frames import Fetch
from localmr.system import descriptors
from localmr.workers.shuffle_server import REPLY, REQUEST

_PIPE_BYTES = 1 << 20


class ShuffleClient:
    """Its fetches raise ConnectionError if the server is gone. It lives as long as its process."""

    def __init__(self, servers: Mapping[int, int]) -> None:
        self._servers = servers
        self._pipes: dict[int, tuple[int, int]] = {}

    def _open(self, node: int) -> tuple[int, int]:
        their_requests, requests = descriptors.pipe()
        replies, their_replies = descriptors.pipe()
        descriptors.widen_pipe(replies, _PIPE_BYTES)
        with descriptors.as_socket(self._servers[node]) as server:
            try:
                socket.send_fds(server, [b"\0"], [their_requests, their_replies])
            except OSError as error:
                raise ConnectionError from error
        descriptors.close(their_requests, their_replies)
        return requests, replies

    def connect(self, node: int, path: str) -> Fetch:
        name = os.fsencode(path)

        def fetch(offset: int, count: int) -> memoryview:
            if node not in self._pipes:
                self._pipes[node] = self._open(node)
            requests, replies = self._pipes[node]
            descriptors.write_all(requests, REQUEST.pack(offset, count, len(name)) + name)
            return _read_exactly(replies, *REPLY.unpack(_read_exactly(replies, REPLY.size)))

        return fetch


def _read_exactly(pipe: int, count: int) -> memoryview:
    rest = data = np.empty(count, np.uint8).data
    while rest:
        received = os.readv(pipe, [rest])
        if not received:
            raise ConnectionError
        rest = rest[received:]
    return data
