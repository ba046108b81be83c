"""Finds a generator function's syntax tree, if its body means the same inside a loop."""

from __future__ import annotations

import ast
import linecache
import types
import warnings
from collections.abc import Iterator, Sequence

Definition = ast.FunctionDef | ast.Lambda

_JUMPS = (ast.Raise, ast.Break, ast.Continue, ast.Return)
_SIMPLE = (*_JUMPS, ast.AugAssign, ast.Expr, ast.Assert, ast.Pass, ast.Global, ast.Nonlocal)
_YIELDS = (ast.Yield, ast.YieldFrom)
_SEE_THE_FRAME = {"locals", "vars", "dir", "eval", "exec", "super", "breakpoint", "set_trace"}


class _Unfit(Exception):
    pass


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _first_line(node: Definition) -> int:
    return min([node.lineno, *(above.lineno for above in getattr(node, "decorator_list", ()))])


def definitions_of(function: types.FunctionType) -> list[Definition]:
    """Its syntax tree; several, if lambdas share its line; none, if its source is unknown.

    The file may have changed, so it counts only if it compiles to the very same code.
    """
    code = function.__code__
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse("".join(linecache.getlines(code.co_filename, function.__globals__)))
            compiled = compile(tree, code.co_filename, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return []
    if code not in nested_code(compiled):
        return []
    return [
        node
        for node in ast.walk(tree)
        if isinstance(node, Definition)
        and (getattr(node, "name", "<lambda>"), _first_line(node))
        == (code.co_name, code.co_firstlineno)
    ]


def _stored(nodes: Sequence[ast.AST]) -> set[str]:
    every = (inner for node in nodes for inner in ast.walk(node))
    return {
        node.id for node in every if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }


def _assigned_names(definition: ast.FunctionDef) -> set[str]:
    handlers = (node for node in ast.walk(definition) if isinstance(node, ast.ExceptHandler))
    return _stored(definition.body) | {node.name for node in handlers if node.name}


class _Flow:
    """Refuses a body that could read a variable which only the call before has set."""

    def __init__(self, variables: set[str]) -> None:
        self._variables = variables

    def _read(self, node: ast.AST | None, known: set[str]) -> None:
        """Comprehensions bind their own targets."""
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            if node.id in self._variables - known:
                raise _Unfit
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            for clause in node.generators:
                self._read(clause.iter, known)
                known = known | _stored([clause.target])
        if isinstance(node, (*_YIELDS, ast.NamedExpr, ast.Lambda)):
            raise _Unfit
        for child in ast.iter_child_nodes(node) if node else ():
            self._read(child, known)

    def _tested(self, test: ast.expr, known: set[str]) -> set[str]:
        """A condition may begin with `:=`, which then always runs."""
        match test:
            case ast.NamedExpr(target, value):
                self._read(value, known)
                return known | {target.id}
            case ast.UnaryOp(_, operand):
                return self._tested(operand, known)
            case ast.Compare(first, _, rest) | ast.BoolOp(_, [first, *rest]):
                known = self._tested(first, known)
                for later in rest:
                    self._read(later, known)
            case _:
                self._read(test, known)
        return known

    def _bound(self, targets: Sequence[ast.expr], known: set[str]) -> set[str]:
        for target in targets:
            self._read(target, known)
            if any(isinstance(node, ast.comprehension) for node in ast.walk(target)):
                raise _Unfit
        return known | _stored(targets)

    def block(self, body: Sequence[ast.stmt], known: set[str], in_loop: bool = False) -> set[str]:
        """The variables that are sure to be set after `body`; all of them, if it never ends."""
        for statement in body:
            known = self._statement(statement, known, in_loop)
        return known

    def _statement(self, node: ast.stmt, known: set[str], in_loop: bool) -> set[str]:
        match node:
            case ast.Expr(ast.Yield(value) | ast.YieldFrom(value)):
                self._read(value, known)
                return known
            case ast.Return(value) if value or in_loop:
                raise _Unfit
            case ast.Assign(targets, value):
                self._read(value, known)
                return self._bound(targets, known)
            case ast.AnnAssign(ast.Name() as target, _, value):
                self._read(value, known)
                return self._bound([target] if value else [], known)
            case ast.AugAssign(ast.Name(name)) if name in self._variables - known:
                raise _Unfit
            case ast.If(test, body, otherwise):
                known = self._tested(test, known)
                return self.block(body, known, in_loop) & self.block(otherwise, known, in_loop)
            case ast.For(_, head, body, otherwise) | ast.While(head, body, otherwise):
                known = self._tested(head, known)
                targets = [node.target] if isinstance(node, ast.For) else []
                self.block(body, self._bound(targets, known), True)
                self.block(otherwise, known, in_loop)
                return known
            case ast.Try(body, handlers, otherwise, []):
                return self._try(body, handlers, otherwise, known, in_loop)
        if not isinstance(node, _SIMPLE):
            raise _Unfit
        self._read(node, known)
        return self._variables if isinstance(node, _JUMPS) else known

    def _try(
        self,
        body: list[ast.stmt],
        handlers: list[ast.ExceptHandler],
        otherwise: list[ast.stmt],
        known: set[str],
        in_loop: bool,
    ) -> set[str]:
        # Its handlers would catch the errors of storing what is yielded.
        if any(isinstance(inner, _YIELDS) for node in body for inner in ast.walk(node)):
            raise _Unfit
        after = self.block(body + otherwise, known, in_loop)
        for handler in handlers:
            self._read(handler.type, known)
            caught = {handler.name} if handler.name else set()
            after = after & self.block(handler.body, known | caught, in_loop)
        return after


def _is_mangled(node: ast.AST) -> bool:
    name = getattr(node, "id", None) or getattr(node, "attr", "")
    return name.startswith("__") and not name.endswith("__")


def _has_two_meanings(definition: ast.FunctionDef, code: types.CodeType) -> bool:
    """Since Python 3.12, a comprehension's variable is listed among the function's own."""
    declared = (
        node.names for node in ast.walk(definition) if isinstance(node, ast.Global | ast.Nonlocal)
    )
    return any(name in code.co_varnames for names in declared for name in names)


def loop_safe_definition(
    function: types.FunctionType, bound: int, inputs: int
) -> ast.FunctionDef | None:
    """Its first `bound` parameters are the same in every call, and `inputs` more follow."""
    code = function.__code__
    if code.co_cellvars or _SEE_THE_FRAME.intersection(code.co_names):
        return None
    definition = next(iter(definitions_of(function)), None)
    if not isinstance(definition, ast.FunctionDef):
        return None
    try:
        parameters = [node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg)]
        if (
            not len(parameters) == code.co_argcount == bound + inputs
            or _assigned_names(definition).intersection(code.co_varnames[:bound])
            or any(map(_is_mangled, ast.walk(definition)))
            or _has_two_meanings(definition, code)
        ):
            return None
        _Flow(set(code.co_varnames)).block(definition.body, set(parameters))
    except (_Unfit, RecursionError):
        return None
    return definition
