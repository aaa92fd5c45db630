"""Small steps that several passes share."""

from __future__ import annotations

from collections.abc import Iterator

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


def redirect(old: ir.Value, new: ir.Value) -> None:
    """Make the readers of one value read another that is always equal to it."""
    if new.shape is None and not new.is_graph_input():
        new.shape = old.shape
    new.type = new.type or old.type
    for reader, index in tuple(old.uses()):
        reader.replace_input_with(index, new)
