"""Conversions between types, and operators that give their input back."""

from __future__ import annotations

from typing import Any

import torch

from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.dtypes import scalar_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value

_SELU_DEPTH = 1.7580993408473766  # -selu(-inf)


@symbolic(
    "aten::alias",
    "aten::alias_copy",
    "aten::clone",
    "aten::contiguous",
    "aten::detach",
    "aten::detach_copy",
    "aten::lift_fresh",
    "aten::lift_fresh_copy",
    "aten::resolve_conj",
    "aten::resolve_neg",
)
def same(g: Builder, x: Value) -> Value:
    return x


@symbolic("aten::to.dtype", "aten::to.dtype_layout", "aten::_to_copy", "prims::convert_element_type")
def to_dtype(g: Builder, x: Operand, dtype: torch.dtype | None = None, *storage: Any, copy: bool = False) -> Value:
    return g.cast(x, dtype or scalar_type(x))


@symbolic("aten::to.device")
def to_device(g: Builder, x: Value, device: Any, dtype: torch.dtype, *storage: Any) -> Value:
    return g.cast(x, dtype)


@symbolic("aten::to.other", "aten::type_as")
def type_as(g: Builder, x: Value, other: Value, *storage: Any) -> Value:
    return g.cast(x, scalar_type(other))


@symbolic("aten::_cast_Byte")
def _cast_Byte(g: Builder, x: Value, non_blocking: bool = False) -> Value:
    return g.cast(x, torch.uint8)


@symbolic("aten::_cast_Char")
def _cast_Char(g: Builder, x: Value, non_blocking: bool = False) -> Value:
    return g.cast(x, torch.int8)


@symbolic("aten::_cast_Short")
def _cast_Short(g: Builder, x: Value, non_blocking: bool = False) -> Value:
    return g.cast(x, torch.int16)


@symbolic("aten::_cast_Int")
def _cast_Int(g: Builder, x: Value, non_blocking: bool = False) -> Value:
    return g.cast(x, torch.int32)


@symbolic("aten::_cast_Long")
def _cast_Long(g: Builder, x: Value, non_blocking: bool = False) -> Value:
    return g.cast(x, torch.int64)


@symbolic("aten::_cast_Half")
def _cast_Half(g: Builder, x: Value, non_blocking: bool = False) -> Value:
    return g.cast(x, torch.float16)


@symbolic("aten::_cast_Float")
def _cast_Float(g: Builder, x: Value, non_blocking: bool = False) -> Value:
    return g.cast(x, torch.float32)


@symbolic("aten::_cast_Double")
def _cast_Double(g: Builder, x: Value, non_blocking: bool = False) -> Value:
    return g.cast(x, torch.float64)


@symbolic("aten::dropout")
def dropout(g: Builder, x: Value, p: Operand, train: bool) -> Value:
    return x if not train or p == 0 else native_dropout(g, x, p, train)[0]


@symbolic("aten::native_dropout")
def native_dropout(g: Builder, x: Value, p: Operand, train: bool | None) -> list[Value]:
    if train is False:
        return [x, portable.full_like(g, x, True, torch.bool)]
    if constant(p, "the probability") == 1:
        return [g.op("Mul", x, 0), portable.full_like(g, x, False, torch.bool)]
    result, kept = g.multi("Dropout", 2, x, ratio=g.cast(p, torch.float32), training_mode=True)
    # ONNX Runtime's optimizer removes a `Dropout` whose mask is not read, even in training mode.
    return [g.op("Mul", result, g.cast(kept, x.dtype)), kept]


@symbolic("aten::feature_dropout")
def feature_dropout(g: Builder, x: Value, p: Operand, train: bool) -> Value:
    if not train or p == 0:
        return x
    return g.op("Mul", x, dropout(g, portable.full(g, _one_for_each_channel(g, x), 1, x.dtype), p, train))


@symbolic("aten::alpha_dropout", "aten::feature_alpha_dropout")
def alpha_dropout(g: Builder, x: Value, p: Operand, train: bool) -> Value:
    """A dropped element gets SELU's lowest value. A scale and a shift then restore the mean and the variance."""
    if not train or p == 0:
        return x
    rate: float = constant(p, "the probability")
    by_channel = "feature" in g.translator.operator
    if rate == 1:
        return g.op("Mul", x, 0)
    ones = portable.full(g, _one_for_each_channel(g, x) if by_channel else g.shape(x), 1, x.dtype)
    kept = Term(g, native_dropout(g, ones, rate, train)[1], x.dtype)
    scale: float = ((_SELU_DEPTH**2 * rate + 1) * (1 - rate)) ** -0.5
    return (kept * scale * x + (kept + (rate - 1)) * (_SELU_DEPTH * scale)).value


def _one_for_each_channel(g: Builder, x: Value) -> list[Int]:
    return [*g.shape(x)[:2], *[1] * (x.rank - 2)]
