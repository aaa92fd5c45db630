"""Build a new statement with libcst, in each of the layouts that a formatter would try.

A template is Python code in which holes such as `_0_` stand for pieces of the old code. Those never pass through
libcst, so they keep every byte and may use any syntax, and a template is built once however often it is used.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import libcst as cst

from trueup.asserts.precedence import Precedence

_HOLE = re.compile(r"_\d+_")
_MODULE = cst.Module([], default_indent="\t")


class Shape(NamedTuple):
    """One layout of a template."""

    lines: tuple[str, ...]
    """A tab is one level of indentation. A hole is now `_INDEX_PRECEDENCE_`, with the least that needs no brackets."""
    exploded: bool
    """Whether each operand has a line to itself, and so has room for comments."""


@lru_cache(maxsize=4096)
def shapes(template: str) -> tuple[Shape, ...]:
    """The layouts of a simple statement, from the most compact to the most open."""
    line = cst.ensure_type(cst.parse_statement(template).visit(_Holes()), cst.SimpleStatementLine)
    statement = line.body[0]
    layouts = _of_assert(statement) if isinstance(statement, cst.Assert) else _of_other(statement)
    return tuple(Shape(tuple(_MODULE.code_for_node(node).split("\n")), exploded) for node, exploded in layouts)


class _Holes(cst.CSTTransformer):
    """Mark each hole with how tightly its content must bind."""

    def __init__(self) -> None:
        super().__init__()
        self._path: list[cst.CSTNode] = []

    def on_visit(self, node: cst.CSTNode) -> bool:
        self._path.append(node)
        return True

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        self._path.pop()
        if isinstance(updated_node, cst.Name) and _HOLE.fullmatch(updated_node.value):
            return updated_node.with_changes(value=f"{updated_node.value}{_needed_in(self._path[-1]):d}_")
        return updated_node


def _needed_in(parent: cst.CSTNode) -> Precedence:
    if isinstance(parent, cst.Attribute | cst.Call):
        return Precedence.PRIMARY
    if isinstance(parent, cst.BinaryOperation):
        return Precedence.PRODUCT
    if isinstance(parent, cst.Comparison | cst.ComparisonTarget | cst.UnaryOperation | cst.BooleanOperation):
        return Precedence.BITWISE  # `not a == b` would be right too, but is often misread
    return Precedence.LOGICAL


def _break(depth: int) -> cst.ParenthesizedWhitespace:
    return cst.ParenthesizedWhitespace(last_line=cst.SimpleWhitespace("\t" * depth))


def _bracketed(node: cst.BaseExpression) -> cst.BaseExpression:
    return node.with_changes(lpar=[cst.LeftParen(_break(1))], rpar=[cst.RightParen(_break(0))])


def _split(node: cst.BaseExpression) -> cst.BaseExpression:
    """Break before each of the outermost operators."""
    if isinstance(node, cst.BooleanOperation):
        left = _split(node.left) if isinstance(node.left, cst.BooleanOperation) else node.left
        return node.with_changes(left=left, operator=node.operator.with_changes(whitespace_before=_break(1)))
    if isinstance(node, cst.Comparison):
        (target,) = node.comparisons
        operator = target.operator.with_changes(whitespace_before=_break(1))
        return node.with_changes(comparisons=[target.with_changes(operator=operator)])
    return node


def _opened(call: cst.Call, one_per_line: bool) -> cst.Call:
    *leading, last = call.args
    if one_per_line:
        leading = [argument.with_changes(comma=cst.Comma(whitespace_after=_break(1))) for argument in leading]
        last = last.with_changes(comma=cst.Comma(whitespace_after=_break(0)))
    else:
        last = last.with_changes(whitespace_after_arg=_break(0))
    return call.with_changes(whitespace_before_args=_break(1), args=[*leading, last])


def _of_expression(node: cst.BaseExpression) -> Iterator[tuple[cst.BaseExpression, bool]]:
    """The layouts of an expression on more than one line."""
    inner = node.expression if isinstance(node, cst.UnaryOperation) else node
    if isinstance(inner, cst.Call) and inner.args:
        for one_per_line in (False, True):
            opened = _opened(inner, one_per_line)
            yield opened if inner is node else node.with_changes(expression=opened), one_per_line
    elif (split := _split(node)) is not node:
        yield _bracketed(node), False
        yield _bracketed(split), True
    else:
        yield _bracketed(node), True


def _of_assert(statement: cst.Assert) -> Iterator[tuple[cst.CSTNode, bool]]:
    messages = [statement.msg, _bracketed(statement.msg)] if statement.msg else [None]
    for test, exploded in [(statement.test, False), *_of_expression(statement.test)]:
        for message in messages:
            yield statement.with_changes(test=test, msg=message), exploded


def _of_other(statement: cst.BaseSmallStatement) -> Iterator[tuple[cst.CSTNode, bool]]:
    field = "exc" if isinstance(statement, cst.Raise) else "value"
    yield statement, False
    for value, exploded in _of_expression(getattr(statement, field)):
        yield statement.with_changes(**{field: value}), exploded
