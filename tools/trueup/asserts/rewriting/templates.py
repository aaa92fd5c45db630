"""A template is a simple statement, or the header of a `with`, in which holes stand for operands of the old code."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from trueup.syntax.nodes import position
from trueup.syntax.parser import parse
from trueup.syntax.precedence import Precedence, precedence, required

HOLE = re.compile(r"\b_hole_(\d+)\b")


class Shape(NamedTuple):
    """What the layout of a template must know of an operand."""

    above: tuple[str, ...]
    """The comments on the lines above it."""
    after: tuple[str, ...]
    """The comments at the end of its last line."""
    needs_brackets: bool
    """Whether it breaks a line outside any bracket of its own."""
    spans_lines: bool

    @property
    def needs_own_lines(self) -> bool:
        return bool(self.above or self.after or self.needs_brackets)


def hole(index: int) -> str:
    return f"_hole_{index}"


def with_parentheses(template: str, operands: Sequence[ast.expr]) -> str:
    """The template with parentheses around each hole whose operand binds too loosely for its place."""
    needed = iter(_precedences(template))
    return HOLE.sub(lambda at: f"({at[0]})" if precedence(operands[int(at[1])]) < next(needed) else at[0], template)


@lru_cache(maxsize=1024)
def _precedences(template: str) -> list[Precedence]:
    """How tightly the content of each hole must bind, from left to right."""
    found = {}
    for parent in ast.walk(parse(f"{template} pass" if template.startswith("with ") else template)):
        for child in ast.iter_child_nodes(parent):
            if isinstance(child, ast.Name) and HOLE.fullmatch(child.id):
                # `not a == b` would be right too, but is often misread.
                is_logical = isinstance(parent, ast.UnaryOp | ast.BoolOp)
                found[position(child)] = Precedence.BIT_OR if is_logical else required(parent, child)
    return [found[key] for key in sorted(found)]
