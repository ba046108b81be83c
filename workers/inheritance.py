"""State that every task inherits from the driver, and that goes wrong if each has a mere copy."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import NamedTuple

from localmr.plan import context
from localmr.plan.messages import MAP, Attempt, Task
from localmr.workers.generators import Generators, generator_types
from localmr.workers.open_files import file_types, open_files
from localmr.workers.private_writers import PrivateWriters, writer_types
from localmr.workers.reach import reach
from localmr.workers.stage import Stage

_RANDOM_CURE = "so they drew the same numbers. Use localmr.task().random, which is each task's own."
_READING_CURE = (
    "so they read the same data. Read it before the job starts, or make it one of the inputs."
)


class Used(NamedTuple):
    """What an attempt did with its inheritance."""

    generators: set[tuple[int, int]]
    exclusive: dict[object, str]
    """What no other task may have used, each with the complaint if one has."""


class Inheritance:
    """Made once for each stage, in the process that holds the job and forks its workers."""

    def __init__(self, stage: Stage, aside: Path | None) -> None:
        """Tasks' writes wait in `aside`. Without it, files are left alone."""
        program, files = stage.program, file_types()
        sources = {id(p.source): p.source for split in stage.splits for p in split}.values()
        functions = *getattr(program, "mappers", {}).values(), getattr(program, "reducer", None)
        roots = *functions, program, stage.ordering, list(sources)
        reached = reach(roots, (*generator_types(), *files, *writer_types()))
        self.packages = reached.packages
        """The installed packages that the job is seen to use."""
        self._writers = PrivateWriters((*reached.named, *reached.contained) if aside else ())
        self._generators, self._aside = Generators(reached), aside
        everything = (*reached.named, *reached.contained) if aside else ()
        self._files = open_files(one for one in everything if issubclass(type(one), files))
        self._winners: dict[Task, Attempt] = {}
        self._drawn: set[tuple[int, int]] = set()
        self._users: dict[object, Task] = {}
        self.flush()

    def flush(self) -> None:
        """Before each fork, or the worker would write the driver's buffers again."""
        for file in self._files:
            file.flush()

    def enter(self, attempt: Attempt) -> None:
        """In a worker. The very first task draws what a plain loop would."""
        stage = context.stage_seed.get().stage
        is_first = (stage, attempt.task) == (0, Task(MAP, 0))
        self._generators.enter(None if is_first else f"{stage} {attempt.task}")
        self._writers.enter()
        if self._aside:
            for file in self._files:
                file.detach(self._aside / attempt.folder_name)

    def leave(self) -> Used:
        """In a worker whose task has succeeded."""
        for stream in (sys.__stdout__, sys.__stderr__):
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()  # type: ignore[union-attr]
        self._writers.refuse_if_written()
        used = Used(set(), {})
        for position, state, about in self._generators.used():
            used.generators.add((position, state))
            if about:
                used.exclusive[position, state] = f"used {about}, {_RANDOM_CURE}"
        for file in self._files:
            if file.finish():
                complaint = f"read on in {file.name}, which the driver opened, {_READING_CURE}"
                used.exclusive[file.key] = complaint
        return used

    def note(self, attempt: Attempt, used: Used) -> str | None:
        """In the driver. Returns why the job cannot be right, if it cannot."""
        self._winners[attempt.task] = attempt
        self._drawn |= used.generators
        for thing, complaint in used.exclusive.items():
            if (first := self._users.setdefault(thing, attempt.task)) != attempt.task:
                return f"{first} and {attempt.task} both {complaint}"
        return None

    def settle(self, forked: bool) -> None:
        """In the driver, once the stage has succeeded."""
        self._generators.move_on(self._drawn, same_positions=forked)
        if self._aside and self._aside.exists():
            for _, attempt in sorted(self._winners.items()):
                for file in self._files:
                    file.add(self._aside / attempt.folder_name)
