"""Rows as the named columns of a table, for the output formats that have them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from localmr.columns.base import Column
from localmr.columns.builders import column_of
from localmr.columns.column import Mixed, Records, nones
from localmr.columns.layouts import MAX_FIELDS, field_names
from localmr.columns.scalars import PICKLE
from localmr.errors import JobError, brief
from localmr.formats.text_rows import flatten
from localmr.formats.whole_values import as_row


def _own_names(row: Any) -> tuple[Any, ...]:
    return tuple(row) if isinstance(row, Mapping) else field_names(type(row))


def _may_hold_tuples(column: Column) -> bool:
    if isinstance(column, Mixed):
        return any(map(_may_hold_tuples, column.alternatives))
    return column.shape is PICKLE or (
        isinstance(column, Records) and issubclass(column.shape.cls, tuple)
    )


def _flat_fields(column: Column) -> list[Column] | None:
    if isinstance(column, Records) and issubclass(column.shape.cls, tuple):
        parts = list(map(_flat_fields, column.fields))
        return None if None in parts else [field for part in parts for field in part or ()]
    return None if _may_hold_tuples(column) else [column]


class Tabulator:
    """The names are `columns`, or else the first row's own. Plain tuples are flattened."""

    def __init__(self, columns: Sequence[str] | None) -> None:
        self.names: tuple[Any, ...] = tuple(columns or ())
        self._renames = bool(columns)
        self._begun = False
        self._name_set = frozenset(self.names)

    def begin(self, column: Column) -> None:
        if not self._begun and not self.names:
            self.name_columns(_own_names(as_row(column.item(0))))
        self._begun = True

    def name_columns(self, names: tuple[Any, ...]) -> None:
        self.names, self._name_set = names, frozenset(names)

    def is_wide(self, column: Column) -> bool:
        """Are there so few rows for so many names that going row by row is quicker?"""
        return len(self.names) > max(MAX_FIELDS, len(column))

    def cells(self, row: Any) -> list[Any]:
        row = as_row(row)
        own = _own_names(row)
        if isinstance(row, Mapping):
            named = dict(row)
        elif own:
            values = row if isinstance(row, tuple) else [getattr(row, name) for name in own]
            named = dict(zip(own, values, strict=True))
        else:
            return self._checked(row, row if isinstance(row, list) else list(flatten(row)))
        if extra := [name for name in named if name not in self._name_set]:
            if self._renames and not isinstance(row, Mapping):
                return self._checked(row, list(named.values()))
            raise JobError(
                f"the row {brief(row)} has a field {extra[0]!r} that is not among the output's "
                f"columns {list(self.names)}; name them all with columns= (--columns)"
            )
        return [named.get(name) for name in self.names]

    def _checked(self, row: Any, cells: list[Any]) -> list[Any]:
        if self.names and len(cells) != len(self.names):
            raise JobError(
                f"the row {brief(row)} has {len(cells)} fields, "
                f"but the output's columns are {list(self.names)}"
            )
        return cells

    def typed_fields(self, column: Column) -> list[Column] | None:
        """`cells` of every row as columns, if that takes no Python."""
        if isinstance(column, Records) and column.shape.names:
            named = dict(zip(column.shape.names, column.fields, strict=True))
            if not named.keys() <= self._name_set:
                return None
            return [named.get(name, nones(len(column))) for name in self.names]
        fields = None if isinstance(column, Mixed) else _flat_fields(column)
        return fields if fields and len(self.names) in (0, len(fields)) else None

    def fields(self, column: Column) -> list[Column]:
        """There must be names."""
        typed = self.typed_fields(column)
        return typed or list(map(column_of, zip(*map(self.cells, column.tolist()), strict=True)))
