"""Tell an ONNX model's weights, which depend on a seed or on training, from the constants of its code."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from onnx import NodeProto, TensorProto

_NEVER_WEIGHTS = (TensorProto.INT64, TensorProto.BOOL, TensorProto.STRING)  # shapes, axes, flags and labels
# After the first input, these operators take settings: bounds, exponents, indexes, scales.
_TAKE_SETTINGS = {"Clip", "Dropout", "Gather", "OneHot", "Pad", "Pow", "Resize", "Slice", "Upsample"}
# And these take a scale and a zero point, which come from calibration.
_QUANTIZED = re.compile(r"QuantizeLinear|DequantizeLinear|QLinear\w+|\w+Integer")
# What exporters and optimizers call an initializer that holds a number from the code
_LITERAL = re.compile(r"_?val_\d+|scalar_tensor\w*|/.*Constant\w*_output_0")


class Weights:
    """Judges the tensors of a graph or function, and of its subgraphs, by what the nodes do with them."""

    def __init__(self, nodes: Iterable[NodeProto]) -> None:
        self._settings: set[str] = set()
        self._calibrated: set[str] = set()
        for node in _with_nested(nodes):
            if node.op_type in _TAKE_SETTINGS:
                self._settings.update(node.input[1:])
            elif node.op_type == "ConstantOfShape":
                self._settings.update(node.output)
            elif _QUANTIZED.fullmatch(node.op_type):
                self._calibrated.update(node.input[1:])

    def include(self, tensor: TensorProto, name: str, *, is_initializer: bool) -> bool:
        """Judge a tensor. `name` is the initializer's, or that of the output of the node that has the tensor."""
        if tensor.data_type in _NEVER_WEIGHTS or name in self._settings:
            return False
        # A node's tensor can be a weight that was folded into a constant. Its scalar, as in `x * 0.5`, is code.
        return len(tensor.dims) > 0 or name in self._calibrated or (is_initializer and not _LITERAL.fullmatch(name))


def _with_nested(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from _with_nested(graph.node)
