"""Activation functions."""

from __future__ import annotations

import math
from typing import Any

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term, formula, widened
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.dtypes import float_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Operand, Value

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@symbolic("aten::relu")
def relu(g: Builder, x: Value) -> Value:
    return g.op("Relu", x) if x.dtype.is_floating_point else Term(g, x).maximum(0).value


@symbolic("aten::hardtanh", "aten::relu6")
def hardtanh(g: Builder, x: Value, low: Operand = 0, high: Operand = 6) -> Value:
    if not x.dtype.is_floating_point:
        low, high = int(constant(low, "the lower bound")), int(constant(high, "the upper bound"))
    return Term(g, x).call("aten::clamp", low, high).value


@symbolic("aten::leaky_relu")
def leaky_relu(g: Builder, x: Value, slope: Operand = 0.01) -> Value:
    term = Term(g, x)
    if term.runs("LeakyRelu") and not isinstance(slope, Value):
        return g.op("LeakyRelu", x, alpha=slope)
    return (term > 0).choose(term, term * slope).value


@symbolic("aten::rrelu")
def rrelu(g: Builder, x: Value, lower: float, upper: float, training: bool = False, generator: Any = None) -> Value:
    if training:
        if generator is not None:
            raise Unsupported("ONNX cannot take over the state of a generator")
        term, drawn = Term(g, x), Term(g, g.call("aten::rand_like", x))
        return (term > 0).choose(term, term * (drawn * (upper - lower) + lower)).value
    return leaky_relu(g, x, (constant(lower, "the slope") + constant(upper, "the slope")) / 2)


@symbolic("aten::prelu")
def prelu(g: Builder, x: Value, weight: Value) -> Value:
    if x.rank < 2:
        return prelu_kernel(g, x, portable.reshape(g, weight, []))
    return prelu_kernel(g, x, axes.along(g, weight, 1, x.rank) if weight.rank else weight)


@symbolic("aten::_prelu_kernel")
def prelu_kernel(g: Builder, x: Value, weight: Value) -> Value:
    term = Term(g, x)
    return (term.op("PRelu", weight) if term.runs("PRelu") else (term > 0).choose(term, term * weight)).value


@symbolic("aten::threshold")
def threshold(g: Builder, x: Value, limit: Operand, fill: Operand) -> Value:
    return (widened(g, x) <= limit).choose(fill, Term(g, x)).value


@symbolic("aten::elu")
@formula()
def elu(x: Term, alpha: Operand = 1, scale: Operand = 1, input_scale: Operand = 1) -> Term:
    if input_scale == 1 and x.runs("Elu") and not isinstance(alpha, Value):
        return x.op("Elu", alpha=alpha) * scale
    return (x > 0).choose(x, (x * input_scale).expm1() * alpha) * scale


@symbolic("aten::selu")
@formula()
def selu(x: Term) -> Term:
    return x.op("Selu") if x.runs("Selu") else x.call("aten::elu", _SELU_ALPHA, _SELU_SCALE)


@symbolic("aten::celu")
@formula()
def celu(x: Term, alpha: Operand = 1.0) -> Term:
    return x.call("aten::elu", alpha, 1, 1 / constant(alpha, "alpha"))


@symbolic("aten::sigmoid")
def sigmoid(g: Builder, x: Value) -> Value:
    return g.op("Sigmoid", g.cast(x, float_type(x)))


@symbolic("aten::silu")
def silu(g: Builder, x: Value) -> Value:
    return g.op("Mul", x, g.op("Sigmoid", x))


@symbolic("aten::hardsigmoid")
def hardsigmoid(g: Builder, x: Value) -> Value:
    term = Term(g, x)
    if term.runs("HardSigmoid"):
        return g.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)
    return ((term + 3).maximum(0).minimum(6) / 6).value


@symbolic("aten::hardswish")
def hardswish(g: Builder, x: Value) -> Value:
    if g.opset >= 14 and Term(g, x).runs("HardSigmoid"):
        return g.op("HardSwish", x)
    return g.op("Mul", x, hardsigmoid(g, x))


@symbolic("aten::gelu")
def gelu(g: Builder, x: Value, *, approximate: str = "none") -> Value:
    if Term(g, x).runs("Gelu"):
        return g.op("Gelu", x, approximate=None if approximate == "none" else approximate)
    term = widened(g, x)
    if approximate == "tanh":
        curve = ((term + term.op("Pow", 3) * 0.044715) * math.sqrt(2 / math.pi)).op("Tanh")
    else:
        curve = (term / math.sqrt(2)).call("aten::erf")
    return (term * (curve + 1) * 0.5).to(x.dtype).value


