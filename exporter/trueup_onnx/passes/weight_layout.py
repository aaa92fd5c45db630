"""Stores weights in the layout in which their operators read them, so that tools such as quantizers find them.

A linear layer's weight is stored transposed. A recurrent layer's directions, and its two biases, are merged under the
first one's name, with the gates in ONNX's order. Nothing is copied until the file is written.
"""

from __future__ import annotations

import functools
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.tensor_adapters import TorchTensor

from trueup_onnx.passes.dead_code import remove_dead_code
from trueup_onnx.passes.editing import redirect
from trueup_onnx.translate.reachability import ancestors

_ELEMENTS_PER_WRITE = 1 << 22
_REARRANGING = ("Concat", "Constant", "Gather", "Unsqueeze")


class _View(TorchTensor):
    """A transposed weight. It is put in order a few rows at a time."""

    def tofile(self, file: Any) -> None:
        for rows in torch.split(self.raw, max(1, _ELEMENTS_PER_WRITE // self.raw.shape[1])):
            TorchTensor(rows.contiguous()).tofile(file)


def lay_out_weights(model: ir.Model) -> None:
    """A weight that is also read in another way stays as it is, since it would be stored twice."""
    for weight in model.graph.initializers.values():
        _store_transposed(weight)
    for node in model.graph.all_nodes():
        if node.op_type in ("LSTM", "GRU", "RNN") and not node.domain:
            for value in node.inputs[1:4]:
                if value is not None:
                    _store_merged(value)
    remove_dead_code(model.graph)


def _store_transposed(weight: ir.Value) -> None:
    tensor, readers = weight.const_value, weight.consumers()
    if not isinstance(tensor, TorchTensor) or not tensor.size or not all(map(_transposes_a_matrix, readers)):
        return
    if any(user.op_type == "MatMul" for node in readers for user in node.outputs[0].consumers()):
        _replace(weight, _View(tensor.raw.t(), weight.name), *(node.outputs[0] for node in readers))


def _transposes_a_matrix(node: ir.Node) -> bool:
    is_swap = node.op_type == "Transpose" and list(node.attributes.get_ints("perm") or ()) == [1, 0]
    return is_swap and not node.domain and not node.outputs[0].is_graph_output()


def _store_merged(value: ir.Value) -> None:
    steps = []
    for node in ancestors([value]):
        if node.domain or node.op_type not in _REARRANGING:
            return
        steps.append(node)
    read = [x for node in steps for x in node.inputs if x is not None]
    weights = [x for x in read if x.producer() is None]
    inner = [x for x in read if (made := x.producer()) is None or made.op_type != "Constant"]
    if not weights or not all(isinstance(x.const_value, TorchTensor) for x in weights):
        return
    if all(reader in steps for x in inner for reader in x.consumers()):
        recipe, first = _recipe(value), _first_weight(value)
        assert first.dtype is not None
        shape = ir.Shape(recipe("meta").shape)
        _replace(first, ir.LazyTensor(lambda: TorchTensor(recipe("cpu")), first.dtype, shape, name=first.name), value)


def _first_weight(value: ir.Value) -> ir.Value:
    while (node := value.producer()) is not None and node.inputs[0] is not None:
        value = node.inputs[0]
    return value


def _recipe(value: ir.Value) -> Any:
    """A function that computes a value on a device. It no longer needs the graph, which is about to change."""
    node, tensor = value.producer(), value.const_value
    if node is None or node.op_type == "Constant":
        assert tensor is not None
        return functools.partial(
            _moved, tensor.raw if isinstance(tensor, TorchTensor) else torch.tensor(tensor.numpy())
        )
    operands, axis = [_recipe(x) for x in node.inputs if x is not None], node.attributes.get_int("axis", 0)
    if node.op_type == "Concat":
        return lambda device: torch.cat([operand(device) for operand in operands], axis)
    if node.op_type == "Gather":
        return lambda device: operands[0](device).index_select(axis, operands[1](device))
    (axis,) = node.attributes.get_ints("axes") or operands[1]("cpu").tolist()
    return lambda device: operands[0](device).unsqueeze(axis)


def _moved(tensor: torch.Tensor, device: str) -> torch.Tensor:
    return tensor.to(device)


def _replace(weight: ir.Value, tensor: ir.TensorProtocol, *results: ir.Value) -> None:
    weight.const_value, weight.shape = tensor, ir.Shape(tensor.shape.numpy())
    for result in results:
        redirect(result, weight)
