"""`trueup templates`. The modules that do the work are loaded only for a file that may need them."""

from __future__ import annotations

from collections.abc import Iterable

from trueup.engine.checker import Checker, Context, Option, Problem
from trueup.engine.source import Edit, Source
from trueup.templates.rules import RULES


class TemplatesChecker(Checker):
    name = "templates"
    summary = "expand functions that are stamped out at import time into plain definitions"
    rules = RULES
    options = (
        Option("inline", (), "replace direct calls of the matching single-expression functions", metavar="GLOB"),
        Option("explain", False, "also report the factory and partial assignments that have to stay, and why"),
    )

    def wants(self, text: str, context: Context) -> bool:
        from trueup.templates.sniff import Sniffer

        if context.project.path.suffix == ".pyi":
            return False
        return bool(context.options["inline"]) or Sniffer(context.project, context.options["explain"]).has_site()

    def check(self, source: Source, context: Context) -> Iterable[Problem]:
        from trueup.templates import sites
        from trueup.templates.uses import Uses

        uses = Uses(context)
        yield from sites.problems(source, context, uses)
        if globs := context.options["inline"]:
            from trueup.templates import inline, lookups

            yield from inline.problems(source, uses, globs)
            yield from lookups.problems(source, uses, globs)

    def tidy(self, before: Source, after: Source, context: Context) -> Iterable[Edit]:
        from trueup.templates import leftovers

        return leftovers.edits(before, after, context)
