"""The driver's random generators, of which every task gets a copy in the same state.

One that the job holds by a name is given a stream of its own in each task. One of many, in a
container or in the input, may well be meant for a single task and is left as it is.
"""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import xxhash

from localmr.workers.reach import Reached


def generator_types() -> tuple[type, ...]:
    """NumPy's Generator and RandomState both keep their state in a BitGenerator."""
    numpy_random = sys.modules.get("numpy.random")
    return (random.Random, numpy_random.BitGenerator) if numpy_random else (random.Random,)


def _repeats(candidate: Any) -> bool:
    """The modules' own generators are seeded afresh in every worker."""
    if issubclass(type(candidate), random.Random):
        return candidate is not vars(random)["_inst"] and not isinstance(
            candidate, random.SystemRandom
        )
    is_numpys = issubclass(type(candidate), generator_types())
    return is_numpys and candidate is not sys.modules["numpy.random"].get_bit_generator()


def _fingerprint(generator: Any) -> int:
    if isinstance(generator, random.Random):
        return hash(random.Random.getstate(generator)[1])
    return xxhash.xxh64_intdigest(pickle.dumps(generator.state))


def _branch(generator: Any, label: str) -> None:
    """Move to a stream that depends only on the present state and the label."""
    seed = xxhash.xxh128_intdigest(f"{_fingerprint(generator)} {label}".encode())
    if isinstance(generator, random.Random):
        random.Random.seed(generator, seed)
    else:
        generator.state = type(generator)(seed).state


class Generators:
    def __init__(self, reached: Reached) -> None:
        self._all = list(filter(_repeats, (*reached.named, *reached.contained)))
        self._named = set(map(id, reached.named))
        self._inherited = list(map(_fingerprint, self._all))
        self._at_start: list[int] = []
        self._seeded: set[int] = set()

    def enter(self, label: str | None) -> None:
        """In a worker. With a label, those that have a name move to streams of their own."""
        for generator in self._all:
            if label and id(generator) in self._named:
                _branch(generator, label)
            elif type(generator) is random.Random:
                vars(generator)["seed"] = partial(self._seed, generator)
        self._at_start = list(map(_fingerprint, self._all))

    def _seed(self, generator: random.Random, *arguments: Any, **keywords: Any) -> None:
        """A task that seeds a generator itself does not depend on the driver's state."""
        self._seeded.add(id(generator))
        random.Random.seed(generator, *arguments, **keywords)

    def used(self) -> Iterator[tuple[int, int, str | None]]:
        """For each that has moved: its position, its inherited state's fingerprint, and its
        description if no other task may use it too."""
        for position, generator in enumerate(self._all):
            if _fingerprint(generator) != self._at_start[position]:
                about = f"a random generator ({type(generator).__name__}) that the driver made"
                yield (
                    position,
                    self._inherited[position],
                    None if id(generator) in self._named | self._seeded else about,
                )

    def move_on(self, used: set[tuple[int, int]], same_positions: bool) -> None:
        """In the driver, or else the next stage or run would draw the same numbers again."""
        states = {state for _, state in used}
        for position, state in enumerate(self._inherited):
            if (position, state) in used if same_positions else state in states:
                _branch(self._all[position], "driver")
