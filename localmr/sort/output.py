"""How the reducers' sorted ranges become one file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from localmr.columns import arrow
from localmr.columns.base import Column
from localmr.columns.strings import Strings
from localmr.formats.encodings import Encoding
from localmr.formats.lines import whole_lines
from localmr.formats.output import OutputFormat
from localmr.formats.shared_file import SharedFile
from localmr.formats.writers import transcoded, write_bytes
from localmr.plan import context
from localmr.storage.compression import CODEC_BY_SUFFIX


class SortedOutput(NamedTuple):
    format: OutputFormat
    """What the reducers write."""
    assemble: Callable[[Path, Sequence[Path]], object]
    """Makes the whole file at a path, from the reducers' parts."""
    durable: bool = False
    """Do the reducers write the very bytes that the user keeps?"""


@dataclass(frozen=True)
class _LineParts(OutputFormat):
    """The output format for rows that carry their own line ends."""

    header: bytes

    def write(self, path: Path, rows: Iterator[Column]) -> None:
        with open(path, "wb") as file:
            file.write(self.header * (context.task().partition == 0))
            for column in rows:
                assert isinstance(column, Strings)
                file.write(arrow.data_of(column.array).data)


def _contents(parts: Sequence[Path]) -> Iterator[bytes]:
    """Each part goes once it is read, so the disk need not hold the output twice."""
    for part in parts:
        with open(part, "rb", buffering=0) as file:
            yield from iter(partial(file.read, 1 << 20), b"")
        part.unlink()


def line_output(
    header: bytes, target: Path | None, encoding: Encoding, draft: Path | None
) -> SortedOutput:
    """Reducers write straight into `draft`, if there is one and their bytes need no converting."""
    codec = CODEC_BY_SUFFIX.get(target.suffix.lower()) if target else None
    as_written = encoding.is_utf8 and encoding.errors != "surrogateescape" and codec is None
    if as_written and draft is not None:
        shared = SharedFile(draft, draft.write_bytes(header))
        return SortedOutput(shared, lambda path, _: shared.path.rename(path), durable=True)

    def join(path: Path, parts: Sequence[Path]) -> None:
        plain = replace(encoding, name="utf-8") if encoding.is_utf8 else encoding
        data = _contents(parts)
        write_bytes(path, data if as_written else transcoded(whole_lines(data), plain), codec)

    return SortedOutput(_LineParts(header), join)
