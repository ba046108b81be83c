"""What `run` and `collect` were given as input, checked, and then opened as sources."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from localmr.columns.base import Column
from localmr.errors import UsageError, blaming, brief
from localmr.formats.choice import file_sources, input_format, refuse_unused
from localmr.formats.objects import RowFiles, RowFileSource, SequenceSource, TableSource
from localmr.formats.options import Formats, Reading
from localmr.formats.splits import Source
from localmr.functions.compile.collector import Collector
from localmr.storage.paths import list_inputs
from localmr.storage.workspace import Workspace


def _by_label(given: Any, labels: Collection[str | None]) -> dict[str | None, Any]:
    if None in labels:
        return {None: given}
    if not isinstance(given, Mapping) or set(given) != set(labels):
        found = f"the labels {list(given)}" if isinstance(given, Mapping) else brief(given)
        raise UsageError(
            f"the job has a mapper for each of {list(labels)}, so its input must be a dict with "
            f"just those keys (-i LABEL=PATH on the command line), not {found}"
        )
    # In the mappers' order, which the job fixes, since ties keep input order.
    return {label: given[label] for label in labels}


class Inputs:
    def __init__(self, given: Any, labels: Collection[str | None], *, paths: bool | None) -> None:
        """Unless `paths`, only a Path names a file (if None, a str too); the rest are records."""
        self._files: dict[str | None, list[Path]] = {}
        self._sources: list[Source] | None = None
        self._given = _by_label(given, labels)
        for label, value in self._given.items():
            if paths and isinstance(value, Mapping):
                raise UsageError("inputs with labels need a mapper for each: Job({label: mapper})")
            if paths or isinstance(value, os.PathLike) or (paths is None and type(value) is str):
                self._files[label] = list_inputs(value)
            elif isinstance(value, str | bytes):
                raise UsageError(
                    f"collect takes the records themselves, not the string {brief(value)}. "
                    "Pass a list of lines, or Path(...) to read a file."
                )
            elif not isinstance(value, Iterable) and not hasattr(value, "__arrow_c_stream__"):
                raise UsageError(f"collect takes an iterable of records, not {brief(value)}")

    @property
    def files(self) -> list[Path]:
        return [file for files in self._files.values() for file in files]

    def _open(
        self, label: str | None, kind: str, formats: Formats, workspace: Workspace
    ) -> list[Source]:
        if label not in self._files:
            spool = workspace.new_path("items")
            return [item_source(self._given[label], label or "the input", spool, formats)]
        return file_sources(workspace.spooled(self._files[label]), kind, formats)

    def sources(self, formats: Formats, workspace: Workspace) -> list[Source]:
        if unknown := set(formats.input_format) - {None, *self._given}:
            raise UsageError(f"--input-format names {unknown.pop()!r}, which is no input's label")
        if self._sources is None:  # Standard input and generators can be opened only once.
            kinds = {
                label: input_format(files, label, formats) for label, files in self._files.items()
            }
            if len(kinds) == len(self._given):
                refuse_unused(formats, kinds.values())
            self._sources = []
            for label in self._given:
                for source in self._open(label, kinds.get(label, "objects"), formats, workspace):
                    source.label = label
                    self._sources.append(source)
        return self._sources


def item_source(items: Iterable[Any], name: str, spool: Path, reading: Reading) -> Source:
    """One-shot iterables go to disk, so that a retried task can read them again."""
    if hasattr(items, "__arrow_c_stream__") and not hasattr(items, "dtype"):
        return TableSource(pa.table(items), name, reading)
    if reading.input_columns or reading.input_schema:
        raise UsageError(f"input_columns and input_schema are for tables, and {name} is not one")
    if isinstance(items, list | tuple | range):
        return SequenceSource(items, name)

    def columns() -> Iterator[Column]:
        with blaming("input iterable", lambda: "while it was being read"):
            yield from Collector().columns(items)

    RowFiles().write(spool, columns())
    return RowFileSource(spool, name)
