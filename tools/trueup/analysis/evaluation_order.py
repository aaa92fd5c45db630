"""Which parts of an expression Python is sure to evaluate, and in what order."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from trueup.syntax.nodes import Comprehension, defaults_of


def certain_operands(node: ast.AST) -> list[ast.AST]:
    """The children that are evaluated whenever a node is, in Python's order: of `a and b` only `a`."""
    match node:
        case ast.BoolOp(values=[first, *_]) | ast.IfExp(test=first):
            return [first]
        case ast.Compare(left, _, [right, *_]):  # `a < b < c` may stop before `c`
            return [left, right]
        case ast.Dict(keys, values):
            return [part for pair in zip(keys, values, strict=True) for part in pair if part]
        case ast.Lambda(parameters):
            return list(defaults_of(parameters).values())
        case _ if isinstance(node, Comprehension):
            return [node.generators[0].iter]
    # A call's positional arguments come before its keywords, even in `f(a=1, *b)`, as they do among its children.
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr | ast.keyword)]


def certain_parts(expressions: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Some expressions, and every part of them that no `and`, `if`, lambda or loop can skip."""
    for expression in expressions:
        yield expression
        yield from certain_parts(certain_operands(expression))
