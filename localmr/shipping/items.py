"""Puts an input that is in the driver's memory into a file, where each map reads only its part."""

from __future__ import annotations

import pickle
import sys
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from types import FunctionType
from typing import Any, BinaryIO

import pyarrow as pa

from localmr.shipping.pickler import scripts

_CHUNK_ITEMS = 8192


class _ItemPickler(pickle.Pickler):
    """Classes and functions that no import leads to travel with the job, and are only numbered."""

    def __init__(self, file: BinaryIO, definitions: dict[Any, int]) -> None:
        super().__init__(file, 5)
        self._definitions, self._scripts = definitions, scripts()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and value.__module__ != "builtins":
            module = sys.modules.get(value.__module__)
            if (
                value.__module__ in self._scripts
                or getattr(module, value.__name__, None) is not value
            ):
                return _definition, (self._definitions.setdefault(value, len(self._definitions)),)
        return NotImplemented


def _definition(number: int) -> Any:
    raise AssertionError("only a name in pickles, which _ItemUnpickler resolves")


class _ItemUnpickler(pickle.Unpickler):
    definitions: Sequence[Any]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _definition.__name__):
            return self.definitions.__getitem__
        return super().find_class(module, name)


class StoredItems:
    """Stands in for a list, as far as indexes and plain slices go."""

    def __init__(self, items: Sequence[Any], cuts: Iterable[int], path: Path) -> None:
        """`cuts` are where the maps begin."""
        self._path, self._offsets = path, []
        self._starts = sorted({*cuts, *range(0, len(items), _CHUNK_ITEMS), len(items)})
        definitions: dict[Any, int] = {}
        with open(path, "wb") as file:
            for start, end in pairwise(self._starts):
                self._offsets.append(file.tell())
                _ItemPickler(file, definitions).dump(items[start:end])
        self._definitions = list(definitions)
        self._latest: tuple[int, Sequence[Any]] = -1, ()

    def __len__(self) -> int:
        return self._starts[-1]

    def _chunk(self, number: int) -> Sequence[Any]:
        if self._latest[0] != number:
            with open(self._path, "rb") as file:
                file.seek(self._offsets[number])
                unpickler = _ItemUnpickler(file)
                unpickler.definitions = self._definitions
                self._latest = number, unpickler.load()
        return self._latest[1]

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self[index : index + 1][0]
        start, end, _ = index.indices(len(self))
        items: list[Any] = []
        while (at := start + len(items)) < end:
            number = bisect_right(self._starts, at) - 1
            first = self._starts[number]
            items += self._chunk(number)[at - first : end - first]
        return items


def _mapped_table(path: str) -> pa.Table:
    return pa.ipc.open_stream(pa.memory_map(path)).read_all()


class StoredTable:
    """Unpickles as the table, mapped into memory."""

    def __init__(self, table: pa.Table, path: Path) -> None:
        self._path = str(path)
        with pa.OSFile(self._path, "wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)

    def __reduce__(self) -> Any:
        return _mapped_table, (self._path,)
