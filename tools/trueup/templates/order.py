"""The order in which Python evaluates the parts of an expression."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from trueup.syntax.nodes import Comprehension


def opening(
    node: ast.expr, is_wanted: Callable[[ast.AST], bool], is_steady: Callable[[ast.expr], bool], trusts_methods: bool
) -> list[ast.AST]:
    """The wanted parts that are sure to be evaluated before anything else that has an effect or could see one.

    Args:
        node: The expression.
        is_wanted: Picks the parts.
        is_steady: Whether a name or attribute has the same value whenever it is read.
        trusts_methods: Whether a method is taken to be the same whenever it is looked up.
    """
    found = []
    for part in _parts(node, is_wanted, is_steady, trusts_methods):
        if part is None:
            break
        found.append(part)
    return found


def _parts(
    node: ast.AST, is_wanted: Callable[[ast.AST], bool], is_steady: Callable[[ast.expr], bool], trusts_methods: bool
) -> Iterator[ast.AST | None]:
    """The wanted parts in order, with None for an operation or a branch."""
    if is_wanted(node):
        yield node
        return
    if isinstance(node, ast.Constant) or (isinstance(node, ast.Name | ast.Attribute) and is_steady(node)):
        return
    operands: list[ast.AST | None]
    match node:
        case ast.Call():
            callee = node.func.value if trusts_methods and isinstance(node.func, ast.Attribute) else node.func
            operands = [callee, *node.args, *node.keywords]
        case ast.BoolOp():
            operands = [node.values[0]]
        case ast.IfExp():
            operands = [node.test]
        case ast.Compare():
            operands = [node.left, node.comparators[0]]
        case ast.Dict() if all(node.keys):
            operands = [part for pair in zip(node.keys, node.values, strict=True) for part in pair]
        case ast.Lambda() | ast.Dict():
            operands = []
        case _ if isinstance(node, Comprehension):
            operands = [node.generators[0].iter]
        case _:
            operands = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    for operand in filter(None, operands):
        yield from _parts(operand, is_wanted, is_steady, trusts_methods)
    if not isinstance(node, ast.Tuple | ast.List | ast.Slice) and not (isinstance(node, ast.keyword) and node.arg):
        yield None
