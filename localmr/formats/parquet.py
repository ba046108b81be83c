"""Parquet, in and out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from localmr.columns.base import Column
from localmr.columns.column import Numbers
from localmr.columns.interchange import to_arrow
from localmr.columns.scalars import BYTES, PICKLE, TEXT
from localmr.errors import JobError, brief
from localmr.formats.batch_rows import (
    MAX_BATCH_ROWS,
    MAX_STRING_BYTES,
    lengths,
    rows_that_fit,
    string_leaves,
)
from localmr.formats.files import FileSource
from localmr.formats.json_text import with_str_keys
from localmr.formats.splits import TABLE_BYTES, Batch, rows_of_tables
from localmr.formats.tabular import Tabulator
from localmr.formats.whole_values import converted, unwrapped
from localmr.formats.writers import hadoop_part_name
from localmr.options import Reading
from localmr.storage.disk import sync

_ROW_GROUP_BYTES = 8 << 20
_LEAST_ROWS_OF_A_WIDE_TABLE = 128
_PROBE_ROWS = 8192
_WIDE_ROWS_BYTES = 2 << 20


class ParquetSource(FileSource):
    """Offsets stand for rows in proportion, so even one large row group can be shared out."""

    def __init__(self, path: Path, name: str, reading: Reading) -> None:
        super().__init__(path, name)
        self.reading = reading

    @contextmanager
    def opened(self, **options: Any) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(
                self.path, buffer_size=1 << 18, pre_buffer=False, **options
            ) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise JobError(f"cannot read {self.name} as Parquet: {error}") from None

    def align(self, offsets: Sequence[int]) -> list[int]:
        return list(offsets)

    def tables(self, start: int, end: int) -> Iterator[Batch[pa.RecordBatch]]:
        with self.opened() as file:
            total, row = file.metadata.num_rows, 0
            first, last = start * total // self.size, end * total // self.size
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                at, row = row, row + group.num_rows
                if row <= first or at >= last:
                    continue
                step = self._batch_rows(file.metadata, number)
                for table in file.iter_batches(step, [number], use_threads=False):
                    begin, wanted = max(at, first), table[max(0, first - at) : last - at]
                    if len(wanted):
                        size = len(wanted) * self.size // total
                        yield Batch(wanted, partial(self._describe, wanted, begin), size)
                    at += len(table)
                    if at >= last:
                        return

    def _batch_rows(self, metadata: pq.FileMetaData, number: int) -> int:
        """A row group's stated size is that of its codes, which can be far less than its values."""
        group = metadata.row_group(number)
        columns = list(map(group.column, range(group.num_columns)))
        unpacked = sum(
            column.num_values * max(4, metadata.schema.column(position).length or 0)
            for position, column in enumerate(columns)
        )
        share = TABLE_BYTES * group.num_rows
        floor = _LEAST_ROWS_OF_A_WIDE_TABLE * len(columns) * 4 * group.num_rows
        rows: int = min(
            share // max(1, group.total_byte_size), max(share, floor) // max(1, unpacked)
        )
        rows = max(1, min(rows, MAX_BATCH_ROWS))
        coded = [
            column
            for column in columns
            if column.physical_type == "BYTE_ARRAY"
            and column.has_dictionary_page
            and column.total_uncompressed_size * column.num_values > MAX_STRING_BYTES
        ]
        if coded:
            paths = [column.path_in_schema for column in coded]
            with self.opened(metadata=metadata, read_dictionary=paths) as file:
                for column in coded:
                    codes = file.iter_batches(_PROBE_ROWS, [number], [column.path_in_schema], False)
                    rows = _rows_when_decoded(codes, rows, column.num_values / group.num_rows)
        return rows

    def _describe(self, table: pa.RecordBatch, first: int, row: int) -> str:
        return f"on {self.name}, row {first + row + 1}: {brief(table.slice(row, 1).to_pylist()[0])}"

    def records(self, start: int, end: int) -> Iterator[Batch[list[Any]]]:
        return rows_of_tables(self.tables(start, end))


def _rows_when_decoded(codes: Iterator[pa.RecordBatch], rows: int, values_per_row: float) -> int:
    """Lower `rows` to fit one dictionary-encoded column. Short strings take only one look."""
    entries = 0
    for batch in codes:
        for strings in string_leaves(batch.column(0)):
            rows = rows_that_fit(strings, len(batch), rows)
            if not pa.types.is_dictionary(strings.type):
                return rows
            # A dictionary grows where the writer gave it up; from there the stated size is true.
            if 0 < entries < len(strings.dictionary):
                return rows
            entries = len(strings.dictionary)
            longest = lengths(strings.dictionary).max(initial=0)
            if entries and longest * values_per_row * rows <= MAX_STRING_BYTES:
                return rows
    return rows


def _storable(value: Any) -> Any:
    """Arrow takes NumPy's numbers as they are, which keeps their width."""
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind in "biufM":
        return value
    if isinstance(value, np.generic) and value.dtype.kind in "biufmM":
        return None if unwrapped(value) is None else value
    return with_str_keys(value)


