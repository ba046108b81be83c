"""Rows as Python objects: in memory, or in the spill format between two stages."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from localmr.columns.base import Column
from localmr.errors import brief
from localmr.formats.batch_rows import MAX_BATCH_ROWS, rows_that_fit, string_leaves
from localmr.formats.options import Reading
from localmr.formats.output import OutputFormat
from localmr.formats.splits import Batch, Source, rows_of_tables
from localmr.shuffle.frames import HEADER_SIZE, file_fetch, payload_size, read_columns
from localmr.shuffle.spill import SpillWriter, open_spill

BATCH_ROWS = 8192


class SequenceSource(Source):
    """Items that forked tasks find already in their memory."""

    is_file = False

    def __init__(self, items: Sequence[Any], name: str) -> None:
        self._items = items
        self.name = name
        self.size = len(items)

    def align(self, offsets: Sequence[int]) -> list[int]:
        return list(offsets)

    def records(self, start: int, end: int) -> Iterator[Batch[list[Any]]]:
        for first in range(start, end, BATCH_ROWS):
            items = list(self._items[first : min(end, first + BATCH_ROWS)])
            yield Batch(items, partial(self._describe, first), len(items))

    def _describe(self, first: int, row: int) -> str:
        return f"on item {first + row + 1} of {self.name}: {brief(self._items[first + row])}"


class TableSource(SequenceSource):
    """An Arrow table, whose records are dicts."""

    def __init__(self, table: pa.Table, name: str, reading: Reading | None = None) -> None:
        self._schema = reading.input_schema if reading else None
        if reading and (reading.input_columns or self._schema):
            from localmr.formats.schemas import require_columns

            names = table.schema.names
            require_columns("input_schema", self._schema.names if self._schema else (), names, name)
            require_columns("input_columns", reading.input_columns or (), names, name)
            table = table.select(list(dict.fromkeys(reading.input_columns or names)))
        super().__init__(table, name)

    def tables(self, start: int, end: int) -> Iterator[Batch[pa.RecordBatch]]:
        from localmr.formats.typed_input import typed_batch

        table: pa.Table = self._items
        for whole in filter(len, table[start:end].to_batches(MAX_BATCH_ROWS)):
            rows = len(whole)
            for column in whole.columns:
                for strings in string_leaves(column):
                    rows = rows_that_fit(strings, len(whole), rows)
            for first in range(0, len(whole), rows):
                batch = whole[first : first + rows]
                described = Batch(batch, partial(self._describe, start), len(batch))
                yield typed_batch(described, self._schema)
                start += len(batch)

    def records(self, start: int, end: int) -> Iterator[Batch[list[Any]]]:
        return rows_of_tables(self.tables(start, end))

    def _describe(self, first: int, row: int) -> str:
        table: pa.Table = self._items
        shown = brief(table.slice(first + row, 1).to_pylist()[0])
        return f"on row {first + row + 1} of {self.name}: {shown}"


class RowFileSource(Source):
    """A file that `RowFiles` wrote."""

    is_file = False

    def __init__(self, path: Path, name: str, column_names: Sequence[str] | None = None) -> None:
        self.name = name
        self.column_names = column_names
        self._path = path
        self._segment = open_spill(path).segment(0)
        self.size = self._segment.length

    def align(self, offsets: Sequence[int]) -> list[int]:
        fetch, starts = file_fetch(self._path), [0]
        while starts[-1] < offsets[-1]:
            header = fetch(self._segment.offset + starts[-1], HEADER_SIZE)
            starts.append(starts[-1] + HEADER_SIZE + payload_size(header))
        return [starts[bisect_left(starts, offset)] for offset in offsets]

    def columns(self, start: int, end: int) -> Iterator[Column]:
        base = self._segment.offset
        return read_columns(file_fetch(self._path), base + start, base + end)

    def records(self, start: int, end: int) -> Iterator[Batch[list[Any]]]:
        seen = 0
        for column in self.columns(start, end):
            size = len(column) * self.size // self._segment.records
            yield Batch(column.tolist(), partial(self._describe, column, start, seen), size)
            seen += len(column)

    def _describe(self, column: Column, start: int, seen: int, row: int) -> str:
        number = sum(map(len, self.columns(0, start))) + seen + row + 1
        return f"on item {number} of {self.name}: {brief(column.item(row))}"


class RowFiles(OutputFormat):
    """The output format of every stage but the last, and of `collect`."""

    def part_name(self, kind: str, number: int) -> str:
        return f"rows-{number:05d}.msgpack"

    def write(self, path: Path, rows: Iterator[Column]) -> None:
        with open(path, "wb") as file:
            writer = SpillWriter(file)
            writer.finish([writer.write_segment((column, 0) for column in rows if len(column))])


def read_rows(parts: Iterable[Path]) -> Iterator[Column]:
    for part in parts:
        source = RowFileSource(part, part.name)
        yield from source.columns(0, source.size)
