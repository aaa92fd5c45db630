"""Keeps ONNX Runtime's optimizer, which is on by default, from changing what a quantized graph computes.

It rewrites what follows a `DequantizeLinear`. A `Max` of one operand, which changes nothing, hides that from it where:

- another grid follows: it would merge the two, and lose the rounding of the first;
- a layer with float weights follows: it would quantize them;
- a product with a float input follows: it would quantize that input;
- any layer follows at opset 10: it would round the bias with `Round`, which that opset lacks, and fail to load.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_MOVING = ("Identity", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
"""The optimizer carries a grid through these."""


def add_quantization_barriers(graph: ir.Graph, opset: int) -> None:
    for node in list(graph.all_nodes()):
        index = None if node.domain else _operand_at_risk(node, opset)
        if index is not None:
            barrier = ir.node("Max", [node.inputs[index]], name=node.name)
            node.prepend(barrier)
            node.replace_input_with(index, barrier.outputs[0])


def _operand_at_risk(node: ir.Node, opset: int) -> int | None:
    if node.op_type == "QuantizeLinear":
        before = _dequantizer(node.inputs[0])
        return 0 if before is not None and node.inputs[0] in before.outputs and not _same_grid(before, node) else None
    if node.op_type in _LAYERS:
        data, weights = (_dequantizer(x) is not None for x in node.inputs[:2])
        if data and (opset == 10 or not weights):
            return 0
        if weights and not data and node.op_type in ("Gemm", "MatMul"):
            return 1
    return None


def _dequantizer(value: ir.Value | None) -> ir.Node | None:
    node = None if value is None else value.producer()
    while node is not None and node.op_type in _MOVING and node.inputs[0] is not None:
        node = node.inputs[0].producer()
    return node if node is not None and node.op_type == "DequantizeLinear" else None


def _same_grid(first: ir.Node, second: ir.Node) -> bool:
    def same(a: ir.Value | None, b: ir.Value | None) -> bool:
        if a is None or b is None or a.const_value is None or b.const_value is None:
            return a is b
        return np.array_equal(a.const_value.numpy(), b.const_value.numpy())

    return all(map(same, first.inputs[1:], second.inputs[1:]))
