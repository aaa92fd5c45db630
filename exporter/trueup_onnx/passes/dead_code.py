"""Removes the nodes, optional outputs and weights that no output depends on."""

from __future__ import annotations

import onnx_ir as ir

from trueup_onnx.passes.editing import subgraphs

_OPTIONAL_EXTRA_OUTPUTS = frozenset({"Dropout", "LayerNormalization", "MaxPool"})


def remove_dead_code(graph: ir.Graph) -> None:
    for node in reversed(graph):
        used = [index for index, output in enumerate(node.outputs) if output.uses() or output.is_graph_output()]
        if not used:
            _detach(node)
            graph.remove(node)
            continue
        if node.op_type in _OPTIONAL_EXTRA_OUTPUTS and not node.domain:
            node.resize_outputs(used[-1] + 1)
        for inner in subgraphs(node):
            remove_dead_code(inner)
    for name, weight in list(graph.initializers.items()):
        if not weight.uses():
            del graph.initializers[name]


def _detach(node: ir.Node) -> None:
    """Let go of what a node reads, from inside its subgraphs too."""
    for index in range(len(node.inputs)):
        node.replace_input_with(index, None)
    for inner in subgraphs(node):
        for each in inner:
            _detach(each)
