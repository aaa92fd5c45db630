"""Which ONNX nodes the outputs need. The interpreter leaves others behind: checks, and passes that it threw away."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import onnx_ir as ir

from trueup_onnx.translate.builder import Builder


def needed(outputs: Iterable[ir.Value]) -> set[ir.Value | ir.Node]:
    found: set[ir.Value | ir.Node] = set()
    stack: list[ir.Value | None] = list(outputs)
    while stack:
        value = stack.pop()
        if value is None or value in found:
            continue
        found.add(value)
        node = value.producer()
        if node is not None and node not in found:
            found.add(node)
            stack += node.inputs
            for attribute in node.attributes.values():
                if attribute.type == ir.AttributeType.GRAPH:
                    stack.extend(attribute.as_graph().outputs)
    return found


def prune(builders: Sequence[Builder], live: set[ir.Value | ir.Node]) -> None:
    """Remove the other nodes. Constants stay, because the builders hand them out again."""
    for builder in builders:
        dead = {node for node in builder.nodes if node not in live and node.op_type != "Constant"}
        builder.nodes[:] = [node for node in builder.nodes if node not in dead]
        for node in dead:
            for index in range(len(node.inputs)):
                node.replace_input_with(index, None)
            if node.graph is not None:
                node.graph.remove(node)
