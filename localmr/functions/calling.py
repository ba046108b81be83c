"""A mapper, combiner or reducer, whichever way it was written, as a generator function."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from localmr.errors import RecordError, UsageError, blaming, brief
from localmr.functions.compile.appending import StoreWriter
from localmr.functions.compile.collector import InlinedLoop
from localmr.functions.compile.definitions import loop_safe_definition
from localmr.functions.compile.inlining import Inliner
from localmr.functions.single_pass import reads_values_once
from localmr.plan.context import note_fast_path
from localmr.plan.ordering import require_function
from localmr.system.caching import cached_property

Producer = Callable[..., Iterator[Any]]


def _method_name(role: str) -> str:
    return "map" if role == "mapper" else "reduce"


def require_definition(role: str, definition: object) -> None:
    method = _method_name(role)
    if isinstance(definition, type) and not callable(getattr(definition, method, None)):
        raise UsageError(f"the {role} class {definition.__name__} needs a {method}() method")
    if not callable(getattr(definition, method, None)):
        parameters = ("record",) if role == "mapper" else ("key", "values")
        require_function(f"the {role}", definition, *parameters)


def _only_yields(function: Any) -> bool:
    """Is it a generator function that never returns a value? Those need no watching."""
    function = getattr(function, "__func__", function)
    if not inspect.isfunction(function) or not inspect.isgeneratorfunction(function):
        return False
    gives_none = False
    for step in dis.get_instructions(function):
        if step.opname == "RETURN_VALUE" and (step.is_jump_target or not gives_none):
            return False
        if step.opname == "RETURN_CONST" and step.argval is not None:
            return False
        gives_none = step.opname in ("LOAD_CONST", "LOAD_COMMON_CONSTANT") and step.argval is None
    return True


def _checked(result: Any) -> Iterator[Any]:
    # Looping over a returned pair or string would quietly take its parts for the output.
    one_item = isinstance(result, str | bytes | Mapping) or (
        isinstance(result, tuple) and len(result) > 1
    )
    if hasattr(result, "columns") and hasattr(result, "shape"):
        raise RecordError(
            f"returned a {type(result).__name__}, and to loop over that gives its columns. Yield "
            "its rows: frame.to_dict('records') for a pandas DataFrame, frame.to_dicts() in "
            "Polars, or table.to_pylist() in Arrow"
        )
    if not one_item and hasattr(result, "__iter__"):
        result = yield from result
    if result is not None:
        raise RecordError(f"returned {brief(result)}; it must `yield` its output instead")


def _watched(function: Callable[..., Any]) -> Producer:
    def produce(*arguments: Any) -> Iterator[Any]:
        result = function(*arguments)
        yield from result if type(result) is list else _checked(result)

    return function if _only_yields(function) else produce


def _yielding_from(key: Any, values: Any) -> Iterator[Any]:
    yield from values


def _yielding_each(key: Any, values: Any) -> Iterator[Any]:
    for value in values:  # noqa: UP028
        yield value


def _returning(key: Any, values: Any) -> Any:
    return values


def _summing(key: Any, values: Any) -> Iterator[Any]:
    yield key, sum(values)


def _steps(function: Any) -> tuple[Any, ...]:
    """What a function does, whatever its variables are called."""
    code = function.__code__
    steps = [
        (step.opname, step.argval if step.opcode in dis.hasconst else step.arg)
        for step in dis.get_instructions(code)
    ]
    return code.co_argcount, code.co_names, steps


class Calls:
    """A generator function, as a collector calls it: on records, or on (key, values) tuples."""

    def __init__(self, call: Producer, *, takes_tuples: bool) -> None:
        self.call = call
        self.takes_tuples = takes_tuples

    @cached_property
    def _inliner(self) -> Inliner | None:
        function = getattr(self.call, "__func__", self.call)
        if not inspect.isfunction(function) or sys.gettrace():  # A debugger wants the real calls.
            return None
        bound = [self.call.__self__] if inspect.ismethod(self.call) else []
        definition = loop_safe_definition(function, len(bound), 1 + self.takes_tuples)
        return Inliner(function, definition, bound) if definition else None

    def inlined(self, writer: StoreWriter) -> InlinedLoop | None:
        if self._inliner is None:
            return None
        note_fast_path("inlined reducer" if self.takes_tuples else "inlined mapper")
        return self._inliner.loop(writer)


class UserFunction(Calls):
    """Made once per attempt."""

    def __init__(self, role: str, definition: Any) -> None:
        self.role, self._definition = role, definition
        with blaming(role, lambda: "while it was being made"):
            self._instance = definition() if isinstance(definition, type) else definition
        self._function = getattr(self._instance, _method_name(role), self._instance)
        super().__init__(_watched(self._function), takes_tuples=role != "mapper")

    @cached_property
    def reads_values_once(self) -> bool:
        return reads_values_once(self._function)

    def is_same_as(self, definition: Any) -> bool:
        """Is it that function or class, or another with the same steps?"""
        return bool(definition == self._definition) or (
            inspect.isfunction(definition) and self._is_one_of(definition)
        )

    def _is_one_of(self, *models: Callable[..., Any]) -> bool:
        if not inspect.isfunction(self._function) or sys.gettrace():
            return False
        return _steps(self._function) in map(_steps, models)

    @property
    def passes_values_on(self) -> bool:
        """Is it a reducer that does nothing but yield or return its values?"""
        return self._is_one_of(_yielding_from, _yielding_each, _returning)

    @property
    def adds_values_up(self) -> bool:
        """Does it only yield its key and the built-in `sum` of its values?"""
        if not self._is_one_of(_summing):
            return False
        found = self._function.__globals__.get("sum", self._function.__builtins__.get("sum"))
        return inspect.isbuiltin(found) and found is sum

    def hook(self, name: str, drain: Callable[[Iterator[Any]], Iterator[Any]]) -> Iterator[Any]:
        """Run `setup` or `cleanup`, if there is one, and drain what it yields."""
        method = getattr(self._instance, name, None)
        if method is not None:
            with blaming(self.role, lambda: f"in {name}()"):
                yield from drain(_watched(method)())
