"""`trueup templates`. The modules that do the work are loaded only for a file that may need them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from trueup.analysis.scopes import Source
from trueup.engine.checker import Checker, Context, Option, Problem
from trueup.syntax.source import Edit
from trueup.templates.rules import HIDDEN_FUNCTION, RULES, STORING_WORD, TEMPLATED_FUNCTION

# A loop or call at the margin, which may reach an installer in another module: `for x in y:`, `lib.install(A)`.
_TOP_LEVEL_CALL = re.compile(r"\n\f*(?!(?:def|class|if|elif|from|import)\b)(?:for\b|[(\[]|\w[^\n=(]*[(\\])")


class TemplatesChecker(Checker[Source]):
    name = "templates"
    summary = "expand functions that are stamped out at import time into plain definitions"
    rules = RULES
    options = (
        Option("inline", (), "replace direct calls of the matching single-expression functions", metavar="GLOB"),
        Option("explain", False, "with templated-function: also report the assignments that have to stay, and why"),
    )

    def wants(self, text: str, context: Context) -> bool:
        if context.options["inline"] or context.enabled(TEMPLATED_FUNCTION):
            return True
        return context.enabled(HIDDEN_FUNCTION) and (
            bool(STORING_WORD.search(text)) or bool(_TOP_LEVEL_CALL.search(text))
        )

    def check(self, source: Source, context: Context) -> Iterable[Problem]:
        from trueup.templates import sites
        from trueup.templates.uses import Uses

        if source.path.suffix == ".pyi":
            return
        uses = Uses(context)
        yield from sites.problems(source, context, uses)
        if globs := context.options["inline"]:
            from trueup.templates import inline, lookups

            yield from inline.problems(source, uses, globs)
            yield from lookups.problems(source, uses, globs)

    def tidy(self, before: Source, after: Source, context: Context) -> Iterable[Edit]:
        from trueup.templates import leftovers

        return leftovers.edits(before, after, context)
