"""Conversions between floats and the integers of a quantized tensor, and the contents of packed parameters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.quantization import from_integers
from trueup_onnx.torch_internals.torchscript import class_name
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.values import Value

_INTEGERS = {torch.quint8: torch.uint8, torch.qint8: torch.int8}


@dataclass
class Layer:
    """Packed parameters: PyTorch's object, which knows such things as the stride, and its tensors as floats."""

    packed: Any
    tensors: dict[str, Value]


def unpack(packed: Any) -> dict[str, torch.Tensor]:
    """The tensors in a layer's packed parameters, or none if it is of an unknown kind."""
    kind = class_name(packed).rpartition(".")[2]
    found = {}
    if kind.startswith(("Conv", "Linear")):
        found = dict(zip(("weight", "bias"), packed.unpack(), strict=True))
    elif kind.startswith("Embedding") and packed.bit_rate() == 8:
        found = {"weight": packed.unpack()}
    elif kind.startswith("CellParams"):
        layers = packed.__getstate__()[0][4]
        for suffix, layer in zip(("ih", "hh"), layers, strict=False):
            found |= {f"{name}_{suffix}": tensor for name, tensor in unpack(layer).items()}
    return {name: tensor.detach() for name, tensor in found.items() if tensor is not None}


def sets_grid(operator: str, argument: str) -> bool:
    """Whether the scale or zero point of an operator's quantized result follows from the value of an argument."""
    if operator == "aten::quantize_per_tensor_dynamic":
        return True
    return "scale" in argument or "zero_point" in argument or (operator.startswith("quantized::") and argument == "b")


def _per_tensor(like: torch.Tensor) -> bool:
    return like.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric)


def _integers(g: Builder, like: torch.Tensor) -> torch.dtype:
    g.require(10, "a tensor is quantized")
    if like.dtype not in _INTEGERS:
        raise Unsupported(f"ONNX does not quantize to {like.dtype}")
    return _INTEGERS[like.dtype]


def _grid(g: Builder, like: torch.Tensor) -> tuple[Value, Value, int | None]:
    dtype = _integers(g, like)
    if _per_tensor(like):
        return g.const(like.q_scale(), torch.float32), g.const(like.q_zero_point(), dtype), None
    scales, zero_points = like.q_per_channel_scales(), like.q_per_channel_zero_points()
    return g.const(scales, torch.float32), g.const(zero_points, dtype), like.q_per_channel_axis()


def quantize(g: Builder, x: Value, like: torch.Tensor) -> Value:
    """The integers for `x` on the grid of a quantized tensor."""
    if not _per_tensor(like):
        g.require(13, "a tensor is quantized per channel")
    scale, zero_point, axis = _grid(g, like)
    result = g.op("QuantizeLinear", x, scale, zero_point, axis=axis)
    return result.typed(Type(zero_point.dtype, x.type.shape))


def dequantize(g: Builder, x: Value, like: torch.Tensor) -> Value:
    """The floats that the integers `x` stand for on the grid of a quantized tensor."""
    _integers(g, like)
    if _per_tensor(like):
        return from_integers(g, x, *_grid(g, like))
    scales, zero_points = g.const(like.q_per_channel_scales(), torch.float32), g.const(like.q_per_channel_zero_points())
    return from_integers(
        g,
        x if x.type.shape else x.typed(Type(None, (None,) * like.dim())),
        scales,
        zero_points,
        like.q_per_channel_axis(),
    )
