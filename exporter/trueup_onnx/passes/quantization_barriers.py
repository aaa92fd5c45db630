"""Keeps ONNX Runtime's optimizer, which is on by default, from changing what a quantized graph computes.

It rewrites what follows a `DequantizeLinear`. A `Max` of one operand, which changes nothing, hides that from it where:

- another grid follows: it would merge the two, and lose the rounding of the first;
- a layer with float weights follows: it would quantize them;
- a product with a float input follows: it would quantize that input;
- a layer follows whose scales vary along another axis than its outputs: it would apply them to the outputs;
- any layer follows at opset 10: it would round the bias with `Round`, which that opset lacks, and fail to load.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from trueup_onnx.passes.editing import insert_before

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_MOVING = ("Identity", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
"""The optimizer carries a grid through these."""


def add_quantization_barriers(graph: ir.Graph, opset: int) -> None:
    for node in list(graph.all_nodes()):
        for index in () if node.domain else _operands_at_risk(node, opset):
            node.replace_input_with(index, insert_before(node, "Max", node.inputs[index]))


def _operands_at_risk(node: ir.Node, opset: int) -> list[int]:
    if node.op_type == "QuantizeLinear":
        before = _dequantizer(node.inputs[0])
        return [0] if before is not None and node.inputs[0] in before.outputs and not _same_grid(before, node) else []
    if node.op_type not in _LAYERS:
        return []
    quantized = [index for index in (0, 1) if _dequantizer(node.inputs[index]) is not None]
    can_fuse = len(quantized) == 2 and opset > 10 and _channel_axis(node.inputs[0]) is None
    return [] if can_fuse and _channel_axis(node.inputs[1]) in (None, _output_axis(node)) else quantized


def _channel_axis(value: ir.Value | None) -> int | None:
    """The axis along which the scale of a dequantized value varies, if it does. It is -1 if it is not known."""
    node = None if value is None else value.producer()
    assert node is not None
    if node.op_type == "DequantizeLinear":
        return node.attributes.get_int("axis")
    axis, order = _channel_axis(node.inputs[0]), node.attributes.get_ints("perm") or ()
    if axis is None or (node.op_type in ("Identity", "Squeeze") and axis == 0):
        return axis
    return list(order).index(axis) if axis in order else -1


def _output_axis(layer: ir.Node) -> int:
    """The axis of a layer's weight that counts its outputs."""
    return 0 if layer.op_type == "Conv" or layer.attributes.get_int("transB") else 1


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
