"""What the input says about its columns, for an output that is to keep their types."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from localmr.columns import nesting
from localmr.columns.casting import MISFITS, cast, family, plain_type
from localmr.columns.nesting import FieldPath
from localmr.errors import UsageError
from localmr.formats.arrays import wider_type
from localmr.formats.parquet.footer import annotate
from localmr.formats.parquet.metadata import still_true
from localmr.formats.parquet.source import ParquetSource

_MAX_UNORDERED_BYTES = 1 << 18
"""Every row group repeats the categories, so a long list is kept only if its order matters."""
_FAMILY_BY_ANNOTATION = {"INTERVAL": "bytes", "INT96": "timestamp", "UTC": "time"}
Write = Callable[[pa.Table], None]


def _without_view(kind: pa.DataType) -> pa.DataType:
    """Arrow's writer fails on string views inside structs. The file is the same without them."""
    return plain_type(kind) if kind in (pa.string_view(), pa.binary_view()) else kind


def leaves(schema: pa.Schema) -> list[tuple[FieldPath, pa.DataType]]:
    return [leaf for column in schema for leaf in nesting.leaf_types(column.type, (column.name,))]


@dataclass(frozen=True)
class Origin:
    fields: dict[str, pa.Field] = field(default_factory=dict)
    categories: dict[FieldPath, pa.Array] = field(default_factory=dict)
    annotations: dict[FieldPath, str] = field(default_factory=dict)
    """The Parquet types that Arrow has no word for."""
    stored: pa.Schema = field(default_factory=lambda: pa.schema([]))
    """That of the first file, with its writer's notes."""

    def _annotations(self, schema: pa.Schema) -> dict[int, str]:
        return {
            position: annotation
            for position, (path, kind) in enumerate(leaves(schema))
            if (annotation := self.annotations.get(path))
            and family(kind) == _FAMILY_BY_ANNOTATION[annotation]
            and (annotation != "INTERVAL" or kind == pa.binary(12))
        }

    @contextmanager
    def writer(
        self, path: Path, schema: pa.Schema, compression: str | None = None
    ) -> Iterator[Write]:
        """Of a file in which other tools find the types that they gave these columns."""
        known = self.fields | {each.name: each for each in self.stored}
        unchanged = [e.name for e in schema if e.name in known and known[e.name].type == e.type]
        notes = still_true(self.stored, unchanged, schema) | (schema.metadata or {})
        annotations = self._annotations(schema)
        times = [at for at, (_, kind) in enumerate(leaves(schema)) if pa.types.is_timestamp(kind)]
        # Arrow writes all timestamps as INT96 or none. Beside others, Spark's become times in UTC.
        as_int96 = bool(times) and all(at in annotations for at in times)
        if as_int96:
            annotations = {at: name for at, name in annotations.items() if at not in times}
        # Intervals have no order, so readers must not find a least and a greatest one.
        intervals = {path[0] for path, name in self.annotations.items() if name == "INTERVAL"}
        schema = schema.with_metadata(notes)
        physical = pa.schema(e.with_type(nesting.retyped(e.type, _without_view)) for e in schema)
        with pq.ParquetWriter(
            path,
            physical,
            store_schema=False,
            compression=compression or "snappy",
            use_deprecated_int96_timestamps=as_int96,
            write_statistics=[n for n in schema.names if n not in intervals] if intervals else True,
        ) as writer:
            arrow_schema = {b"ARROW:schema": base64.b64encode(schema.serialize())}
            writer.add_key_value_metadata(notes | arrow_schema)

            def write(table: pa.Table) -> None:
                batches = [
                    pa.record_batch(list(map(cast, batch.columns, physical.types)), physical)
                    for batch in table.to_batches()
                ]
                writer.write_table(pa.Table.from_batches(batches, physical))

            yield write
        if annotations:
            annotate(path, annotations)


def _common_fields(schemas: Sequence[pa.Schema]) -> dict[str, pa.Field]:
    """Without the columns whose types have nothing in common."""
    fields: dict[str, pa.Field] = {}
    clashes = set()
    for schema in schemas:
        for own in schema:
            known = fields.setdefault(own.name, own)
            try:
                if own != known:
                    wider = known.with_type(wider_type(known.type, own.type))
                    fields[own.name] = wider.with_nullable(known.nullable or own.nullable)
            except MISFITS:
                clashes.add(own.name)
    return {name: own for name, own in fields.items() if name not in clashes}


def _categories(sources: Sequence[ParquetSource], schema: pa.Schema) -> dict[FieldPath, pa.Array]:
    wanted = {path: kind for path, kind in leaves(schema) if pa.types.is_dictionary(kind)}
    found: dict[FieldPath, pa.Array] = {}
    orders: dict[FieldPath, list[list[Any]]] = {}
    for source in sources:
        for name in {path[0] for path in wanted}:
            for array in source.stored_column(name):
                for path, leaf in nesting.leaf_arrays(array, (name,)):
                    if path in wanted and isinstance(leaf, pa.DictionaryArray):
                        values = leaf.dictionary.cast(wanted[path].value_type)
                        known = found.get(path, values)
                        found[path] = pa.concat_arrays([known, values]).unique()
                        if leaf.type.ordered and not known.equals(values):
                            orders.setdefault(path, [known.to_pylist()]).append(values.to_pylist())
                        if found[path].nbytes > _MAX_UNORDERED_BYTES and not leaf.type.ordered:
                            del wanted[path], found[path]
                if all(path[0] != name for path in wanted):
                    break
    for path, lists in orders.items():
        found[path] = pa.array(_common_order(path[0], lists), found[path].type)
    return found


def _common_order(name: str, orders: list[list[Any]]) -> list[Any]:
    """One order of ordered categories that agrees with each file's."""
    sorter: TopologicalSorter[Any] = TopologicalSorter()
    for order in orders:
        for position, category in enumerate(order):
            sorter.add(category, *order[max(0, position - 1) : position])
    try:
        return list(sorter.static_order())
    except CycleError as error:
        raise UsageError(
            f"the files order the categories of {name!r} in different ways: {error.args[1]}. "
            "Read it as text with --input-schema."
        ) from None


def origin_of(sources: Sequence[ParquetSource]) -> Origin:
    if not sources:
        return Origin()
    fields = _common_fields([source.schema for source in sources])
    categories = _categories(sources, pa.schema(fields.values()))
    for path, kind in leaves(pa.schema(fields.values())):
        # Each file may have categories of its own, and together more than its codes can count.
        if pa.types.is_dictionary(kind) and kind.bit_width < 32 and len(path) == 1:
            room = 2 ** (kind.bit_width - pa.types.is_signed_integer(kind.index_type))
            if len(categories[path]) > room if path in categories else len(sources) > 1:
                wider = pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
                fields[path[0]] = fields[path[0]].with_type(wider)
    annotations = {path: name for source in sources for path, name in source.annotations.items()}
    return Origin(fields, categories, annotations, sources[0].stored)
