"""`# trueup: ignore[RULES]` on a line, or on the header of a definition for all of it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from trueup.analysis.scopes import Source
from trueup.diagnostics import AnyRule, Example, rule
from trueup.editing.lines import header_lines
from trueup.engine.checker import AnyChecker, Problem
from trueup.engine.selection import matches, unknown_rule
from trueup.syntax.nodes import Definition

# `# trueup: ignore`, or `# trueup: ignore[TD001, stale-argument]`
_DIRECTIVE = re.compile(r"#\s*trueup\s*:\s*ignore(?![\w-])\s*(?:\[([^]#]*))?", re.IGNORECASE)


@rule(
    "TU001",
    "unknown-suppression",
    summary="A `trueup: ignore` comment names a rule that does not exist.",
    description="The comment silences nothing. While it stands, the findings that it may be meant for are not fixed.",
    message="this comment names an {unknown}",
    help="correct the name, or remove it",
    examples=[
        Example(
            bad="def paint(color): ...  # trueup: ignore[stale-argumnet]\n",
            good="def paint(color): ...  # trueup: ignore[stale-argument]\n",
        )
    ],
)
def unknown_suppression(*, unknown: str) -> None: ...


RULES: tuple[AnyRule, ...] = (unknown_suppression,)


def source_rules(checkers: Iterable[AnyChecker]) -> list[AnyRule]:
    """The rules of some checkers, and those about comments, which run with any checker."""
    return [*(rule for checker in checkers for rule in checker.rules), *RULES]


class Suppressions:
    def __init__(self, source: Source, rules: Sequence[AnyRule]) -> None:
        self._source = source
        self._rules = rules

    @cached_property
    def _selectors(self) -> list[tuple[str, int, int]]:
        """Each rule that a comment names, with its line and offset."""
        source = self._source
        if not _DIRECTIVE.search(source.text):
            return []
        found = []
        for line, comment in source.comments.items():
            start = source.line_starts[line] - 1 - len(comment)
            for match in _DIRECTIVE.finditer(comment):
                if match[1] is None:
                    found.append(("ALL", line, start + match.start()))
                for word in re.finditer(r"[^,\s]+", match[1] or ""):
                    found.append((word[0], line, start + match.start(1) + word.start()))
        return found

    def unknown(self) -> Iterator[Problem]:
        for selector, _, start in self._selectors:
            if not any(matches(selector, rule) for rule in self._rules):
                message = unknown_suppression(unknown=unknown_rule(selector, self._rules))
                yield Problem(message, (start, start + len(selector)), "", selector)

    @cached_property
    def _by_line(self) -> dict[int, list[str]]:
        source = self._source
        written: dict[int, list[str]] = {}
        for selector, line, _ in self._selectors:
            written.setdefault(line, []).append(selector)
        if not written:
            return {}
        by_line = {line: list(selectors) for line, selectors in written.items()}
        for scope in source.scope.definitions():
            node = scope.node
            assert isinstance(node, Definition)
            header = header_lines(source, node)
            if selectors := [selector for line in header for selector in written.get(line, ())]:
                for line in range(header.start, (node.end_lineno or 0) + 1):
                    by_line.setdefault(line, []).extend(selectors)
        return by_line

    def filter(self, problem: Problem) -> Problem | None:
        """None if the problem is silenced. If a comment failed to do so through a misspelling, its help says that."""
        if not self._by_line:
            return problem
        first, last = (self._source.line_number(offset) for offset in problem.span)
        lines = [*range(first, last + 1), *problem.comment_lines]
        selectors = [selector for line in lines for selector in self._by_line.get(line, ())]
        if any(matches(selector, problem.message.rule) for selector in selectors):
            return None
        for selector in selectors:
            if not any(matches(selector, rule) for rule in self._rules):
                hint = f"the `trueup: ignore` comment names an {unknown_rule(selector, self._rules)}"
                return problem._replace(help=hint, repair=None)
        return problem
