"""Compiles a generator function's body into a loop over its inputs, with a store for each `yield`.

That saves a generator for each input, and the tuples that would be built only to be taken apart.
The code keeps its file, lines, globals and closure, so tracebacks read the same.
"""

from __future__ import annotations

import ast
import copy
import functools
import types
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

from localmr.columns.layouts import Layout, tuple_layout
from localmr.functions.compile.appending import Expression, StoreWriter, indented
from localmr.functions.compile.collector import InlinedLoop
from localmr.functions.compile.definitions import nested_code

_PAUSE = ("room -= 1", "if not room: room = yield")


class _Hide(ast.NodeTransformer):
    """Gives our variables names that no source can spell, and puts the user's nodes in."""

    def __init__(self, given: dict[str, Any]) -> None:
        self._given = given

    def visit_Name(self, node: ast.Name) -> Any:
        given = self._given.get(node.id, f".{node.id}")
        return ast.Name(given, node.ctx) if isinstance(given, str) else given

    def visit_Expr(self, node: ast.Expr) -> Any:
        value = self.visit(node.value)
        return value if isinstance(value, list) else ast.Expr(value)


def _template(lines: Sequence[str], given: dict[str, Any], at: ast.stmt) -> list[ast.stmt]:
    tree = ast.parse("\n".join(lines))
    for node in ast.walk(tree):
        ast.copy_location(node, at)
    return list(_Hide(given).visit(tree).body)


class _Site(NamedTuple):
    """One `yield`."""

    item: Expression
    evaluation: list[str]
    """Works out every field before any is stored, as building the tuple would."""
    given: dict[str, Any]
    repeats: bool
    delegates: bool


class _Yields(ast.NodeVisitor):
    def __init__(self, variables: Sequence[str]) -> None:
        self.sites: list[_Site] = []
        self._variables = variables
        self._loops = 0
        self._numbers = count()

    def visit_For(self, node: ast.For | ast.While) -> None:
        self._loops += 1
        self.generic_visit(node)
        self._loops -= 1

    visit_While = visit_For

    def visit_Yield(self, node: ast.Yield) -> None:
        site = _Site(Expression(""), [], {}, self._loops > 0, False)
        self.sites.append(site._replace(item=self._item(node.value or ast.Constant(None), site)))

    def visit_YieldFrom(self, node: ast.YieldFrom) -> None:
        loop = ["for item in items:"]
        self.sites.append(_Site(Expression("item"), loop, {"items": node.value}, True, True))

    def _item(self, node: ast.expr, site: _Site) -> Expression:
        match node:
            case ast.Tuple(parts) if parts and not any(isinstance(p, ast.Starred) for p in parts):
                fields = [self._item(part, site) for part in parts]
                source = "".join(f"{field.source}, " for field in fields)
                return Expression(f"({source})", tuple_layout(len(fields)), fields)
            case ast.Dict(keys, parts) if names := _field_names(keys):
                fields = [self._item(part, site) for part in parts]
                source = ", ".join(f"{n!r}: {f.source}" for n, f in zip(names, fields, strict=True))
                return Expression(f"{{{source}}}", Layout(dict, len(names), names), fields)
        name = f"y{next(self._numbers)}"
        if isinstance(node, ast.Constant):
            site.given[name] = node
            return Expression(name, type(node.value))
        if isinstance(node, ast.Name) and node.id in self._variables:
            site.given[name] = node.id
        else:
            site.given[f"{name}_source"] = node
            site.evaluation.append(f"{name} = {name}_source")
        return Expression(name)


def _field_names(keys: Sequence[ast.expr | None]) -> tuple[str, ...]:
    names = tuple(key.value for key in keys if isinstance(key, ast.Constant))
    plain = {name for name in names if type(name) is str}
    return names if len(plain) == len(keys) else ()  # type: ignore[return-value]


class _Rewrite(ast.NodeTransformer):
    def __init__(self, sites: Sequence[_Site], stores: Sequence[Sequence[str]]) -> None:
        self._pending = zip(sites, stores, strict=True)

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        return ast.copy_location(ast.Continue(), node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        if not isinstance(node.value, ast.Yield | ast.YieldFrom):
            return node
        site, store = next(self._pending)
        lines = indented([*store, *_PAUSE * site.repeats], site.delegates)
        return _template([*site.evaluation, *lines], site.given, node)


class Inliner:
    def __init__(
        self, function: types.FunctionType, definition: ast.FunctionDef, bound: Sequence[Any]
    ) -> None:
        """`bound` are the function's first arguments: a method's object."""
        self._function, self._definition, self._bound = function, definition, bound
        finder = _Yields(function.__code__.co_varnames)
        for statement in definition.body:
            finder.visit(statement)
        self._sites = finder.sites
        self._compiled = functools.lru_cache(maxsize=64)(self._compile)

    def loop(self, writer: StoreWriter) -> InlinedLoop:
        stores = tuple(tuple(writer.store(site.item)) for site in self._sites)
        loop = self._compiled(stores, tuple(writer.bound))
        return functools.partial(loop, *self._bound, *writer.bound.values())

    def _compile(self, stores: tuple[tuple[str, ...], ...], bound: tuple[str, ...]) -> Any:
        function, definition = self._function, self._definition
        code, fixed = function.__code__, len(self._bound)
        given: dict[str, Any] = {
            f"input{n}": name for n, name in enumerate(code.co_varnames[fixed : code.co_argcount])
        }
        inputs = ", ".join(given)
        given["body"] = _Rewrite(self._sites, stores).visit(copy.deepcopy(definition)).body
        # As after a real call, nothing keeps its objects alive: a file left open is closed.
        own = code.co_varnames[code.co_argcount :]
        given.update({f"local{n}": name for n, name in enumerate(own)})
        release = "".join(f"local{n} = None; " for n in range(len(own)))
        lines = [
            "input0 = inputs",
            f"for {inputs} in inputs: {release}body",
            "return input0 is not inputs",
        ]
        hidden = [f".{name}" for name in (*bound, "inputs", "room")]

        # The outer function only makes the closure's names free in the inner one.
        module: Any = ast.parse(f"def outer({', '.join(code.co_freevars)}):\n def inner(): pass")
        inner = ast.copy_location(module.body[0].body[0], definition)
        inner.args.args = [ast.arg(name) for name in (*code.co_varnames[:fixed], *hidden)]
        inner.body = _template([*lines, "yield"], given, definition)
        inner.name = ".inlined"
        compiled = compile(ast.fix_missing_locations(module), code.co_filename, "exec")
        loop = next(found for found in nested_code(compiled) if found.co_name == inner.name)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        return types.FunctionType(
            loop.replace(co_name=code.co_name, co_qualname=code.co_qualname),
            function.__globals__,
            closure=tuple(cells[name] for name in loop.co_freevars),
        )
