"""Remove the branches of `if` statements that bound values rule out."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from trueup.analysis.scopes import Source
from trueup.syntax.source import Edit
from trueup.templates.text import colon_after, indentation, last_line, line_end, reindent, splice

_LEAVES = (ast.Return, ast.Raise, ast.Continue, ast.Break)


class Copying(Protocol):
    source: Source

    def verdict(self, test: ast.expr) -> bool | None: ...
    def edits(self, node: ast.AST) -> Iterator[Edit]: ...


class _Clause(NamedTuple):
    start: int
    colon: int
    end: int
    test: ast.expr | None
    body: list[ast.stmt]


def block_edits(copier: Copying, body: Sequence[ast.stmt]) -> list[Edit]:
    """The edits to a block of statements."""
    source = copier.source
    edits: list[Edit] = []
    remaining = len(body)
    for statement in body:
        clauses = _clauses(source, statement) if isinstance(statement, ast.If) else []
        kept = _reachable(copier, clauses)
        if kept == clauses:
            edits += copier.edits(statement)
            continue
        start, end = clauses[0].start, clauses[-1].end
        margin = indentation(source, statement.lineno)
        if not kept:
            remaining -= 1
            above = line_end(source, statement.lineno - 1)
            blank = re.compile(r"\n[ \t]*(?=\n)").match(source.text, end) if statement is not body[-1] else None
            is_spaced = statement is body[0] or not source.lines[statement.lineno - 2].strip()
            end = blank.end() if blank and is_spaced else end
            edits.append(Edit(above, end, "") if remaining else Edit(start, end, "pass"))
        elif kept[0].test:
            texts = [_clause(copier, clause, "elif" if index else "if") for index, clause in enumerate(kept)]
            edits.append(Edit(start, end, f"\n{margin}".join(texts)))
        else:
            ends_block = isinstance(kept[0].body[-1], _LEAVES)
            end = line_end(source, last_line(body[-1])) if ends_block else end
            edits.append(Edit(start, end, _unwrapped(copier, kept[0], margin)))
            if ends_block:
                break
    return edits


def _clauses(source: Source, statement: ast.If) -> list[_Clause]:
    heads: list[tuple[int, int, ast.expr | None, list[ast.stmt]]] = []
    node = statement
    while True:
        heads.append((source.span(node)[0], colon_after(source, source.span(node.test)[1]), node.test, node.body))
        following = node.orelse[0] if node.orelse else None
        if not isinstance(following, ast.If) or not source.text.startswith("elif", source.span(following)[0]):
            break
        node = following
    if node.orelse:
        keyword = re.compile(r"^[ \t\f]*(else)\b", re.MULTILINE).search(source.text, source.span(node.body[-1])[1])
        assert keyword
        heads.append((keyword.start(1), colon_after(source, keyword.end()), None, node.orelse))
    ends = [len(source.text[: head[0]].rstrip()) for head in heads[1:]] + [line_end(source, last_line(statement))]
    return [_Clause(start, colon, end, test, body) for (start, colon, test, body), end in zip(heads, ends, strict=True)]


def _reachable(copier: Copying, clauses: list[_Clause]) -> list[_Clause]:
    """The clauses that may run. One that is sure to run once it is reached has no test."""
    kept: list[_Clause] = []
    for clause in clauses:
        verdict = copier.verdict(clause.test) if clause.test else True
        if verdict:
            return [*kept, clause._replace(test=None)]
        if verdict is None:
            kept.append(clause)
    return kept


def _clause(copier: Copying, clause: _Clause, keyword: str) -> str:
    source = copier.source
    head = "else:"
    if clause.test:
        head = keyword + splice(source, clause.start, clause.colon, copier.edits(clause.test)).removeprefix("el")[2:]
    return head + splice(source, clause.colon, clause.end, block_edits(copier, clause.body))


def _unwrapped(copier: Copying, clause: _Clause, margin: str) -> str:
    source = copier.source
    text = splice(source, clause.colon, clause.end, block_edits(copier, clause.body))
    if clause.body[0].lineno > source.line_number(clause.colon - 1):
        text = reindent(text, indentation(source, clause.body[0].lineno), margin)
    return text.lstrip()
