"""Small steps that several passes share."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir


def redirect(old: ir.Value, new: ir.Value) -> None:
    """Make the readers of one value read another that is always equal to it."""
    if new.shape is None and not new.is_graph_input() and new.graph is old.graph:  # a branch's sizes hold only there
        new.shape = old.shape
    new.type = new.type or old.type
    for reader, index in tuple(old.uses()):
        reader.replace_input_with(index, new)


def replace(old: ir.Value, new: ir.Value) -> None:
    """Like `redirect`, for a new value that also takes the old one's place and name among the graph's outputs."""
    if old.is_graph_output() and old.graph is not None:
        new.name = old.name
        old.graph.outputs[old.graph.outputs.index(old)] = new
    redirect(old, new)


def insert_before(place: ir.Node, op_type: str, /, *inputs: Any, **attributes: Any) -> ir.Value:
    """Add a node, and give its output. Numbers, lists and arrays among the inputs become constants."""
    operands = [x if x is None or isinstance(x, ir.Value) else constant_before(place, x) for x in inputs]
    node = ir.node(op_type, operands, attributes, name=place.name)
    place.prepend(node)
    return node.outputs[0]


def constant_before(place: ir.Node, data: Any) -> ir.Value:
    tensor = ir.Tensor(np.array(data, order="C"))
    value = insert_before(place, "Constant", value=tensor)
    value.const_value = tensor
    return value
