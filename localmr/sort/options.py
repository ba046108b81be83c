"""The options of `localmr sort`."""

from __future__ import annotations

from dataclasses import dataclass

from localmr.formats.options import Reading
from localmr.plan.options import one_of, option, switch, whole_number


@dataclass(frozen=True)
class TableOptions(Reading):
    top: int | None = option(None, whole_number(1, 2**62), "N", "keep each group's first N rows")
    unique: bool = option(False, switch, "", "keep only the first of rows that are written alike")
    input_format: str | None = option(
        None,
        one_of("csv", "tsv", "jsonl", "parquet"),
        "NAME",
        "csv, tsv, jsonl or parquet (default: detected)",
    )
    header: bool | None = option(
        None, switch, "", "the first row names the columns (default: detected)"
    )
    decimal: str | None = option(None, one_of(".", ","), "MARK", ". or , (default: detected)")
    date_order: str | None = option(
        None,
        one_of("dmy", "mdy", "ymd", "my", "md"),
        "ORDER",
        "dmy, mdy or ymd, for 03/04/20; my or md, for Jan-05 (default: detected)",
    )
