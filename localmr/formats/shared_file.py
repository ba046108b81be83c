"""One file that all reducers write at once, each its own range at its own place.

Every attempt at a range writes the same bytes there, so a retry harms nothing. A part is then only
a receipt that says which bytes they were.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from localmr.columns import arrow
from localmr.columns.base import Column
from localmr.columns.strings import Strings
from localmr.errors import JobError
from localmr.formats.output import OutputFormat
from localmr.plan.context import note_fast_path


def _span(receipt: Path) -> range:
    return range(*map(int, receipt.read_text().split()))


@dataclass(frozen=True)
class SharedFile(OutputFormat):
    """For rows of bytes with their own line ends. With several ranges, every value is a row."""

    path: Path
    start: int
    """The file exists, with this many bytes of header."""

    def write(self, path: Path, rows: Iterator[Column], before: int = 0) -> None:
        """`before` is the bytes of all earlier ranges."""
        note_fast_path("shared output file")
        with open(self.path, "r+b") as file:
            start = file.seek(self.start + before)
            for column in rows:
                assert isinstance(column, Strings)
                file.write(arrow.data_of(column.array).data)
            path.write_text(f"{start} {file.tell()}")

    def bytes_in(self, part: Path, number: int) -> int:
        return len(_span(part)) + self.start * (number == 0)

    def reconcile(self, parts: Sequence[Path]) -> None:
        spans = [span for span in map(_span, parts) if span]
        starts = [*(span.start for span in spans), self.path.stat().st_size]
        if starts != [self.start, *(span.stop for span in spans)]:
            raise JobError(f"the sorted ranges do not meet, which is a fault in localmr: {spans}")