def _array(column: Column) -> pa.Array:
    if isinstance(column, Numbers) or column.shape in (TEXT, BYTES):
        return to_arrow(column)
    return _array_of(column.tolist())


def _array_of(cells: Sequence[Any]) -> pa.Array:
    try:
        values = [converted(cell, _storable) for cell in cells]
    except RecursionError:
        raise JobError("cannot write a value that holds itself or is nested so deeply") from None
    array = pa.array(values)
    # Arrow infers microseconds for pandas' times, and would drop the rest.
    kind = array.type
    if pa.types.is_timestamp(kind) and any(getattr(time, "nanosecond", 0) for time in values):
        return pa.array(values, pa.timestamp("ns", kind.tz))
    if pa.types.is_duration(kind) and any(getattr(span, "nanoseconds", 0) for span in values):
        return pa.array(values, pa.duration("ns"))
    return array


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise JobError(
            f"cannot write the rows as Parquet, where a column has one type: {error}"
        ) from None


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    widened = pa.concat_tables([schema.empty_table(), table], promote_options="permissive")
    return widened.cast(schema)


def _unified(schemas: Sequence[pa.Schema]) -> pa.Schema:
    return pa.unify_schemas(schemas, promote_options="permissive")


@dataclass(frozen=True)
class ParquetOutput:
    """A later row may widen a column (None, then int, then float); earlier rows are rewritten."""

    columns: Sequence[str] | None
    compression: str | None
    concatenates = False

    def part_name(self, kind: str, number: int) -> str:
        return hadoop_part_name(kind, number) + ".parquet"

    def _small_tables(self, rows: Iterator[Column]) -> Iterator[pa.Table]:
        """One for each block; but a block holds so few wide rows that those are gathered."""
        tabulator, wide_bytes = Tabulator(self.columns), 0
        wide_rows: list[list[Any]] = []

        def table(arrays: Iterator[pa.Array]) -> pa.Table:
            with _writing():
                return pa.table(list(arrays), list(map(str, tabulator.names)))

        def gathered() -> Iterator[pa.Table]:
            if wide_rows:
                yield table(map(_array_of, zip(*wide_rows, strict=True)))
                wide_rows.clear()

        for column in filter(len, rows):
            tabulator.begin(column)
            if not tabulator.names:
                width = len(tabulator.cells(column.item(0)))
                tabulator.name_columns(tuple(f"column_{place + 1}" for place in range(width)))
            if column.shape is PICKLE and tabulator.is_wide(column):
                wide_rows += map(tabulator.cells, column.tolist())
                wide_bytes += column.nbytes
                if wide_bytes >= _WIDE_ROWS_BYTES:
                    yield from gathered()
                    wide_bytes = 0
            else:
                yield from gathered()
                yield table(map(_array, tabulator.fields(column)))
        yield from gathered()

    def _tables(self, rows: Iterator[Column]) -> Iterator[pa.Table]:
        held, size = [], 0
        for table in self._small_tables(rows):
            held.append(table)
            size += table.nbytes
            if size >= _ROW_GROUP_BYTES:
                yield from _joined(held)
                held, size = [], 0
        yield from _joined(held)

    def _writer(self, path: Path, schema: pa.Schema) -> pq.ParquetWriter:
        """A writer of `path`, which keeps the rows that are already there."""
        earlier = path.rename(path.with_name(f".{path.name}.narrow")) if path.exists() else None
        writer = pq.ParquetWriter(path, schema, compression=self.compression or "snappy")
        if earlier:
            with pq.ParquetFile(earlier) as file:
                for number in range(file.num_row_groups):
                    writer.write_table(_conformed(file.read_row_group(number), schema))
            earlier.unlink()
        return writer

    def write_tables(self, path: Path, tables: Iterator[pa.Table], schema: pa.Schema) -> None:
        writer = self._writer(path, schema)
        try:
            for table in tables:
                with _writing():
                    if (wider := _unified([schema, table.schema])) != schema:
                        writer.close()
                        writer, schema = self._writer(path, wider), wider
                    writer.write_table(
                        table if table.schema == schema else _conformed(table, schema)
                    )
        finally:
            writer.close()

    def write(self, path: Path, rows: Iterator[Column]) -> None:
        unknown = pa.schema([(name, pa.null()) for name in self.columns or ()])
        self.write_tables(path, self._tables(rows), unknown)

    def reconcile(self, parts: Sequence[Path]) -> None:
        """Readers of a folder expect one schema, in empty parts too."""
        schemas = list(map(pq.read_schema, parts))
        with _writing():
            schema = _unified(schemas)
            for part, own in zip(parts, schemas, strict=True):
                if own != schema:
                    self._writer(part, schema).close()
                    sync(part)


def _joined(tables: list[pa.Table]) -> Iterator[pa.Table]:
    if tables:
        with _writing():
            joined = pa.concat_tables(tables, promote_options="permissive")
        yield joined
