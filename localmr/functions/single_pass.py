"""Proves from a reducer's source that it reads its values just once, so they need no watching."""

from __future__ import annotations

import ast
import builtins
import contextlib
import heapq
import inspect
import types
from itertools import combinations
from typing import Any

from localmr.functions.compile.definitions import Definition, definitions_of

# Their functions read an iterable once, and keep it only if they return an iterator.
_KNOWN_MODULES = frozenset(
    {"builtins", "collections", "functools", "_functools", "heapq", "itertools", "math"}
    | {"statistics"}
)
_DEEPEST_HELPER = 3
_REPEATED = (ast.For, ast.While, ast.Lambda, ast.FunctionDef, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class _Uses:
    def __init__(self, function: types.FunctionType, definition: Definition, depth: int) -> None:
        self._function, self._definition, self._depth = function, definition, depth
        self._parents = {
            child: node for node in ast.walk(definition) for child in ast.iter_child_nodes(node)
        }

    def _resolved(self, node: ast.expr) -> Any:
        function, code = self._function, self._function.__code__
        match node:
            case ast.Name(name) if name not in code.co_varnames + code.co_cellvars:
                cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
                if name not in cells:
                    return function.__globals__.get(name, vars(builtins).get(name))
                with contextlib.suppress(ValueError):  # The variable may have no value yet.
                    return cells[name].cell_contents
            case ast.Attribute(owner, name) if inspect.ismodule(module := self._resolved(owner)):
                return getattr(module, name, None)
            case ast.Attribute(ast.Constant(str()), "join"):
                return list
        return None

    def _is_used_up(self, node: ast.AST) -> bool:
        """Is this iterator read where it stands, and kept nowhere?"""
        parent = self._parents[node]
        match parent:
            case ast.For(_, source) if source is node:
                return True
            case ast.YieldFrom() | ast.Starred():
                return True
            case ast.comprehension(_, source) if source is node:
                whole = self._parents[parent]
                return not isinstance(whole, ast.GeneratorExp) or self._is_used_up(whole)
            case ast.Call(callee, arguments) if node in arguments:
                called = self._resolved(callee)
                if getattr(called, "__module__", None) not in _KNOWN_MODULES:
                    return (
                        not any(isinstance(argument, ast.Starred) for argument in arguments)
                        and _reads_once(called, arguments.index(node), self._depth + 1)
                        and (not inspect.isgeneratorfunction(called) or self._is_used_up(parent))
                    )
                is_lazy = hasattr(called, "__next__") or called.__module__ == "itertools"
                return not (is_lazy or called in (iter, heapq.merge)) or self._is_used_up(parent)
        return False

    def _runs_once(self, node: ast.AST) -> bool:
        while (parent := self._parents[node]) is not self._definition:
            if isinstance(parent, ast.comprehension):
                whole: Any = self._parents[parent]
                if node is not parent.iter or parent is not whole.generators[0]:
                    return False
                parent = whole
            elif isinstance(parent, _REPEATED + _COMPREHENSIONS) and node is not getattr(
                parent, "iter", None
            ):
                return False
            node = parent
        return True

    def _is_nested(self, node: ast.AST) -> bool:
        """Does it lie in code that could run after the call?"""
        while (node := self._parents[node]) is not self._definition:
            if isinstance(node, ast.Lambda | ast.FunctionDef):
                return True
            if isinstance(node, ast.GeneratorExp) and not self._is_used_up(node):
                return True
        return False

    def reads_once(self, name: str) -> bool:
        passes: list[ast.AST] = []
        for node in ast.walk(self._definition):
            if not isinstance(node, ast.Name) or node.id != name:
                continue
            if self._is_nested(node):
                return False
            match parent := self._parents[node]:
                case ast.Attribute(_, "key"):
                    pass
                case ast.Call(callee, [first, *_]) if first is node and (
                    self._resolved(callee) is next
                ):
                    pass
                case ast.Attribute(_, "items") if isinstance(self._parents[parent], ast.Call):
                    passes.append(self._parents[parent])
                case ast.Call() if self._rebinds(parent, name):
                    # After `values = list(values)`, the name means something else.
                    return not self._is_named_before(node, name) and self._is_used_up(node)
                case _ if isinstance(node.ctx, ast.Load):
                    passes.append(node)
        return all(self._is_used_up(one) and self._runs_once(one) for one in passes) and all(
            self._exclude_each_other(*pair) for pair in combinations(passes, 2)
        )

    def _branches_above(self, node: ast.AST) -> dict[ast.AST, bool]:
        """Each `if` around the node, and whether it lies in the `else`."""
        branches: dict[ast.AST, bool] = {}
        while (parent := self._parents[node]) is not self._definition:
            if isinstance(parent, ast.If) and node is not parent.test:
                branches[parent] = node in parent.orelse
            node = parent
        return branches

    def _exclude_each_other(self, first: ast.AST, second: ast.AST) -> bool:
        others = self._branches_above(second)
        return any(
            others.get(test, side) != side for test, side in self._branches_above(first).items()
        )

    def _rebinds(self, call: ast.AST, name: str) -> bool:
        match statement := self._parents[call]:
            case ast.Assign([ast.Name(target)]) if target == name:
                return self._parents[statement] is self._definition
        return False

    def _is_named_before(self, node: ast.Name, name: str) -> bool:
        end = self._parents[node].end_lineno  # type: ignore[attr-defined]
        return any(
            isinstance(other, ast.Name)
            and other is not node
            and (other.id, type(other.ctx)) == (name, ast.Load)
            and other.lineno <= end
            for other in ast.walk(self._definition)
        )


def _reads_once(called: Any, position: int, depth: int) -> bool:
    function = getattr(called, "__func__", called)
    position += inspect.ismethod(called)
    if depth > _DEEPEST_HELPER or not inspect.isfunction(function):
        return False
    code = function.__code__
    candidates = definitions_of(function) if position < code.co_argcount else []
    return bool(candidates) and all(
        _Uses(function, one, depth).reads_once(code.co_varnames[position]) for one in candidates
    )


def reads_values_once(reducer: Any) -> bool:
    return _reads_once(reducer, 1, 0)
