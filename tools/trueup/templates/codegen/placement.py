"""Put new statements into a file, with the blank lines that PEP 8 asks for."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from trueup.analysis.scopes import Scope, Source
from trueup.editing.lines import (
    blank_lines,
    header_lines,
    indent_unit,
    indentation,
    line_end,
    reindent,
    remove_lines,
    top_of_comments,
)
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import first_line, last_line
from trueup.templates.interpreter.resolver import siblings


class Chunk(NamedTuple):
    """A statement with no margin."""

    code: str
    is_definition: bool = False


def _gap_width(margin: str) -> int:
    return 1 if margin else 2


def _joined(chunks: Sequence[Chunk], margin: str) -> str:
    text = chunks[0].code
    for previous, chunk in pairwise(chunks):
        blanks = _gap_width(margin) if previous.is_definition or chunk.is_definition else 0
        text += "\n" * (blanks + 1) + chunk.code
    return reindent(text, "", margin)


def _widen_gap(source: Source, below: int, margin: str) -> Iterator[Edit]:
    """Both neighbours of the gap below a line ask for the same edit, so it is made once."""
    missing = _gap_width(margin) - blank_lines(source, below + 1, 1)
    if missing > 0:
        yield Edit(source.line_starts[below], source.line_starts[below], "\n" * missing)


def replace(source: Source, site: ast.stmt, chunks: Sequence[Chunk]) -> Iterator[Edit]:
    block, last = siblings(source, site), last_line(site)
    top, margin = top_of_comments(source, site.lineno), indentation(source, site.lineno)
    if not chunks:
        yield remove_lines(source, top, last)
        return
    if chunks[0].is_definition and site is not block[0]:
        yield from _widen_gap(source, top - 1 - blank_lines(source, top - 1, -1), margin)
    yield Edit(source.span(site)[0], line_end(source, last), _joined(chunks, margin))
    if chunks[-1].is_definition and site is not block[-1]:
        yield from _widen_gap(source, last, margin)


def append_to_class(cls: Scope, chunks: Sequence[Chunk]) -> Iterator[Edit]:
    source, node = cls.source, cls.node
    assert isinstance(node, ast.ClassDef)
    first, last = node.body[0], last_line(node)
    start, end = source.span(first)
    margin = indentation(source, first_line(first))
    line_break = ""
    if first_line(first) in header_lines(source, node):  # `class A: pass`
        margin = indentation(source, node.lineno) + indent_unit(source)
        start, line_break = len(source.text[:start].rstrip(" ")), f"\n{margin}"
    while (
        last + 1 in source.comments and source.lines[last].startswith(margin) and source.lines[last].lstrip()[0] == "#"
    ):
        last += 1
    if source.text[start : line_end(source, last)].strip() in ("pass", "..."):
        yield Edit(start, end, line_break + _joined(chunks, margin))
        return
    if line_break:
        yield Edit(start, source.span(first)[0], line_break)
    yield Edit(line_end(source, last), line_end(source, last), f"\n\n{margin}{_joined(chunks, margin)}")
