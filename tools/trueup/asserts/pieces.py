"""The parts of the old code that a rewrite keeps, and how they and their comments are set into a new statement."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from trueup.analysis.scopes import Source
from trueup.asserts.precedence import precedence
from trueup.syntax.lexer import literals

if TYPE_CHECKING:
    from trueup.asserts.shapes import Shape

MARKED_HOLE = re.compile(r"\b_(\d+)_(\d)_\b")
_BRACKETED = (ast.Call, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp)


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
        self.node = node
        self._source = source
        self._before = source.text[source.line_starts[node.lineno - 1] : self.start]

    @property
    def ends_in_brackets(self) -> bool:
        """Whether it closes with brackets that a formatter would break before it adds any of its own."""
        node = self.node
        while isinstance(node, ast.BinOp):
            node = node.right
        return isinstance(node, _BRACKETED) and self.text[-2:] not in ("()", "[]", "{}")

    def opened(self, step: str) -> Iterator[Piece]:
        """A call or display on one line, broken inside its brackets in each of a formatter's ways."""
        node, source = self.node, self._source
        if "\n" in self.text or not isinstance(node, _BRACKETED) or not self.ends_in_brackets:
            return
        start = self.text.index("(", source.span(node.func)[1] - self.start) if isinstance(node, ast.Call) else 0
        if self.text[start] not in "([{" or isinstance(getattr(node, "func", None), ast.Lambda):
            return
        items, depth, done = [], 0, start + 1
        for mark in re.compile(r"[][(){},]").finditer(self._code, done, len(self.text) - 1):
            depth += (mark[0] in "([{") - (mark[0] in ")]}")
            if mark[0] == "," and not depth:
                items.append(self.text[done : mark.start()].strip())
                done = mark.end()
        items += filter(None, [self.text[done:-1].strip()])
        is_display = isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict)
        layouts = [] if is_display and items[1:] else [[self.text[start + 1 : -1].strip()]]
        if (
            items[1:]
            and (is_display or isinstance(node, ast.Call))
            and not re.search(r"\b(?:lambda|for)\b", self._code)
        ):
            layouts.append([f"{item}," for item in items])
        indent = indentation(self._before)
        for lines in layouts:
            piece = Piece(source, node)
            inside = "".join(f"{indent}{step}{line}\n" for line in lines)
            piece.text = f"{self.text[: start + 1]}\n{inside}{indent}{self.text[-1]}"
            yield piece

    @cached_property
    def _code(self) -> str:
        """The text with its comments blanked, and its strings, line breaks included, reduced to quotes."""
        parts, done = [], 0
        for start, end, is_comment, _ in literals(self.text):
            parts += [self.text[done:start], (" " if is_comment else '"') * (end - start)]
            done = end
        return "".join([*parts, self.text[done:]])

    @property
    def is_broken(self) -> bool:
        """Whether it breaks a line outside a string."""
        return "\n" in self.text and "\n" in self._code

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
        if not self.is_broken:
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


def on_one_line(shape: Shape, pieces: Sequence[Piece]) -> str:
    """A layout of one line, filled with pieces that have neither line breaks nor comments."""

    def content(hole: re.Match[str]) -> str:
        piece = pieces[int(hole[1])]
        return f"({piece.text})" if piece.precedence < int(hole[2]) else piece.text

    return MARKED_HOLE.sub(content, shape.lines[0])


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

    def with_opened(self, index: int) -> Iterator[Setting]:
        """The same, with one piece broken inside its own brackets."""
        old = self._pieces[index]
        for piece in () if self.opening or self.closing or old.above or old.after else old.opened(self._step):
            pieces = [*self._pieces[:index], piece, *self._pieces[index + 1 :]]
            yield Setting(pieces, self._before, self._after, self._step)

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
