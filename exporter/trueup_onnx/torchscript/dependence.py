"""Tells the values of an ONNX graph that follow from the sizes of its inputs from those that need their contents."""

from __future__ import annotations

from collections.abc import Container

import onnx_ir as ir

from trueup_onnx.translate.reachability import is_random

# For each operator whose result's shape follows from the contents of some inputs, the first of those inputs.
_SHAPED_BY_CONTENTS = {
    **dict.fromkeys(("NonZero", "Unique", "NonMaxSuppression", "Range", "ConstantOfShape"), 0),
    **dict.fromkeys(("Reshape", "Expand", "Slice", "Tile", "TopK", "Pad", "Resize", "Upsample", "Split", "OneHot"), 1),
    **dict.fromkeys(("Compress", "SplitToSequence", "SequenceAt", "Col2Im", "MaxUnpool"), 1),
}


def shape_follows_from_sizes(tensor: ir.Value, unknown: Container[ir.Value]) -> bool:
    """Whether neither contents nor chance have a say in a tensor's shape. Nothing is known of the `unknown` values."""
    seen = set()
    stack: list[tuple[ir.Value | None, bool]] = [(tensor, False)]
    while stack:
        value, contents = item = stack.pop()
        if value is None or item in seen or value.const_value is not None:
            continue
        seen.add(item)
        node = value.producer()
        if node is None:
            if contents or value in unknown:
                return False
        elif node.domain or node.op_type in ("If", "Loop", "Scan") or (contents and is_random(node)):
            return False
        elif node.op_type in ("Shape", "Size"):
            stack.append((node.inputs[0], False))
        else:
            first = _SHAPED_BY_CONTENTS.get(node.op_type, len(node.inputs))
            stack += [(x, contents or index >= first) for index, x in enumerate(node.inputs)]
    return True


def reads_contents(value: ir.Value, inputs: Container[ir.Value]) -> bool:
    """Whether a value is computed from the elements of one of the inputs, and not just from their sizes and types."""
    seen = set()
    stack: list[ir.Value | None] = [value]
    while stack:
        if (each := stack.pop()) is None or each in seen:
            continue
        if each in inputs:
            return True
        seen.add(each)
        if (node := each.producer()) is not None and node.op_type not in ("Shape", "Size"):
            stack += node.inputs[:1] if node.op_type == "CastLike" else node.inputs
            graphs = (x.as_graph() for x in node.attributes.values() if x.type == ir.AttributeType.GRAPH)
            stack += [output for graph in graphs for output in graph.outputs]
    return False
