"""The driver's random generators, of which every task gets a copy in the same state.

One that the job holds by a name is given a stream of its own in each task. One of many, in a
container or in the input, may well be meant for a single task and is left as it is.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import pickle
import random
import sys
from collections.abc import Iterable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import xxhash

_CONTAINERS = (list, tuple, set, frozenset, dict)
_LARGE = 64


def _with_subclasses(cls: type) -> set[type]:
    return {cls}.union(*map(_with_subclasses, type.__subclasses__(cls)))


def generator_types() -> set[type]:
    """NumPy's Generator and RandomState both keep their state in a BitGenerator."""
    types = _with_subclasses(random.Random) - _with_subclasses(random.SystemRandom)
    if numpy_random := sys.modules.get("numpy.random"):
        types |= _with_subclasses(numpy_random.BitGenerator)
    return types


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


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if type(constant) is CodeType)
    return set(code.co_names).union(*inner)


def _held_by_function(function: FunctionType) -> Iterator[Any]:
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    yield from (*(function.__closure__ or ()), *vars(function).values())
    if str(function.__module__).startswith("localmr."):
        return
    names, spaces, seen = _names_in(function.__code__), [function.__globals__], set()
    for space in spaces:
        for value in map(space.get, names):
            if type(value) is ModuleType and value not in seen:
                seen.add(value)
                spaces.append(vars(value))
            yield value


def _held_by(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind is FunctionType:
        return _held_by_function(value)
    if issubclass(kind, type):
        return (*vars(value).values(), *value.__bases__)
    if kind is functools.partial:
        return (value.func, *value.args, *value.keywords.values())
    if kind is ModuleType or (kind in _CONTAINERS and len(value) > _LARGE):
        return ()
    held = gc.get_referents(value)
    if kind in _CONTAINERS:
        return filter(callable, held)
    if kind is not CellType:
        with contextlib.suppress(Exception):
            held += object.__getattribute__(value, "__dict__").values()
    return held


def _named(roots: Iterable[Any], wanted: set[int]) -> set[int]:
    """The ids among `wanted` of globals, closures' variables, attributes and default arguments."""
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    found = wanted.intersection(id(v) for module in modules for v in list(vars(module).values()))
    pending, seen = list(roots), {}
    while pending and len(found) < len(wanted):
        if id(value := pending.pop()) not in seen:
            seen[id(value)] = value
            if id(value) in wanted:
                found.add(id(value))
            pending += _held_by(value)
    return found


class Generators:
    def __init__(self, generators: Iterable[Any], job: Iterable[Any]) -> None:
        # The modules' own are seeded afresh in every worker.
        numpy_random = sys.modules.get("numpy.random")
        shared = vars(random)["_inst"], numpy_random and numpy_random.get_bit_generator()
        self._all = [one for one in generators if one is not shared[0] and one is not shared[1]]
        self._inherited = list(map(_fingerprint, self._all))
        self._at_start: list[int] = []
        self._named = _named(job, set(map(id, self._all))) if self._all else set()

    def enter(self, label: str | None) -> None:
        """In a worker. With a label, those that have a name move to streams of their own."""
        for generator in self._all:
            if label and id(generator) in self._named:
                _branch(generator, label)
        self._at_start = list(map(_fingerprint, self._all))

    def used(self) -> Iterator[tuple[int, int, str | None]]:
        """For each that has moved: its position, its inherited state's fingerprint, and its
        description if no other task may use it too."""
        for position, generator in enumerate(self._all):
            if _fingerprint(generator) != self._at_start[position]:
                about = f"a random generator ({type(generator).__name__}) that the driver made"
                yield (
                    position,
                    self._inherited[position],
                    (None if id(generator) in self._named else about),
                )

    def move_on(self, used: set[tuple[int, int]], same_positions: bool) -> None:
        """In the driver, or else the next stage or run would draw the same numbers again."""
        states = {state for _, state in used}
        for position, state in enumerate(self._inherited):
            if (position, state) in used if same_positions else state in states:
                _branch(self._all[position], "driver")
