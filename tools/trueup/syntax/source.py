"""One Python file: its bytes, its text, its tree, and the arithmetic between their positions."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Protocol, TypeVar

from trueup.diagnostics import Region
from trueup.syntax import lazy_tree
from trueup.syntax.documents import Document, Edit, PythonFile, SourceError, is_notebook, size_limit
from trueup.syntax.lexer import literals
from trueup.syntax.memo import Memo
from trueup.syntax.nodes import first_line, nodes_on_line, position
from trueup.syntax.parser import parse, parse_quietly

TOO_DEEP = "the code is nested too deeply to check"
# Shorter files are parsed whole, which is as fast.
_CHARACTERS_FOR_A_LAZY_TREE = 6000

Self = TypeVar("Self", bound="SourceText")


class Located(Protocol):
    @property
    def lineno(self) -> int: ...
    @property
    def col_offset(self) -> int: ...
    @property
    def end_lineno(self) -> int | None: ...
    @property
    def end_col_offset(self) -> int | None: ...


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def _open(path: Path, data: bytes) -> Document:
    if len(data) > size_limit(path):
        raise SourceError(f"the file is larger than the limit of {size_limit(path) >> 20} MiB")
    if is_notebook(path):
        from trueup.syntax.notebook import Notebook

        return Notebook(data)
    return PythonFile(data)


class SourceText:
    """A decoded file. `text` has no byte order mark and only line feeds; offsets count its characters.

    Raises:
        SourceError: From the constructor if the bytes are not text. From `tree`, or later from a field
            that `lazy_tree` has put off, if the text is not Python.
    """

    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self.data = data
        self.document = _open(path, data)
        self.text = self.document.text
        self._parsed_text = self.text
        self._characters_parsed = 0
        self._error: SourceError | None = None
        self._later_versions: list[SourceText] = []
        self.once = Memo()
        """For answers that rest on this file alone."""
        self._parents: dict[ast.AST, ast.AST] = {}
        self._inner_statements: dict[ast.AST, list[ast.stmt]] = {}

    @cached_property
    def digest(self) -> str:
        return digest(self.data)

    @property
    def tree(self) -> ast.Module:
        if self._error:
            raise SourceError(str(self._error), self._error.line, self.path)
        is_short = len(self.text) < _CHARACTERS_FOR_A_LAZY_TREE
        return self.once(ast.Module, self.parse_whole if is_short else lambda: lazy_tree.parse(self))

    def whole_tree(self) -> ast.Module:
        """Like `tree`, but on first use it parses everything at once: faster where most will be read."""
        return self.once(ast.Module, self.parse_whole)

    def parse_part(self, code: str) -> ast.Module | None:
        """A new tree, for `lazy_tree`."""
        self._characters_parsed += len(code) - code.count(" ") - code.count("\n")
        return parse_quietly(code)

    def parse_whole(self) -> ast.Module:
        """A new tree, for `lazy_tree`. Others use `tree` or `whole_tree`, which give the same nodes each time."""
        try:
            if tree := self.parse_part(self.text):
                return tree
            from trueup.syntax.newer_syntax import disguise

            self._parsed_text = disguise(self.text)
            return parse(self._parsed_text)
        except SyntaxError as error:
            self._error = SourceError(f"syntax error: {error.msg}", error.lineno)
        except RecursionError:
            self._error = SourceError(TOO_DEEP)
        raise SourceError(str(self._error), self._error.line, self.path)

    @property
    def masked(self) -> bool:
        """Whether what has been parsed holds stand-ins for syntax newer than the interpreter. See `newer_syntax`."""
        return bool(self.tree) and self._parsed_text is not self.text

    def release(self) -> None:
        """Free the tree now, instead of at the next garbage collection."""
        self.once, self._parents, self._inner_statements = Memo(), {}, {}

    def release_later_versions(self) -> None:
        """Release what `edited` has made of this file, and of those in turn."""
        while self._later_versions:
            version = self._later_versions.pop()
            self._later_versions += version._later_versions
            version.release()

    @property
    def memory(self) -> int:
        """Roughly how many bytes it takes up, most of them in its tree."""
        return 2000 + 5 * len(self.data) + 45 * self._characters_parsed

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate([len(line) + 1 for line in self.lines])]

    def offset(self, line: int, byte_column: int) -> int:
        """The offset of a position as `ast` gives it."""
        start = self.line_starts[line - 1]
        if self._parsed_text.isascii():
            return start + byte_column
        before = self._parsed_text[start : start + byte_column]
        return start + len(before.encode()[:byte_column].decode())

    def span(self, node: Located) -> tuple[int, int]:
        """Where a node starts and ends, without its parentheses or decorators."""
        assert node.end_lineno is not None and node.end_col_offset is not None
        return self.offset(node.lineno, node.col_offset), self.offset(node.end_lineno, node.end_col_offset)

    def segment(self, node: Located) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def line_number(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset)

    def region(self, start: int, end: int) -> Region:
        line, end_line = self.line_number(start), self.line_number(end)
        return Region(line, start - self.line_starts[line - 1] + 1, end_line, end - self.line_starts[end_line - 1] + 1)

    @cached_property
    def comments(self) -> dict[int, str]:
        """Each comment, from its `#` to the end of the line, by line number."""
        found = (literal for literal in literals(self.text) if literal.is_comment)
        return {self.line_number(start): self.text[start:end] for start, end, _, _ in found}

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes around a statement or expression, from its parent to the module."""
        line = next(filter(None, map(first_line, ast.walk(node))), 0)
        holders: list[ast.AST] = [self.tree]
        while node not in self._parents and node is not self.tree:
            inner = self._link_children(holders.pop())
            holders += nodes_on_line(inner, line) if line else inner
        while node is not self.tree:
            node = self._parents[node]
            yield node

    def _link_children(self, holder: ast.AST) -> list[ast.stmt]:
        """Note the parent of each node below a statement, down to the statements inside it, and return those."""
        if holder not in self._inner_statements:
            inner = self._inner_statements[holder] = []
            parents = [holder]
            for parent in parents:  # grows
                for child in ast.iter_child_nodes(parent):
                    self._parents[child] = parent
                    if isinstance(child, ast.stmt):
                        inner.append(child)
                    else:
                        parents.append(child)
            inner.sort(key=position)
        return self._inner_statements[holder]

    def edited(self: Self, edits: Iterable[Edit]) -> Self:
        """The file after edits that do not overlap."""
        ordered = sorted(edits, key=lambda edit: edit[:2])
        for previous, edit in pairwise(ordered):
            if edit.start < previous.end:
                raise SourceError("two edits overlap", self.line_number(edit.start))
        if not ordered:
            return self
        self._later_versions.append(version := type(self)(self.path, self.document.edited(ordered)))
        return version
