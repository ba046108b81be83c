"""Standard output as a destination."""

from __future__ import annotations

import codecs
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from localmr.system.terminal import output_stream, write_output


def print_parts(parts: Iterable[Path]) -> None:
    """Only finished parts are printed, since what was printed cannot be taken back."""
    takes_bytes = hasattr(output_stream(), "buffer")  # A notebook takes only text.
    for part in parts:
        with open(part, "rb") as file:
            blocks = iter(partial(file.read, 1 << 20), b"")
            for block in blocks if takes_bytes else codecs.iterdecode(blocks, "utf-8", "replace"):
                write_output(block)