def _softplus(x: Term) -> Term:
    return x.op("Softplus") if x.runs("Softplus") else x.maximum(0) + (-abs(x)).exp().log1p()


@symbolic("aten::softplus")
@formula()
def softplus(x: Term, beta: Operand = 1, limit: Operand = 20) -> Term:
    scaled = x * beta
    smooth = _softplus(scaled) / beta
    if x.dtype == torch.float32 and isinstance(limit, int | float) and limit >= 20:
        return smooth  # beyond the limit it equals x to the last bit
    return (scaled > limit).choose(x, smooth)


@symbolic("aten::mish")
@formula()
def mish(x: Term) -> Term:
    return x * _softplus(x).op("Tanh")


@symbolic("aten::log_sigmoid")
@formula()
def log_sigmoid(x: Term) -> Term:
    return -_softplus(-x)


@symbolic("aten::log_sigmoid_forward")
def log_sigmoid_forward(g: Builder, x: Value) -> tuple[Value, Unsupported]:
    return log_sigmoid(g, x), Unsupported("its buffer serves only the backward pass")


@symbolic("aten::hardshrink")
def hardshrink(g: Builder, x: Value, limit: Operand = 0.5) -> Value:
    term = Term(g, x)
    return (abs(term) <= limit).choose(0, term).value


@symbolic("aten::softshrink")
@formula()
def softshrink(x: Term, limit: Operand = 0.5) -> Term:
    return x - x.minimum(limit).maximum(-x.like(limit))


@symbolic("aten::glu")
def glu(g: Builder, x: Value, dim: int = -1) -> Value:
    first, gate = g.multi("Split", 2, x, axis=portable.axis(x, dim), num_outputs=2 if g.opset >= 18 else None)
    return g.op("Mul", first, g.op("Sigmoid", gate))


def _normalized(g: Builder, op_type: str, x: Value, dim: int, dtype: torch.dtype | None) -> Value:
    x = g.cast(x, dtype or x.dtype)
    if g.opset >= 13 and x.type.shape != ():
        return g.op(op_type, x, axis=dim)
    if x.rank == 0:
        return portable.squeeze(g, g.op(op_type, portable.unsqueeze(g, x, 0), axis=0), 0)
    # Before opset 13 the operator spans every dimension from its axis on.
    return portable.transpose(g, g.op(op_type, portable.transpose(g, x, dim, -1), axis=x.rank - 1), dim, -1)


@symbolic("aten::softmax.int", "aten::special_softmax")
def softmax(g: Builder, x: Value, dim: int, dtype: torch.dtype | None = None) -> Value:
    return _normalized(g, "Softmax", x, dim, dtype)


@symbolic("aten::_softmax")
def softmax_kernel(g: Builder, x: Value, dim: int, half_to_float: bool) -> Value:
    return softmax(g, x, dim, torch.float32 if half_to_float else None)


@symbolic("aten::_safe_softmax")
def safe_softmax(g: Builder, x: Value, dim: int, dtype: torch.dtype | None = None) -> Value:
    if g.assume_finite:
        return softmax(g, x, dim, dtype)
    visible = axes.anywhere(~Term(g, x).equals(-math.inf), axes.chosen(x, dim), keepdim=True)
    return visible.choose(Term(g, softmax(g, x, dim, dtype)), 0).value


@symbolic("aten::log_softmax.int", "aten::special_log_softmax")
def log_softmax(g: Builder, x: Value, dim: int, dtype: torch.dtype | None = None) -> Value:
    term = Term(g, x, dtype or x.dtype)
    if term.dtype != torch.float64:
        return _normalized(g, "LogSoftmax", term.value, dim, None)
    dims = axes.chosen(x, dim)  # ONNX Runtime's float64 kernel takes its logarithm in float32
    shifted = term - axes.reduced(term, "ReduceMax", dims, keepdim=True)
    return (shifted - axes.total(shifted.exp(), dims, keepdim=True).log()).value


@symbolic("aten::_log_softmax")
def log_softmax_kernel(g: Builder, x: Value, dim: int, half_to_float: bool) -> Value:
    return log_softmax(g, x, dim, torch.float32 if half_to_float else None)
