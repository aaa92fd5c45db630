"""The lines around a statement: their indentation, their comments, and deleting them."""

from __future__ import annotations

import ast
import re

from trueup.syntax.documents import Edit
from trueup.syntax.lazy_tree import opening_statement
from trueup.syntax.lexer import literals
from trueup.syntax.nodes import Definition, first_line, last_line
from trueup.syntax.source import SourceText

# The header of a block at the top level, and the indentation of the line below it.
_FIRST_BLOCK = re.compile(r"^(?:def|class|for|if) .*:\n([ \t]+)\S", re.MULTILINE)


def indentation(source: SourceText, line: int) -> str:
    text = source.lines[line - 1].lstrip("\f")
    return text[: len(text) - len(text.lstrip(" \t"))]


def indent_unit(source: SourceText) -> str:
    """One level of indentation, as the file writes it."""
    match = source.once(indent_unit, lambda: _FIRST_BLOCK.search(source.text))
    return match[1] if match else "    "


def reindent(code: str, old: str, new: str) -> str:
    """Change the margin of every line but the first. Lines inside a string keep theirs, which is part of its value."""
    if "\n" not in code:
        return code
    margin = re.compile(rf"\n(?!\n|\Z)(?:{re.escape(old)}|[ \t]*)")  # of a line that is not blank
    pieces, done = [], 0
    for literal in literals(code):
        if not literal.is_comment:
            # With its first character, so that a string at the start of a line does not look like the end of the code.
            pieces += [margin.sub(f"\n{new}", code[done : literal.start + 1]), code[literal.start + 1 : literal.end]]
            done = literal.end
    return "".join([*pieces, margin.sub(f"\n{new}", code[done:])])


def line_end(source: SourceText, line: int) -> int:
    """The offset of a line's line feed."""
    return source.line_starts[line] - 1


def has_own_lines(source: SourceText, node: ast.stmt | ast.expr) -> bool:
    """Whether code shares no line with other code, so that it can go or several statements can take its place."""
    start, end = source.span(node)
    before = source.text[source.line_starts[node.lineno - 1] : start]
    after = source.text[end : line_end(source, last_line(node))]
    above = node.lineno - 1
    is_continued = above > 0 and source.lines[above - 1].endswith("\\") and above not in source.comments
    return not before.strip() and not is_continued and after.strip()[:1] in ("", "#")


def header_lines(source: SourceText, node: Definition) -> range:
    """The lines from a definition's first decorator to the colon that opens its body."""
    opening = opening_statement(node)
    assert opening
    last = first_line(opening)
    if isinstance(opening, Definition) or not source.lines[last - 1].encode()[: opening.col_offset].strip():
        last -= 1
        while last > node.lineno and source.lines[last - 1].lstrip()[:1] in ("", "#"):
            last -= 1
    return range(first_line(node), last + 1)


def comments_in(source: SourceText, first: int, last: int) -> list[str]:
    if not any("#" in line for line in source.lines[first - 1 : last]):  # spares a search of the whole file
        return []
    return [source.comments[line].rstrip() for line in range(first, last + 1) if line in source.comments]


def top_of_comments(source: SourceText, line: int) -> int:
    """The first of the comment lines directly above a line, unless they open the file, as a licence or shebang does."""
    top = line
    while top > 1 and source.lines[top - 2].lstrip().startswith("#") and top - 1 in source.comments:
        top -= 1
    return line if top == 1 else top


def blank_lines(source: SourceText, line: int, step: int) -> int:
    """How many blank lines there are from a line on, downwards (`step` 1) or upwards (-1)."""
    count = 0
    while 1 <= line < len(source.lines) and not source.lines[line - 1].strip():
        line, count = line + step, count + 1
    return count


def remove_lines(source: SourceText, first: int, last: int) -> Edit:
    """Delete lines. Of the gaps above and below them the wider stays, and none at the start or end of the file."""
    above, below = blank_lines(source, first - 1, -1), blank_lines(source, last + 1, 1)
    opens_file = first - above == 1
    ends_file = not "".join(source.lines[last + below : last + below + 1]).strip()
    if not opens_file and (ends_file or above <= below):
        return Edit(line_end(source, first - above - 1), line_end(source, last), "")
    return Edit(source.line_starts[first - 1], min(source.line_starts[last + below], len(source.text)), "")
