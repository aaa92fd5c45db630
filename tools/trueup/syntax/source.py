"""One Python file: its bytes, its text, its tree, and the arithmetic between their positions."""

from __future__ import annotations

import ast
import re
import tokenize
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from hashlib import blake2b
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from trueup.diagnostics import Region
from trueup.syntax import lazy_bodies
from trueup.syntax.lexer import literals
from trueup.syntax.nodes import first_line, nodes_on_line, position
from trueup.syntax.parser import parse, parse_quietly

SUFFIXES = (".py", ".pyi")
MAX_BYTES = 8 * 1024 * 1024
TOO_DEEP = "the code is nested too deeply to check"
# Shorter files are parsed whole, which is as fast.
_CHARACTERS_FOR_LAZY_BODIES = 6000
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)?")

Answer = TypeVar("Answer")
Self = TypeVar("Self", bound="SourceText")


class SourceError(Exception):
    """Why a file cannot be checked."""

    def __init__(self, cause: str, line: int | None = None, path: Path | None = None) -> None:
        super().__init__(cause)
        self.line = line
        self.path = path
        """The file that does not parse. It may be another than the one being checked, since bodies are parsed late."""


class Edit(NamedTuple):
    """Replace `Source.text[start:end]` by `text`, whose lines end in a line feed whatever the file's do."""

    start: int
    end: int
    text: str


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
    return blake2b(data, digest_size=16).hexdigest()


class SourceText:
    """A decoded file. `text` has no byte order mark and only line feeds; offsets count its characters.

    Raises:
        SourceError: From the constructor if the bytes are not text. From `tree`, or later from the `body` of a
            function in it, if the text is not Python.
    """

    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self.data = data
        if len(data) > MAX_BYTES:
            raise SourceError(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB")
        if b"\0" in data:
            raise SourceError("null bytes, as in a binary or UTF-16 file", data.count(b"\n", 0, data.index(0)) + 1)
        try:
            self.encoding = tokenize.detect_encoding((line[0] for line in _LINE.finditer(data)).__next__)[0]
            self._stored = data.decode(self.encoding)
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise SourceError(f"the text is not valid {error.encoding}: {error.reason}", line) from None
        except (SyntaxError, LookupError, UnicodeError) as error:
            raise SourceError(f"cannot decode the file: {error}", 1) from None
        self.text = self._stored.replace("\r\n", "\n").replace("\r", "\n") if b"\r" in data else self._stored
        self._parsed_text = self.text
        self._error: SourceError | None = None
        self._answers: dict[object, Any] = {}
        self._parents: dict[ast.AST, ast.AST] = {}
        self._inner_statements: dict[ast.AST, list[ast.stmt]] = {}

    def once(self, question: object, answer: Callable[[], Answer]) -> Answer:
        """Work something out the first time that it is asked for. The answer must rest on this file alone."""
        if question not in self._answers:
            self._answers[question] = answer()
        return cast("Answer", self._answers[question])

    @cached_property
    def digest(self) -> str:
        return digest(self.data)

    @property
    def tree(self) -> ast.Module:
        if self._error:
            raise SourceError(str(self._error), self._error.line, self.path)
        if len(self.text) < _CHARACTERS_FOR_LAZY_BODIES:
            return self.whole_tree()
        return self.once(ast.Module, lambda: lazy_bodies.parse(self.text, self._parse))

    def whole_tree(self) -> ast.Module:
        """Like `tree`, but on first use it parses all function bodies at once: faster where most will be read."""
        return self.once(ast.Module, self._parse)

    def _parse(self) -> ast.Module:
        try:
            if tree := parse_quietly(self.text):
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
        self._answers, self._parents, self._inner_statements = {}, {}, {}

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate([len(line) + 1 for line in self.lines])]

    def offset(self, line: int, byte_column: int) -> int:
        """The offset of a position as `ast` gives it."""
        start = self.line_starts[line - 1]
        before = self._parsed_text[start : start + byte_column]
        return start + (byte_column if before.isascii() else len(before.encode()[:byte_column].decode()))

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

    def newline_at(self, offset: int) -> str:
        """The line ending that the file uses at an offset."""
        if self._stored is self.text:
            return "\n"
        return self._endings[min(self.line_number(offset), len(self._endings)) - 1]

    @cached_property
    def _endings(self) -> list[str]:
        return re.findall(r"\r\n?|\n", self._stored) or ["\n"]

    def edited(self: Self, edits: Iterable[Edit]) -> Self:
        """The file after edits that do not overlap. Every other byte stays as it is."""
        extra = [0, *accumulate(len(ending) - 1 for ending in self._endings)]
        pieces, done = [], 0
        for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
            first, last = (offset + extra[min(self.line_number(offset), len(extra)) - 1] for offset in (start, end))
            if first < done:
                raise SourceError("two edits overlap", self.line_number(start))
            pieces += [self._stored[done:first], text.replace("\n", self.newline_at(start))]
            done = last
        try:
            if self._stored.encode(self.encoding) != self.data:
                raise SourceError(f"writing {self.encoding} would alter bytes outside the fix")
            after = type(self)(self.path, "".join([*pieces, self._stored[done:]]).encode(self.encoding))
        except UnicodeEncodeError as error:
            raise SourceError(f"{self.encoding} cannot hold {error.object[error.start]!r}") from None
        if after.encoding != self.encoding:
            raise SourceError("the fix would change the file's declared encoding")
        return after
