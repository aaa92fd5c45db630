"""How tightly an expression binds, and how tightly its place needs it to. Parentheses make up the difference."""

from __future__ import annotations

import ast
from enum import IntEnum, auto


class Precedence(IntEnum):
    """From the loosest to the tightest."""

    BARE = auto()
    """`yield` and `:=`, which need parentheses almost everywhere."""
    LAMBDA = auto()
    CONDITIONAL = auto()
    OR = auto()
    AND = auto()
    NOT = auto()
    COMPARISON = auto()
    BIT_OR = auto()
    BIT_XOR = auto()
    BIT_AND = auto()
    SHIFT = auto()
    SUM = auto()
    PRODUCT = auto()
    UNARY = auto()
    POWER = auto()
    AWAIT = auto()
    INTEGER = auto()
    """An atom, except that a dot after it would be read as a decimal point."""
    ATOM = auto()

    def tighter(self) -> Precedence:
        return Precedence(self + 1)


_OF_KIND: dict[type, Precedence] = {
    **dict.fromkeys([ast.NamedExpr, ast.Yield, ast.YieldFrom], Precedence.BARE),
    ast.Lambda: Precedence.LAMBDA,
    ast.IfExp: Precedence.CONDITIONAL,
    ast.Or: Precedence.OR,
    ast.And: Precedence.AND,
    ast.Not: Precedence.NOT,
    ast.Compare: Precedence.COMPARISON,
    ast.BitOr: Precedence.BIT_OR,
    ast.BitXor: Precedence.BIT_XOR,
    ast.BitAnd: Precedence.BIT_AND,
    **dict.fromkeys([ast.LShift, ast.RShift], Precedence.SHIFT),
    **dict.fromkeys([ast.Add, ast.Sub], Precedence.SUM),
    **dict.fromkeys([ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.MatMult], Precedence.PRODUCT),
    **dict.fromkeys([ast.UAdd, ast.USub, ast.Invert], Precedence.UNARY),
    ast.Pow: Precedence.POWER,
    ast.Await: Precedence.AWAIT,
}


def precedence(node: ast.AST) -> Precedence:
    if isinstance(node, ast.BinOp | ast.BoolOp | ast.UnaryOp):
        return _OF_KIND[type(node.op)]
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return Precedence.INTEGER
    return _OF_KIND.get(type(node), Precedence.ATOM)


def required(parent: ast.AST, child: ast.expr) -> Precedence:
    """The lowest precedence that can stand in a child's place without parentheses."""
    match parent:
        case ast.BinOp(op=ast.Pow()):  # `(-a) ** -b`
            return Precedence.AWAIT if child is parent.left else Precedence.UNARY
        case ast.BinOp():  # `a - b - (c - d)`
            return precedence(parent) if child is parent.left else precedence(parent).tighter()
        case ast.BoolOp() | ast.Compare() | ast.Await():
            return precedence(parent).tighter()
        case ast.UnaryOp():
            return precedence(parent)
        case ast.IfExp():
            return Precedence.CONDITIONAL if child is parent.orelse else Precedence.OR
        case ast.Attribute():
            return Precedence.ATOM
        case ast.Call(func=operand) | ast.Subscript(value=operand) if child is operand:
            return Precedence.INTEGER
        case ast.Dict() if child in parent.values and parent.keys[parent.values.index(child)] is None:  # `{**child}`
            return Precedence.BIT_OR
        case ast.Starred():
            return Precedence.BIT_OR
        case ast.comprehension() | ast.FormattedValue() | ast.Slice():
            return Precedence.OR
    return Precedence.LAMBDA
