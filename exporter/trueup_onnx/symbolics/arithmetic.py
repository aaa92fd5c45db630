"""Elementwise arithmetic: sums, products, quotients, remainders and powers."""

from __future__ import annotations

import torch

from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term, formula, promoted, widened
from trueup_onnx.translate.builder import Builder, as_constant
from trueup_onnx.translate.dtypes import compute_type, float_type, is_number, promote, result_type, scalar_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Operand, Value


@symbolic("aten::add.Tensor", "aten::add.Scalar", "prims::add")
def add(g: Builder, x: Operand, other: Operand, alpha: Operand = 1) -> Value:
    a, b = promote(g, x, other)
    if alpha == 1:
        return g.op("Or" if a.dtype == torch.bool else "Add", a, b)
    return (widened(g, a) + widened(g, b) * alpha).to(a.dtype).value


@symbolic("aten::sub.Tensor", "aten::sub.Scalar", "aten::subtract.Tensor", "aten::subtract.Scalar", "prims::sub")
def sub(g: Builder, x: Operand, other: Operand, alpha: Operand = 1) -> Value:
    a, b = promote(g, x, other)
    return g.op("Sub", a, b) if alpha == 1 else (widened(g, a) - widened(g, b) * alpha).to(a.dtype).value


@symbolic("aten::rsub.Tensor", "aten::rsub.Scalar")
def rsub(g: Builder, x: Operand, other: Operand, alpha: Operand = 1) -> Value:
    return sub(g, other, x, alpha)


def _scaled(g: Builder, op_type: str, x: Operand, factor: Operand, dtype: torch.dtype) -> Value:
    """PyTorch keeps a single factor in float32, which matters where a 16-bit float cannot hold it."""
    working = dtype
    if compute_type(dtype) != dtype and scalar_type(factor) != dtype:
        known, limits = as_constant(factor) if is_number(factor) else None, torch.finfo(dtype)
        if known is None or not limits.tiny <= abs(known) <= limits.max:
            working = torch.float32
    return g.cast(g.op(op_type, g.cast(g.cast(x, dtype), working), g.cast(factor, working)), dtype)


@symbolic("aten::mul.Tensor", "aten::mul.Scalar", "aten::multiply.Tensor", "aten::multiply.Scalar", "prims::mul")
def mul(g: Builder, x: Operand, other: Operand) -> Value:
    dtype = result_type(x, other)
    return _scaled(g, "And" if dtype == torch.bool else "Mul", x, other, dtype)


@symbolic("aten::div.Tensor", "aten::div.Scalar", "aten::div.Tensor_mode", "aten::div.Scalar_mode")
def div(g: Builder, x: Operand, other: Operand, *, rounding_mode: str | None = None) -> Value:
    if rounding_mode == "floor":
        return floor_divide(g, x, other)
    dtype = result_type(x, other) if rounding_mode else float_type(x, other)
    quotient = _scaled(g, "Div", x, other, dtype)
    return Term(g, quotient).call("aten::trunc").value if rounding_mode else quotient


@symbolic("aten::true_divide.Tensor", "aten::true_divide.Scalar")
def true_divide(g: Builder, x: Operand, other: Operand) -> Value:
    return div(g, x, other)


@symbolic("prims::div")
def divide_in_type(g: Builder, x: Operand, other: Operand) -> Value:
    return g.op("Div", *promote(g, x, other))


def _truncated_remainder(a: Term, b: Term) -> Term:
    # ONNX Runtime takes the `fmod` of integers through float64.
    return a.op("Mod", b, fmod=1) if a.dtype.is_floating_point else a - a / b * b


def _opposed(remainder: Term, divisor: Term) -> Term:
    """Where rounding the quotient down differs from rounding it towards zero."""
    known = divisor.value.const
    if known is not None and (known > 0).all():
        return remainder < 0
    return ((remainder < 0) & (divisor > 0)) | ((remainder > 0) & (divisor < 0))


@symbolic("aten::floor_divide.default", "aten::floor_divide.Scalar")
def floor_divide(g: Builder, x: Operand, other: Operand) -> Value:
    dtype = result_type(x, other)
    a, b = widened(g, g.cast(x, dtype)), Term(g, other, compute_type(dtype))
    remainder = _truncated_remainder(a, b)
    if not dtype.is_floating_point:
        return (a / b - _opposed(remainder, b)).value
    # Not floor(a / b): 1 // 0.1 is 9, although the quotient rounds to 10.
    whole = (a - remainder) / b - _opposed(remainder, b)
    nearest = whole.floor() + (whole - whole.floor() > 0.5)
    return b.equals(0).choose(a / b, nearest).to(dtype).value


