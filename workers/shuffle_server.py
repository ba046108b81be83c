"""A node's shuffle server: copies ranges of its spill files into reducers' pipes.

A reducer connects by sending two pipe ends over the node's socket: one for requests, one for
replies. It asks for one block at a time, so its whole merge needs only those two, and a slow
reducer holds up only its own thread.
"""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import sys
import threading

from localmr.system.descriptors import as_socket, write_all

REQUEST = struct.Struct(">QQH")
"""Offset, byte count and length of the path, which follows."""
REPLY = struct.Struct(">Q")
"""How many bytes follow: fewer than were asked for if the file is short or gone."""


def _copy(file: int, pipe: int, offset: int, count: int) -> None:
    end = offset + count
    while offset < end:
        if sys.platform == "linux":
            sent = os.sendfile(pipe, file, offset, end - offset)
        else:
            sent = os.write(pipe, os.pread(file, min(end - offset, 1 << 16), offset))
        if not sent:
            raise BrokenPipeError("the file shrank while it was being sent")
        offset += sent


def _answer(path: bytes, offset: int, count: int, replies: int) -> None:
    try:
        file = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        write_all(replies, REPLY.pack(0))
        return
    try:
        count = max(0, min(count, os.fstat(file).st_size - offset))
        write_all(replies, REPLY.pack(count))
        _copy(file, replies, offset, count)
    finally:
        os.close(file)


def _serve_reducer(requests: int, replies: int) -> None:
    with contextlib.suppress(OSError), open(requests, "rb") as incoming, open(replies, "wb"):
        while len(request := incoming.read(REQUEST.size)) == REQUEST.size:
            offset, count, path_length = REQUEST.unpack(request)
            _answer(incoming.read(path_length), offset, count, replies)


def serve(listener: int) -> None:
    """Runs until it is killed."""
    with as_socket(listener) as connections:
        while True:
            _, pipes, _, _ = socket.recv_fds(connections, 1, 2)
            threading.Thread(target=_serve_reducer, args=pipes, daemon=True).start()
