"""The parts of the old code that a rewrite keeps, and how they and their comments are set into a new statement."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from trueup.asserts.precedence import precedence
from trueup.engine.lexer import literals
from trueup.engine.source import Source

if TYPE_CHECKING:
    from trueup.asserts.shapes import Shape

MARKED_HOLE = re.compile(r"\b_(\d+)_(\d)_\b")


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t\f"))]


class Piece:
    """An operand or argument, with the comments that stood above it and after it."""

    def __init__(self, source: Source, node: ast.expr | ast.keyword) -> None:
        self.start, self.end = source.span(node)
        self.text = source.text[self.start : self.end]
        self.precedence = precedence(node)
        self.above: list[str] = []
        self.after: list[str] = []
        self._before = source.text[source.line_starts[node.lineno - 1] : self.start]

    @cached_property
    def _code(self) -> str:
        """The text with its comments blanked, and its strings, line breaks included, reduced to quotes."""
        parts, done = [], 0
        for start, end, is_comment, _ in literals(self.text):
            parts += [self.text[done:start], (" " if is_comment else '"') * (end - start)]
            done = end
        return "".join([*parts, self.text[done:]])

    @cached_property
    def needs_brackets(self) -> bool:
        """Whether it breaks a line outside any brackets of its own."""
        depth = 0
        for mark in re.findall(r"[][(){}\n]", self._code) if "\n" in self.text else ():
            depth += (mark in "([{") - (mark in ")]}")
            if mark == "\n" and not depth:
                return True
        return False

    def moved_after(self, before: str) -> str:
        """The text for a line that begins with `before`. Its further lines move along, unless inside a string."""
        if "\n" not in self.text or "\n" not in self._code:
            return self.text
        lines, start = [], 0
        for code in self._code.split("\n"):
            lines.append(self.text[start : start + len(code)])
            start += len(code) + 1
        first, *rest = lines
        hangs = self._code.partition("\n")[0].rstrip().endswith(("(", "[", "{"))
        hangs = hangs or (self.needs_brackets and not self._before.strip())
        old, new = len(self._before), indentation(before).ljust(len(before))
        least = min(len(indentation(line)) for line in rest if line.strip())
        if self.needs_brackets and not hangs:
            old = least
        elif hangs or least < old:
            old, new = len(indentation(self._before)), indentation(before)
        moved = (new + line[min(old, len(indentation(line))) :] if line.strip() else line for line in rest)
        return "\n".join([first, *moved])


class Setting:
    """Where a new statement stands, and what goes into it."""

    def __init__(self, pieces: Sequence[Piece], before: str, after: str, step: str) -> None:
        self._pieces = pieces
        self._before = before
        self._after = after
        self._step = step
        self.opening: list[str] = []
        """Comments for the end of the first line."""
        self.closing: list[str] = []
        """Comments for lines of their own above the closing bracket."""

    def fill(self, shape: Shape) -> str | None:
        """The statement in one layout, with the text around it. None if the layout cannot hold its pieces."""
        indent, last = indentation(self._before), len(shape.lines) - 1
        if (self.opening or self.closing) and not shape.exploded:
            return None
        lines = []
        for number, template in enumerate(shape.lines):
            line = indent + template.replace("\t", self._step) if number else self._before + template
            if number == last:
                lines += [indent + self._step + comment for comment in self.closing]
            offset = len(line) - len(template.lstrip("\t"))
            text, done, comments = line[:offset], offset, [] if number else list(self.opening)
            for hole in MARKED_HOLE.finditer(line, offset):
                piece = self._pieces[int(hole[1])]
                text += line[done : hole.start()]
                done = hole.end()
                has_own_line = template.startswith("\t") and (shape.exploded or line[offset:] == hole[0])
                bracketed = piece.precedence < int(hole[2])
                if piece.needs_brackets and not (bracketed or has_own_line):
                    return None
                if has_own_line:
                    lines += [indentation(line) + comment for comment in piece.above]
                    comments += piece.after
                elif not number and hole.start() == offset and (last or not self._after):  # a function that is called
                    comments += [*piece.above, *piece.after]
                elif piece.above or piece.after:
                    return None
                text += "(" * bracketed
                text += piece.moved_after(text.rpartition("\n")[2]) + ")" * bracketed
            lines.append("  ".join([text + line[done:], *comments]))
        return "\n".join(lines) + self._after
