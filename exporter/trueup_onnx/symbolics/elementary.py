"""Roots, exponentials, logarithms and trigonometry.

ONNX Runtime has several of these for float32 only. Other types get a formula in operators that it does have.
"""

from __future__ import annotations

import math

import torch

from trueup_onnx.symbolics.helpers.terms import Term, formula
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.dtypes import float_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Operand, Value


@symbolic("aten::sqrt", "prims::sqrt")
def sqrt(g: Builder, x: Value) -> Value:
    return g.op("Sqrt", g.cast(x, float_type(x)))


@symbolic("aten::rsqrt", "prims::rsqrt")
def rsqrt(g: Builder, x: Value) -> Value:
    return g.op("Reciprocal", sqrt(g, x))


@symbolic("aten::reciprocal", "prims::reciprocal")
def reciprocal(g: Builder, x: Value) -> Value:
    return g.op("Reciprocal", g.cast(x, float_type(x)))


@symbolic("aten::hypot", "prims::hypot")
@formula(2)
def hypot(x: Term, y: Term) -> Term:
    large, small = abs(x).maximum(abs(y)), abs(x).minimum(abs(y))
    ratio = (large > 0).choose(small / large, 0)
    result = large * (1 + ratio * ratio).sqrt()
    return (x.isinf() | y.isinf()).choose(math.inf, result) if x.may_be_nan else result


@symbolic("aten::exp", "prims::exp")
def exp(g: Builder, x: Value) -> Value:
    return g.op("Exp", g.cast(x, float_type(x)))


@symbolic("aten::exp2", "prims::exp2")
@formula()
def exp2(x: Term) -> Term:
    return x.like(2).op("Pow", x)


@symbolic("aten::expm1", "prims::expm1")
@formula()
def expm1(x: Term) -> Term:
    return x.expm1()


@symbolic("aten::log.default", "prims::log")
def log(g: Builder, x: Value) -> Value:
    return g.op("Log", g.cast(x, float_type(x)))


def _logarithm(x: Term, base: int) -> Term:
    """Exact at the powers of the base, since the result is so often rounded to a whole number."""
    result = x.log() / math.log(base)
    whole = (result + 0.5).floor()
    return x.like(base).op("Pow", whole).equals(x).choose(whole, result)


@symbolic("aten::log2", "prims::log2")
@formula()
def log2(x: Term) -> Term:
    return _logarithm(x, 2)


@symbolic("aten::log10", "prims::log10")
@formula()
def log10(x: Term) -> Term:
    return _logarithm(x, 10)


@symbolic("aten::log1p", "prims::log1p")
@formula()
def log1p(x: Term) -> Term:
    return x.log1p()


@symbolic("aten::logaddexp")
@formula(2)
def logaddexp(x: Term, y: Term) -> Term:
    return x.maximum(y) + (-x.equals(y).choose(0, abs(x - y))).exp().log1p()


@symbolic("aten::logaddexp2")
@formula(2)
def logaddexp2(x: Term, y: Term) -> Term:
    return x.maximum(y) + (x.equals(y).choose(0, abs(x - y)) * -math.log(2)).exp().log1p() / math.log(2)


@symbolic("aten::logit")
@formula()
def logit(x: Term, eps: Operand | None = None) -> Term:
    if eps is not None and constant(eps, "eps") >= 0:
        high = 1 - x.like(eps)
        x = (x < eps).choose(eps, (x > high).choose(high, x))
    return (x / (1 - x)).log()


def _vanishes(factor: Term, argument: Term) -> Term:
    return factor.equals(0) & ~argument.isnan() if argument.may_be_nan else factor.equals(0)


@symbolic("aten::xlogy")
@formula(2)
def xlogy(x: Term, y: Term) -> Term:
    return _vanishes(x, y).choose(0, x * y.log())


@symbolic("aten::special_xlog1py")
@formula(2)
def xlog1py(x: Term, y: Term) -> Term:
    return _vanishes(x, y).choose(0, x * y.log1p())


