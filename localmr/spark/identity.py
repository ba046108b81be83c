"""Tells one build of localmr from another: the driver and the executors must have the same."""

from __future__ import annotations

import functools
import zlib
from pathlib import Path

from localmr.version import __version__


@functools.cache
def identity() -> str:
    home, checksum = Path(__file__).parents[1], 0
    for path in sorted([*home.glob("*.py"), *home.glob("*/*.py"), *home.glob("*/*/*.py")]):
        checksum = zlib.crc32(path.read_bytes(), checksum)
    return f"localmr {__version__} ({checksum:08x})"
