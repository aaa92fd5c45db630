"""Writing elements by index, by mask or into a slice. Each operator returns the tensor as it is afterwards."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.symbolics.indexing import Selection, is_mask
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import compute_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value

_REDUCTIONS = {
    "sum": "add",
    "add": "add",
    "mean": "add",
    "prod": "mul",
    "multiply": "mul",
    "amax": "max",
    "amin": "min",
}


def _write(g: Builder, x: Value, dim: int, index: Value, source: Value, reduction: str | None = None) -> Value:
    """`index` and `source` have one shape."""
    if reduction is None:
        return g.op("ScatterElements" if g.opset >= 11 else "Scatter", x, index, source, axis=dim)
    g.require(16 if reduction in ("add", "mul") else 18, f"values are combined by `{reduction}` as they are scattered")
    # Not ScatterND, whose threads race in ONNX Runtime when an index is repeated.
    working = torch.int64 if x.dtype == torch.bool else compute_type(x.dtype)
    result = g.op("ScatterElements", g.cast(x, working), index, g.cast(source, working), axis=dim, reduction=reduction)
    if reduction in ("max", "min") and Term(g, x).may_be_nan:  # these may drop a NaN
        spoilt = _write(g, Term(g, x).isnan().value, dim, index, Term(g, source).isnan().value, "add")
        result = Term(g, spoilt).choose(math.nan, Term(g, result)).value
    return g.cast(result, x.dtype)


def _neutral(reduction: str, dtype: torch.dtype) -> Operand:
    if reduction in ("add", "mul"):
        return int(reduction == "mul")
    if dtype.is_floating_point:
        return -math.inf if reduction == "max" else math.inf
    if dtype == torch.bool:
        return reduction == "min"
    return torch.iinfo(dtype).min if reduction == "max" else torch.iinfo(dtype).max


@symbolic("aten::scatter_reduce.two")
def scatter_reduce(
    g: Builder, x: Value, dim: Int, index: Value, source: Operand, reduce: str | None, *, include_self: bool = True
) -> Value:
    if 0 in index.shape:
        return x
    target, index, dim = axes.at_least_1d(g, x), axes.at_least_1d(g, index), portable.axis(x, dim)
    if isinstance(source, Value) and source.rank:
        for each, size in enumerate(index.shape):  # the source may be larger than the index
            if size is None or size != source.shape[each]:
                source = portable.slice_axis(g, source, each, 0, g.size(index, each))
        values = g.cast(source, x.dtype)
    else:
        values = portable.full_like(g, index, source, x.dtype)
    result = _combine(g, target, dim, index, values, reduce, include_self)
    return result if x.rank else portable.squeeze(g, result, 0)


def _combine(
    g: Builder, x: Value, dim: int, index: Value, values: Value, reduce: str | None, include_self: bool
) -> Value:
    if reduce is None:
        return _write(g, x, dim, index, values)
    reduction = _REDUCTIONS[reduce]
    if not include_self:
        x = _write(g, x, dim, index, portable.full_like(g, index, _neutral(reduction, x.dtype), x.dtype))
    result = _write(g, x, dim, index, values, reduction)
    if reduce != "mean":
        return result
    start, ones = portable.full_like(g, x, include_self, torch.int64), portable.full_like(g, index, 1, torch.int64)
    counts = Term(g, _write(g, start, dim, index, ones, "add")).maximum(1)
    mode = None if x.dtype.is_floating_point else "floor"
    return Term(g, result).call("aten::div.Tensor_mode", counts, rounding_mode=mode).to(x.dtype).value


@symbolic("aten::scatter.src", "aten::scatter.value", "aten::scatter.reduce", "aten::scatter.value_reduce")
def scatter(g: Builder, x: Value, dim: Int, index: Value, source: Operand, *, reduce: str | None = None) -> Value:
    return scatter_reduce(g, x, dim, index, source, reduce)


@symbolic("aten::scatter_add.default")
def scatter_add(g: Builder, x: Value, dim: Int, index: Value, source: Value) -> Value:
    return scatter_reduce(g, x, dim, index, source, "sum")


@symbolic("aten::index_reduce")
def index_reduce(
    g: Builder, x: Value, dim: Int, index: Value, source: Value, reduce: str | None, *, include_self: bool = True
) -> Value:
    target, source, dim = axes.at_least_1d(g, x), axes.at_least_1d(g, source), portable.axis(x, dim)
    if 0 in source.shape:
        return x
    spread = axes.broadcast(g, axes.along(g, axes.at_least_1d(g, index), dim, target.rank), g.shape(source))
    result = _combine(g, target, dim, spread, g.cast(source, x.dtype), reduce, include_self)
    return result if x.rank else portable.squeeze(g, result, 0)


@symbolic("aten::index_add.default")
def index_add(g: Builder, x: Value, dim: Int, index: Value, source: Value, *, alpha: Operand = 1) -> Value:
    return index_reduce(g, x, dim, index, (Term(g, source) * alpha).value, "sum")


@symbolic("aten::index_copy.default")
def index_copy(g: Builder, x: Value, dim: Int, index: Value, source: Value) -> Value:
    return index_reduce(g, x, dim, index, source, None)


@symbolic("aten::index_fill.int_Scalar", "aten::index_fill.int_Tensor")
def index_fill(g: Builder, x: Value, dim: Int, index: Value, fill: Operand) -> Value:
    target, dim = axes.at_least_1d(g, x), portable.axis(x, dim)
    size = g.size(target, dim)
    chosen = axes.from_front(g, axes.at_least_1d(g, index), size).value
    mask = scatter(g, portable.full(g, [size], False, torch.bool), 0, chosen, True)
    result = Term(g, axes.along(g, mask, dim, target.rank)).choose(fill, Term(g, target)).value
    return result if x.rank else portable.squeeze(g, result, 0)


@symbolic("aten::index_put.default", "aten::index_put.hacked_twin", "aten::_unsafe_index_put")
def index_put(g: Builder, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False) -> Value:
    values = g.cast(values, x.dtype)
    given = {dim: each for dim, each in enumerate(indices) if each is not None}
    if len(given) == 1 and all(size == 1 for size in values.shape):
        ((dim, mask),) = given.items()
        if is_mask(mask):
            spread = Term(g, portable.unsqueeze(g, mask, *range(mask.rank, x.rank - dim)), torch.bool)
            old, new = Term(g, x), portable.reshape(g, values, [])
            return spread.choose(old + new if accumulate else new, old).value
    if 0 in x.shape:
        return x
    selection = Selection(g, x, indices)
    rank, kept = len(selection.layout), g.shape(selection.source)[len(selection.indices) :]
    values = portable.squeeze(g, values, *range(values.rank - rank))
    values = portable.permute(g, portable.unsqueeze(g, values, *range(rank - values.rank)), _inverse(selection.layout))
    if g.opset >= 11 and not accumulate:
        stacked = selection.stacked()
        updates = axes.broadcast(g, values, [*g.shape(stacked)[:-1], *kept])
        result = g.op("ScatterND", selection.source, stacked, updates)
    else:
        table, rows = selection.rows()
        updates = axes.broadcast(g, values, [*g.shape(rows), *kept])
        updates = portable.reshape(g, updates, [portable.product(g, g.shape(rows)), *kept])
        table = index_reduce(g, table, 0, axes.flat(g, rows), updates, "sum" if accumulate else None)
        result = axes.shaped_like(g, table, selection.source)
    return portable.permute(g, result, _inverse(selection.order))


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


@symbolic("aten::put")
def put(g: Builder, x: Value, index: Value, source: Value, accumulate: bool = False) -> Value:
    return axes.shaped_like(
        g, index_put(g, axes.flat(g, x), [axes.flat(g, index)], axes.flat(g, source), accumulate), x
    )


@symbolic("aten::masked_scatter")
def masked_scatter(g: Builder, x: Value, mask: Value, source: Value) -> Value:
    x, mask = g.call("aten::broadcast_tensors", [x, mask])
    (places,) = g.call("aten::nonzero_numpy", axes.flat(g, mask))
    values = g.op("Gather", axes.flat(g, source), axes.counting(g, g.size(places, 0)).value)
    return axes.shaped_like(g, _write(g, axes.flat(g, x), 0, places, values), x)


@symbolic("aten::copy.default")
def copy(g: Builder, x: Value, source: Operand, non_blocking: bool = False) -> Value:
    values = g.cast(source, x.dtype)
    if x.type.shape is None or values.type.shape is None:
        return portable.expand(g, values, g.op("Shape", x))
    if values.shape == x.shape and None not in x.shape:
        return values
    return axes.broadcast(g, portable.squeeze(g, values, *range(values.rank - x.rank)), g.shape(x))


@symbolic("aten::slice_scatter")
def slice_scatter(
    g: Builder, x: Value, source: Value, dim: Int = 0, start: Int | None = None, end: Int | None = None, step: Int = 1
) -> Value:
    dim, source = portable.axis(x, dim), g.cast(source, x.dtype)
    if source.shape[dim] is not None and source.shape[dim] == x.shape[dim]:
        return source
    if step != 1:
        places = g.call("aten::slice.Tensor", axes.counting(g, g.size(x, dim)).value, 0, start, end, step)
        return index_copy(g, x, dim, places, source)
    if start is None or start == 0:
        return portable.concat(g, [source, portable.slice_axis(g, x, dim, g.size(source, dim))], dim)
    before = g.call("aten::slice.Tensor", x, dim, 0, start)
    after = portable.slice_axis(g, x, dim, portable.add(g, g.size(before, dim), g.size(source, dim)))
    return portable.concat(g, [part for part in (before, source, after) if part.shape[dim] != 0] or [x], dim)


@symbolic("aten::select_scatter")
def select_scatter(g: Builder, x: Value, source: Value, dim: Int, index: Int) -> Value:
    dim = portable.axis(x, dim)
    size = g.size(x, dim)
    chosen = axes.positions(g, x, dim).equals(axes.from_front(g, index, size))
    return chosen.choose(portable.unsqueeze(g, source, dim), Term(g, x)).value
