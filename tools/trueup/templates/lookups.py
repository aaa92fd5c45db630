"""Find the places that look up a module's variable by a name that is put together at run time."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from trueup.analysis.scopes import Scope, Source
from trueup.engine.checker import Problem
from trueup.templates.rules import COMPUTED_LOOKUP
from trueup.templates.uses import Uses


def problems(source: Source, uses: Uses, globs: Sequence[str]) -> Iterator[Problem]:
    for node, pattern in [*in_own_module(source, uses), *_in_other_modules(source, uses)]:
        stem = pattern.replace("*", "")
        if stem and any(fnmatchcase(stem, glob) or fnmatchcase(glob.replace("*", ""), pattern) for glob in globs):
            strings = [outer for outer in source.ancestors(node) if isinstance(outer, ast.JoinedStr)]
            span = source.span([node, *strings][-1])
            yield Problem(COMPUTED_LOOKUP(pattern=pattern), span, source.scope_of(node).symbol, pattern)


def in_own_module(source: Source, uses: Uses) -> Iterator[tuple[ast.expr, str]]:
    """Each lookup, with a glob for the names that it may ask for."""
    for node in uses.occurrences(source, "globals"):
        around = source.ancestors(node)
        if isinstance(call := next(around), ast.Call):
            match parent := next(around):
                case ast.Subscript(ctx=ast.Load()):
                    yield parent, _glob(parent.slice, source.scope_of(parent))
                case ast.Attribute(attr="get") if isinstance(get := next(around), ast.Call) and get.args:
                    yield get, _glob(get.args[0], source.scope_of(get))
                case ast.Compare(ops=[ast.In() | ast.NotIn()]):
                    yield parent, _glob(parent.left, source.scope_of(parent))
                case ast.Subscript() | ast.Attribute(attr="update"):
                    pass
                case _:
                    yield call, "*"
    for call in _getattr_calls(source, uses):
        if ast.unparse(call.args[0]) == "sys.modules[__name__]":
            yield call, _glob(call.args[1], source.scope_of(call))


def _in_other_modules(source: Source, uses: Uses) -> Iterator[tuple[ast.expr, str]]:
    for call in _getattr_calls(source, uses):
        scope = source.scope_of(call)
        pattern = _glob(call.args[1], scope)
        if pattern.strip("*") and isinstance(uses.names.resolve_one(call.args[0], scope), Source):
            yield call, pattern


def _getattr_calls(source: Source, uses: Uses) -> Iterator[ast.Call]:
    for node in uses.occurrences(source, "getattr"):
        if isinstance(call := next(source.ancestors(node)), ast.Call) and call.func is node and len(call.args) > 1:
            yield call


def _glob(node: ast.expr, scope: Scope, depth: int = 0) -> str:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr():
            return "".join(_glob(part, scope, depth) for part in node.values)
        case ast.BinOp(op=ast.Add()):
            return _glob(node.left, scope, depth) + _glob(node.right, scope, depth)
        case ast.BinOp(ast.Constant(str(text)), ast.Mod()):
            return re.sub(r"%(?:\(\w+\))?[^a-z]*[a-z]", "*", text)
        case ast.Call(ast.Attribute(ast.Constant(str(text)), "format")):
            return re.sub(r"\{.*?\}", "*", text)
        case ast.Name() if depth < 3 and len(bindings := scope.lookup(node.id)) == 1 and bindings[0].value:
            return _glob(bindings[0].value, bindings[0].scope, depth + 1)
    return "*"
