"""Give libcst one statement of a file, and get text back to splice in. Import this late: libcst is slow to load.

libcst never sees a whole module, on which it would be slow, and which it does not always write back unchanged.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TypeVar

import libcst as cst
from libcst.metadata import CodePosition, MetadataWrapper, PositionProvider

from trueup.editing.edits import Declined
from trueup.syntax.lexer import literals
from trueup.syntax.source import SourceText

Tree = TypeVar("Tree", bound=cst.CSTNode)

# libcst recurses in Python and in Rust; a few thousand levels crash the interpreter.
_MAX_DEPTH = 100
_MAX_CHARACTERS = 200_000
_MODULE = cst.Module([])


class ConcreteStatement:
    """A simple statement, or an expression, as a libcst tree whose nodes know where they stand in the file."""

    def __init__(self, source: SourceText, node: ast.stmt | ast.expr) -> None:
        self._source = source
        self._line, self._start = node.lineno, source.span(node)[0]
        module = parse_concrete(node, source.segment(node))
        self._positions = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)

    def find(self, kind: type[Tree]) -> Iterator[tuple[Tree, int, int]]:
        """The nodes of a kind, inner before outer, with the offsets in the file at which they start and end."""
        for node, where in self._positions.items():
            if isinstance(node, kind):
                yield node, self._offset(where.start), self._offset(where.end)

    def _offset(self, position: CodePosition) -> int:
        if position.line == 1:
            return self._start + position.column
        return self._source.line_starts[self._line + position.line - 2] + position.column


def parse_concrete(node: ast.AST, text: str) -> cst.Module:
    """libcst's tree of some code whose `ast` is at hand.

    Raises:
        Declined: The code is too deep or too long for libcst, or libcst cannot read it and write it back unchanged.
    """
    _require_bounded(node, text)
    try:
        module = cst.parse_module(text)
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError):
        raise Declined("libcst cannot read it") from None
    if module.code != text:
        raise Declined("libcst would not write it back as it is")
    return module


def code_of(node: cst.CSTNode) -> str:
    return _MODULE.code_for_node(node)


def _require_bounded(node: ast.AST, text: str) -> None:
    level, depth = [node], 0
    while level := [child for parent in level for child in ast.iter_child_nodes(parent)]:
        # To libcst, `a and b and c` is nested too.
        depth += max((len(child.values) - 1 for child in level if isinstance(child, ast.BoolOp)), default=1)
    if depth + _longest_run_of_strings(text) > _MAX_DEPTH:
        raise Declined(f"it is nested more than {_MAX_DEPTH} levels deep")
    if len(text) > _MAX_CHARACTERS:
        raise Declined("it is too long to rewrite")


def _longest_run_of_strings(text: str) -> int:
    """Strings that follow each other are one constant to `ast`, but a chain of nodes to libcst."""
    longest = run = end = 0
    for literal in literals(text):
        run = (0 if text[end : literal.start].strip(" \t\n\f\\") else run) + (not literal.is_comment)
        longest, end = max(longest, run), literal.end
    return longest
