"""Tells the writes to weights that carry nothing from one call to the next, such as `weight *= mask`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from trueup_onnx.aten.graph import Graph, Node, Var, find_overload, live_nodes, substituted, variables


def settled(graph: Graph, weights: Mapping[Var, torch.Tensor], written: Mapping[Var, Var]) -> set[Var]:
    """The written weights with which every call computes what the first does. `written` gives their new values.

    That is shown by working the writes out twice, so it holds only for those which use neither inputs nor chance.
    """
    steps = live_nodes(Graph([], graph.nodes, list(written.values())))
    first = _evaluated(steps, weights)
    candidates = {var for var, new in written.items() if var in weights and new in first}
    others = set(live_nodes(graph)).difference(steps)
    unknown = [node for node in steps if node.outputs[0] not in first]
    read = {var for node in (*others, *unknown) for var in node.uses()}.union(variables(graph.outputs))
    kept = {var: x for var, x in weights.items() if var not in written}
    second = _evaluated(steps, kept | {var: first[written[var]] for var in candidates})
    compared = (read | {written[var] for var in candidates}) & first.keys() - (written.keys() - candidates)
    return candidates if all(var in second and _equal(first[var], second[var]) for var in compared) else set()


def _evaluated(nodes: list[Node], weights: Mapping[Var, torch.Tensor]) -> dict[Var, Any]:
    """The values that follow from the weights alone."""
    values: dict[Var, Any] = dict(weights)
    for node in nodes:
        if len(node.outputs) != 1 or not all(var in values for var in node.uses()):
            continue
        args, overload = substituted(node.args, values.__getitem__), find_overload(node.operator)
        if node.operator == "python::identity":
            values[node.outputs[0]] = args[0]
        elif node.operator == "python::getitem":
            values[node.outputs[0]] = args[0][args[1]]
        elif overload and overload.namespace == "aten" and torch.Tag.nondeterministic_seeded not in overload.tags:
            kwargs = {name: substituted(x, values.__getitem__) for name, x in node.kwargs.items()}
            values[node.outputs[0]] = overload(*args, **kwargs)
    return values


def _equal(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if isinstance(first, torch.Tensor):
        return not first.is_meta and first.dtype == second.dtype and torch.equal(first, second)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_equal, first, second))
    return bool(first == second)
