"""Running sums, products, extremes and differences."""

from __future__ import annotations

from collections.abc import Callable

import torch

from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term, formula, widened
from trueup_onnx.symbolics.reductions import accumulator
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value


def _running(x: Term, dim: Int, combine: Callable[[Term, Term], Term]) -> Term:
    if x.value.rank == 0:
        return x
    (result,) = axes.scan(x.g, [x.value], portable.axis(x.value, dim), lambda a, b: [combine(a[0], b[0])])
    return Term(x.g, result)


@symbolic("aten::cumsum.default")
def cumsum(g: Builder, x: Value, dim: Int, *, dtype: torch.dtype | None = None) -> Value:
    start = accumulator(g, x, dtype)
    term = widened(g, start.value)
    if g.opset < 11 or x.type.shape == ():
        return _running(term, dim, Term.__add__).to(start.dtype).value
    return g.cast(g.op("CumSum", term.value, dim), start.dtype)


@symbolic("aten::cumprod.default")
def cumprod(g: Builder, x: Value, dim: Int, *, dtype: torch.dtype | None = None) -> Value:
    start = accumulator(g, x, dtype)
    term = widened(g, start.value)
    if term.runs("CumProd") and x.rank:
        return g.cast(g.op("CumProd", term.value, dim), start.dtype)
    wide = (
        term.to(torch.float64) if term.dtype.is_floating_point else term
    )  # a stretch may overflow where no prefix does
    return _running(wide, dim, Term.__mul__).to(start.dtype).value


@symbolic("aten::logcumsumexp.default", "aten::_logcumsumexp")
@formula()
def logcumsumexp(x: Term, dim: Int) -> Term:
    return _running(x, dim, lambda a, b: a.call("aten::logaddexp", b))


def _running_extreme(g: Builder, x: Value, dim: Int, wins: Callable[[Term, Term], Term]) -> tuple[Value, Value]:
    if x.rank == 0:
        return x, g.const(0, torch.int64)

    def combine(earlier: list[Term], later: list[Term]) -> list[Term]:
        replaces = wins(later[0], earlier[0])
        if later[0].may_be_nan:
            replaces |= later[0].isnan()
        return [replaces.choose(new, old) for old, new in zip(earlier, later, strict=True)]

    dim = portable.axis(x, dim)
    values, indices = axes.scan(g, [x, axes.broadcast(g, axes.positions(g, x, dim).value, g.shape(x))], dim, combine)
    return values, indices


@symbolic("aten::cummax.default")
def cummax(g: Builder, x: Value, dim: Int) -> tuple[Value, Value]:
    return _running_extreme(g, x, dim, Term.__ge__)


@symbolic("aten::cummin.default")
def cummin(g: Builder, x: Value, dim: Int) -> tuple[Value, Value]:
    return _running_extreme(g, x, dim, Term.__le__)


@symbolic("aten::diff.default")
def diff(g: Builder, x: Value, times: int, dim: int, before: Value | None, after: Value | None) -> Value:
    if times:
        x = g.call("aten::cat", [part for part in (before, x, after) if part is not None], dim)
    for _ in range(times):
        later, earlier = portable.slice_axis(g, x, dim, 1), portable.slice_axis(g, x, dim, 0, -1)
        x = g.op("Xor" if x.dtype == torch.bool else "Sub", later, earlier)
    return x


@symbolic("aten::trapezoid", "aten::trapz")
def trapezoid(g: Builder, y: Value, x: Value | None = None, *, dx: Operand = 1, dim: Int = -1) -> Value:
    dim = portable.axis(y, dim)
    later, earlier = portable.slice_axis(g, y, dim, 1), portable.slice_axis(g, y, dim, 0, -1)
    if x is not None:
        x = axes.along(g, x, dim, y.rank) if x.rank == 1 else portable.unsqueeze(g, x, *range(y.rank - x.rank))
        dx = diff(g, x, 1, dim, None, None)
    areas = Term(g, later).call("aten::add.Tensor", earlier).call("aten::mul.Tensor", dx)
    return areas.call("aten::sum.dim_IntList", [dim]).call("aten::div.Tensor", 2).value
