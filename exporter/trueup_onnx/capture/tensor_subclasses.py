"""Stores a weight that wraps other tensors, as torchao's quantized ones do, as the tensors inside it."""

from __future__ import annotations

from collections.abc import Iterator

from trueup_onnx.aten.graph import Graph, Node, Var
from trueup_onnx.translate.program import AtenProgram

_INNER_TENSOR = "export::access_subclass_inner_tensor"


def unwrap_weights(program: AtenProgram) -> AtenProgram:
    """The largest part, such as the integers, keeps the weight's name. Others are named like `weight.scale`."""
    parts: dict[Var, dict[str, Var]] = {}
    for node in _nodes(program.graph):
        if node.operator == _INNER_TENSOR and node.args[0] in program.weights:
            whole, name = node.args
            part = parts.setdefault(whole, {}).setdefault(name, Var(f"{whole.name}.{name}", node.outputs[0].type))
            node.operator, node.args = "python::identity", (part,)
    weights = {}
    for whole, tensor in program.weights.items():
        inner = {part: getattr(tensor, name) for name, part in parts.get(whole, {}).items()}
        if inner:
            max(inner, key=lambda part: inner[part].numel()).name = whole.name
        weights.update(inner or {whole: tensor})
    program.weights = weights
    return program


def _nodes(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        yield node
        for argument in node.args:
            if isinstance(argument, Graph):
                yield from _nodes(argument)
