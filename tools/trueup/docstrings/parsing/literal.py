"""A docstring's value, and where each of its characters stands in the file."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from functools import cached_property

from trueup.editing.edits import Declined
from trueup.syntax.documents import Edit
from trueup.syntax.lexer import literals
from trueup.syntax.source import SourceText

_OPENING = re.compile(r"""([a-zA-Z]*)('''|\"\"\"|'|")""")
_ESCAPE = re.compile(r"""\\(?:[\n\\'"abfnrtv]|[0-7]{1,3}|x..|u.{4}|U.{8}|N\{[^}]*\})""")


class DocstringLiteral:
    def __init__(self, source: SourceText, node: ast.Constant) -> None:
        assert isinstance(node.value, str)
        self.source = source
        self.node = node
        self.value = node.value

    @property
    def indent(self) -> int:
        """The column in which the docstring opens."""
        if "\t" not in self.value:
            return self.node.col_offset
        return len(self.source.lines[self.node.lineno - 1][: self.node.col_offset].expandtabs())

    @cached_property
    def _comments(self) -> list[int]:
        """Where the comments start that stand between the parts of a concatenated literal."""
        return [piece.start for piece in literals(self.source.text, *self.source.span(self.node)) if piece.is_comment]

    @cached_property
    def _anchors(self) -> list[tuple[int, int]]:
        """Pairs of an index into the value and an offset in the file, from which the two advance together."""
        text, anchors, index = self.source.text, [], 0
        for piece in literals(text, *self.source.span(self.node)):
            if piece.is_comment or not (opening := _OPENING.match(text, piece.start)):
                continue
            offset, end = opening.end(), piece.end - len(opening[2])
            anchors.append((index, offset))
            for escape in () if "r" in opening[1].lower() else _ESCAPE.finditer(text, offset, end):
                index += escape.start() - offset + (escape[0] != "\\\n")
                offset = escape.end()
                anchors.append((index, offset))
            index += end - offset
        return anchors

    def offset(self, index: int) -> int:
        start, offset = self._anchors[bisect_right(self._anchors, index, key=lambda anchor: anchor[0]) - 1]
        return offset + index - start

    def span(self, start: int, end: int) -> tuple[int, int]:
        return self.offset(start), self.offset(end)

    def written(self, start: int, end: int) -> str:
        """A stretch of the value as the file has it, with its escapes."""
        return self.source.text[self.offset(start) : self.offset(end)]

    def edit(self, start: int, end: int, text: str) -> Edit:
        first, last = self.span(start, end)
        if any(first <= offset < last for offset in self._comments):
            raise Declined("a comment between the parts of the docstring would be lost")
        return Edit(first, last, text)

    def escaped(self, text: str) -> str:
        """Text as it has to be written inside this literal."""
        is_raw = self.source.text[self.source.span(self.node)[0]] in "rR"
        return text if is_raw else text.replace("\\", "\\\\")
