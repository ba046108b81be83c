"""Input as Hadoop lists it, splits it and reads it."""

from __future__ import annotations

import copy
import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.arrow import Vector
from localmr.errors import MAX_RECORD_BYTES, JobError, UsageError
from localmr.formats.lines import Chunk, TextSource, line_array, line_ends
from localmr.formats.options import Reading
from localmr.formats.splits import Piece, Split
from localmr.plan.options import MAX_TASKS
from localmr.storage.compression import CODECS
from localmr.storage.paths import is_hidden
from localmr.streaming.properties import Properties

_BLOCK_BYTES = 32 << 20
_SLOP = 1.1
_CODEC_BY_SUFFIX = {one.suffixes[0]: name for name, one in CODECS.items() if one.hadoop_classes}
_UNREADABLE_SUFFIXES = (".snappy", ".lz4", ".lzo")
_BRACES = re.compile(r"\{([^{}]*)\}")


def local_path(uri: str) -> str:
    if not re.match(r"\w+:/", uri):
        return uri
    if not uri.startswith("file:"):
        raise UsageError(f"{uri} is not on this machine's file system, the only one localmr reads")
    return unquote(urlsplit(uri).path)


def _alternatives(pattern: str) -> list[str]:
    found = _BRACES.search(pattern)
    if not found:
        return [pattern]
    choices = (
        pattern[: found.start()] + one + pattern[found.end() :] for one in found[1].split(",")
    )
    return list(dict.fromkeys(path for choice in choices for path in _alternatives(choice)))


def _patterns(argument: str) -> Iterator[str]:
    depth = start = 0
    for position, character in enumerate(argument + ","):
        depth += (character == "{") - (character == "}")
        if character == "," and (depth <= 0 or position == len(argument)):
            yield local_path(argument[start:position])
            start = position + 1


def _files_in(folder: Path, recursive: bool) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if is_hidden(entry.name):
            continue
        if entry.is_dir() and not recursive:
            raise UsageError(
                f"the input {entry} is a folder, not a file. "
                "-D mapreduce.input.fileinputformat.input.dir.recursive=true reads subfolders."
            )
        yield from _files_in(entry, recursive) if entry.is_dir() else [entry]


def list_files(arguments: Sequence[str], properties: Properties) -> list[Path]:
    recursive = properties.flag("mapreduce.input.fileinputformat.input.dir.recursive", False)
    files: list[Path] = []
    for pattern in (pattern for argument in arguments for pattern in _patterns(argument)):
        names = (
            name for one in _alternatives(pattern) for name in glob.glob(one.replace("[^", "[!"))
        )
        matches = [
            Path(name) for name in sorted(names) if not is_hidden(Path(name).absolute().name)
        ]
        if not matches:
            hidden = " (Hadoop skips names that start with _ or .)" * os.path.exists(pattern)
            raise UsageError(f"the input {pattern} does not exist or matches no file{hidden}")
        for match in matches:
            files += _files_in(match, recursive) if match.is_dir() else [match]
    for file in files:
        if ":" in file.name:
            raise UsageError(f"Hadoop cannot read {file}, since its name has a colon")
        if file.suffix in _UNREADABLE_SUFFIXES or not file.is_file():
            raise UsageError(
                f"localmr cannot read {file}: it takes plain, gzip, bzip2, zstd and deflate files"
            )
    return files


@dataclass(frozen=True)
class Lines:
    array: pa.Array
    offsets: Vector
    """Where each line begins in its file."""

    def __len__(self) -> int:
        return len(self.array)


