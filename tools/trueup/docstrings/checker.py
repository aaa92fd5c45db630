"""The docstring checker, as the engine sees it."""

from __future__ import annotations

from collections.abc import Iterable

from trueup.analysis.scopes import Source
from trueup.docstrings.rules import RULES
from trueup.docstrings.trigger import may_list_arguments
from trueup.engine.checker import Checker, Context, Option, Problem


class DocstringsChecker(Checker[Source]):
    name = "docstrings"
    summary = "compare the arguments in docstrings with what callers can pass"
    rules = RULES
    options = (
        Option(
            "signature-keeping-decorators",
            default=(),
            help="more decorators that add no argument, by dotted name or pattern",
            flag=False,
        ),
    )

    def wants(self, text: str, context: Context) -> bool:
        return may_list_arguments(text)

    def check(self, source: Source, context: Context) -> Iterable[Problem]:
        from trueup.docstrings.definitions import check_definitions

        return check_definitions(source, context)

    def confirm(self, before: Source, after: Source) -> None:
        from trueup.docstrings.definitions import confirm_only_docstrings_differ

        confirm_only_docstrings_differ(before, after)
