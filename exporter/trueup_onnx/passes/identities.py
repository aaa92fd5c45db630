"""Removes nodes that change nothing, and joins runs of transposes and of reshapes."""

from __future__ import annotations

import onnx_ir as ir

from trueup_onnx.passes.editing import redirect
from trueup_onnx.translate.reachability import subgraphs

_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Flatten")


def remove_identities(graph: ir.Graph) -> None:
    for node in graph:
        for inner in subgraphs(node):
            remove_identities(inner)
        source = node.inputs[0] if node.inputs and not node.domain else None
        if source is None:
            continue
        before = source.producer()
        chained = before is not None and not before.domain
        if node.op_type == "Transpose" and before is not None and chained and before.op_type == "Transpose":
            _join_transposes(before, node)
        elif node.op_type == "Reshape" and before is not None and chained and before.op_type in _RESHAPES:
            _join_reshapes(before, node)
        if _changes_nothing(node):
            _bypass(graph, node)


def _join_transposes(first: ir.Node, second: ir.Node) -> None:
    inner, outer = first.attributes.get_ints("perm"), second.attributes.get_ints("perm")
    if inner and outer:
        second.attributes["perm"] = ir.AttrInt64s("perm", [inner[dim] for dim in outer])
        second.replace_input_with(0, first.inputs[0])


def _join_reshapes(first: ir.Node, second: ir.Node) -> None:
    sizes = second.inputs[1].const_value if second.inputs[1] is not None else None
    if second.attributes.get_int("allowzero") or (sizes is not None and sizes.numpy().all()):  # 0 copies a size
        source = first.inputs[0]
        before = source.producer() if source is not None else None
        if before is not None and before.op_type in _RESHAPES and not before.domain:
            source = before.inputs[0]
        second.replace_input_with(0, source)


def _changes_nothing(node: ir.Node) -> bool:
    if node.op_type == "Transpose":
        order = node.attributes.get_ints("perm")
        return order is not None and list(order) == sorted(order)
    return node.op_type == "Identity"


def _bypass(graph: ir.Graph, node: ir.Node) -> None:
    source, result = node.inputs[0], node.outputs[0]
    assert source is not None
    if not result.is_graph_output():
        redirect(result, source)
        return
    producer = source.producer()
    if producer is not None and producer.graph is graph and not source.is_graph_output():
        graph.outputs[graph.outputs.index(result)] = source
        source.name, source.type, source.shape = result.name, result.type, result.shape
