"""Parquet as a table. Its rows stay in Arrow, so the output has their exact types."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localmr.columns import arrow, nesting
from localmr.columns.arrow_column import ArrowColumn
from localmr.columns.base import Column
from localmr.columns.casting import MISFITS, cast, family, plain_type
from localmr.columns.column import Numbers
from localmr.columns.interchange import from_arrow
from localmr.columns.scalars import BOOL, TEXT
from localmr.errors import JobError, UsageError
from localmr.formats.encodings import Encoding
from localmr.formats.objects import RowFiles, read_rows
from localmr.formats.parquet.origin import origin_of
from localmr.formats.parquet.source import ParquetSource, as_one_table
from localmr.formats.splits import Batch, Piece
from localmr.sort.keys import Request, position_of
from localmr.sort.output import SortedOutput
from localmr.sort.table import Rows, Table

_ROW_GROUP_BYTES = 32 << 20
_types = pa.types


def _words(cells: pa.Array, dtype: str) -> arrow.Vector:
    """A row of numbers for each fixed-width cell."""
    width = cells.type.byte_width // np.dtype(dtype).itemsize
    words = np.frombuffer(cells.buffers()[1], dtype, (cells.offset + len(cells)) * width)
    return words.reshape(-1, width)[cells.offset :]


def _comparable(cells: pa.Array) -> pa.Array:
    """Values in the same order that need no Python. There are no nulls among them."""
    kind = cells.type
    if _types.is_decimal(kind) and kind.precision > 18:
        digits = _words(cells, "u1")[:, ::-1].copy()
        digits[:, 0] ^= 0x80
        return arrow.binary_array(np.arange(len(cells) + 1) * kind.byte_width, digits.ravel())
    if _types.is_decimal(kind) or _types.is_temporal(kind):
        return arrow.from_numpy(_words(cells, "i4" if kind.byte_width == 4 else "i8")[:, 0])
    if kind == pa.uint64():
        return arrow.from_numpy(_words(cells, "i8")[:, 0] ^ np.int64(-(2**63)))
    return cells.cast(pa.float64()) if _types.is_floating(kind) else cells


def _interval_lengths(cells: pa.Array) -> pa.Array:
    """In milliseconds, with a month as 30 days, as in SQL."""
    months, days, milliseconds = _words(cells.drop_null(), "u4").astype(np.int64).T
    lengths = arrow.from_numpy((months * 30 + days) * 86_400_000 + milliseconds)
    return nesting.spread(lengths, nesting.missing(cells))


@dataclass(frozen=True)
class _TypedKey:
    request: Request
    kind = "typed"

    def columns(self, cells: pa.Array) -> list[Column]:
        if _types.is_floating(cells.type):
            cells = cells.cast(pa.float64())
        missing = arrow.to_numpy(pc.is_null(cells, nan_is_null=True), np.bool_)
        if missing.all():
            return [Numbers(BOOL, missing), from_arrow(pa.nulls(len(cells)))]
        present = cells.filter(arrow.from_numpy(~missing)) if missing.any() else cells
        return [Numbers(BOOL, missing), from_arrow(nesting.spread(_comparable(present), missing))]


def _describe(batch: Batch[Any], row: int) -> str:
    return batch.describe(row).removeprefix("on ").partition(": ")[0]


class ParquetTable(Table):
    def __init__(self, sources: Sequence[ParquetSource], requests: Sequence[Request]) -> None:
        self.sources, self.requests = sources, requests
        as_one_table(sources)
        self._origin, self._schema = origin_of(sources), sources[0].schema
        names = self._schema.names
        for source in sources[1:]:
            if source.schema.names != names:
                raise UsageError(f"{sources[0].name} and {source.name} have different columns")
            for own, first in zip(source.schema, self._schema, strict=True):
                if own.name not in self._origin.fields and own.type != first.type:
                    raise UsageError(
                        f"the column {own.name!r} is {first.type} in {sources[0].name} and "
                        f"{own.type} in {source.name}; give it one type with --input-schema"
                    )
        self._schema = pa.schema(
            self._origin.fields[field.name] if names.count(field.name) == 1 else field
            for field in self._schema
        )
        self._carried = [plain_type(kind) for kind in self._schema.types]
        self._positions = [
            position_of(request.column, names, sources[0].name) for request in requests
        ]

    def _field(self, number: int) -> pa.Field:
        return self._schema.field(self._positions[number])

    def _levels(self, number: int) -> pa.Array | None:
        """The order of an ordered category."""
        field = self._field(number)
        if self.requests[number].kind is None and getattr(field.type, "ordered", False):
            return self._origin.categories.get((field.name,))
        return None

    def _is_parsed(self, number: int) -> bool:
        is_text = family(self._field(number).type) == "text" and self._levels(number) is None
        return is_text or self.requests[number].kind == "text"

    def key(self, number: int, decimal: str | None, date_order: str | None) -> Any:
        if self._is_parsed(number):
            return super().key(number, decimal, date_order)
        return _TypedKey(self.requests[number])

    def _cells(self, number: int, values: pa.Array) -> pa.Array:
        field = self._field(number)
        if self._is_parsed(number):
            if family(field.type) == "uuid":
                texts = from_arrow(cast(values, field.type)).tolist()
                return TEXT.encode([str(text or "") for text in texts])
            try:
                return values.cast(pa.large_string()).view(arrow.BINARY)
            except MISFITS:
                raise UsageError(f"the column {field.name!r} is {field.type}, not text") from None
        if (levels := self._levels(number)) is not None:
            return pc.index_in(values, levels.cast(values.type))
        if self._origin.annotations.get((field.name,)) == "INTERVAL":
            return _interval_lengths(values)
        return values

    def read(self, piece: Piece, step: int) -> Iterator[Batch[Rows]]:
        for batch in piece.tables():
            try:
                arrays = list(map(cast, batch.records.columns, self._carried))
            except MISFITS as error:
                name = piece.source.name
                raise JobError(f"{name} does not fit the other files' types: {error}") from None
            cells = [self._cells(number, arrays[at]) for number, at in enumerate(self._positions)]
            rows = ArrowColumn(pa.StructArray.from_arrays(arrays, self._schema.names))
            yield Batch(Rows(rows, cells), partial(_describe, batch), batch.size)

    def _table(self, blocks: list[pa.Array]) -> pa.Table:
        def restored(position: int, field: pa.Field) -> pa.Array:
            values = pa.concat_arrays([block.field(position) for block in blocks])
            return cast(values, field.type, self._origin.categories, (field.name,))

        arrays = [restored(position, field) for position, field in enumerate(self._schema)]
        return pa.Table.from_arrays(arrays, schema=self._schema)

    def output(self, target: Path | None, encoding: Encoding, draft: Path | None) -> SortedOutput:
        return SortedOutput(RowFiles(), self._write)

    def _write(self, path: Path, parts: Sequence[Path]) -> None:
        with self._origin.writer(path, self._schema) as write:
            held, size = [], 0
            for rows in read_rows(parts):
                assert isinstance(rows, ArrowColumn)
                held.append(rows.array)
                if (size := size + rows.nbytes) > _ROW_GROUP_BYTES:
                    write(self._table(held))
                    held, size = [], 0
            if held:
                write(self._table(held))
