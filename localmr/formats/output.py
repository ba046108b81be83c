"""What a stage needs from an output format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from localmr.columns.base import Column


class OutputFormat(ABC):
    @property
    def concatenates(self) -> bool:
        """Do its parts, end to end, make one valid file?"""
        return False

    def part_name(self, kind: str, number: int) -> str:
        return f"part-{kind[0]}-{number:05d}"

    @abstractmethod
    def write(self, path: Path, rows: Iterator[Column]) -> None: ...

    def reconcile(self, parts: Sequence[Path]) -> None:  # noqa: B027
        """Make the finished parts agree with each other."""
