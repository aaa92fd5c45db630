"""Sums, means, extremes, variances and norms."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.axes import Dims
from trueup_onnx.symbolics.helpers.terms import Term, formula, widened
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.dtypes import compute_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value


def accumulator(g: Builder, x: Value, dtype: torch.dtype | None) -> Term:
    """The operand of a sum or product in the type of the result: int64 for any integers, unless one is asked for."""
    return Term(g, x, dtype or (x.dtype if x.dtype.is_floating_point else torch.int64))


@symbolic("aten::sum.default", "aten::sum.dim_IntList")
def total(g: Builder, x: Value, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Value:
    term, dims = accumulator(g, x, dtype), axes.chosen(x, dim)
    if term.dtype.is_floating_point:
        return axes.total(term, dims, keepdim).value
    wide = term.to(torch.int64)
    if x.dtype.itemsize <= 4 and not x.dtype.is_floating_point:
        return axes.total(wide, dims, keepdim).to(term.dtype).value
    # ONNX Runtime adds integers as float64, so the two halves of their bits are added apart.
    high = wide / 2**32
    result = axes.total(high, dims, keepdim) * 2**32 + axes.total(wide - high * 2**32, dims, keepdim)
    return result.to(term.dtype).value


@symbolic("aten::nansum")
def nansum(g: Builder, x: Value, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Value:
    term = Term(g, x)
    return total(g, term.isnan().choose(0, term).value, dim, keepdim, dtype=dtype)


@symbolic("aten::count_nonzero")
def count_nonzero(g: Builder, x: Value, dim: Dims = None) -> Value:
    return total(g, g.cast(x, torch.bool), dim)


@symbolic("aten::mean.default", "aten::mean.dim")
def mean(g: Builder, x: Value, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Value:
    dtype, dims = dtype or x.dtype, axes.chosen(x, dim)
    static = all(isinstance(x.shape[each], int) for each in dims)
    return axes.average(Term(g, x, dtype if static else compute_type(dtype)), dims, keepdim).to(dtype).value


@symbolic("aten::prod.default", "aten::prod.dim_int")
def prod(g: Builder, x: Value, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Value:
    term, dims = accumulator(g, x, dtype), axes.chosen(x, dim)
    if term.dtype.is_floating_point or not dims:
        return axes.reduced(term, "ReduceProd", dims, keepdim).value
    # ONNX Runtime multiplies integers as float64, so this is the last of the running products instead.
    row, along = (axes.flat(g, term.value), 0) if dim is None else (term.value, dims[0])
    size = g.size(row, along)
    one = portable.full(g, [1 if each == along else g.size(row, each) for each in range(row.rank)], 1, term.dtype)
    running = g.call("aten::cumprod", portable.concat(g, [one, row], along), along, dtype=term.dtype)
    result = g.op("Gather", running, size, axis=along)
    return portable.unsqueeze(g, result, *dims) if keepdim else result


def _truth(g: Builder, x: Value, dim: Dims, keepdim: bool, *, every: bool) -> Value:
    term, dims = Term(g, x, torch.bool), [] if dim in ([], ()) else axes.chosen(x, dim)
    result = ~axes.anywhere(~term, dims, keepdim) if every else axes.anywhere(term, dims, keepdim)
    return result.to(torch.uint8 if x.dtype == torch.uint8 else torch.bool).value


@symbolic("aten::any.default", "aten::any.dim", "aten::any.dims", "aten::_is_any_true")
def any_true(g: Builder, x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    return _truth(g, x, dim, keepdim, every=False)


@symbolic("aten::all.default", "aten::all.dim", "aten::all.dims", "aten::_is_all_true")
def all_true(g: Builder, x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    return _truth(g, x, dim, keepdim, every=True)


def _extreme(x: Term, op_type: str, dims: Sequence[int], keepdim: bool) -> Term:
    """ONNX's reductions may skip a NaN, where PyTorch's return it."""
    result = axes.reduced(x, op_type, dims, keepdim)
    if not x.may_be_nan or not dims:
        return result
    # A sum of magnitudes is NaN only if one of them is. That is quicker than `IsNaN` on each.
    return axes.total(abs(x), dims, keepdim).isnan().choose(math.nan, result)


@symbolic("aten::amax", "aten::max.default")
def amax(g: Builder, x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    return _extreme(Term(g, x), "ReduceMax", axes.chosen(x, dim), keepdim).value


@symbolic("aten::amin", "aten::min.default")
def amin(g: Builder, x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    return _extreme(Term(g, x), "ReduceMin", axes.chosen(x, dim), keepdim).value


@symbolic("aten::aminmax")
def aminmax(g: Builder, x: Value, *, dim: Dims = None, keepdim: bool = False) -> tuple[Value, Value]:
    return amin(g, x, dim, keepdim), amax(g, x, dim, keepdim)


def _position(g: Builder, op_type: str, x: Value, dim: Int | None, keepdim: bool) -> Value:
    if dim is None or x.rank == 0:
        return portable.reshape(g, _position(g, op_type, axes.flat(g, x), 0, False), [1] * x.rank if keepdim else [])
    term, dim = Term(g, x), portable.axis(x, dim)
    result = term.op(op_type, axis=dim, keepdims=keepdim)
    if not term.may_be_nan:
        return result.value
    first_nan = term.isnan().to(torch.float32).op("ArgMax", axis=dim, keepdims=keepdim)
    return axes.anywhere(term.isnan(), [dim], keepdim).choose(first_nan, result).value


@symbolic("aten::argmax")
def argmax(g: Builder, x: Value, dim: Int | None = None, keepdim: bool = False) -> Value:
    return _position(g, "ArgMax", x, dim, keepdim)


@symbolic("aten::argmin")
def argmin(g: Builder, x: Value, dim: Int | None = None, keepdim: bool = False) -> Value:
    return _position(g, "ArgMin", x, dim, keepdim)


@symbolic("aten::max.dim")
def max_with_index(g: Builder, x: Value, dim: Int, keepdim: bool = False) -> tuple[Value, Value]:
    return amax(g, x, dim, keepdim), argmax(g, x, dim, keepdim)


@symbolic("aten::min.dim")
def min_with_index(g: Builder, x: Value, dim: Int, keepdim: bool = False) -> tuple[Value, Value]:
    return amin(g, x, dim, keepdim), argmin(g, x, dim, keepdim)


@symbolic("aten::logsumexp.default")
@formula()
def logsumexp(x: Term, dim: Dims, keepdim: bool = False) -> Term:
    dims = axes.chosen(x.value, dim)
    peak = axes.reduced(x, "ReduceMax", dims, keepdim=True)
    if x.may_be_nan:
        peak = peak.isfinite().choose(peak, 0)
    result = axes.total((x - peak).exp(), dims, keepdim=True).log() + peak
    return result if keepdim else Term(x.g, portable.squeeze(x.g, result.value, *dims))


def _moments(g: Builder, x: Value, dim: Dims, correction: Operand | None, keepdim: bool) -> tuple[Term, Term]:
    term, dims = widened(g, x), axes.chosen(x, dim)
    deviation = term - axes.average(term, dims, keepdim=True)
    freedom = (term.like(axes.count(g, x, dims)) - (1 if correction is None else correction)).maximum(0)
    return axes.total(deviation * deviation, dims, keepdim) / freedom, axes.average(term, dims, keepdim)


@symbolic("aten::var_mean.correction", "aten::var_mean.dim")
def var_mean(
    g: Builder, x: Value, dim: Dims = None, correction: Operand | None = None, keepdim: bool = False
) -> tuple[Value, Value]:
    variance, centre = _moments(g, x, dim, correction, keepdim)
    return variance.to(x.dtype).value, centre.to(x.dtype).value


@symbolic("aten::std_mean.correction", "aten::std_mean.dim")
def std_mean(
    g: Builder, x: Value, dim: Dims = None, correction: Operand | None = None, keepdim: bool = False
) -> tuple[Value, Value]:
    variance, centre = _moments(g, x, dim, correction, keepdim)
    return variance.sqrt().to(x.dtype).value, centre.to(x.dtype).value


@symbolic("aten::var.correction", "aten::var.dim")
def var(g: Builder, x: Value, dim: Dims = None, correction: Operand | None = None, keepdim: bool = False) -> Value:
    return var_mean(g, x, dim, correction, keepdim)[0]


@symbolic("aten::std.correction", "aten::std.dim")
def std(g: Builder, x: Value, dim: Dims = None, correction: Operand | None = None, keepdim: bool = False) -> Value:
    return std_mean(g, x, dim, correction, keepdim)[0]


@symbolic("aten::var.default")
def var_of_all(g: Builder, x: Value, unbiased: bool = True) -> Value:
    return var(g, x, None, unbiased)


@symbolic("aten::std.default")
def std_of_all(g: Builder, x: Value, unbiased: bool = True) -> Value:
    return std(g, x, None, unbiased)


@symbolic("aten::linalg_vector_norm", "aten::norm.Scalar", "aten::norm.ScalarOpt_dim", "aten::norm.ScalarOpt_dim_dtype")
def vector_norm(
    g: Builder,
    x: Value,
    order: Operand | None = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Value:
    dtype, dims, power = dtype or x.dtype, axes.chosen(x, dim), 2 if order is None else constant(order, "the order")
    term = widened(g, g.cast(x, dtype))
    if power == 0:
        result = axes.total(term.like(~term.equals(0)), dims, keepdim)
    elif power in (1, 2) and dims:
        result = axes.reduced(term, f"ReduceL{int(power)}", dims, keepdim)
    elif math.isinf(power) or not dims:
        result = _extreme(abs(term), "ReduceMax" if power > 0 else "ReduceMin", dims, keepdim).maximum(0)
    else:
        result = axes.total(abs(term).op("Pow", power), dims, keepdim).op("Pow", 1 / power)
    return result.to(dtype).value


@symbolic("aten::linalg_matrix_norm.default")
def matrix_norm(
    g: Builder, x: Value, order: Operand, dims: Sequence[int], keepdim: bool, *, dtype: torch.dtype | None = None
) -> Value:
    """The largest or smallest sum of magnitudes in a column, for an order of 1, or in a row, for an infinite one."""
    power, (rows, columns) = constant(order, "the order"), (portable.axis(x, dim) for dim in dims)
    if abs(power) not in (1, math.inf) or 0 in x.shape:
        raise Unsupported("this norm needs the singular values")
    summed, compared = (rows, columns) if abs(power) == 1 else (columns, rows)
    sums = Term(g, vector_norm(g, x, 1, summed, True, dtype=dtype))
    result = _extreme(sums, "ReduceMax" if power > 0 else "ReduceMin", [compared], True).value
    return result if keepdim else portable.squeeze(g, result, rows, columns)


@symbolic("aten::linalg_norm.default")
def vector_or_matrix_norm(
    g: Builder, x: Value, order: Operand | None, dim: Dims, keepdim: bool, *, dtype: torch.dtype | None = None
) -> Value:
    dims = constant(dim, "the dimensions") or list(range(x.rank))
    if order is None or len(dims) != 2:
        return vector_norm(g, x, order, dims, keepdim, dtype=dtype)
    return matrix_norm(g, x, order, dims, keepdim, dtype=dtype)


@symbolic("aten::norm_except_dim")
def norm_except_dim(g: Builder, x: Value, order: Int = 2, dim: int = 0) -> Value:
    """A `dim` of -1 means none. PyTorch's decomposition takes no other dimensions, as for a vector, to mean all."""
    if dim == -1:
        return vector_norm(g, x, order)
    others = [each for each in range(x.rank) if each != portable.axis(x, dim)]
    return vector_norm(g, x, order, others, keepdim=True) if others else g.op("Abs", x)


@symbolic("aten::_weight_norm_interface")
def weight_and_norm(g: Builder, direction: Value, magnitude: Value, dim: int = 0) -> tuple[Value, Value]:
    term = widened(g, direction)
    norm = norm_except_dim(g, term.value, 2, dim)
    return (term * (term.like(magnitude) / norm)).to(direction.dtype).value, norm


@symbolic("aten::_weight_norm")
def weight_norm(g: Builder, direction: Value, magnitude: Value, dim: int = 0) -> Value:
    return weight_and_norm(g, direction, magnitude, dim)[0]
