"""When a signal may end a run: by unwinding it, and never in the middle of its bookkeeping."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


def _handlers(*numbers: int) -> dict[int, Any]:
    """Only the main thread runs handlers, or may set them."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    return {number: signal.getsignal(number) for number in numbers if in_main_thread}


def _exit_on_signal(number: int, frame: FrameType | None) -> None:
    raise SystemExit(128 + number)


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Let SIGTERM and SIGHUP clean up as Ctrl-C does, unless the program handles them itself."""
    handlers = _handlers(signal.SIGTERM, signal.SIGHUP)
    numbers = [number for number, handler in handlers.items() if handler == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, _exit_on_signal)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C, SIGTERM and SIGHUP take effect only at the end of the block."""
    handlers = _handlers(signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {number: handler for number, handler in handlers.items() if callable(handler)}
    received: dict[int, FrameType | None] = {}
    try:
        for number in handlers:
            signal.signal(number, received.__setitem__)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in received.items():
            handlers[number](number, frame)
