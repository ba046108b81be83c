"""Part files made of lines."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from localmr.columns import arrow
from localmr.columns.base import Column
from localmr.formats.encodings import Encoding
from localmr.formats.output import OutputFormat
from localmr.formats.text_rows import TextRows, unencodable
from localmr.storage.compression import SUFFIX_BY_CODEC, compressed


def write_bytes(path: Path, parts: Iterable[Any], codec: str | None) -> None:
    with open(path, "wb") as file:
        file.writelines(compressed(parts, codec) if codec else parts)


@dataclass(frozen=True)
class TextOutput(OutputFormat):
    encoding: Encoding
    compression: str | None = None

    @property
    def concatenates(self) -> bool:
        return self.encoding.extends_ascii

    def part_name(self, kind: str, number: int) -> str:
        return super().part_name(kind, number) + SUFFIX_BY_CODEC.get(self.compression, "")

    def lines(self, rows: Iterator[Column], text: TextRows) -> Iterator[pa.Array]:
        return map(text.lines, rows)

    def write(self, path: Path, rows: Iterator[Column]) -> None:
        direct = self.encoding.extends_ascii
        text = TextRows(self.encoding if direct else Encoding("utf-8", "surrogatepass"))
        parts = _joined(self.lines(rows, text))
        write_bytes(path, parts if direct else transcoded(parts, self.encoding), self.compression)


def _joined(batches: Iterator[pa.Array]) -> Iterator[Any]:
    for lines in batches:
        if len(lines):
            yield arrow.join_items(lines, b"\n")
            yield b"\n"


def transcoded(parts: Iterator[Any], encoding: Encoding) -> Iterator[bytes]:
    encoder = codecs.getincrementalencoder(encoding.name)(encoding.errors)
    for part in parts:
        try:
            yield encoder.encode(str(part, "utf-8", "surrogatepass"))
        except UnicodeEncodeError as error:
            raise unencodable(error) from None
