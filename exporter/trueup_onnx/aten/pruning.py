"""Removes what branches and loops compute for nothing, and the branches that need no `If`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from trueup_onnx.aten.graph import IF, LOOP, Graph, Node, Type, Types, Var, subgraphs, variables

# Arithmetic on sizes that cannot fail, and so may be done for the side that is not taken too.
_HARMLESS = frozenset(
    {"aten::sym_size.int", "aten::sym_numel"}
    | {
        f"python::{x}"
        for x in (
            "add",
            "and_",
            "eq",
            "ge",
            "gt",
            "identity",
            "le",
            "lt",
            "mul",
            "ne",
            "neg",
            "number",
            "or_",
            "sub",
            "sym_ite",
            "sym_max",
            "sym_min",
            "sym_not",
        )
    }
)


def prune(graph: Graph) -> None:
    constants = {x.outputs[0]: x.args[0] for x in graph.nodes if x.operator == "python::identity"}
    _prune(graph, {var: value for var, value in constants.items() if isinstance(value, torch.Tensor)})


def _prune(graph: Graph, constants: dict[Var, torch.Tensor]) -> None:
    needed, kept = set(variables(graph.outputs)), []
    waiting = list(graph.nodes)
    while waiting:
        node = waiting.pop()
        if needed.isdisjoint(node.outputs):
            continue
        if node.kwargs.keys() >= {"region", "any_strides"}:
            node.kwargs = {}
            _keep_results(node, needed)
            for inner in subgraphs(node):
                _prune(inner, constants)
            if node.operator == IF and (flat := _without_if(node, constants)) is not None:
                waiting += flat
                continue
        needed.update(node.uses())
        kept.append(node)
    graph.nodes = kept[::-1]


def _keep_results(node: Node, needed: set[Var]) -> None:
    kept = [index for index, var in enumerate(node.outputs) if var in needed]
    if node.operator == LOOP:
        *head, body, initial = node.args
        while True:  # so is the state that is needed to compute those
            read = _read_for(body, [body.outputs[0], *(body.outputs[1 + index] for index in kept)])
            more = [index for index, var in enumerate(body.inputs[1:]) if var in read or index in kept]
            if more == kept:
                break
            kept = more
        body.inputs, body.outputs = (
            [each[0], *(each[1 + index] for index in kept)] for each in (body.inputs, body.outputs)
        )
        node.args = (*head, body, [initial[index] for index in kept])
    else:
        for side in subgraphs(node):
            side.outputs = [side.outputs[index] for index in kept]
    node.outputs = [node.outputs[index] for index in kept]


def _read_for(graph: Graph, outputs: list[Any]) -> set[Var]:
    needed = set(variables(outputs))
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.uses())
    return needed


def _without_if(node: Node, constants: dict[Var, torch.Tensor]) -> list[Node] | None:
    test, then, otherwise = node.args
    pairs: dict[Var, Var] = {}
    nodes: list[Node]
    if _is_same(then, otherwise, pairs, constants):
        for var, other in pairs.items():  # each side's sizes were worked out from what is known on that side
            var.type = _common(var.type, other.type)
        results = [("python::identity", (result,)) for result in then.outputs]
        nodes = then.nodes
    elif all(each.operator in _HARMLESS for each in (*then.nodes, *otherwise.nodes)) and all(
        map(_is_number, node.outputs)
    ):
        results = [("python::sym_ite", (test, *pair)) for pair in zip(then.outputs, otherwise.outputs, strict=True)]
        nodes = then.nodes + otherwise.nodes
        for var in (var for each in nodes for var in each.outputs):
            assert isinstance(var.type, Type)
            var.type = var.type._replace(example=None)
    else:
        return None
    return [*nodes, *(Node(*x, [var], source=node.source) for x, var in zip(results, node.outputs, strict=True))]


def _is_number(var: Var) -> bool:
    return isinstance(var.type, Type) and var.type.kind == "scalar"


def is_same_graph(first: Graph, second: Graph, outer: Mapping[Var, Var]) -> bool:
    """Whether two graphs hold the same operators and constants. `outer` pairs the variables around them."""
    return _is_same(first, second, dict(outer), {})


def _is_same(first: Any, second: Any, pairs: dict[Var, Var], constants: dict[Var, torch.Tensor]) -> bool:
    """Whether two graphs, nodes or arguments compute the same. `pairs` gets the variables that correspond."""
    if type(first) is not type(second):
        return False
    if isinstance(first, Graph):
        pairs.update(zip(first.inputs, second.inputs, strict=False))
        return _is_same(
            (first.inputs, first.nodes, first.outputs), (second.inputs, second.nodes, second.outputs), pairs, constants
        )
    if isinstance(first, Node):
        pairs.update(zip(first.outputs, second.outputs, strict=False))
        these, those = ((x.operator, x.args, [*x.kwargs.items()], x.outputs) for x in (first, second))
        return _is_same(these, those, pairs, constants)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(
            _is_same(a, b, pairs, constants) for a, b in zip(first, second, strict=True)
        )
    if isinstance(first, Var):
        if first in constants and second in constants:
            return _is_same(constants[first], constants[second], pairs, constants)
        return pairs.get(first, first) is second and _ranks(first.type) == _ranks(second.type)
    if isinstance(first, torch.Tensor):
        is_alike = first.dtype == second.dtype and first.shape == second.shape
        return first is second or (is_alike and bool(((first == second) | (first.isnan() & second.isnan())).all()))
    return repr(first) == repr(second)


def _ranks(types: Types) -> Any:
    if isinstance(types, Type):
        return types.dtype, types.shape and len(types.shape)
    return types and list(map(_ranks, types))


def _common(first: Types, second: Types) -> Types:
    if not isinstance(first, Type) or not isinstance(second, Type):
        parts: Any = first, second
        return tuple(map(_common, *parts)) if first and second else None
    if first.kind != "tensor" or first.shape is None or second.shape is None:
        return first._replace(example=None)
    if first.shape == second.shape:
        return first
    return Type(first.dtype, tuple(a if a == b else None for a, b in zip(first.shape, second.shape, strict=True)))
