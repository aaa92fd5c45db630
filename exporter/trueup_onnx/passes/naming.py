"""Numbers the nodes and intermediate values in order, so that the same model always gives the same file."""

from __future__ import annotations

import collections

import onnx_ir as ir

from trueup_onnx.translate.reachability import subgraphs


def name_everything(graph: ir.Graph) -> None:
    """A node is named after its module and operator. Inputs, outputs and weights keep the names that they have."""
    fixed = {*graph.inputs, *graph.outputs, *graph.initializers.values()}
    taken = {value.name for value in fixed}
    counts: collections.Counter[str] = collections.Counter()

    def fresh(stem: str) -> str:
        while True:
            counts[stem] += 1
            if (name := f"{stem}_{counts[stem]}") not in taken:
                return name

    def visit(current: ir.Graph) -> None:
        for node in current:
            own = fresh(node.op_type)
            node.name = f"{node.name}/{own}" if node.name else own
            for output in node.outputs:
                if output not in fixed:
                    output.name = fresh(node.op_type.lower())
                    if node.op_type == "Constant":  # its type is in the node
                        output.type = output.shape = None
            for inner in subgraphs(node):
                for value in inner.inputs:
                    value.name = fresh("carried")
                outputs = [(value, value.type, value.shape) for value in inner.outputs]
                visit(inner)
                for value, type, shape in outputs:
                    value.type, value.shape = type, shape

    visit(graph)
