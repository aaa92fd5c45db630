"""What the ONNX graph says about how closely its outputs can be expected to match."""

from __future__ import annotations

from collections.abc import Callable

import onnx_ir as ir
import torch

from trueup_onnx.symbolics.authored import AUTHORED
from trueup_onnx.symbolics.onnx_nodes import PLACEHOLDER
from trueup_onnx.translate.reachability import ancestors, is_random
from trueup_onnx.translate.values import torch_dtype
from trueup_onnx.verification.comparison import Quantization, Tolerance

_COARSE_TO_FINE = (torch.bfloat16, torch.float16, torch.float32, torch.float64)
_MOST_STEPS = 3


def random_outputs(model: ir.Model) -> set[ir.Value]:
    drawing = {key for key, function in model.functions.items() if any(map(is_random, function.all_nodes()))}
    return _outputs_after(model, lambda node: is_random(node) or node.op_identifier() in drawing)


def placeholder_outputs(model: ir.Model) -> set[ir.Value]:
    """Those that rest on a node for which PyTorch only returns zeros."""
    return _outputs_after(model, lambda node: bool(node.meta.get(PLACEHOLDER)))


def rests_on_an_order(model: ir.Model) -> bool:
    """Whether scores are ranked, so that two which differ only by rounding can swap whole results."""
    return any(node.op_type in ("TopK", "NonMaxSuppression") for node in model.graph.all_nodes())


def _outputs_after(model: ir.Model, is_source: Callable[[ir.Node], bool]) -> set[ir.Value]:
    sources = set(filter(is_source, model.graph.all_nodes()))
    return {output for output in model.graph.outputs if sources and not sources.isdisjoint(ancestors([output]))}


def symbolic_method(output: ir.Value) -> str | None:
    """The name of an `autograd.Function`'s method that made one of the nodes before an output."""
    return next((node.meta[AUTHORED] for node in ancestors([output]) if AUTHORED in node.meta), None)


def precision(graph: ir.Graph) -> torch.dtype:
    used = {value.dtype for value in (*graph.inputs, *graph.initializers.values())}
    used |= {output.dtype for node in graph.all_nodes() for output in node.outputs}
    dtypes = {torch_dtype(dtype) for dtype in used if dtype is not None}
    return next((dtype for dtype in _COARSE_TO_FINE if dtype in dtypes), torch.float32)


def quantization(output: ir.Value) -> Quantization | None:
    """The scale and zero point of an output that comes straight from a `QuantizeLinear`."""
    node = output.producer()
    while node is not None and node.op_type == "Identity" and node.inputs[0] is not None:
        node = node.inputs[0].producer()
    return _parameters(node) if node is not None and node.op_type == "QuantizeLinear" else None


def allowing_for_rounding(tolerance: Tolerance, output: ir.Value) -> Tolerance:
    """Each quantized layer on the way may round a value the other way."""
    layers = [node for node in ancestors([output]) if node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear")]
    if not layers:
        return tolerance
    last = _parameters(layers[0])
    if last is None:  # the step depends on the data; it is at most 1/127 of the range
        return tolerance._replace(precision=torch.bfloat16)
    return tolerance._replace(steps=min(max(1, len(layers) - 1), _MOST_STEPS), step=float(last.scale.max()))


def _parameters(node: ir.Node) -> Quantization | None:
    known = [ir.convenience.get_const_tensor(value) for value in node.inputs[1:] if value is not None]
    tensors = [torch.tensor(tensor.numpy().tolist()) for tensor in known if tensor is not None]
    if not tensors or len(tensors) < len(known):
        return None
    return Quantization(tensors[0], tensors[1] if len(tensors) > 1 else torch.tensor(0))