@symbolic("aten::remainder.Tensor", "aten::remainder.Scalar", "aten::remainder.Scalar_Tensor", "prims::remainder")
def remainder(g: Builder, x: Operand, other: Operand) -> Value:
    a, b = promoted(g, x, other)
    if g.opset >= 10 and not a.dtype.is_floating_point:
        return a.op("Mod", b).value
    rest = _truncated_remainder(a, b)
    return _opposed(rest, b).choose(rest + b, rest).value


@symbolic("aten::fmod.Tensor", "aten::fmod.Scalar", "prims::fmod")
def fmod(g: Builder, x: Operand, other: Operand) -> Value:
    return _truncated_remainder(*promoted(g, x, other)).value


@symbolic("aten::pow.Tensor_Tensor", "aten::pow.Tensor_Scalar", "aten::pow.Scalar", "prims::pow")
def power(g: Builder, x: Operand, exponent: Operand) -> Value:
    dtype = result_type(x, exponent)
    known = as_constant(exponent) if is_number(exponent) else None
    if not dtype.is_floating_point:
        return _integer_power(Term(g, x, dtype).to(torch.int64), exponent, known).to(dtype).value
    if known in (0.5, -0.5) and dtype != torch.float16:  # they differ from Pow at minus infinity
        return Term(g, x, dtype).call("aten::sqrt" if known > 0 else "aten::rsqrt").value
    return Term(g, x, dtype).op("Pow", exponent).value


def _integer_power(base: Term, exponent: Operand, known: int | None) -> Term:
    """By repeated squaring, as ONNX Runtime's `Pow` goes through float64."""
    g = base.g
    if known is not None and known >= 0:
        if known < 2:
            return base if known else base * 0 + 1
        root = _integer_power(base, known // 2, known // 2)
        return root * root * (base if known % 2 else 1)
    count = base.like(exponent)
    zero = (base + count) * 0

    def square(inner: Builder, _: Value, state: list[Value]) -> tuple[Value, list[Value]]:
        result, factor, left = (Term(inner, x) for x in state)
        half = left / 2
        more = axes.anywhere(Term(inner, axes.flat(inner, half.value)) > 0, [0])
        return more.value, [
            (left > half * 2).choose(result * factor, result).value,
            (factor * factor).value,
            half.value,
        ]

    result = portable.loop(g, 64, True, [(zero + 1).value, base.value, abs(count).value], square)[0]
    return ((count < 0) & ~abs(base).equals(1)).choose(0, Term(g, result))


@symbolic("aten::square")
def square(g: Builder, x: Value) -> Value:
    return power(g, x, 2)


@symbolic("aten::neg", "aten::negative", "prims::neg")
def neg(g: Builder, x: Value) -> Value:
    return (-Term(g, x)).value


@symbolic("aten::abs", "aten::absolute", "prims::abs")
def absolute(g: Builder, x: Value) -> Value:
    return g.op("Abs", x)


@symbolic("aten::addcmul")
def addcmul(g: Builder, x: Value, first: Value, second: Value, *, value: Operand = 1) -> Value:
    a, b, c = promote(g, x, first, second)
    return (widened(g, a) + widened(g, b) * value * c).to(a.dtype).value


@symbolic("aten::addcdiv")
@formula(3)
def addcdiv(x: Term, numerator: Term, denominator: Term, *, value: Operand = 1) -> Term:
    return x + numerator * value / denominator


@symbolic("aten::lerp")
@formula(3)
def lerp(start: Term, end: Term, weight: Term) -> Term:
    """Measured from the nearer end, so that both ends are met exactly."""
    return (abs(weight) < 0.5).choose(start + weight * (end - start), end - (end - start) * (1 - weight))


@symbolic("aten::gcd", "prims::gcd")
def gcd(g: Builder, x: Value, other: Value) -> Value:
    def divide(inner: Builder, _: Value, state: list[Value]) -> tuple[Value, list[Value]]:
        a, b = (Term(inner, each) for each in state)
        rest = (b > 0).choose(_truncated_remainder(a, b.maximum(1)), 0)
        more = axes.anywhere(Term(inner, axes.flat(inner, rest.value)) > 0, [0])
        return more.value, [(b > 0).choose(b, a).value, rest.value]

    a, b = promoted(g, x, other)
    return portable.loop(g, None, True, [(abs(a) + b * 0).value, (abs(b) + a * 0).value], divide)[0]
