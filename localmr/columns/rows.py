"""The classes of rows that come from tables, whose fields are known only at run time."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, ClassVar


def loose_name(name: str) -> str:
    return " ".join(name.split()).casefold()


def distinct_names(cells: Sequence[str]) -> tuple[str, ...]:
    """A header's names. Columns that share one all get their position too: `n#1`, `n#4`."""
    names = [cell.strip() or f"column_{position}" for position, cell in enumerate(cells, 1)]
    while repeated := {name for name, count in Counter(names).items() if count > 1}:
        names = [f"{name}#{at}" if name in repeated else name for at, name in enumerate(names, 1)]
    return tuple(names)


class Row(dict[str, Any]):
    """A CSV row by column name. Lookups forgive letter case and stray spaces."""

    __slots__ = ()

    def _spelling(self, name: object) -> str | None:
        found = _spellings(tuple(self)).get(loose_name(name), ()) if isinstance(name, str) else ()
        if len(found) > 1:  # No KeyError, which `get` and many mappers would take for absence.
            raise LookupError(
                f"several columns are named {name!r}: ask for {' or '.join(map(repr, found))}"
            )
        return found[0] if found else None

    def __missing__(self, name: str) -> Any:
        spelling = self._spelling(name)
        if spelling is None:
            error = KeyError(name)
            error.add_note(f"The columns are {', '.join(map(repr, self))}.")
            raise error
        return self[spelling]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or self._spelling(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


@functools.lru_cache(maxsize=64)
def _spellings(names: tuple[Any, ...]) -> dict[str, list[str]]:
    """The names that each loose one could mean."""
    found: dict[str, list[str]] = {}
    shared: dict[str, list[str]] = {}
    for position, name in enumerate(names, 1):
        if isinstance(name, str):
            found.setdefault(loose_name(name), []).append(name)
            shared.setdefault(loose_name(name.removesuffix(f"#{position}")), []).append(name)
    return found | {name: columns for name, columns in shared.items() if len(columns) > 1}


class Fields(tuple[Any, ...]):
    """Like a NamedTuple, but made from column names in any process, and with any names."""

    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _make_fields, (self._fields, tuple(self))


@functools.cache
def fields_class(names: tuple[str, ...]) -> type[Fields]:
    getters = {
        name: property(itemgetter(position))
        for position, name in enumerate(names)
        if not name.startswith("_")
    }
    return type("Fields", (Fields,), {**getters, "__slots__": (), "_fields": names})


def _make_fields(names: tuple[str, ...], values: tuple[Any, ...]) -> Fields:
    return fields_class(names)(values)
