"""Rounding and signs."""

from __future__ import annotations

import math

import torch

from trueup_onnx.symbolics.helpers.terms import Term, formula, widened
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Operand, Value


@symbolic("aten::floor", "prims::floor")
def floor(g: Builder, x: Value) -> Value:
    return g.op("Floor", x) if x.dtype.is_floating_point else x


@symbolic("aten::ceil", "prims::ceil")
def ceil(g: Builder, x: Value) -> Value:
    return g.op("Ceil", x) if x.dtype.is_floating_point else x


@symbolic("aten::trunc", "aten::fix", "prims::trunc")
def trunc(g: Builder, x: Value) -> Value:
    term = Term(g, x)
    return (term > 0).choose(term.floor(), term.op("Ceil")).value if x.dtype.is_floating_point else x


@symbolic("aten::frac")
def frac(g: Builder, x: Value) -> Value:
    return g.op("Sub", x, trunc(g, x))


def _half_to_even(x: Term) -> Term:
    if x.g.opset >= 11:
        return x.op("Round")
    below = x.floor()
    odd = (below * 0.5).floor() * 2 < below
    return ((x - below > 0.5) | (odd & (x - below >= 0.5))).choose(below + 1, below)


@symbolic("aten::round.default", "aten::round.decimals", "prims::round")
def nearest(g: Builder, x: Value, *, decimals: int = 0) -> Value:
    if not x.dtype.is_floating_point:
        return x
    if decimals == 0:
        return _half_to_even(Term(g, x)).value
    term, scale = widened(g, x), 10.0 ** abs(decimals)
    result = _half_to_even(term * scale) / scale if decimals > 0 else _half_to_even(term / scale) * scale
    return result.to(x.dtype).value


@symbolic("aten::sign", "aten::sgn", "prims::sign")
def sign(g: Builder, x: Value) -> Value:
    term = Term(g, x)
    return term.isnan().choose(0, term.op("Sign")).value if term.may_be_nan else g.op("Sign", x)


@symbolic("aten::signbit", "prims::signbit")
def signbit(g: Builder, x: Value) -> Value:
    term = Term(g, x)
    return ((term < 0) | (1 / term < 0) if x.dtype.is_floating_point else term < 0).value


@symbolic("aten::copysign")
@formula(2)
def copysign(x: Term, other: Term) -> Term:
    return abs(x) * other.call("aten::signbit").choose(-1, x.like(1))


@symbolic("aten::heaviside")
def heaviside(g: Builder, x: Value, at_zero: Value) -> Value:
    term = Term(g, x)
    return term.equals(0).choose(at_zero, term.like(term > 0)).value


@symbolic("aten::angle")
@formula()
def angle(x: Term) -> Term:
    result = x.like(x < 0) * math.pi
    return x.isnan().choose(x, result) if x.may_be_nan else result


@symbolic("aten::nan_to_num")
def nan_to_num(
    g: Builder, x: Value, nan: Operand | None = None, high: Operand | None = None, low: Operand | None = None
) -> Value:
    if not x.dtype.is_floating_point:
        return x
    term, largest = Term(g, x), torch.finfo(x.dtype).max
    result = term.isnan().choose(0 if nan is None else nan, term)
    result = (term > largest).choose(largest if high is None else high, result)
    return (term < -largest).choose(-largest if low is None else low, result).value
