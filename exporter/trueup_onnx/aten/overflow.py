"""A Python `int` has no limit, and an int64 wraps. Where one can outgrow the other, the file fails instead.

Sizes and the number of an iteration are far below the limit, and so is ordinary arithmetic on them. That is not so for
a number that a loop carries or that is read from a tensor, nor for a power or a product with a huge constant.
"""

from __future__ import annotations

from typing import Any

import torch

from trueup_onnx.aten.graph import IF, LOOP, Graph, Node, Type, Var, subgraphs, variables

CHECKED = "python::within_limit"
"""Takes an int, its value as a float and a limit. Gives the int, and fails if the float is not below the limit."""

_LIMIT = 2.0**63
_LARGE = 2**31
_READS = ("aten::item", "aten::_local_scalar_dense")
_ROUNDINGS = tuple(f"python::{name}" for name in ("sym_int", "trunc", "floor", "ceil", "round"))
_FLOAT = Type(torch.float64, (), "scalar")


def check_overflows(graph: Graph, unbounded: set[Var] | None = None) -> None:
    """Add the checks. `unbounded` gathers the numbers that may be of any size."""
    unbounded = set() if unbounded is None else unbounded
    nodes = []
    for node in graph.nodes:
        for inner in subgraphs(node):
            unbounded.update(inner.inputs[1:] if node.operator == LOOP else ())
            check_overflows(inner, unbounded)
        may_overflow = _may_overflow(node, unbounded)
        if node.operator == IF:
            sides = zip(node.outputs, *(side.outputs for side in subgraphs(node)), strict=True)
            unbounded.update(var for var, *results in sides if not unbounded.isdisjoint(variables(results)))
        elif may_overflow or node.operator in (LOOP, *_READS) or _passes_on(node, unbounded):
            unbounded.update(node.outputs)
        nodes += _checked(node) if may_overflow else [node]
    graph.nodes = nodes


def _passes_on(node: Node, unbounded: set[Var]) -> bool:
    if node.operator == "python::mod":
        return _is_unbounded(node.args[1], unbounded)
    return node.operator == "sequence::at" or (
        node.operator.startswith("python::") and not unbounded.isdisjoint(node.uses())
    )


def _is_unbounded(number: Any, unbounded: set[Var]) -> bool:
    return number in unbounded if isinstance(number, Var) else isinstance(number, int) and abs(number) >= _LARGE


def _may_overflow(node: Node, unbounded: set[Var]) -> bool:
    result = node.outputs[0].type if len(node.outputs) == 1 else None
    if not isinstance(result, Type) or (result.kind, result.dtype) != ("scalar", torch.int64):
        return False
    operands = (_is_unbounded(each, unbounded) for each in node.args)
    if node.operator in ("python::add", "python::sub"):  # no loop runs for long enough to count past the limit
        return all(operands)
    if node.operator == "python::pow":
        return any(operands) or isinstance(node.args[1], Var) or node.args[1] > 3
    return node.operator in ("python::mul", *_ROUNDINGS) and any(operands)


def _checked(node: Node) -> list[Node]:
    """The node, the same in floating point, and the check."""
    (result,), unchecked, estimate = node.outputs, Var(type=node.outputs[0].type), Var(type=_FLOAT)
    first, *others = node.args
    estimating = [Node("python::sym_float", (first,), [estimate], source=node.source)]
    if node.operator not in _ROUNDINGS:
        estimating.append(Node(node.operator, (estimate, *others), [estimate := Var(type=_FLOAT)], source=node.source))
    # A power is worked out in floating point, which is exact only up to 2**53, or for a base of 2.
    is_inexact = node.operator == "python::pow" and first != 2 and others[0] not in range(1, 5)
    check = Node(CHECKED, (unchecked, estimate, 2.0**53 if is_inexact else _LIMIT), [result], source=node.source)
    return [Node(node.operator, node.args, [unchecked], node.kwargs, node.source), *estimating, check]
