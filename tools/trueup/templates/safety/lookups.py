"""Find the places that look up a module's variable by a string, each with a glob for the names that it may ask for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from trueup.analysis.other_files import module_word, sources_with
from trueup.analysis.references import references
from trueup.analysis.scopes import Scope, Source
from trueup.templates.interpreter.resolver import Resolver

_PERCENT_FIELD = re.compile(r"%(?:\(\w+\))?[^a-z]*[a-z]")  # `%s`, `%(kind)5d`
_MAX_VARIABLES = 3


def into_module(resolver: Resolver, source: Source) -> Iterator[tuple[Source, ast.expr, str]]:
    """The lookups of a module's variables, from any file."""
    yield from ((source, node, pattern) for node, pattern in in_globals(source))
    for other in sources_with(resolver.project, module_word(source), worth_parsing=r"getattr\("):
        for call, module, pattern in on_modules(resolver, other):
            if module.path == source.path:
                yield other, call, pattern


def in_globals(source: Source) -> Iterator[tuple[ast.expr, str]]:
    """A file's lookups of its own variables."""
    for place in references(source, "globals"):
        match place.path[:-1] if place.call else ():
            case [*_, ast.Subscript(slice=key, ctx=ast.Load()) as lookup, _]:
                yield lookup, _glob(key, place.scope)
            case [*_, ast.Call(args=[key, *_]) as get, ast.Attribute(attr="get"), _]:
                yield get, _glob(key, place.scope)
            case [*_, ast.Compare(key, [ast.In() | ast.NotIn()]) as test, _]:
                yield test, _glob(key, place.scope)
            case [*_, ast.Subscript() | ast.Attribute(attr="update"), _]:
                pass
            case [*_, ast.Call() as call]:  # handed on, so any name may be looked up
                yield call, "*"
    for call, scope in _getattr_calls(source):
        if ast.unparse(call.args[0]) == "sys.modules[__name__]":
            yield call, _glob(call.args[1], scope)


def on_modules(resolver: Resolver, source: Source) -> Iterator[tuple[ast.expr, Source, str]]:
    """A file's calls of `getattr` on modules of the project."""
    for call, scope in _getattr_calls(source):
        if isinstance(module := resolver.names.resolve_one(call.args[0], scope), Source):
            yield call, module, _glob(call.args[1], scope)


def _getattr_calls(source: Source) -> list[tuple[ast.Call, Scope]]:
    return [(place.call, place.scope) for place in references(source, "getattr") if place.call and place.call.args[1:]]


def _glob(node: ast.expr, scope: Scope, depth: int = 0) -> str:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr():
            return "".join(_glob(part, scope, depth) for part in node.values)
        case ast.BinOp(op=ast.Add()):
            return _glob(node.left, scope, depth) + _glob(node.right, scope, depth)
        case ast.BinOp(ast.Constant(str(text)), ast.Mod()):
            return _PERCENT_FIELD.sub("*", text)
        case ast.Call(ast.Attribute(ast.Constant(str(text)), "format")):
            return re.sub(r"\{.*?\}", "*", text)
        case ast.Name() if depth < _MAX_VARIABLES and len(bindings := scope.lookup(node.id)) == 1 and bindings[0].value:
            return _glob(bindings[0].value, bindings[0].scope, depth + 1)
    return "*"
