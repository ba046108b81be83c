"""One file that all reducers write at once, each its own range at its own place.

Every attempt at a range writes the same bytes there, so a retry harms nothing. A part is then only
a receipt that says which bytes they were.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from localmr.columns import arrow
from localmr.columns.base import Column
from localmr.columns.strings import Strings
from localmr.errors import JobError
from localmr.formats.writers import hadoop_part_name


def _span(receipt: Path) -> range:
    return range(*map(int, receipt.read_text().split()))


@dataclass(frozen=True)
class SharedFile:
    """For rows of bytes with their own line ends. With several ranges, every value is a row."""

    path: Path
    start: int
    """The file exists, with this many bytes of header."""
    concatenates = False

    def part_name(self, kind: str, number: int) -> str:
        return hadoop_part_name(kind, number)

    def write(
        self, path: Path, rows: Iterator[Column], before: Callable[[], int] = lambda: 0
    ) -> None:
        """`before` gives the bytes of all earlier ranges, once there is a first row."""
        start = end = 0
        with open(self.path, "r+b") as file:
            for number, column in enumerate(rows):
                assert isinstance(column, Strings)
                if not number:
                    start = file.seek(self.start + before())
                file.write(arrow.data_of(column.array).data)
                end = file.tell()
        path.write_text(f"{start} {end}")

    def bytes_in(self, part: Path, number: int) -> int:
        return len(_span(part)) + self.start * (number == 0)

    def reconcile(self, parts: Sequence[Path]) -> None:
        spans = [span for span in map(_span, parts) if span]
        starts = [*(span.start for span in spans), self.path.stat().st_size]
        if starts != [self.start, *(span.stop for span in spans)]:
            raise JobError(f"the sorted ranges do not meet, which is a fault in localmr: {spans}")
