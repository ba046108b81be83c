"""How files are read and written. The command line is built from these tables too."""

from __future__ import annotations

import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from localmr.plan.options import names, one_of, option, switch, whole_number
from localmr.storage.compression import PART_CODECS


def character(value: Any) -> str:
    """one ASCII character, or tab"""
    text = "\t" if str(value).lower() in ("tab", "\\t") else str(value)
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise ValueError
    return text


def mark(value: Any) -> str:
    """one punctuation mark, or none"""
    text = "" if str(value).lower() == "none" else str(value)
    if len(text) > 1 or text not in string.punctuation:
        raise ValueError
    return text


def prefix(value: Any) -> str:
    """the text that such lines begin with, or none"""
    if not isinstance(value, str) or not value.isprintable():
        raise ValueError
    return "" if value.lower() == "none" else value


def schema(value: Any) -> Any:
    """an Arrow schema, a dict from names to Arrow types, or text such as id:int32,day:date32"""
    from localmr.formats.schemas import parse_schema

    return parse_schema(value)


_input_format = one_of("text", "csv", "tsv", "jsonl", "parquet", "files", "binary-files")


def input_formats(value: Any) -> Mapping[str | None, str]:
    if isinstance(value, str):
        entries = [entry.strip().rpartition("=") for entry in value.split(",")]
        value = {label or None: kind for label, _, kind in entries}
    return {label: _input_format(kind) for label, kind in dict(value).items()}


input_formats.__doc__ = _input_format.__doc__


@dataclass(frozen=True)
class Reading:
    """How input files are read, by jobs and by `sort` alike. None leaves it to the file."""

    separator: str | None = option(None, character, "CHAR", "between cells (default: detected)")
    no_header: bool = option(False, switch, "", "the first row is data: column_1, column_2...")
    quote: str | None = option(None, mark, "CHAR", 'around cells, or none (default: ")')
    escape: str | None = option(None, mark, "CHAR", "makes the next character of a cell plain text")
    skip_lines: int | None = option(
        None,
        whole_number(0, 10**6),
        "N",
        "leave out each file's first N lines (default: a table's title)",
    )
    comment: str | None = option(None, prefix, "TEXT", "leave out the lines that begin with it")
    ragged: bool = option(False, switch, "", "a row may have more cells than the header has names")
    input_columns: tuple[str, ...] | None = option(None, names, "A,B,C", "read only these columns")
    input_schema: Any = option(None, schema, "A:TYPE,...", "Arrow types for some input columns")
    encoding: str = option("utf-8", str, "NAME", "of the input and the output (default: utf-8)")
    encoding_errors: str = option(
        "strict", str, "HOW", "strict (default), replace, ignore or surrogateescape"
    )


@dataclass(frozen=True)
class Formats(Reading):
    """These may be given when the job is made or when it is run."""

    input_format: Mapping[str | None, str] = option(
        {},
        input_formats,
        "NAME",
        "text (default), csv, tsv, jsonl, parquet, files or binary-files; "
        "in a join also LABEL=NAME,LABEL=NAME",
    )
    output_format: str = option(
        "text",
        one_of("text", "csv", "tsv", "jsonl", "parquet"),
        "NAME",
        "text (default), csv, tsv, jsonl or parquet",
    )
    output_schema: Any = option(None, schema, "A:TYPE,...", "Arrow types for some output columns")
    columns: tuple[str, ...] | None = option(
        None, names, "A,B,C", "names for the fields of the output's rows"
    )
    compress: str | None = option(
        None, one_of(*PART_CODECS), "CODEC", f"the output: {', '.join(PART_CODECS)}"
    )
