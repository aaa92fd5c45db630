"""The variables that a loop leaves behind, and who may read them."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping

from trueup.analysis.other_files import is_used_elsewhere
from trueup.analysis.references import Place, uses_of
from trueup.editing.edits import Declined
from trueup.syntax.nodes import Definition, Function, first_line, last_line
from trueup.templates.interpreter.machine import AbstractMachine
from trueup.templates.interpreter.resolver import siblings


def runs_later(place: Place) -> bool:
    """Whether a use may run at another time than its position suggests."""
    scope = place.scope
    while scope.parent and not isinstance(scope.node, Function | ast.Lambda | ast.GeneratorExp):
        scope = scope.parent
    return scope.parent is not None


def _outside_the_site(machine: AbstractMachine, name: str) -> list[Place]:
    lines = range(machine.site.lineno, last_line(machine.site) + 1)
    return [place for place in uses_of(machine.scope, name) if first_line(place.node) not in lines]


def check_unobserved(machine: AbstractMachine) -> None:
    """Decline if a function that the site may call reads one of its variables as a global."""
    followed = {factory.node for factory in machine.trace.factories}
    for name in machine.frame.variables:
        for place in _outside_the_site(machine, name):
            line = first_line(place.node)
            if line < machine.site.lineno and runs_later(place) and followed.isdisjoint(place.path):
                raise Declined(f"line {line} may read its variable `{name}` while it runs")


def is_only_deleted(machine: AbstractMachine, name: str) -> bool:
    """Whether the statement after the site is `del name`."""
    block = siblings(machine.scope.source, machine.site)
    following = block[block.index(machine.site) + 1 :][:1]
    return any(isinstance(node, ast.Delete) and name in map(ast.unparse, node.targets) for node in following)


def is_needed(machine: AbstractMachine, name: str, neighbours: Mapping[ast.stmt, AbstractMachine]) -> bool:
    """Whether any code may read the value that the loop leaves in a variable."""
    scope, site, source = machine.scope, machine.site, machine.scope.source
    uses = _outside_the_site(machine, name)
    if any(map(runs_later, uses)):
        return True
    later = [place for place in uses if first_line(place.node) > site.lineno]
    block = siblings(source, site)
    for statement in block[block.index(site) + 1 :]:
        inside = [place for place in later if statement in place.path]
        has_run = statement in neighbours and name in neighbours[statement].frame.variables
        if inside and _assigns_first(statement, inside, has_run):
            return False
        if isinstance(statement, ast.For) and inside and statement.target in inside[0].path:
            # A loop that may not run at all hides the old value only from its own body.
            own_parts = {statement.target, *statement.body}
            later = [place for place in later if own_parts.isdisjoint(place.path)]
        if any(place in later for place in inside):
            return True
    if scope.parent or later:
        return True
    # An earlier import or definition would show again, with a value that someone may have meant.
    earlier = (found.statement for found in scope.bindings[name] if first_line(found.statement) < site.lineno)
    if any(isinstance(statement, ast.Import | ast.ImportFrom | Definition) for statement in earlier):
        return True
    quoted = rf"['\"]{re.escape(name)}['\"]"
    # `__all__ = ["n"`, `globals()["n"`, `getattr(sys.modules[__name__], "n"`, or any `eval(text)`
    by_string = rf"__all__\b[^\])]*{quoted}|(?:globals\(\)(?:\[|\.get\(|\.pop\()|getattr\(sys\.modules.*){quoted}"
    by_string += r"|(?<![\w.])(?:eval|exec)\([^,\n]*\)"
    return bool(re.search(by_string, source.text)) or is_used_elsewhere(machine.resolver.project, source, name)


def _assigns_first(statement: ast.stmt, uses: list[Place], loop_has_run: bool) -> bool:
    """Whether a statement is sure to assign a variable before it reads it."""
    if isinstance(statement, ast.For):
        is_stored = isinstance(getattr(uses[0].node, "ctx", None), ast.Store)
        return loop_has_run and is_stored and not any(statement.iter in place.path for place in uses)
    return isinstance(statement, ast.Assign) and all(place.node in statement.targets for place in uses)
