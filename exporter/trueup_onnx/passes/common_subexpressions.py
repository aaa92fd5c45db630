"""Computes once what several nodes compute alike."""

from __future__ import annotations

from collections.abc import Hashable

import onnx_ir as ir

from trueup_onnx.passes.editing import redirect
from trueup_onnx.translate.reachability import is_random, subgraphs

_LARGEST_COMPARED_TENSOR = 1 << 20


def merge_common_subexpressions(graph: ir.Graph) -> None:
    """Each subgraph is merged on its own, so that it keeps the constants that its shape inference needs."""
    seen: dict[Hashable, ir.Node] = {}
    for node in graph:
        for inner in subgraphs(node):
            merge_common_subexpressions(inner)
        key = _key(node)
        first = node if key is None else seen.setdefault(key, node)
        if first is not node:
            for old, new in zip(node.outputs, first.outputs, strict=True):
                redirect(old, new)


def _key(node: ir.Node) -> Hashable | None:
    if node.domain or is_random(node):  # nothing says that an operator of another domain is pure
        return None
    attributes: list[Hashable] = []
    for name, attribute in sorted(node.attributes.items()):
        value = attribute.value
        if attribute.type == ir.AttributeType.TENSOR and value.nbytes <= _LARGEST_COMPARED_TENSOR:
            attributes.append((name, value.dtype, tuple(value.shape), value.tobytes()))
        elif attribute.type in (ir.AttributeType.TENSOR, ir.AttributeType.GRAPH):
            return None
        else:
            attributes.append((name, repr(value)))  # repr tells 0.0 from -0.0
    return node.op_type, tuple(map(id, node.inputs)), len(node.outputs), tuple(attributes)
