"""The one reader of Parquet, under jobs, batch mappers and `sort`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from localmr.columns import arrow, nesting
from localmr.columns.arrow_column import python_values
from localmr.columns.nesting import FieldPath
from localmr.errors import JobError, brief
from localmr.formats.batch_rows import (
    MAX_BATCH_ROWS,
    MAX_STRING_BYTES,
    lengths,
    rows_that_fit,
    string_leaves,
)
from localmr.formats.files import FileSource
from localmr.formats.options import Reading
from localmr.formats.parquet.folders import folder_columns
from localmr.formats.parquet.metadata import named_range
from localmr.formats.schemas import require_columns
from localmr.formats.splits import TABLE_BYTES, Batch, rows_of_tables
from localmr.formats.typed_input import typed_batch
from localmr.system.caching import cached_property

_LEAST_ROWS_OF_A_WIDE_TABLE = 128
_PROBE_ROWS = 8192


def _annotation(column: pq.ColumnSchema) -> str | None:
    if column.physical_type == "INT96":
        return "INT96"
    if column.logical_type.type == "TIME" and "isAdjustedToUTC=true" in str(column.logical_type):
        return "UTC"
    return "INTERVAL" if column.converted_type == "INTERVAL" else None


def _ticks(batch: pa.RecordBatch) -> arrow.Vector:
    times = [leaf for column in batch.columns for _, leaf in nesting.leaf_arrays(column)]
    stamps = [leaf.drop_null() for leaf in times if pa.types.is_timestamp(leaf.type)]
    return np.concatenate([arrow.to_numpy(leaf, np.int64) for leaf in stamps])


class ParquetSource(FileSource):
    """Offsets stand for rows in proportion, so even one large row group can be shared out."""

    def __init__(self, path: Path, name: str, reading: Reading) -> None:
        super().__init__(path, name)
        self.reading = reading
        self.folder_cells: dict[str, pa.Array] = {}
        with self._opened("us") as file:
            self.stored, self._rows = file.schema_arrow, file.metadata.num_rows
            columns = list(map(file.schema.column, range(file.metadata.num_columns)))
            paths = [p for e in self.stored for p, _ in nesting.leaf_types(e.type, (e.name,))]
            self.annotations: dict[FieldPath, str] = {
                path: annotation
                for path, annotation in zip(paths, map(_annotation, columns), strict=True)
                if annotation
            }
            self._int96_unit = self._unit_for(
                [c.path for c in columns if _annotation(c) == "INT96"]
            )
        if self._int96_unit != "us":
            with self.opened() as file:
                self.stored = file.schema_arrow
        self._index = named_range(self.stored, self._rows)

    def _unit_for(self, int96_columns: list[str]) -> str:
        """INT96 has nanoseconds and any year, and Arrow's times have only one or the other."""
        if not int96_columns or b"org.apache.spark.version" in (self.stored.metadata or {}):
            return "us"
        has_nanoseconds = has_far_years = False
        with self._opened("us") as coarse, self._opened("ns") as fine:
            readings = (
                map(_ticks, file.iter_batches(columns=int96_columns, use_threads=False))
                for file in (coarse, fine)
            )
            for micros, nanos in zip(*readings, strict=True):
                has_nanoseconds |= bool(np.any(micros * 1000 != nanos))  # Both wrap around alike.
                has_far_years |= bool(np.any(np.abs(micros) > 2**63 // 1000))
        if has_nanoseconds and has_far_years:
            raise JobError(
                f"{self.name} has INT96 times with nanoseconds, and others outside the years "
                "1678 to 2261; no Arrow type holds both"
            )
        return "ns" if has_nanoseconds else "us"

    @contextmanager
    def _opened(self, int96_unit: str, **options: Any) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(
                self.path,
                buffer_size=1 << 18,
                pre_buffer=False,
                coerce_int96_timestamp_unit=int96_unit,
                **options,
            ) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise JobError(f"cannot read {self.name} as Parquet: {error}") from None

    def opened(self, **options: Any) -> AbstractContextManager[pq.ParquetFile]:
        return self._opened(self._int96_unit, **options)

    @property
    def available(self) -> pa.Schema:
        """The file's own columns, then those that are kept outside it."""
        outside = {name: cell.type for name, cell in self.folder_cells.items()}
        if self._index:
            outside[self._index[0]] = pa.int64()
        own = set(self.stored.names)
        return pa.schema([*self.stored, *(item for item in outside.items() if item[0] not in own)])

    @cached_property
    def _selected(self) -> pa.Schema:
        """A file that lacks one of the input columns has nulls for it."""
        if not self.reading.input_columns:
            return self.available
        fields = {field.name: field for field in self.available}
        names = dict.fromkeys(self.reading.input_columns)
        return pa.schema(fields.get(name) or pa.field(name, pa.null()) for name in names)

    @property
    def schema(self) -> pa.Schema:
        """Of the batches."""
        typed = {field.name: field for field in self.reading.input_schema or ()}
        return pa.schema(typed.get(field.name, field) for field in self._selected)

    def stored_column(self, name: str) -> Iterator[pa.Array]:
        with self.opened() as file:
            for number in range(file.num_row_groups if name in self.stored.names else 0):
                yield from file.read_row_group(number, [name], False).column(name).chunks

    def align(self, offsets: Sequence[int]) -> list[int]:
        return list(offsets)

    def _completed(self, table: pa.RecordBatch, first: int) -> pa.RecordBatch:
        if table.schema.names == self._selected.names:
            return table
        stored = dict(zip(table.schema.names, table.columns, strict=True))

        def column(name: str) -> pa.Array:
            if name in stored:
                return stored[name]
            if self._index and name == self._index[0]:
                numbers = self._index[1][first : first + len(table)]
                return arrow.from_numpy(np.arange(len(table)) * numbers.step + numbers.start)
            if name in self.folder_cells:
                return arrow.take(self.folder_cells[name], np.zeros(len(table), np.int32))
            return pa.nulls(len(table))

        columns = list(map(column, self._selected.names))
        return pa.RecordBatch.from_arrays(columns, schema=self._selected)

    def tables(self, start: int, end: int) -> Iterator[Batch[pa.RecordBatch]]:
        names = self.reading.input_columns and [
            name for name in self._selected.names if name in self.stored.names
        ]
        with self.opened() as file:
            total, row = self._rows, 0
            first, last = start * total // self.size, end * total // self.size
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                at, row = row, row + group.num_rows
                if row <= first or at >= last:
                    continue
                step = self._batch_rows(file.metadata, number)
                for table in file.iter_batches(step, [number], names, use_threads=False):
                    begin, wanted = max(at, first), table[max(0, first - at) : last - at]
                    if len(wanted):
                        wanted = self._completed(wanted, begin)
                        size = len(wanted) * self.size // total
                        batch = Batch(wanted, partial(self._describe, wanted, begin), size)
                        yield typed_batch(batch, self.reading.input_schema)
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
        cells = [python_values(column.slice(row, 1))[0] for column in table.columns]
        shown = dict(zip(table.schema.names, cells, strict=True))
        return f"on {self.name}, row {first + row + 1}: {brief(shown)}"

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


def as_one_table(sources: Sequence[ParquetSource]) -> None:
    """Give the files their folders' columns, and check the columns that the options name."""
    columns = folder_columns([source.name for source in sources])
    for row, source in enumerate(sources):
        source.folder_cells = {
            name: arrow.take(cells, np.array([row])) for name, cells in columns.items()
        }
    reading = sources[0].reading
    if reading.input_columns or reading.input_schema:
        names = list(dict.fromkeys(name for source in sources for name in source.available.names))
        require_columns("--input-columns", reading.input_columns or (), names, sources[0].name)
        typed = reading.input_schema.names if reading.input_schema else ()
        require_columns("--input-schema", typed, names, sources[0].name)
