"""Comparisons, and the operators that choose between values."""

from __future__ import annotations

import math
from typing import Any

import torch

from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term, promoted
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import float_type, is_number, promote, result_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Operand, Value


@symbolic("aten::eq.Tensor", "aten::eq.Scalar", "prims::eq")
def eq(g: Builder, x: Operand, other: Operand) -> Value:
    a, b = promoted(g, x, other)
    return a.equals(b).value


@symbolic("aten::ne.Tensor", "aten::ne.Scalar", "prims::ne")
def ne(g: Builder, x: Operand, other: Operand) -> Value:
    return g.op("Not", eq(g, x, other))


@symbolic("aten::lt.Tensor", "aten::lt.Scalar", "prims::lt")
def lt(g: Builder, x: Operand, other: Operand) -> Value:
    return g.op("Less", *promote(g, x, other))


@symbolic("aten::gt.Tensor", "aten::gt.Scalar", "prims::gt")
def gt(g: Builder, x: Operand, other: Operand) -> Value:
    return g.op("Greater", *promote(g, x, other))


@symbolic("aten::le.Tensor", "aten::le.Scalar", "prims::le")
def le(g: Builder, x: Operand, other: Operand) -> Value:
    a, b = promoted(g, x, other)
    return (a <= b).value


@symbolic("aten::ge.Tensor", "aten::ge.Scalar", "prims::ge")
def ge(g: Builder, x: Operand, other: Operand) -> Value:
    a, b = promoted(g, x, other)
    return (a >= b).value


@symbolic("aten::isnan.default")
def isnan(g: Builder, x: Value) -> Value:
    return Term(g, x).isnan().value


@symbolic("aten::isinf.default")
def isinf(g: Builder, x: Value) -> Value:
    return Term(g, x).isinf().value


@symbolic("aten::isfinite.default", "prims::isfinite")
def isfinite(g: Builder, x: Value) -> Value:
    return Term(g, x).isfinite().value


@symbolic("aten::isclose")
def isclose(
    g: Builder, x: Value, other: Value, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> Value:
    a, b = promoted(g, x, other)
    same = a.equals(b) | (a.isnan() & b.isnan()) if equal_nan else a.equals(b)
    a, b = a.to(float_type(x)), b.to(float_type(x))
    error, allowed = abs(a - b), abs(b.call("aten::mul.Scalar", rtol)) + atol
    return (same | (error.isfinite() & (error <= allowed))).value


@symbolic("aten::allclose")
def allclose(g: Builder, x: Value, other: Value, *options: Any) -> Value:
    return g.cast(g.call("aten::all", isclose(g, x, other, *options)), torch.bool)


@symbolic("aten::equal")
def equal(g: Builder, x: Value, other: Value) -> Operand:
    """The sizes may differ, so both are cut to the same number of elements."""
    if x.rank != other.rank:
        return False
    a, b = axes.flat(g, x), axes.flat(g, other)
    a, b = portable.slice_axis(g, a, 0, 0, g.size(b, 0)), portable.slice_axis(g, b, 0, 0, g.size(a, 0))
    differences = [ne(g, a, b), ne(g, g.ints(g.shape(x)), g.ints(g.shape(other)))]
    return (~axes.anywhere(Term(g, portable.concat(g, differences, 0)), [0])).value


@symbolic("aten::isin")
def isin(g: Builder, x: Operand, candidates: Operand, *, assume_unique: bool = False, invert: bool = False) -> Value:
    a, b = promote(g, x, candidates)
    found = axes.anywhere(Term(g, portable.unsqueeze(g, a, a.rank)).equals(axes.flat(g, b)), [a.rank])
    return (~found if invert else found).value


@symbolic("aten::where.self", "aten::where.ScalarSelf", "aten::where.ScalarOther", "aten::where.Scalar", "prims::where")
def where(g: Builder, condition: Value, x: Operand, other: Operand) -> Value:
    dtype = result_type(x, other)
    if is_number(x) and is_number(other) and dtype.is_floating_point:
        dtype = torch.get_default_dtype()
    return Term(g, condition, torch.bool).choose(Term(g, x, dtype), other).value


@symbolic("aten::masked_fill")
def masked_fill(g: Builder, x: Value, mask: Value, fill: Operand) -> Value:
    return Term(g, mask, torch.bool).choose(fill, Term(g, x)).value


@symbolic("aten::maximum", "aten::max.other", "prims::maximum")
def maximum(g: Builder, x: Operand, other: Operand) -> Value:
    a, b = promoted(g, x, other)
    return a.maximum(b).value


@symbolic("aten::minimum", "aten::min.other", "prims::minimum")
def minimum(g: Builder, x: Operand, other: Operand) -> Value:
    a, b = promoted(g, x, other)
    return a.minimum(b).value


@symbolic("aten::fmax", "prims::fmax")
def fmax(g: Builder, x: Value, other: Value) -> Value:
    a, b = promoted(g, x, other)
    return ((a.isnan() | (b > a)).choose(b, a) if a.may_be_nan else a.maximum(b)).value


@symbolic("aten::fmin", "prims::fmin")
def fmin(g: Builder, x: Value, other: Value) -> Value:
    a, b = promoted(g, x, other)
    return ((a.isnan() | (b < a)).choose(b, a) if a.may_be_nan else a.minimum(b)).value


@symbolic("aten::clamp", "aten::clip", "aten::clamp_min")
def clamp(g: Builder, x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    result = Term(g, x, result_type(x, low, high))
    # Clip ignores a bound that is NaN, and with only one bound makes infinities finite.
    plain = all(isinstance(bound, int | float) and not math.isnan(bound) for bound in (low, high))
    plain |= g.assume_finite and not any(isinstance(bound, Value) for bound in (low, high))
    if plain and result.runs("Clip") and (g.opset >= 11 or result.dtype == torch.float32):
        return g.op("Clip", result.value, min=low, max=high)
    result = result if low is None else result.maximum(low)
    return (result if high is None else result.minimum(high)).value


@symbolic("aten::clamp_max")
def clamp_max(g: Builder, x: Value, high: Operand) -> Value:
    return clamp(g, x, None, high)
