"""An input file as bytes: plain or compressed, and guarded against change."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from localmr.errors import JobError
from localmr.formats.splits import Source
from localmr.storage.compression import CODEC_BY_SUFFIX, decompressed


def _fingerprint(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino


class FileSource(Source):
    def __init__(self, path: Path, name: str) -> None:
        # Absolute, since job code may change the working directory.
        self.path = path.absolute()
        self.name = name
        self.codec = CODEC_BY_SUFFIX.get(path.suffix.lower())
        self._fingerprint = _fingerprint(path)
        self._host = os.uname().nodename
        self.size = self._fingerprint[0]

    def check_unchanged(self) -> None:
        # A network file system may number its files differently on each machine.
        facts = slice(None if os.uname().nodename == self._host else -1)
        if not self.path.exists():
            raise JobError(f"the input {self.name} is gone, or not where this task can see it")
        if _fingerprint(self.path)[facts] != self._fingerprint[facts]:
            raise JobError(f"the input {self.name} changed while the job was running")

    def read_bytes(self, start: int, end: int, step: int) -> Iterator[bytes]:
        """The content between two offsets, `step` bytes at a time. Compressed: all of it."""
        try:
            with open(self.path, "rb", buffering=0) as file:
                if self.codec and end > start:
                    yield from decompressed(file, self.codec, step)
                    return
                while start < end and (
                    data := os.pread(file.fileno(), min(step, end - start), start)
                ):
                    yield data
                    start += len(data)
        except OSError as error:
            kind = f" as {self.codec}" if self.codec else ""
            raise JobError(f"cannot read {self.name}{kind}: {error.strerror or error}") from None
