"""`# trueup: ignore[RULES]` on a line, or on the header of a definition for all of it."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from functools import cached_property

from trueup.diagnostics import AnyRule
from trueup.engine.checker import Problem
from trueup.engine.scopes import Definition
from trueup.engine.selection import matches, unknown_rule
from trueup.engine.source import Source

_DIRECTIVE = re.compile(r"#\s*trueup\s*:\s*ignore(?![\w-])\s*(?:\[([^]#]*))?", re.IGNORECASE)


def header_lines(source: Source, node: Definition) -> range:
    """The lines from a definition's first decorator to the colon that opens its body."""
    first = min(part.lineno for part in [node, *node.decorator_list])
    body = node.body[0]
    last = min(part.lineno for part in [body, *getattr(body, "decorator_list", ())])
    if isinstance(body, Definition) or not source.lines[last - 1].encode()[: body.col_offset].strip():
        last -= 1
        while last > node.lineno and source.lines[last - 1].lstrip()[:1] in ("", "#"):
            last -= 1
    return range(first, last + 1)


class Suppressions:
    def __init__(self, source: Source, rules: Sequence[AnyRule]) -> None:
        self._source = source
        self._rules = rules

    @cached_property
    def _by_line(self) -> dict[int, list[str]]:
        source = self._source
        if not _DIRECTIVE.search(source.text):
            return {}
        written: dict[int, list[str]] = {}
        for line, comment in source.comments.items():
            for match in _DIRECTIVE.finditer(comment):
                written.setdefault(line, []).extend(["ALL"] if match[1] is None else match[1].replace(",", " ").split())
        by_line = {line: list(selectors) for line, selectors in written.items()}
        for scope in source.scope.definitions():
            node = scope.node
            assert isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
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
