"""Fake quantization, as the QuantizeLinear and DequantizeLinear pairs that runtimes turn into integer kernels."""

from __future__ import annotations

from typing import Any

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import widened
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Operand, Value


def _round_trip(g: Builder, x: Value, scale: Value, zero: Value, low: int, high: int, dim: int | None) -> Value:
    low, high = constant([low, high], "the quantized range")
    term = widened(g, x)
    step, origin = (term.like(each if dim is None else axes.along(g, each, dim, x.rank)) for each in (scale, zero))
    stored = next(
        (t for t in (torch.uint8, torch.int8) if torch.iinfo(t).min <= low and high <= torch.iinfo(t).max), None
    )
    if stored is None or x.dtype != torch.float32 or g.opset < (10 if dim is None else 13):
        levels = ((term * (1 / step)).call("aten::round") + origin).maximum(low).minimum(high)
        return ((levels - origin) * step).to(x.dtype).value
    if high - low < 255:
        x = term.maximum((low - origin) * step).minimum((high - origin) * step).value
    scale, zero = g.cast(scale, torch.float32), g.cast(zero, stored)
    quantized = g.op("QuantizeLinear", x, scale, zero, axis=dim)
    return g.op("DequantizeLinear", quantized, scale, zero, axis=dim).typed(Type(torch.float32, x.shape))


@symbolic("aten::fake_quantize_per_tensor_affine")
def per_tensor(g: Builder, x: Value, scale: Operand, zero: Operand, low: int, high: int) -> Value:
    step, origin = (
        portable.reshape(g, g.cast(scale, torch.float32), []),
        portable.reshape(g, g.cast(zero, torch.int32), []),
    )
    return _round_trip(g, x, step, origin, low, high, None)


@symbolic("aten::fake_quantize_per_channel_affine")
def per_channel(g: Builder, x: Value, scale: Value, zero: Value, dim: int, low: int, high: int) -> Value:
    if zero.dtype.is_floating_point:
        raise Unsupported("the zero points are not integers")
    return _round_trip(g, x, scale, zero, low, high, portable.axis(x, dim))


@symbolic("aten::fake_quantize_per_tensor_affine_cachemask")
def per_tensor_with_mask(g: Builder, x: Value, *parameters: Any) -> tuple[Value, Unsupported]:
    return per_tensor(g, x, *parameters), Unsupported("its mask serves only the backward pass")


@symbolic("aten::fake_quantize_per_channel_affine_cachemask")
def per_channel_with_mask(g: Builder, x: Value, *parameters: Any) -> tuple[Value, Unsupported]:
    return per_channel(g, x, *parameters), Unsupported("its mask serves only the backward pass")
