"""What the values of an ONNX graph depend on: the one notion of needed, dead and random nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import onnx_ir as ir

_RANDOM = frozenset(
    {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            yield attribute.as_graph()


def is_random(node: ir.Node) -> bool:
    return node.op_type in _RANDOM or (node.op_type == "Dropout" and len(node.inputs) > 2)


def ancestors(values: Iterable[ir.Value | None]) -> Iterator[ir.Node]:
    """The nodes that some values depend on, nearest first, those in subgraphs included."""
    queue = list(values)
    seen = set()
    for value in queue:
        node = None if value is None else value.producer()
        if node is not None and node not in seen:
            seen.add(node)
            yield node
            queue += node.inputs
            for inner in subgraphs(node):
                queue.extend(inner.outputs)


def needed(outputs: Iterable[ir.Value]) -> set[ir.Value | ir.Node | None]:
    """The nodes and values that the outputs depend on. All others are dead."""
    found: set[ir.Value | ir.Node | None] = set(outputs := list(outputs))
    for node in ancestors(outputs):
        found.add(node)
        found.update(node.inputs, *(inner.outputs for inner in subgraphs(node)))
    return found
