"""From the format options to a reader or a writer. Only what is chosen gets imported."""

from __future__ import annotations

from pathlib import Path

from localmr.errors import UsageError
from localmr.formats.documents import BinaryFileSource, JsonLinesSource, WholeFileSource
from localmr.formats.encodings import Encoding
from localmr.formats.lines import TextSource
from localmr.formats.splits import Source
from localmr.formats.table_writers import CsvOutput, JsonLinesOutput
from localmr.formats.writers import TextOutput
from localmr.options import Formats
from localmr.stage import OutputFormat

_TEXT_SOURCES = {
    "text": TextSource,
    "jsonl": JsonLinesSource,
    "files": WholeFileSource,
    "binary-files": BinaryFileSource,
}


def file_source(path: Path, name: str, label: str | None, formats: Formats) -> Source:
    kind = formats.input_format.get(label, formats.input_format.get(None, "text"))
    if kind == "parquet":
        from localmr.formats.parquet import ParquetSource

        return ParquetSource(path, name, formats)
    if kind in ("csv", "tsv"):
        from localmr.formats.delimited import DelimitedSource

        separator = formats.separator or ("\t" if kind == "tsv" else None)
        return DelimitedSource(path, name, formats, separator, not formats.no_header)
    return _TEXT_SOURCES[kind](path, name, formats)


def output_format(formats: Formats) -> OutputFormat:
    kind, compress = formats.output_format, formats.compress
    encoding = Encoding(formats.encoding, formats.encoding_errors)
    if kind == "parquet":
        from localmr.formats.parquet import ParquetOutput

        if compress == "bzip2":
            raise UsageError("Parquet cannot be compressed with bzip2; choose gzip or zstd")
        return ParquetOutput(formats.columns, compress)
    if kind == "jsonl":
        return JsonLinesOutput(encoding, compress, formats.columns)
    if kind in ("csv", "tsv"):
        return CsvOutput(encoding, compress, formats.columns, "\t" if kind == "tsv" else ",")
    return TextOutput(encoding, compress)
