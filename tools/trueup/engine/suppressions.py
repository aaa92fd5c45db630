"""`# trueup: ignore[RULES]` on a line, or on the header of a definition for all of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from trueup.analysis.scopes import Source
from trueup.diagnostics import AnyRule
from trueup.editing.lines import header_lines, line_end
from trueup.engine.checker import Problem
from trueup.engine.selection import matches, unknown_rule
from trueup.syntax.nodes import Definition, last_line

# `# trueup: ignore`, or `# trueup: ignore[TD001, stale-argument]`
_DIRECTIVE = re.compile(r"#\s*trueup\s*:\s*ignore(?![\w-])(?:\s*\[([^]#]*)\]?)?", re.IGNORECASE)


class Suppression(NamedTuple):
    """One name in a comment's brackets, or a comment without any."""

    selector: str
    rules: tuple[AnyRule, ...]
    """Those that the selector covers."""
    span: tuple[int, int]
    directive: tuple[int, int]
    """The span from `#` to the closing bracket."""


class Suppressions:
    def __init__(self, source: Source, rules: Sequence[AnyRule]) -> None:
        self._source = source
        self._rules = rules
        self.used: set[Suppression] = set()
        """Those that have silenced a problem."""

    @cached_property
    def written(self) -> list[Suppression]:
        source = self._source
        if not _DIRECTIVE.search(source.text):
            return []
        found = []
        for line, comment in source.comments.items():
            end = line_end(source, line)
            for match in _DIRECTIVE.finditer(source.text, end - len(comment), end):
                if match[1] is None:
                    found.append(Suppression("ALL", tuple(self._rules), match.span(), match.span()))
                for word in re.compile(r"[^,\s]+").finditer(source.text, *match.span(1)) if match[1] else ():
                    rules = tuple(rule for rule in self._rules if matches(word[0], rule))
                    found.append(Suppression(word[0], rules, word.span(), match.span()))
        return found

    @cached_property
    def _by_line(self) -> dict[int, list[Suppression]]:
        source = self._source
        written: dict[int, list[Suppression]] = {}
        for suppression in self.written:
            written.setdefault(source.line_number(suppression.span[0]), []).append(suppression)
        by_line = {line: list(suppressions) for line, suppressions in written.items()}
        for scope in source.scope.definitions() if written else ():
            assert isinstance(scope.node, Definition)
            header = header_lines(source, scope.node)
            if on_header := [suppression for line in header for suppression in written.get(line, ())]:
                for line in range(header.start, last_line(scope.node) + 1):
                    by_line.setdefault(line, []).extend(on_header)
        return by_line

    def filter(self, problem: Problem) -> Problem | None:
        """None if the problem is silenced. If a comment failed to do so through a misspelling, its help says that."""
        if not self._by_line:
            return problem
        first, last = (self._source.line_number(offset) for offset in problem.span)
        lines = [*range(first, last + 1), *problem.comment_lines]
        in_force = [suppression for line in lines for suppression in self._by_line.get(line, ())]
        if silencing := [suppression for suppression in in_force if problem.message.rule in suppression.rules]:
            self.used.update(silencing)
            return None
        for suppression in in_force:
            if not suppression.rules:
                hint = f"the `trueup: ignore` comment names an {unknown_rule(suppression.selector, self._rules)}"
                return problem._replace(help=hint, repair=None)
        return problem