@symbolic("aten::sin", "prims::sin")
def sin(g: Builder, x: Value) -> Value:
    return g.op("Sin", g.cast(x, float_type(x)))


@symbolic("aten::cos", "prims::cos")
def cos(g: Builder, x: Value) -> Value:
    return g.op("Cos", g.cast(x, float_type(x)))


@symbolic("aten::tan", "prims::tan")
@formula()
def tan(x: Term) -> Term:
    return x.op("Tan") if x.runs("Tan") else x.op("Sin") / x.op("Cos")


@symbolic("aten::sinc")
@formula()
def sinc(x: Term) -> Term:
    angle = x * math.pi
    return x.equals(0).choose(1, angle.op("Sin") / angle)


def _arctangent(x: Term) -> Term:
    if x.runs("Atan"):
        return x.op("Atan")
    # What float32 leaves over is so small an angle that it equals its own tangent.
    rough = x.like(x.to(torch.float32).op("Atan"))
    sine, cosine, slope = rough.op("Sin"), rough.op("Cos"), x.maximum(-1e100).minimum(1e100)
    return rough + (slope * cosine - sine) / (cosine + slope * sine)


@symbolic("aten::atan", "prims::atan")
@formula()
def atan(x: Term) -> Term:
    return _arctangent(x)


@symbolic("aten::atan2", "prims::atan2")
@formula(2)
def atan2(y: Term, x: Term) -> Term:
    slope = (x.equals(0) & y.equals(0)).choose(0, abs(y / x))
    angle = _arctangent((x.isinf() & y.isinf()).choose(1, slope) if x.may_be_nan else slope)
    return x.call("aten::signbit").choose(math.pi - angle, angle).call("aten::copysign.Tensor", y)


@symbolic("aten::asin", "prims::asin")
@formula()
def asin(x: Term) -> Term:
    return x.op("Asin") if x.runs("Asin") else _arctangent(x / ((1 - x) * (1 + x)).sqrt())


@symbolic("aten::acos", "prims::acos")
@formula()
def acos(x: Term) -> Term:
    return x.op("Acos") if x.runs("Acos") else 2 * _arctangent(((1 - x) / (1 + x)).sqrt())


@symbolic("aten::tanh", "prims::tanh")
def tanh(g: Builder, x: Value) -> Value:
    return g.op("Tanh", g.cast(x, float_type(x)))


def _hyperbolic_cosine(x: Term) -> Term:
    root = (abs(x) * 0.5).exp()  # exp(x) itself overflows before cosh(x) does
    return 0.5 * root * root + 0.5 / root / root


@symbolic("aten::cosh", "prims::cosh")
@formula()
def cosh(x: Term) -> Term:
    return x.op("Cosh") if x.runs("Cosh") else _hyperbolic_cosine(x)


@symbolic("aten::sinh", "prims::sinh")
@formula()
def sinh(x: Term) -> Term:
    return x.op("Sinh") if x.runs("Sinh") else x.op("Tanh") * _hyperbolic_cosine(x)


@symbolic("aten::asinh", "prims::asinh")
@formula()
def asinh(x: Term) -> Term:
    if x.runs("Asinh"):
        return x.op("Asinh")
    size = abs(x)
    moderate = (size + x * x / (1 + (1 + x * x).sqrt())).log1p()
    return x.op("Sign") * (size > 1e9).choose(size.log() + math.log(2), moderate)


@symbolic("aten::acosh", "prims::acosh")
@formula()
def acosh(x: Term) -> Term:
    if x.runs("Acosh"):
        return x.op("Acosh")
    return (x > 1e9).choose(x.log() + math.log(2), (x - 1 + (x - 1).sqrt() * (x + 1).sqrt()).log1p())


@symbolic("aten::atanh", "prims::atanh")
@formula()
def atanh(x: Term) -> Term:
    return x.op("Atanh") if x.runs("Atanh") else 0.5 * (x.log1p() - (-x).log1p())
