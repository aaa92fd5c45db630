"""Removes the nodes, optional outputs and weights that no output depends on."""

from __future__ import annotations

import onnx_ir as ir

from trueup_onnx.translate.reachability import needed

_OPTIONAL_EXTRA_OUTPUTS = frozenset({"Dropout", "LayerNormalization", "MaxPool"})


def remove_dead_code(graph: ir.Graph) -> None:
    """Afterwards only needed nodes are in the graph or among the readers of its values.

    A reader may be in a subgraph that was built and thrown away, so having one does not make a value needed.
    """
    live = needed(graph.outputs)
    for each in [graph, *graph.subgraphs()]:
        for value in (*each.inputs, *each.initializers.values(), *(x for node in each for x in node.outputs)):
            for reader, index in tuple(value.uses()):
                if reader not in live:
                    reader.replace_input_with(index, None)
        each.remove([node for node in each if node not in live])
    for node in graph.all_nodes():
        if node.op_type in _OPTIONAL_EXTRA_OUTPUTS and not node.domain:
            node.resize_outputs(max(index for index, output in enumerate(node.outputs) if output in live) + 1)
    for name, weight in list(graph.initializers.items()):
        if weight not in live:
            del graph.initializers[name]
