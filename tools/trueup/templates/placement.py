"""Put new statements into a file, and take old ones out, with the blank lines that PEP 8 asks for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from trueup.analysis.scopes import Scope, Source
from trueup.syntax.source import Edit
from trueup.templates.classes import siblings
from trueup.templates.text import first_line, indent_unit, indentation, last_line, line_end, parse, reindent


class Chunk(NamedTuple):
    """A statement with no margin."""

    code: str
    is_definition: bool


def _joined(chunks: Sequence[Chunk], margin: str) -> str:
    text = chunks[0].code
    for previous, chunk in pairwise(chunks):
        blanks = _blank_lines(margin) if previous.is_definition or chunk.is_definition else 0
        text += "\n" * (blanks + 1) + chunk.code
    return reindent(text, "", margin)


def _blank_lines(margin: str) -> int:
    return 1 if margin else 2


def top_of_comments(source: Source, line: int) -> int:
    """The first of the comment lines directly above a line, unless they open the file."""
    top = line
    while top - 1 in source.comments and source.lines[top - 2].lstrip().startswith("#"):
        top -= 1
    return line if top == 1 else top


def _blanks(source: Source, line: int, step: int) -> int:
    count = 0
    while 1 <= line < len(source.lines) and not source.lines[line - 1].strip():
        line, count = line + step, count + 1
    return count


def _gap(source: Source, below: int, wanted: int) -> Iterator[Edit]:
    """Widen the gap after a line. Both neighbours of a gap ask for the same edit."""
    missing = wanted - _blanks(source, below + 1, 1)
    if missing > 0:
        yield Edit(source.line_starts[below], source.line_starts[below], "\n" * missing)


def replace(scope: Scope, site: ast.stmt, chunks: Sequence[Chunk]) -> Iterator[Edit]:
    source, block = scope.source, siblings(scope, site)
    first, last = site.lineno, last_line(site)
    top, margin = top_of_comments(source, first), indentation(source, first)
    if not chunks:
        yield remove_lines(source, top, last)
        return
    if chunks[0].is_definition and site is not block[0]:
        yield from _gap(source, top - 1 - _blanks(source, top - 1, -1), _blank_lines(margin))
    yield Edit(source.span(site)[0], line_end(source, last), _joined(chunks, margin))
    if chunks[-1].is_definition and site is not block[-1]:
        yield from _gap(source, last, _blank_lines(margin))


def remove_lines(source: Source, first: int, last: int) -> Edit:
    """Delete lines with the blank ones above them or, where that leaves the better gap, those below."""
    above, below = _blanks(source, first - 1, -1), _blanks(source, last + 1, 1)
    is_last = not "".join(source.lines[last:]).strip()
    if first - above > 1 and (is_last or above <= below):
        return Edit(line_end(source, first - above - 1), line_end(source, last), "")
    return Edit(source.line_starts[first - 1], min(source.line_starts[last + below], len(source.text)), "")


def append_to_class(cls: Scope, chunks: Sequence[Chunk]) -> Iterator[Edit]:
    source, node = cls.source, cls.node
    assert isinstance(node, ast.ClassDef)
    first, last = node.body[0], last_line(node)
    outer = indentation(source, node.lineno)
    is_inline = (
        bool(source.text[source.line_starts[first_line(first) - 1] : source.span(first)[0]].partition("\n")[0].strip())
        and first_line(first) == first.lineno
    )
    margin = outer + indent_unit(source) if is_inline else indentation(source, first_line(first))
    while (
        last + 1 in source.comments
        and source.lines[last].startswith(f"{margin}")
        and source.lines[last].lstrip()[0] == "#"
    ):
        last += 1
    start, end = source.span(first)
    text = _joined(chunks, margin)
    if len(node.body) == 1 and re.fullmatch(r"pass|\.\.\.", source.text[start : line_end(source, last)].strip()):
        start = len(source.text[:start].rstrip(" ")) if is_inline else start
        yield Edit(start, end, f"\n{margin}{text}" if is_inline else text)
        return
    if is_inline:
        yield Edit(len(source.text[:start].rstrip(" ")), start, f"\n{margin}")
    yield Edit(line_end(source, last), line_end(source, last), f"\n\n{margin}{text}")


def with_remark(code: str, comment: str) -> str | None:
    """A definition with a comment at the end of its `def` line, if that line can take one."""
    tree = parse(code)
    assert tree
    lines = code.split("\n")
    lines[tree.body[0].lineno - 1] += f"  {comment}"
    changed = parse("\n".join(lines))
    return "\n".join(lines) if changed and ast.dump(changed) == ast.dump(tree) else None
