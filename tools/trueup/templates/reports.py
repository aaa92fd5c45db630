"""The wording that the rules share."""

from __future__ import annotations

import ast
from collections.abc import Callable

from trueup.analysis.scopes import Source
from trueup.diagnostics import Message
from trueup.diagnostics.text import listed
from trueup.editing.edits import Declined, Repair
from trueup.engine.checker import Problem
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import last_line
from trueup.templates.codegen.fragments import colon_after
from trueup.templates.interpreter.tracer import SiteTracer


def site_problem(tracer: SiteTracer, rule: Callable[..., Message]) -> Problem:
    source, site = tracer.scope.source, tracer.site
    names = list(dict.fromkeys(install.name for install in tracer.trace.functions if install.name))
    start, end = source.span(site)
    if isinstance(site, ast.For):
        end = colon_after(source, source.span(site.iter)[1])
    lines = range(site.lineno, last_line(site) + 1)
    message = rule(subject=_subject(names))
    return Problem(message, (start, end), tracer.scope.symbol, "".join(names[:1]), comment_lines=lines)


def expression_problem(source: Source, node: ast.expr, message: Message, name: str) -> Problem:
    """One inside an f-string is placed on the whole string: before Python 3.12 its own position is not known."""
    strings = [outer for outer in source.ancestors(node) if isinstance(outer, ast.JoinedStr)]
    return Problem(message, source.span(strings[-1] if strings else node), source.scope_of(node).symbol, name)


def with_fix(problem: Problem, title: str, rewrite: Callable[[], tuple[list[Edit], list[str]]]) -> Problem:
    """The problem with its repair. `rewrite` gives the edits, and the doubts that make them unsafe."""
    doubts: list[str] = []

    def repair() -> Repair:
        try:
            edits, doubts[:] = rewrite()
        except RecursionError:
            raise Declined("the template is nested too deeply") from None
        return Repair(title, tuple(edits), safe=not doubts)

    problem = problem.with_repair(repair)
    return problem._replace(help=f"the fix is unsafe: {doubts[0]}") if doubts else problem


def _subject(names: list[str]) -> str:
    quoted = [f"`{name}`" for name in names]
    if len(quoted) > 3:
        quoted[2:] = [f"{len(quoted) - 2} more functions"]
    if len(quoted) == 1:
        return f"{quoted[0]} is"
    return f"{listed(quoted)} are" if quoted else "functions are"
