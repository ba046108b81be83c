"""A job's rows as Parquet files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from localmr.columns.arrow_column import ArrowColumn
from localmr.columns.base import Column
from localmr.columns.casting import MISFITS, cast, first_misfit
from localmr.columns.interchange import from_arrow
from localmr.columns.scalars import PICKLE
from localmr.errors import JobError, brief
from localmr.formats.arrays import Conflict, array_of, column_array, example
from localmr.formats.options import Reading
from localmr.formats.output import OutputFormat
from localmr.formats.parquet.column_types import ColumnType
from localmr.formats.parquet.origin import Origin, Write
from localmr.formats.parquet.source import ParquetSource
from localmr.formats.schemas import require_columns
from localmr.formats.tabular import Tabulator
from localmr.storage.disk import sync

_ROW_GROUP_BYTES = 8 << 20
_WIDE_ROWS_BYTES = 2 << 20
Cells = Column | Sequence[Any]
Arrays = dict[str, pa.Array]


@contextmanager
def _writing(name: str | None = None) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise JobError("cannot write a value that holds itself or is nested so deeply") from None
    except MISFITS as error:
        if isinstance(error, JobError):
            raise
        what = "the rows" if name is None else f"the column {name!r}"
        raise JobError(
            f"cannot write {what} as Parquet, where a column has one type: {error}"
        ) from None


class _Schema:
    """The output's columns, as far as its rows so far tell."""

    def __init__(self, declared: pa.Schema | None, origin: Origin) -> None:
        self._declared = {each.name: each for each in declared or ()}
        self._metadata = None if declared is None else declared.metadata
        self._origin = origin
        self._types: dict[str, ColumnType] = {}

    def type_of(self, name: str, preferred: pa.Field | None = None) -> ColumnType:
        if name not in self._types:
            known = self._origin.fields.get(name)
            if preferred is None or (known is not None and known.type == preferred.type):
                preferred = known
            self._types[name] = ColumnType((name,), preferred, self._origin.categories)
        return self._types[name]

    def see(self, name: str, cells: Cells) -> pa.Array:
        """The cells as an array, which `batch` brings to the column's type."""
        declared = self._declared.get(name)
        guide = declared or self._origin.fields.get(name)
        exact = pa.field(name, cells.array.type) if isinstance(cells, ArrowColumn) else None
        column_type = self.type_of(name, exact)
        build: Callable[..., pa.Array] = column_array if isinstance(cells, Column) else array_of
        with _writing(name):
            if declared is None:
                array = build(cells, guide.type if guide else None)
                column_type.see(array)
                return array
            try:
                return self._as_declared(declared, build, cells)
            except MISFITS:
                values = cells.tolist() if isinstance(cells, Column) else cells
                row = first_misfit(values, partial(self._as_declared, declared, array_of))
                raise ValueError(
                    f"{brief(values[row])} does not fit {declared.type}"
                    f"{'' if declared.nullable else ' not null'}, its type in --output-schema"
                ) from None

    def _as_declared(
        self, kind: pa.Field, build: Callable[..., pa.Array], cells: Cells
    ) -> pa.Array:
        array = build(cells, kind.type, declared=True)
        if array.null_count and not kind.nullable:
            raise ValueError
        return cast(array, kind.type, self._origin.categories, (kind.name,))

    def current(self) -> pa.Schema:
        fields = [self._declared.get(name) or kind.field() for name, kind in self._types.items()]
        return pa.schema(fields, self._metadata)

    def batch(self, arrays: Arrays, schema: pa.Schema) -> pa.RecordBatch:
        count, columns = len(next(iter(arrays.values()))), []
        for name, kind in zip(schema.names, schema.types, strict=True):
            array = arrays[name] if name in arrays else pa.nulls(count)
            convert = partial(cast, kind=kind, categories=self._origin.categories, path=(name,))
            with _writing(name):
                try:
                    columns.append(convert(array))
                except MISFITS:
                    misfit = example(array[first_misfit(array, convert) :])
                    others = [value for value in self._types[name].examples if value != misfit]
                    if others:
                        raise Conflict(misfit, others[-1]) from None
                    raise
        return pa.RecordBatch.from_arrays(columns, schema=schema)


def _row_groups(path: Path, names: list[str] | None = None) -> Iterator[Arrays]:
    with ParquetSource(path, path.name, Reading()).opened() as file:
        for number in range(file.num_row_groups):
            for batch in filter(len, file.read_row_group(number, names, False).to_batches()):
                yield dict(zip(batch.schema.names, batch.columns, strict=True))


