"""Stores weights in the layout in which their operators read them, so that tools such as quantizers find them.

A linear layer's weight is stored transposed, also if an embedding shares it. One that packs several layers is stored
in its parts. A recurrent layer's directions, and its two biases, are merged under the first one's name, with the gates
in ONNX's order. Integers of 4 bits are stored two to a byte. Nothing is copied until the file is written.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, cast

import onnx_ir as ir
import torch
from onnx_ir.tensor_adapters import TorchTensor

from trueup_onnx.inputs.arguments import unique
from trueup_onnx.passes.dead_code import remove_dead_code
from trueup_onnx.passes.editing import insert_before, redirect, replace
from trueup_onnx.passes.fusion.matching import number_of
from trueup_onnx.translate.reachability import ancestors
from trueup_onnx.translate.values import FOUR_BITS

_ELEMENTS_PER_WRITE = 1 << 22
_FIRST_OPSET_WITH_INT4 = 21
_REARRANGING = ("Concat", "Constant", "Gather", "Unsqueeze")


class _View(TorchTensor):
    """A transposed weight. It is put in order a few rows at a time."""

    def tofile(self, file: Any) -> None:
        for rows in torch.split(self.raw, max(1, _ELEMENTS_PER_WRITE // self.raw.shape[1])):
            TorchTensor(rows.contiguous()).tofile(file)


def lay_out_weights(model: ir.Model) -> None:
    """A weight that is also read in another way stays as it is, since it would be stored twice."""
    graph = model.graph
    taken = {str(x.name) for x in (*graph.inputs, *graph.outputs, *graph.initializers.values())}
    weights = [part for weight in graph.initializers.values() for part in _store_in_parts(weight, taken)]
    graph.initializers.clear()
    graph.initializers.update((str(weight.name), weight) for weight in weights)
    remove_dead_code(graph)
    for weight in graph.initializers.values():
        _store_transposed(weight)
        if weight.meta.get(FOUR_BITS) and model.opset_imports[""] >= _FIRST_OPSET_WITH_INT4:
            _store_in_four_bits(weight)
    for node in graph.all_nodes():
        if node.op_type in ("LSTM", "GRU", "RNN") and not node.domain:
            for value in node.inputs[1:4]:
                if value is not None:
                    _store_merged(value)
    remove_dead_code(graph)


def _is(node: ir.Node, *op_types: str) -> bool:
    """Whether a node is one of these operators, and its results may be replaced."""
    return node.op_type in op_types and not node.domain and not any(x.is_graph_output() for x in node.outputs)


def _matrix(weight: ir.Value) -> torch.Tensor | None:
    tensor = weight.const_value
    return tensor.raw if isinstance(tensor, TorchTensor) and tensor.size and tensor.raw.ndim == 2 else None


def _is_multiplied(value: ir.Value) -> bool:
    """Whether a product reads a value transposed."""
    transposed = (node.outputs[0] for node in value.consumers() if _transposes(node))
    return any(reader.op_type == "MatMul" for x in transposed for reader in x.consumers())


def _transposes(node: ir.Node) -> bool:
    return _is(node, "Transpose") and list(node.attributes.get_ints("perm") or ()) == [1, 0]


def _is_right_factor(node: ir.Node, weight: ir.Value) -> bool:
    """Of a `Gemm`, which can read it either way round."""
    return node.op_type == "Gemm" and not node.domain and [at for at, x in enumerate(node.inputs) if x is weight] == [1]


def _looks_up(node: ir.Node, table: ir.Value) -> bool:
    is_by_row = node.op_type == "Gather" and not node.domain and not node.attributes.get_int("axis")
    return is_by_row and node.inputs[1] is not table and node.outputs[0].shape is not None


def _row_blocks(readers: Sequence[ir.Node], count: int) -> Sequence[ir.Value]:
    """The readers' results in order, if between them they take each of `count` rows once."""
    if len(readers) == 1 and _is(readers[0], "Split") and not readers[0].attributes.get_int("axis"):
        return readers[0].outputs
    blocks = {}
    for node in readers:
        bounds = [number_of(x) for x in node.inputs[1:]]
        if not _is(node, "Slice") or bounds[2:] != [0] or None in bounds:
            return ()
        blocks[node.outputs[0]] = range(count)[bounds[0] : bounds[1]]
    results = sorted(blocks, key=lambda x: blocks[x].start)
    return results if [row for x in results for row in blocks[x]] == list(range(count)) else ()


def _store_in_parts(weight: ir.Value, taken: set[str]) -> list[ir.Value]:
    """As for `in_proj_weight` in cross-attention. The first part keeps the name, and the next is `NAME_1`."""
    matrix, readers = _matrix(weight), weight.consumers()
    results = _row_blocks(readers, len(matrix)) if matrix is not None else ()
    rows = [x.shape[0] for x in results if x.shape is not None and x.shape.is_static()]
    if matrix is None or len(rows) < len(results) or not any(map(_is_multiplied, results)):
        return [weight]
    parts = [weight, *(ir.Value(name=unique(str(weight.name), taken), type=weight.type) for _ in rows[1:])]
    for part, result, tensor in zip(parts, results, torch.split(matrix, cast(list[int], rows)), strict=True):
        _store(part, TorchTensor(tensor, part.name), result)
    return parts


def _store_transposed(weight: ir.Value) -> None:
    matrix, readers = _matrix(weight), weight.consumers()
    products = [node for node in readers if _is_right_factor(node, weight)]
    lookups = [node for node in readers if not _transposes(node) and node not in products]
    if matrix is None or not _is_multiplied(weight) or not all(_looks_up(node, weight) for node in lookups):
        return
    _store(weight, _View(matrix.t(), weight.name), *(node.outputs[0] for node in filter(_transposes, readers)))
    for product in products:
        product.attributes["transB"] = ir.AttrInt64("transB", 1 - product.attributes.get_int("transB", 0))
    for lookup in lookups:
        rank = len(lookup.outputs[0].shape or ())
        columns = insert_before(lookup, "Gather", *lookup.inputs, axis=1)
        replace(lookup.outputs[0], insert_before(lookup, "Transpose", columns, perm=[*range(1, rank), 0]))


def _store_in_four_bits(weight: ir.Value) -> None:
    matrix = _matrix(weight)
    if matrix is None or matrix.dtype != torch.int8 or matrix.min() < -8 or matrix.max() > 7:
        return
    for reader, index in tuple(weight.uses()):
        reader.replace_input_with(index, insert_before(reader, "Cast", weight, to=ir.DataType.INT8))
    int4 = ir.DataType.INT4
    weight.type = ir.TensorType(int4)
    weight.const_value = ir.LazyTensor(
        lambda: ir.Tensor(matrix.numpy(force=True).astype(int4.numpy())), int4, ir.Shape(matrix.shape), name=weight.name
    )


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
        _store(first, ir.LazyTensor(lambda: TorchTensor(recipe("cpu")), first.dtype, shape, name=first.name), value)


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


def _store(weight: ir.Value, tensor: ir.TensorProtocol, *results: ir.Value) -> None:
    weight.const_value, weight.shape = tensor, ir.Shape(tensor.shape.numpy())
    for result in results:
        redirect(result, weight)
