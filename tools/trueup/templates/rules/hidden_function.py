"""`for name in ...: globals()[name] = make(name)`, and other ways to store a function under a computed name."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.editing.edits import Declined
from trueup.engine.checker import Problem, check
from trueup.syntax.documents import Edit
from trueup.templates.trigger import may_have_site

if TYPE_CHECKING:
    from trueup.templates.interpreter.tracer import SiteTracer
    from trueup.templates.sites import Sites


@rule(
    "TT001",
    "hidden-function",
    summary="A loop, installer or `exec` makes functions that have no `def`.",
    description="""
        A function that is stored under a computed name at import time cannot be found by grep, editors or type
        checkers. This rule reports loops and helpers that put functions into `globals()` or set them on a class or
        module, and `exec` of a function's source.

        The fix writes one `def` for each function, with wrapper calls as decorators. It is safe only if every name
        still resolves where and when it did: a template from another module, or a bound name that a test may
        patch, needs `--unsafe-fixes`. Where there is no fix, the finding says why. `exec` is never expanded.
    """,
    message="{subject} stamped out at import time, with no `def` to find",
    examples=[
        Example(
            bad="""
                def _converter(kind):
                    def convert(value):
                        return kind(value)

                    return convert


                for _suffix, _kind in {"int": int, "text": str}.items():
                    globals()[f"to_{_suffix}"] = _converter(_kind)
            """,
            good="""
                def to_int(value):
                    return int(value)


                def to_text(value):
                    return str(value)
            """,
            fixed=True,
        )
    ],
)
def hidden_function(*, subject: str) -> None: ...


@check(hidden_function, trigger=may_have_site)
def find(sites: Sites) -> Iterator[Problem]:
    for tracer in sites.installers():
        functions = tracer.trace.functions
        if functions or tracer.trace.executes:
            problem = _problem(sites, tracer)
            # A helper that wraps the methods of a class hides no name from grep.
            only_wraps = isinstance(tracer.site, ast.Expr) and functions and all(f.replaces_a_def for f in functions)
            if problem.repair or not only_wraps:
                yield problem


def _problem(sites: Sites, tracer: SiteTracer) -> Problem:
    from trueup.templates.expansion import Expansion
    from trueup.templates.reports import site_problem, with_fix

    def rewrite() -> tuple[list[Edit], list[str]]:
        if tracer.trace.executes:
            raise Declined("the source that `exec` runs is not expanded; write the definitions by hand")
        return Expansion(sites, tracer).rewrite()

    return with_fix(site_problem(tracer, hidden_function), "Write plain definitions", rewrite)
