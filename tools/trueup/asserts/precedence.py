"""How tightly an expression binds, as far as the rewrites need to tell."""

from __future__ import annotations

import ast
from enum import IntEnum


class Precedence(IntEnum):
    LOOSEST = 0
    """`yield` and `:=`, which always get brackets."""
    LOGICAL = 1
    """Lambdas, conditionals, `and`, `or`, `not` and comparisons."""
    BITWISE = 2
    """Bitwise operators and sums."""
    PRODUCT = 3
    """Products, powers, signs and `await`; also numbers, after which a dot would be misread."""
    PRIMARY = 4


def precedence(node: ast.AST) -> Precedence:
    match node:
        case ast.NamedExpr() | ast.Yield() | ast.YieldFrom():
            return Precedence.LOOSEST
        case ast.Lambda() | ast.IfExp() | ast.BoolOp() | ast.Compare() | ast.UnaryOp(ast.Not()):
            return Precedence.LOGICAL
        case ast.BinOp(_, ast.Mult() | ast.Div() | ast.FloorDiv() | ast.Mod() | ast.MatMult() | ast.Pow()):
            return Precedence.PRODUCT
        case ast.BinOp():
            return Precedence.BITWISE
        case ast.UnaryOp() | ast.Await() | ast.Constant(int() | float() | complex()):
            return Precedence.PRODUCT
    return Precedence.PRIMARY
