"""Command-line options, made from the library's own tables."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Collection
from typing import Any

from localmr.formats.options import Reading
from localmr.plan.options import flag_of, switch

INPUT_OPTIONS = ("input_format", *(field.name for field in dataclasses.fields(Reading)))


def command_parser(name: str, description: str, example: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=f"localmr {name}",
        description=description,
        epilog=f"example: {example}",
        allow_abbrev=False,
    )


def add_options(
    parser: argparse.ArgumentParser,
    title: str,
    table: Any,
    only: Collection[str] | None = None,
    **abouts: str,
) -> None:
    """`abouts` replace the help of options that mean something else to this command."""
    group = parser.add_argument_group(title)
    for field in dataclasses.fields(table):
        if only is not None and field.name not in only:
            continue
        flag, about = flag_of(field.name), abouts.get(field.name, field.metadata["about"])
        if field.metadata["convert"] is switch:
            group.add_argument(flag, action="store_const", const=True, help=about)
        else:
            action = "append" if field.default == () else "store"
            group.add_argument(
                flag, action=action, metavar=field.metadata["placeholder"], help=about
            )


def given_options(arguments: argparse.Namespace, *tables: Any) -> dict[str, Any]:
    names = (field.name for table in tables for field in dataclasses.fields(table))
    values = {name: getattr(arguments, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}
