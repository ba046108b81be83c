"""From the files that `sort` was given to a table, in whatever format they are."""

from __future__ import annotations

import codecs
from pathlib import Path

from localmr.errors import UsageError
from localmr.formats.choice import FORMAT_BY_SUFFIX, refuse_unused
from localmr.formats.csv.dialect import YEAR
from localmr.formats.csv.source import CsvSource
from localmr.formats.documents import JsonLinesSource
from localmr.formats.lines import TextSource
from localmr.formats.options import Reading
from localmr.sort.csv_table import CsvTable
from localmr.sort.keys import Request
from localmr.sort.options import TableOptions
from localmr.sort.table import Table
from localmr.storage.compression import CODEC_BY_SUFFIX


def format_named(path: Path) -> str | None:
    name = path.with_suffix("") if path.suffix.lower() in CODEC_BY_SUFFIX else path
    return FORMAT_BY_SUFFIX.get(name.suffix.lower())


def _format_of(path: Path) -> str:
    source = TextSource(path, str(path), Reading())
    start = next(source.read_bytes(0, source.size, 64), b"").removeprefix(codecs.BOM_UTF8)
    by_content = "jsonl" if start.lstrip().startswith(b'{"') else "csv"
    return "parquet" if start.startswith(b"PAR1\x15") else format_named(path) or by_content


def open_table(
    files: list[tuple[Path, str]], requests: list[Request], table: TableOptions
) -> tuple[str, Table]:
    kind = table.input_format or (_format_of(files[0][0]) if files else "csv")
    refuse_unused(table, [kind])
    if kind == "parquet" and files:
        from localmr.formats.parquet.source import ParquetSource
        from localmr.sort.parquet_table import ParquetTable

        return kind, ParquetTable([ParquetSource(*file, table) for file in files], requests)
    if table.input_columns or table.input_schema:
        raise UsageError(
            "sort writes such rows as they were read, so --input-columns and --input-schema are "
            "for Parquet only. Give a column's kind after its name, as in price:num."
        )
    if kind == "jsonl":
        from localmr.sort.json_table import JsonTable

        return kind, JsonTable([JsonLinesSource(*file, table) for file in files], requests)
    separator = table.separator or ("\t" if kind == "tsv" else None)
    asked = [request.column for request in requests]
    by_name = any(not column.isdecimal() or YEAR.fullmatch(column) for column in asked)
    header = False if table.no_header else table.header or by_name or None
    sources = [CsvSource(*file, table, separator, header) for file in files]
    return "csv", CsvTable(sources, requests)
