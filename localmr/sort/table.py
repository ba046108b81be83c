"""What sorting needs from a table, whatever its file format."""

from __future__ import annotations

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from localmr.columns.base import Column
from localmr.formats.encodings import Encoding
from localmr.formats.lines import TextSource
from localmr.formats.splits import Batch, Piece, Source, as_pieces
from localmr.sort.keys import Request
from localmr.sort.output import SortedOutput, line_output
from localmr.sort.readings import Conventions, choose_key
from localmr.sort.text import without_nulls


@dataclass(frozen=True)
class Rows:
    whole: Column
    """Each row as it will be written."""
    cells: Sequence[pa.Array]
    """Of the columns that were asked for."""

    def __len__(self) -> int:
        return len(self.whole)


class Table(ABC):
    """One or more files with the same columns."""

    sources: Sequence[Source]
    requests: Sequence[Request]
    separator = ""
    header = b""
    title = b""
    must_keep_every_line = False
    """Set when the result replaces its input, where a line that is left out would be lost."""

    @abstractmethod
    def read(self, piece: Piece, step: int) -> Iterator[Batch[Rows]]:
        """About `step` bytes at a time."""

    def _column_batches(self, number: int) -> Iterator[pa.Array]:
        for piece in as_pieces(self.sources):
            yield from (
                without_nulls(batch.records.cells[number]) for batch in self.read(piece, 1 << 18)
            )

    def key(self, number: int, decimal: str | None, date_order: str | None) -> Any:
        conventions = Conventions(self.separator, decimal, date_order)
        return choose_key(self.requests[number], partial(self._column_batches, number), conventions)

    def output(self, target: Path | None, encoding: Encoding, draft: Path | None) -> SortedOutput:
        """`draft` is a file that the reducers may write together, if they can."""
        first = next(iter(self.sources), None)
        # A spreadsheet needs the byte order mark to know UTF-8 again; a pipe has no use for it.
        marked = target is not None and isinstance(first, TextSource) and first.bom_bytes
        return line_output(codecs.BOM_UTF8 * bool(marked) + self.header, target, encoding, draft)
