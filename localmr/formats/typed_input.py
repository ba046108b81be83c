"""`input_schema`: gives the columns of any table the types that the user asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns.casting import MISFITS, cast, family, first_misfit
from localmr.columns.interchange import from_arrow
from localmr.columns.rows import loose_name
from localmr.errors import JobError, brief
from localmr.formats.arrays import array_of, example
from localmr.formats.schemas import require_columns
from localmr.formats.splits import Batch, Source


def _parsed(cells: pa.Array | list[Any], kind: pa.DataType) -> pa.Array:
    """An empty cell is null, and spaces around a number or a date mean nothing."""
    if isinstance(cells, list):
        cells = array_of([None if cell == "" else cell for cell in cells], kind, declared=True)
    if family(cells.type) == "text":
        if family(kind) not in ("text", "bytes"):
            cells = pc.ascii_trim_whitespace(cells)
        filled = pc.binary_length(cells).cast(pa.bool_())
        cells = pc.if_else(filled, cells, pa.nulls(len(cells), cells.type))
    return cast(cells, kind)


def _typed_cells(
    cells: Any, field: pa.Field, describe: Callable[[int], str], convert: Callable[..., pa.Array]
) -> pa.Array:
    def attempt(some: Any) -> pa.Array:
        array = convert(some, field.type)
        if array.null_count and not field.nullable:
            raise ValueError
        return array

    try:
        return attempt(cells)
    except MISFITS:
        row = first_misfit(cells, attempt)
    cell = cells[row] if isinstance(cells, list) else example(cells.slice(row, 1))
    raise JobError(
        f"{brief(cell)} in column {field.name!r} does not fit {field.type}, "
        f"its type in --input-schema, {describe(row)}"
    )


def typed_batch(
    batch: Batch[pa.RecordBatch], schema: pa.Schema | None, convert: Callable[..., pa.Array] = cast
) -> Batch[pa.RecordBatch]:
    table = batch.records
    for field in schema or ():
        for position in table.schema.get_all_field_indices(field.name):
            array = _typed_cells(table.column(position), field, batch.describe, convert)
            table = table.set_column(position, field, array)
    return replace(batch, records=table)


class TypedSource(Source):
    """Another source, whose cells are text or JSON values. Only CSV has `fixed_columns`."""

    def __init__(self, source: Source, schema: pa.Schema, *, fixed_columns: bool) -> None:
        self.name, self.size = source.name, source.size
        self._source, self._schema, self._fixed_columns = source, schema, fixed_columns

    @property
    def innermost(self) -> Source:
        return self._source

    def align(self, offsets: Sequence[int]) -> list[int]:
        return self._source.align(offsets)

    def check_unchanged(self) -> None:
        self._source.check_unchanged()

    def _as_spelled(self, names: Sequence[str]) -> pa.Schema:
        """Like a CSV row, this forgives letter case and stray spaces."""
        spellings = {loose_name(name): name for name in reversed(names)}
        schema = pa.schema(
            field
            if field.name in names
            else field.with_name(spellings.get(loose_name(field.name), field.name))
            for field in self._schema
        )
        require_columns("--input-schema", schema.names, names, self.name)
        return schema

    def _columns(self, batch: Batch[list[Any]]) -> Iterator[tuple[pa.Field, pa.Array]]:
        rows = batch.records
        for position, row in enumerate(rows):
            if not isinstance(row, dict):
                raise JobError(f"--input-schema needs JSON objects, {batch.describe(position)}")
        for field in self._as_spelled(list(rows[0])) if self._fixed_columns else self._schema:
            cells = [row.get(field.name) for row in rows]
            yield field, _typed_cells(cells, field, batch.describe, _parsed)

    def records(self, start: int, end: int) -> Iterator[Batch[list[Any]]]:
        for batch in self._source.records(start, end):
            for field, array in self._columns(batch) if batch.records else ():
                name = field.name
                for row, value in zip(batch.records, from_arrow(array).tolist(), strict=True):
                    row[name] = value
            yield Batch(batch.records, batch.describe, batch.size)

    def tables(self, start: int, end: int) -> Iterator[Batch[pa.RecordBatch]]:
        for cells in self._source.tables(start, end):
            yield typed_batch(cells, self._as_spelled(cells.records.schema.names), _parsed)
