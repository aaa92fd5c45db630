"""`trueup templates`. The modules that do the work are loaded only for a file that may need them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from trueup.analysis.scopes import Source
from trueup.engine.checker import Checker, Context, Option, Problem

if TYPE_CHECKING:
    from trueup.templates.sites import Sites


class TemplatesChecker(Checker["Sites"]):
    name = "templates"
    summary = "expand functions that are stamped out at import time into plain definitions"
    options = (
        Option("inline", (), "replace direct calls of the matching single-expression functions", metavar="GLOB"),
        Option("explain", False, "with templated-function: also report the assignments that have to stay, and why"),
    )

    def subjects(self, source: Source, context: Context) -> Iterable[Sites]:
        from trueup.templates.sites import Sites

        return [] if source.path.suffix == ".pyi" else [Sites(source, context)]

    def check(self, source: Source, context: Context) -> Iterable[Problem]:
        for problem in super().check(source, context):
            if (magic := source.document.binding_magic) and problem.repair and problem.repair.safe:
                doubt = f"the fix is unsafe: `{magic}` may give a name another value"
                problem = problem._replace(repair=problem.repair._replace(safe=False), help=doubt)
            yield problem

    def tidy(self, before: Source, after: Source, context: Context) -> Source:
        from trueup.templates.codegen.dead_code import remove_dead_code

        return remove_dead_code(before, after, context)
