"""The standard streams, which may be closed, full, or a terminal that obeys what it is sent.

Standard output holds the result, so a failure to write it is an error. Standard error holds only
remarks, so a job goes on without it.
"""

from __future__ import annotations

import codecs
import io
import os
import re
import select
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from typing import Any, TextIO

from localmr.errors import JobError

# Control characters, those that reorder a line, and the surrogates that stand for stray bytes.
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_kept_output: TextIO | None = None
"""The real standard output, while `prints_aside` hides it from job code."""


class ReaderGone(BrokenPipeError):
    """The reader of standard output has all that it wants, as with `| head`."""


def printable(text: str, keep: str = "\n\t") -> str:
    """The text with all that a terminal would obey spelled out, as `\\x1b`."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda c: c[0] if c[0] in keep else ascii(c[0])[1:-1], text)


def reserve_standard_descriptors() -> None:
    """Fill any of 0, 1 and 2 that is closed, or a pipe or spill of ours would get its number.

    Each is opened the wrong way round, so that using it still fails.
    """
    for number, mode in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_RDONLY)):
        try:
            os.fstat(number)
        except OSError:
            os.set_inheritable(os.open(os.devnull, mode), True)


reserve_standard_descriptors()


def _descriptor(stream: Any) -> int | None:
    """None unless the stream is a plain one, whose text only goes to its descriptor."""
    if type(stream) is not io.TextIOWrapper:
        return None
    raw = getattr(stream.buffer, "raw", stream.buffer)
    return raw.fileno() if type(raw) is io.FileIO else None


def _write(stream: Any, content: str | bytes) -> None:
    """Past the stream's buffer, where what failed would stay and spoil Python's exit status."""
    stream.flush()
    if (descriptor := _descriptor(stream)) is None:
        (stream if isinstance(content, str) else stream.buffer).write(content)
        stream.flush()
        return
    if isinstance(content, str):
        content = content.encode(stream.encoding, "backslashreplace")
    unwritten = memoryview(content)
    while unwritten:
        try:
            unwritten = unwritten[os.write(descriptor, unwritten) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def _write_if_possible(stream: TextIO | None, text: str) -> None:
    if stream is not None:
        with suppress(OSError, ValueError):
            _write(stream, text)


def remark(text: str) -> None:
    """Print a message on standard error, if that can be written."""
    _write_if_possible(sys.stderr, printable(text) + "\n")


def output_stream() -> TextIO | None:
    return _kept_output or sys.stdout


def write_output(content: str | bytes) -> None:
    """Write exactly this to standard output, or raise."""
    stream = output_stream()
    if stream is None or getattr(stream, "closed", False):
        raise JobError("cannot write to standard output: it is closed")
    try:
        _write(stream, content)
    except BrokenPipeError as error:
        raise ReaderGone(*error.args) from None
    except OSError as error:
        raise JobError(f"cannot write to standard output: {error.strerror or error}") from None


def show(text: str) -> None:
    """Print what a command found, for a person to read, on standard output."""
    write_output(printable(text) + "\n")


class _Relay(io.RawIOBase):
    name = "<stderr>"

    def __init__(self, target: TextIO | None, encoding: str, escapes: bool) -> None:
        self.target, self._escapes = target, escapes
        self._decoder = codecs.getincrementaldecoder(encoding)("backslashreplace")

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        text = self._decoder.decode(bytes(data))
        _write_if_possible(self.target, printable(text) if self._escapes else text)
        return len(data)

    def fileno(self) -> int:
        return 2

    def isatty(self) -> bool:
        with suppress(AttributeError, ValueError):
            return not self._escapes and self.target is not None and self.target.isatty()
        return False


def error_stream(*, escapes: bool = True) -> TextIO:
    """A stream to standard error whose writes never fail. Only our own drawing may skip escapes."""
    target: Any = sys.stderr
    if isinstance(relay := getattr(target, "buffer", None), _Relay):
        target = relay.target
    encoding = getattr(target, "encoding", None) or "utf-8"
    raw: Any = _Relay(target, encoding, escapes)
    return io.TextIOWrapper(raw, encoding, "backslashreplace", write_through=True)


@contextmanager
def prints_aside() -> Iterator[None]:
    """Send to standard error all that job code prints in this process, so that none is a row."""
    global _kept_output
    output = sys.stdout
    with ExitStack() as undo:
        if _descriptor(output) == 1:  # Programs and C libraries write to the descriptor.
            output.flush()
            kept = undo.enter_context(open(os.dup(1), "w", encoding=output.encoding))
            undo.callback(os.dup2, kept.fileno(), 1)
            undo.callback(_write_if_possible, output, "")
            os.dup2(2, 1)
            output = kept
        undo.enter_context(redirect_stdout(error_stream()))
        _kept_output = output
        try:
            yield
        finally:
            _kept_output = None
