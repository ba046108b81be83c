"""A call that waits for the disk, made in a thread of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable


class BackgroundCall(threading.Thread):
    """Unlike a pool of `concurrent.futures`, it also starts after the main thread has ended."""

    def __init__(self, call: Callable[[], object]) -> None:
        super().__init__()
        self._call = call
        self._error: Exception | None = None
        self.start()

    def run(self) -> None:
        try:
            self._call()
        except Exception as error:
            self._error = error

    def finish(self) -> None:
        self.join()
        if self._error is not None:
            raise self._error