@dataclass(frozen=True)
class ParquetOutput(OutputFormat):
    """A later row may widen a column (None, then int, then float); earlier rows are rewritten."""

    columns: Sequence[str] | None
    compression: str | None
    declared: pa.Schema | None = None
    origin: Origin = field(default_factory=Origin)

    def part_name(self, kind: str, number: int) -> str:
        return super().part_name(kind, number) + ".parquet"

    def _blocks(self, rows: Iterator[Column]) -> Iterator[dict[str, Cells]]:
        """One for each block; but a block holds so few wide rows that those are gathered."""
        tabulator, wide_bytes = Tabulator(self.columns), 0
        declared = [] if self.declared is None else self.declared.names
        wide_rows: list[list[Any]] = []

        def named(fields: Sequence[Cells]) -> dict[str, Cells]:
            block = dict(zip(map(str, tabulator.names), fields, strict=True))
            if len(block) < len(fields):
                raise JobError(f"two of the output's columns have one name: {tabulator.names}")
            require_columns("--output-schema", declared, list(block), "the output")
            return block

        def gathered() -> Iterator[dict[str, Cells]]:
            if wide_rows:
                yield named(list(zip(*wide_rows, strict=True)))
                wide_rows.clear()

        for column in filter(len, rows):
            tabulator.begin(column)
            if not tabulator.names:
                width = len(tabulator.cells(column.item(0)))
                numbered = [f"column_{place + 1}" for place in range(width)]
                names_all = len(declared) == width and set(declared) != set(numbered)
                tabulator.name_columns(tuple(declared if names_all else numbered))
            if column.shape is PICKLE and tabulator.is_wide(column):
                wide_rows += map(tabulator.cells, column.tolist())
                wide_bytes += column.nbytes
                if wide_bytes >= _WIDE_ROWS_BYTES:
                    yield from gathered()
                    wide_bytes = 0
            else:
                yield from gathered()
                yield named(tabulator.fields(column))
        yield from gathered()

    def _groups(self, rows: Iterator[Column], types: _Schema) -> Iterator[list[Arrays]]:
        held, size = [], 0
        for block in filter(None, self._blocks(rows)):
            held.append({name: types.see(name, cells) for name, cells in block.items()})
            size += sum(array.nbytes for array in held[-1].values())
            if size >= _ROW_GROUP_BYTES:
                yield held
                held, size = [], 0
        if held:
            yield held

    @contextmanager
    def _writer(self, path: Path, schema: pa.Schema, types: _Schema) -> Iterator[Write]:
        """A writer of `path`, which keeps the rows that are already there."""
        earlier = path.rename(path.with_name(f".{path.name}.narrow")) if path.exists() else None
        with self.origin.writer(path, schema, self.compression) as write:
            if earlier:
                for arrays in _row_groups(earlier):
                    write(pa.Table.from_batches([types.batch(arrays, schema)]))
                earlier.unlink()
            yield write

    def write(self, path: Path, rows: Iterator[Column]) -> None:
        types, written = _Schema(self.declared, self.origin), None
        with ExitStack() as open_file:
            for group in self._groups(rows, types):
                with _writing():
                    if (schema := types.current()) != written:
                        open_file.close()
                        write = open_file.enter_context(self._writer(path, schema, types))
                        written = schema
                    batches = [types.batch(arrays, schema) for arrays in group]
                    write(pa.Table.from_batches(batches))
            if written is None:
                # Other tools cannot read a file with no columns, so the input's stand in.
                declared = self.declared.names if self.declared else ()
                for name in self.columns or declared or self.origin.fields:
                    types.type_of(name)
                open_file.enter_context(self._writer(path, types.current(), types))

    def _common_schema(self, parts: Sequence[Path], types: _Schema) -> pa.Schema:
        """Columns on which the parts disagree are settled again, from all their values."""
        schemas = [ParquetSource(part, part.name, Reading()).stored for part in parts]
        owns = [dict(zip(schema.names, schema, strict=True)) for schema in schemas]
        fields = {name: own[name] for own in owns for name in own}
        disputed = [name for name in fields if any(own.get(name) != fields[name] for own in owns)]
        for part in parts if disputed else ():
            for arrays in _row_groups(part, disputed):
                for name, array in arrays.items():
                    if pa.types.is_decimal(array.type):  # Its values may not use all its digits.
                        with _writing(name):
                            types.type_of(name).see(array)
                    else:
                        types.see(name, from_arrow(array))
        for name in disputed:
            types.type_of(name).has_nulls |= any(name not in own for own in owns)
        fields |= {each.name: each for each in types.current()}
        return pa.schema(fields.values(), types.current().metadata)

    def reconcile(self, parts: Sequence[Path]) -> None:
        """Readers of a folder expect one schema, in empty parts too."""
        filled = [part for part in parts if pq.read_metadata(part).num_rows]
        if len(parts) < 2 or not filled:
            return
        types = _Schema(self.declared, self.origin)
        schema = self._common_schema(filled, types)
        for part in parts:
            if ParquetSource(part, part.name, Reading()).stored != schema:
                with _writing(), self._writer(part, schema, types):
                    pass
                sync(part)