class RawSource(TextSource):
    """Its bytes are never decoded."""

    def __init__(self, path: Path, properties: Properties) -> None:
        super().__init__(path, str(path), Reading())
        self._delimiter = os.fsencode(properties.get("textinputformat.record.delimiter"))
        self._longest = properties.number("mapreduce.input.linerecordreader.line.maxlength", 0)
        self._head_bytes: int | None = None

    def _choose_codec(self) -> str | None:
        """Hadoop goes by the suffix alone, and would feed the mapper compressed bytes."""
        codec = _CODEC_BY_SUFFIX.get(self.path.suffix)
        if not codec and (found := self._compressed_with()):
            raise UsageError(
                f"{self.name} is compressed with {found}, but Hadoop expands only files whose "
                f"names end in {', '.join(_CODEC_BY_SUFFIX)}. Rename it or expand it first."
            )
        return codec

    def head(self, size: int) -> RawSource:
        """A source of only the records that begin in the first `size` bytes, once expanded."""
        head = copy.copy(self)
        head._head_bytes = size
        return head

    @property
    def has_plain_lines(self) -> bool:
        return not (self._delimiter or self._longest or self._head_bytes)

    def align(self, offsets: Sequence[int]) -> list[int]:
        if self._delimiter or self._head_bytes:
            return self.nearest_ends(offsets)
        return super().align(offsets)

    def _delimited(self, chunks: Iterator[Chunk]) -> Iterator[tuple[pa.Array, Vector]]:
        rest = b""
        for chunk in chunks:
            *records, rest = (rest + chunk.data).split(self._delimiter)
            if len(rest) > MAX_RECORD_BYTES:
                raise JobError(f"{self.name} has a record over {MAX_RECORD_BYTES >> 20} MiB")
            sizes = np.array(list(map(len, records)), np.int64)
            yield arrow.binary_from_lengths(sizes, b"".join(records)), sizes + len(self._delimiter)
        if rest:
            yield arrow.binary_from_lengths(np.array([len(rest)]), rest), np.array([len(rest)])

    def _plain(self, chunks: Iterator[Chunk]) -> Iterator[tuple[pa.Array, Vector]]:
        for chunk in chunks:
            ends = np.union1d(np.flatnonzero(line_ends(chunk.data)) + 1, [len(chunk.data)])
            yield line_array(chunk.data), np.diff(ends, prepend=0)

    def lines(self, start: int, end: int) -> Iterator[Lines]:
        position, mark = start, 0 if start else self.bom_bytes
        for array, sizes in (self._delimited if self._delimiter else self._plain)(
            self.chunks(start, end)
        ):
            if len(sizes):
                sizes[0], mark = sizes[0] + mark, 0
                offsets = position + np.cumsum(sizes) - sizes
                position += int(sizes.sum())
                stop = self._head_bytes or np.inf
                kept = np.flatnonzero((sizes < (self._longest or np.inf)) & (offsets < stop))
                yield Lines(arrow.take(array, kept), offsets[kept])
                if position >= stop:
                    return


def hadoop_splits(sources: Sequence[RawSource], maps: int, properties: Properties) -> list[Split]:
    """A split never spans files, and the largest comes first."""
    least = properties.number("mapreduce.input.fileinputformat.split.minsize", 1)
    size = max(1, least, min(sum(source.size for source in sources) // maps, _BLOCK_BYTES))
    sized: list[tuple[int, Piece]] = []
    for source in sources:
        cuts = [
            cut for cut in range(size, source.size, size) if source.size - cut > (_SLOP - 1) * size
        ]
        cuts = [] if source.codec or not source.has_plain_lines else cuts
        # A line that begins exactly at a cut is the earlier split's.
        bounds = [0, *source.align([cut + 1 for cut in cuts]), source.size]
        nominal = np.diff([0, *cuts, source.size]).tolist()
        sized += zip(nominal, (Piece(source, *ends) for ends in pairwise(bounds)), strict=True)
    return [[piece] for _, piece in sorted(sized, key=lambda item: -item[0])]


def n_line_splits(sources: Sequence[RawSource], lines_per_map: int) -> list[Split]:
    pieces = []
    for source in sources:
        if source.codec:
            raise UsageError(f"NLineInputFormat cannot split the compressed file {source.name}")
        starts = np.concatenate([[], *(lines.offsets for lines in source.lines(0, source.size))])
        bounds = [*map(int, starts[::lines_per_map]), source.size]
        pieces += [Piece(source, *ends) for ends in pairwise(bounds)]
    if len(pieces) > MAX_TASKS:
        raise UsageError(f"NLineInputFormat would make over {MAX_TASKS:,} maps; raise linespermap")
    return [[piece] for piece in sorted(pieces, key=lambda piece: piece.start - piece.end)]
