"""Tells the values of an ONNX graph that follow from the sizes of its inputs alone."""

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
