"""From the format options to a reader or a writer. Only what is chosen gets imported."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from localmr.columns.rows import loose_name
from localmr.errors import UsageError
from localmr.formats.documents import BinaryFileSource, JsonLinesSource, WholeFileSource
from localmr.formats.encodings import Encoding
from localmr.formats.lines import SPREADSHEETS, TextSource
from localmr.formats.options import Formats, Reading
from localmr.formats.output import OutputFormat
from localmr.formats.splits import Source
from localmr.formats.table_writers import CsvOutput, JsonLinesOutput
from localmr.formats.writers import TextOutput
from localmr.plan.options import flag_of

_TEXT_SOURCES = {
    "text": TextSource,
    "jsonl": JsonLinesSource,
    "files": WholeFileSource,
    "binary-files": BinaryFileSource,
}
FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys(SPREADSHEETS, "a spreadsheet"),
    **dict.fromkeys((".zip", ".7z", ".lz4", ".rar"), "an archive"),
}
_CSV = ("csv", "tsv")
_LINES = (*_CSV, "text", "jsonl")
_TABLES = (*_CSV, "jsonl", "parquet")
_FORMATS_BY_OPTION = {
    **dict.fromkeys(("quote", "escape", "ragged"), _CSV),
    **dict.fromkeys(("skip_lines", "comment"), _LINES),
    **dict.fromkeys(("input_columns", "input_schema"), _TABLES),
}


def input_format(files: Sequence[Path], label: str | None, formats: Formats) -> str:
    if given := formats.input_format.get(label, formats.input_format.get(None)):
        return given
    named = [FORMAT_BY_SUFFIX.get(file.suffix.lower()) == "parquet" for file in files]
    if any(named) and not all(named):
        raise UsageError(
            f"{files[named.index(True)]} is Parquet by its name, but {files[named.index(False)]} "
            "is not. Name only the files to read, or give --input-format"
        )
    return "parquet" if any(named) else "text"


def refuse_unused(formats: Reading, kinds: Collection[str]) -> None:
    """An option must mean something for at least one of the job's inputs."""
    for name, takers in _FORMATS_BY_OPTION.items():
        value = getattr(formats, name)
        if value is not None and value is not False and set(takers).isdisjoint(kinds):
            raise UsageError(
                f"{flag_of(name)} is for {', '.join(takers)} input, "
                f"and this job reads {' and '.join(sorted(set(kinds)))}; see --input-format"
            )


def file_sources(files: Sequence[tuple[Path, str]], kind: str, formats: Formats) -> list[Source]:
    """The files of one input, each as its path and the name to show."""
    if kind == "parquet" and files:
        from localmr.formats.parquet.source import ParquetSource, as_one_table

        parts = [ParquetSource(path, name, formats) for path, name in files]
        as_one_table(parts)
        return list(parts)
    sources = [_file_source(path, name, kind, formats) for path, name in files]
    documents = [
        source for source in sources if isinstance(source, JsonLinesSource) and source.size
    ]
    for column in formats.input_columns or () if documents else ():
        if not any(source.mentions(column) for source in documents):
            raise UsageError(f"--input-columns names {column!r}, which no line of the input has")
    if formats.input_schema and kind in _TABLES:
        from localmr.formats.typed_input import TypedSource

        wanted = set(map(loose_name, formats.input_columns or formats.input_schema.names))
        schema = pa.schema(f for f in formats.input_schema if loose_name(f.name) in wanted)
        return [TypedSource(s, schema, fixed_columns=kind in _CSV) for s in sources]
    return sources


def _file_source(path: Path, name: str, kind: str, formats: Formats) -> Source:
    if kind in _CSV:
        from localmr.formats.csv.source import CsvSource

        separator = formats.separator or ("\t" if kind == "tsv" else None)
        return CsvSource(path, name, formats, separator, not formats.no_header)
    return _TEXT_SOURCES[kind](path, name, formats)


def output_format(formats: Formats) -> OutputFormat:
    kind, compress = formats.output_format, formats.compress
    encoding = Encoding(formats.encoding, formats.encoding_errors)
    if kind == "parquet":
        from localmr.formats.parquet.output import ParquetOutput

        if compress == "bzip2":
            raise UsageError("Parquet cannot be compressed with bzip2; choose gzip or zstd")
        return ParquetOutput(formats.columns, compress, formats.output_schema)
    if formats.output_schema is not None:
        raise UsageError(f"--output-schema is for Parquet output, and this job writes {kind}")
    if kind == "jsonl":
        return JsonLinesOutput(encoding, compress, formats.columns)
    if kind in _CSV:
        return CsvOutput(encoding, compress, formats.columns, "\t" if kind == "tsv" else ",")
    return TextOutput(encoding, compress)


def keeping_types(
    writer: OutputFormat, sources: Sequence[Source], declared: Sequence[pa.Schema | None]
) -> OutputFormat:
    """A Parquet `writer` that knows the input's types, and those `declared` on the way to it."""
    from localmr.formats.parquet.origin import origin_of
    from localmr.formats.parquet.output import ParquetOutput
    from localmr.formats.parquet.source import ParquetSource

    assert isinstance(writer, ParquetOutput)
    origin = origin_of([source for source in sources if isinstance(source, ParquetSource)])
    fields = {field.name: field for schema in declared for field in schema or ()}
    return replace(writer, origin=replace(origin, fields=origin.fields | fields))
