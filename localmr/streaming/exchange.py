"""Feeds a running script, and drains its output and its errors, all in one loop."""

from __future__ import annotations

import fcntl
import os
import re
import select
import selectors
import subprocess
import sys
import termios
import time
from collections import deque
from collections.abc import Iterator
from typing import IO, Any

from localmr.plan.meter import Meter
from localmr.system.descriptors import widen_pipe
from localmr.system.terminal import remark

PIPE_BYTES = 512 << 10
_HADOOP_PIPE_BYTES = 64 << 10
_HADOOP_WRITE_BUFFER = 128 << 10
_NAP_SECONDS = 0.003
_LONGEST_ERROR_LINE = 1 << 16
_COUNTER = re.compile(r"reporter:counter:([^,]*,[^,]*),([-+]?\d{1,19})")


class ErrorStream:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._unfinished = b""
        self.tail: deque[str] = deque(maxlen=20)

    def feed(self, data: bytes) -> None:
        *lines, self._unfinished = re.split(rb"\r\n?|\n", self._unfinished + data)
        if self._unfinished and (not data or len(self._unfinished) > _LONGEST_ERROR_LINE):
            lines.append(self._unfinished)
            self._unfinished = b""
        for line in lines:
            text = line.decode("utf-8", "replace")
            if counter := _COUNTER.fullmatch(text.rstrip()):
                self._meter.counters[counter[1].lstrip()] += int(counter[2])
            elif text.startswith("reporter:status:"):
                self._meter.facts["script_status"] = text.removeprefix("reporter:status:")[:200]
            else:
                self.tail.append(text[:500])
                remark(text)


def _unread(pipe: IO[bytes]) -> int:
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


class Exchange:
    """Holds one chunk of input and one of output at most, so neither side can flood the other.

    `_feed` and `_drain` return the bytes moved, or `PIPE_BYTES` to say that more work is at hand.
    """

    def __init__(
        self,
        process: subprocess.Popen[bytes],
        inputs: Iterator[Any],
        errors: ErrorStream,
        meter: Meter,
    ) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._stdin, self._stdout, self._stderr = process.stdin, process.stdout, process.stderr
        self._inputs, self._errors, self._meter = inputs, errors, meter
        self._unsent = memoryview(b"")
        self._offered = self._left_unread = 0
        self._refused = False
        self._selector = selectors.PollSelector()
        os.set_blocking(self._stdin.fileno(), False)
        self._is_wide = all(widen_pipe(p.fileno(), PIPE_BYTES) for p in (self._stdout, self._stdin))
        self._selector.register(self._stdin, selectors.EVENT_WRITE)
        self._selector.register(self._stdout, selectors.EVENT_READ)
        self._selector.register(self._stderr, selectors.EVENT_READ)

    def _close(self, pipe: IO[bytes]) -> None:
        self._selector.unregister(pipe)
        pipe.close()

    def _end_input(self) -> None:
        """Hadoop's pipe is narrower, and breaks if the script leaves more than that unread."""
        unread = _unread(self._stdin) if self._is_wide else 0
        self._meter.ticks += unread != self._left_unread
        self._left_unread = unread
        self._refused = unread > _HADOOP_PIPE_BYTES and self._pipe_is_broken()
        if unread <= _HADOOP_PIPE_BYTES or self._refused:
            self._close(self._stdin)

    def _pipe_is_broken(self) -> bool:
        errors = select.poll()
        errors.register(self._stdin, select.POLLERR)
        return bool(errors.poll(0))

    def _feed(self) -> int:
        if not self._unsent:
            chunk = next(self._inputs, None)
            if chunk is None:
                self._end_input()
                return 0
            self._unsent = memoryview(chunk)
            self._offered += len(self._unsent)
        try:
            sent = os.write(self._stdin.fileno(), self._unsent)
        except BlockingIOError:
            return 0
        except BrokenPipeError:
            self._refused = True
            self._close(self._stdin)
            return 0
        self._unsent = self._unsent[sent:]
        # A whole chunk that fits, however small, is no sign of a slow script.
        return sent if self._unsent else PIPE_BYTES

    def _drain(self, pipe: IO[bytes], held: list[bytes]) -> int:
        data = os.read(pipe.fileno(), PIPE_BYTES // 2)
        if pipe is self._stdout:
            held.append(data)
        else:
            self._errors.feed(data)
        if not data:
            self._close(pipe)
        return len(data) if data and pipe is self._stdout else PIPE_BYTES

    def output(self) -> Iterator[bytes]:
        held: list[bytes] = []
        while self._selector.get_map():
            ready: list[Any] = [key.fileobj for key, _ in self._selector.select()]
            moved = [self._feed() if p is self._stdin else self._drain(p, held) for p in ready]
            self._meter.ticks += any(moved)
            if sum(map(len, held)) >= PIPE_BYTES:
                yield b"".join(held)
                held.clear()
            elif self._is_wide and max(moved) < PIPE_BYTES // 4:
                # A script reads and writes a few kilobytes at a time. Waking for each is costly.
                time.sleep(_NAP_SECONDS)
        yield b"".join(held)

    def broke_the_pipe(self) -> bool:
        """Hadoop does not notice as long as the whole input fits in its write buffer."""
        while self._refused and self._offered <= _HADOOP_WRITE_BUFFER:
            chunk = next(self._inputs, None)
            if chunk is None:
                return False
            self._offered += len(memoryview(chunk))
        return self._refused
