"""How a job is run, as opposed to what it computes. The command line is built from this table."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from localmr.errors import UsageError, brief
from localmr.plan.faults import Fault, parse_faults

T = TypeVar("T")
MAX_TASKS = 100_000
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?\s*", re.IGNORECASE)


def size(value: Any) -> int:
    """a size such as 512M or 2G"""
    match = _SIZE.fullmatch(str(value))
    if not match:
        raise ValueError
    scale = 1024 ** (" kmgt".index((match[2] or " ").lower()))
    if float(match[1]) * scale < 1:
        raise ValueError
    return int(float(match[1]) * scale)


def memory_size(value: Any) -> int:
    """a size of 1K or more, with its unit, such as 512M or 2G"""
    if size(value) < 1024:
        raise ValueError
    return size(value)


def whole_number(lowest: int, highest: int = MAX_TASKS) -> Callable[[Any], int]:
    def convert(value: Any) -> int:
        if not lowest <= int(str(value)) <= highest:
            raise ValueError
        return int(value)

    convert.__doc__ = f"a whole number from {lowest} to {highest:,}"
    return convert


def seconds(value: Any) -> float:
    """a number of seconds"""
    value = str(value).removesuffix("s")
    if not float(value) >= 0:
        raise ValueError
    return float(value)


def one_of(*choices: str) -> Callable[[Any], str]:
    def convert(value: Any) -> str:
        return choices[choices.index(str(value).lower())]

    convert.__doc__ = f"one of {', '.join(choices)}"
    return convert


def switch(value: Any) -> bool:
    """True or False"""
    return (False, True)[(False, True).index(value)]


def names(value: Any) -> tuple[str, ...]:
    """a list of names"""
    listed = [name.strip() for name in value.split(",")] if isinstance(value, str) else list(value)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise ValueError
    return tuple(listed)


def folder(value: Any) -> Path:
    """a path"""
    return Path(value)


def option(default: T, convert: Callable[[Any], Any], placeholder: str, about: str) -> T:
    metadata = {"convert": convert, "placeholder": placeholder, "about": about}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)  # type: ignore[return-value]
    return dataclasses.field(default=default, metadata=metadata)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Options:
    maps: int | None = option(
        None, whole_number(1), "N", "map tasks (default: by the input's size)"
    )
    reduces: int | None = option(
        None, whole_number(0), "N", "reduce tasks and part files; 0 for map-only (default: 1)"
    )
    workers: int | None = option(
        None, whole_number(1, 4096), "N", "tasks that run at once (default: the usable cores)"
    )
    memory: int | None = option(
        None,
        memory_size,
        "SIZE",
        "the whole job's budget for records, such as 512M "
        "(default: 256M a worker, at most half of the machine's); on Spark, each task's",
    )
    tmp_dir: Path | None = option(None, folder, "DIR", "where spills go (default: $TMPDIR)")
    overwrite: bool = option(False, switch, "", "replace an earlier output once the job succeeds")
    engine: str = option(
        "processes",
        one_of("processes", "inline", "spark"),
        "NAME",
        "processes (default); inline, in one process, for debuggers; or spark",
    )
    master: str | None = option(
        None, str, "URL", "for --engine spark (default: the running session's, or local[*])"
    )
    nodes: int = option(
        1, whole_number(1, 256), "N", "simulated nodes, each with its own spills and shuffle server"
    )
    max_attempts: int = option(4, whole_number(1), "N", "tries for each task (default: 4)")
    task_timeout: float | None = option(
        None,
        seconds,
        "SECONDS",
        "retry an attempt that makes no progress for this long; 0 for never "
        "(default: only one that is also idle, after 600, or 3 with a hang fault)",
    )
    seed: int | None = option(
        None, whole_number(0, 2**128 - 1), "N", "for task().random (default: another in each run)"
    )
    speculate: bool = option(False, switch, "", "race a second attempt against each straggler")
    fault: tuple[Fault, ...] = option(
        (), parse_faults, "FAULT", f"inflict a fault: {parse_faults.__doc__}"
    )
    keep_spills: bool = option(False, switch, "", "keep the maps' spills, for `localmr inspect`")
    spill_buffer: int | None = option(
        None, size, "SIZE", "what a map task holds before it spills (default: within --memory)"
    )
    compress_spills: bool = option(False, switch, "", "trade CPU time for temporary space")
    fan_in: int = option(
        256,
        whole_number(2),
        "N",
        "the most runs in one merge (default: 256, or as --memory allows)",
    )

    @property
    def timeout(self) -> float:
        if self.task_timeout is not None:
            return self.task_timeout
        return 3 if any(fault.action == "hang" for fault in self.fault) else 600


def converted(name: str, value: Any, convert: Callable[[Any], T]) -> T:
    try:
        return convert(value)
    except (ValueError, TypeError) as error:
        if isinstance(error, UsageError):
            raise
        raise UsageError(f"{flag_of(name)} must be {convert.__doc__}, not {brief(value)}") from None


def refuse_unknown(given: Mapping[str, Any], *tables: Any) -> None:
    known = [field.name for table in tables for field in dataclasses.fields(table)]
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}"
            raise UsageError(f"there is no option {name!r}; {hint}")


def updated(base: T, given: Mapping[str, Any]) -> T:
    """`base`, with those of its fields that are given and not None."""
    table: Any = base
    changes = {
        field.name: converted(field.name, given[field.name], field.metadata["convert"])
        for field in dataclasses.fields(table)
        if given.get(field.name) is not None
    }
    return dataclasses.replace(table, **changes)  # type: ignore[no-any-return]
