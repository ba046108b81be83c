"""The batch interface: a mapper with no Python for each record."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from localmr.columns.arrow_column import ArrowColumn
from localmr.columns.base import Column
from localmr.columns.column import nones, tuples
from localmr.columns.interchange import from_arrow, named_fields
from localmr.errors import RecordError, UsageError, blaming, brief
from localmr.formats.splits import Batch, Piece, read_pieces
from localmr.plan.meter import Meter
from localmr.plan.ordering import require_function


def _one_or_tuple(
    batch: pa.RecordBatch, names: Sequence[str], hold: Callable[[pa.Array], Column]
) -> Column:
    fields = [hold(batch.column(name)) for name in names]
    if len(fields) > 1:
        return named_fields(names, fields)
    return fields[0] if fields else nones(len(batch))


def _where(batch: Batch[Any]) -> str:
    return f"in the batch of {len(batch.records):,} records that begins {batch.describe(0)}"


class BatchMapper:
    """A mapper from one Arrow record batch to another, or to a table, or to None.

    The `key` columns make the key and the others the value: one column as it is, several as a
    tuple whose fields also go by name.
    """

    def __init__(
        self, function: Callable[[pa.RecordBatch], Any], key: str | Sequence[str] = ()
    ) -> None:
        require_function("a BatchMapper's function", function, "batch")
        self.function = function
        self._hold: Callable[[pa.Array], Column] = from_arrow
        self.key = [key] if isinstance(key, str) else list(key)
        if not all(isinstance(name, str) for name in self.key):
            raise UsageError(f"a BatchMapper's key is a list of column names, not {brief(key)}")

    def staying_in_arrow(self) -> BatchMapper:
        """The same mapper, with its values left as the arrays that it returned."""
        twin = copy.copy(self)
        twin._hold = ArrowColumn
        return twin

    def _columns(self, result: Any, pairs: bool) -> Iterator[Column]:
        if result is None:
            return
        if not isinstance(result, dict) and not hasattr(result, "__arrow_c_stream__"):
            raise RecordError(f"returned {brief(result)}; it must return an Arrow record batch")
        for batch in (
            [result] if isinstance(result, pa.RecordBatch) else pa.table(result).to_batches()
        ):
            names = batch.schema.names
            if len(set(names)) < len(names) or not set(self.key) <= set(names):
                raise RecordError(
                    f"returned the columns {names}; they must be distinct and include {self.key}"
                )
            if pairs:
                values = [name for name in names if name not in self.key]
                keys = _one_or_tuple(batch, self.key, from_arrow)
                yield tuples(keys, _one_or_tuple(batch, values, self._hold))
            elif names:
                yield named_fields(names, list(map(self._hold, batch.columns)))

    def map_pieces(self, pieces: Sequence[Piece], meter: Meter, pairs: bool) -> Iterator[Column]:
        if pairs and not self.key:
            raise UsageError("a BatchMapper needs key=[column, ...] unless the job is map-only")
        for batch in read_pieces(pieces, meter, Piece.tables):
            if len(batch.records):
                with blaming("batch mapper", partial(_where, batch)):
                    yield from filter(len, self._columns(self.function(batch.records), pairs))
