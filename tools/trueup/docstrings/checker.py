"""The docstring checker, as the engine sees it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.analysis.scopes import Scope, Source
from trueup.engine.checker import Checker, Context, Option
from trueup.syntax.documents import SourceError
from trueup.syntax.nodes import Definition, Function, docstring_of, last_line

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition

# A colon, then perhaps comments, then a string: every docstring opens so.
_HEADER_AND_STRING = r""":(?:\s*#.*\n)*[\s(\\]*[rRuU]?["']"""


class DocstringsChecker(Checker["DocumentedDefinition"]):
    name = "docstrings"
    summary = "compare docstrings with the code that they describe"
    options = (
        Option(
            "signature-keeping-decorators",
            default=(),
            help="more decorators that add no argument, by dotted name or pattern",
            flag=False,
        ),
        Option("include-private", default=False, help="also report what private functions and arguments lack"),
    )

    def subjects(self, source: Source, context: Context) -> Iterator[DocumentedDefinition]:
        from trueup.docstrings.definition import DocumentedDefinition

        return filter(None, (DocumentedDefinition.of(scope, context) for scope in self._below(source.scope, context)))

    def _below(self, scope: Scope, context: Context) -> Iterator[Scope]:
        """Like `Scope.definitions`, but a function's body is parsed only if its text triggers a rule."""
        for node in scope.statements:
            if isinstance(node, Definition):
                yield scope.child(node)
                if not isinstance(node, Function) or self._has_inner_docstrings(node, scope.source, context):
                    yield from self._below(scope.child(node), context)

    def _has_inner_docstrings(self, function: Function, source: Source, context: Context) -> bool:
        above = last_line(docstring) if (docstring := docstring_of(function)) else function.lineno
        body = source.text[source.line_starts[above] : source.line_starts[last_line(function)]]
        if ("def " not in body and "class " not in body) or not re.search(_HEADER_AND_STRING, body):
            return False
        triggers = {check.trigger for check in self.checks if context.enabled(check.rule)}
        return any(trigger(body, context) for trigger in triggers)

    def confirm(self, before: Source, after: Source) -> None:
        from trueup.docstrings.fixing.readback import code_between_docstrings

        if code_between_docstrings(before) != code_between_docstrings(after):
            raise SourceError("a fix would change code outside a docstring")
