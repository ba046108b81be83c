"""What a stage needs from an output format."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from localmr.columns.base import Column


class OutputFormat(Protocol):
    @property
    def concatenates(self) -> bool:
        """Do its parts, end to end, make one valid file?"""

    def part_name(self, kind: str, number: int) -> str: ...

    def write(self, path: Path, rows: Iterator[Column]) -> None: ...

    def reconcile(self, parts: Sequence[Path]) -> None:
        """Make the finished parts agree with each other."""
