"""The variables that a loop leaves behind."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping

from trueup.analysis.scopes import Scope
from trueup.syntax.nodes import Function
from trueup.templates.classes import siblings
from trueup.templates.evaluator import Evaluator
from trueup.templates.placement import Chunk
from trueup.templates.text import first_line, last_line
from trueup.templates.values import Refusal
from trueup.templates.writer import Writer


def assignments(writer: Writer, tracers: Mapping[ast.stmt, Evaluator]) -> Iterator[Chunk]:
    """Give the variables that other code may read their last values."""
    tracer = writer.evaluator
    for name, value in tracer.frame.variables.items():
        if _is_needed(tracer, name, tracers):
            try:
                yield Chunk(f"{name} = {writer.code(value, writer.early)}", is_definition=False)
            except Refusal:
                if not _is_only_deleted(tracer, name):
                    raise Refusal(
                        f"its variable `{name}` is used afterwards, and its value cannot be written"
                    ) from None
                yield Chunk(f"{name} = None", is_definition=False)


def check_unobserved(tracer: Evaluator) -> None:
    """Refuse if a function that the site may call reads one of its variables as a global."""
    site = tracer.site
    for name in tracer.frame.variables:
        for node in _outside(tracer, name):
            followed = any(
                outer is factory.node
                for factory in tracer.trace.factories
                for outer in factory.source.ancestors(node)
                if factory.source is tracer.frame.scope.source
            )
            if node.lineno < site.lineno and in_function(tracer.frame.scope, node) and not followed:
                raise Refusal(f"line {node.lineno} may read its variable `{name}` while it runs")


def in_function(scope: Scope, node: ast.expr) -> bool:
    """Whether a use may run at another time than its position suggests."""
    inner: Scope | None = scope.source.scope_of(node)
    while inner and not isinstance(inner.node, Function | ast.Lambda | ast.GeneratorExp):
        inner = inner.parent
    return inner is not None


def _outside(tracer: Evaluator, name: str) -> list[ast.Name]:
    lines = range(tracer.site.lineno, last_line(tracer.site) + 1)
    found = (node for node in tracer.uses.of(tracer.frame.scope, name) if node.lineno not in lines)
    return sorted(found, key=lambda node: (node.lineno, node.col_offset))


def _is_only_deleted(tracer: Evaluator, name: str) -> bool:
    later = [node for node in _outside(tracer, name) if node.lineno > tracer.site.lineno]
    following = siblings(tracer.frame.scope, tracer.site)
    deletes = following[following.index(tracer.site) + 1 :][:1]
    return bool(later) and isinstance(later[0].ctx, ast.Del) and any(part.lineno == later[0].lineno for part in deletes)


def _is_needed(tracer: Evaluator, name: str, tracers: Mapping[ast.stmt, Evaluator]) -> bool:
    scope, site = tracer.frame.scope, tracer.site
    source = scope.source
    others = _outside(tracer, name)
    if any(in_function(scope, node) for node in others):
        return True
    for statement in siblings(scope, site):
        if statement.lineno <= site.lineno:
            continue
        inside = [node for node in others if statement.lineno <= node.lineno <= last_line(statement)]
        if inside and _replaces(
            statement, inside, name in tracers[statement].frame.variables if statement in tracers else False
        ):
            return False
        if isinstance(statement, ast.For) and inside and inside[0] in ast.walk(statement.target):
            unaffected = {node for part in statement.body for node in ast.walk(part)} | set(ast.walk(statement.target))
            others = [node for node in others if node not in unaffected]
        if any(node in others for node in inside):
            return True
    if scope.parent or any(node.lineno > site.lineno for node in others):
        return True
    if any(first_line(found.statement) < site.lineno for found in scope.bindings[name] if _is_lasting(found.statement)):
        return True
    quoted = rf"['\"]{re.escape(name)}['\"]"
    by_name = rf"__all__\b[^\])]*{quoted}|(?:globals\(\)(?:\[|\.get\(|\.pop\()|getattr\(sys\.modules.*){quoted}"
    by_name += r"|(?<![\w.])(?:eval|exec)\([^,\n]*\)"
    return bool(re.search(by_name, source.text)) or tracer.uses.is_taken(source, name)


def _is_lasting(statement: ast.AST) -> bool:
    """Whether an earlier binding would show again, with a value that someone may have meant."""
    return isinstance(statement, ast.Import | ast.ImportFrom | Function | ast.ClassDef)


def _replaces(statement: ast.stmt, inside: list[ast.Name], is_traced: bool) -> bool:
    """Whether a statement is sure to assign a variable before it reads it."""
    if isinstance(statement, ast.For):
        header = {*ast.walk(statement.iter)}
        return is_traced and isinstance(inside[0].ctx, ast.Store) and not header.intersection(inside)
    return isinstance(statement, ast.Assign) and all(node in statement.targets for node in inside)
