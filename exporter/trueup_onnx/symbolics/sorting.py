"""Sorting, searching, and the statistics that rest on order. Equal elements keep their order, and NaN sorts last."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term, widened
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.dtypes import promote
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value


@symbolic("aten::topk")
def topk(
    g: Builder, x: Value, k: Int, dim: Int = -1, largest: bool = True, is_sorted: bool = True
) -> tuple[Value, Value]:
    dim = portable.axis(x, dim)
    if x.rank == 0 or x.shape[dim] == 0:
        return x, portable.full_like(g, x, 0, torch.int64)
    g.require(11, "ONNX's TopK leaves the order of equal elements open")
    values, indices = g.multi("TopK", 2, x, g.ints([k]), axis=dim, largest=largest)
    shape = (*x.shape[:dim], k if isinstance(k, int) else None, *x.shape[dim + 1 :])
    return values.typed(Type(x.dtype, shape)), indices.typed(Type(torch.int64, shape))


@symbolic("aten::sort.default", "aten::sort.stable")
def sort(
    g: Builder, x: Value, dim: Int = -1, descending: bool = False, *, stable: bool | None = None
) -> tuple[Value, Value]:
    values, indices = topk(g, x, g.size(x, portable.axis(x, dim)) if x.rank else 1, dim, descending)
    return values.typed(Type(x.dtype, x.shape)), indices.typed(Type(torch.int64, x.shape))


@symbolic("aten::argsort.default", "aten::argsort.stable")
def argsort(g: Builder, x: Value, dim: Int = -1, descending: bool = False, *, stable: bool | None = None) -> Value:
    return sort(g, x, dim, descending)[1]


def _ranked(g: Builder, x: Value, dim: Int, keepdim: bool, rank: Callable[[Term, int], Term]) -> tuple[Value, Value]:
    """The values and indices at the places that `rank` picks from the sorted tensor."""
    if x.rank == 0:
        return x, g.const(0, torch.int64)
    dim = portable.axis(x, dim)
    values, indices = sort(g, x, dim)
    shape = [1 if each == dim else g.size(x, each) for each in range(x.rank)]
    places = axes.broadcast(g, rank(Term(g, values), dim).value, shape)
    value, index = (g.call("aten::gather", each, dim, places) for each in (values, indices))
    return (value, index) if keepdim else (portable.squeeze(g, value, dim), portable.squeeze(g, index, dim))


def _numbers(x: Term, dim: int) -> Term:
    """How many elements are not NaN."""
    return axes.total((~x.isnan()).to(torch.int64), [dim], keepdim=True)


@symbolic("aten::kthvalue.default")
def kthvalue(g: Builder, x: Value, k: Int, dim: Int = -1, keepdim: bool = False) -> tuple[Value, Value]:
    return _ranked(g, x, dim, keepdim, lambda ordered, dim: Term(g, k) - 1)


@symbolic("aten::median.dim")
def median(g: Builder, x: Value, dim: Int, keepdim: bool = False) -> tuple[Value, Value]:
    def middle_or_first_nan(ordered: Term, dim: int) -> Term:
        if not ordered.may_be_nan:
            return (Term(g, g.size(x, dim)) - 1) / 2
        count = _numbers(ordered, dim)
        return (count < g.size(x, dim)).choose(count, (count - 1) / 2)

    return _ranked(g, x, dim, keepdim, middle_or_first_nan)


@symbolic("aten::nanmedian.dim")
def nanmedian(g: Builder, x: Value, dim: Int, keepdim: bool = False) -> tuple[Value, Value]:
    def middle(ordered: Term, dim: int) -> Term:
        count = _numbers(ordered, dim)
        return (count.equals(0).choose(g.size(x, dim), count) - 1) / 2

    return _ranked(g, x, dim, keepdim, middle)


def _all_elements(g: Builder, x: Value) -> Value:
    """Flattened, with a NaN in place of nothing."""
    row = axes.flat(g, x)
    size = g.size(row, 0)
    if isinstance(size, int) and size:
        return row
    padded = portable.concat(g, [row, g.const([math.nan], x.dtype)], 0)
    return portable.slice_axis(g, padded, 0, 0, Term(g, size).maximum(1).value)


@symbolic("aten::median.default")
def median_of_all(g: Builder, x: Value) -> Value:
    return median(g, _all_elements(g, x), 0)[0]


@symbolic("aten::nanmedian.default")
def nanmedian_of_all(g: Builder, x: Value) -> Value:
    return nanmedian(g, _all_elements(g, x), 0)[0]


def _starts_run(x: Term, dim: int) -> Term:
    """Where an element differs from the one before it."""
    g = x.g
    before = g.op("Gather", x.value, (axes.counting(g, g.size(x.value, dim)) - 1).maximum(0).value, axis=dim)
    return ~x.equals(before) | axes.positions(g, x.value, dim).equals(0)


@symbolic("aten::mode.default")
def mode(g: Builder, x: Value, dim: Int = -1, keepdim: bool = False) -> tuple[Value, Value]:
    def end_of_longest_run(ordered: Term, dim: int) -> Term:
        here = axes.positions(g, x, dim)
        starts = _starts_run(ordered, dim).choose(here, 0).value.typed(Type(torch.int64, x.shape))
        run_starts: Value = g.call("aten::cummax", starts, dim)[0]
        return (here - run_starts).op("ArgMax", axis=dim, keepdims=True)

    return _ranked(g, x, dim, keepdim, end_of_longest_run)


def _quantile(g: Builder, x: Value, q: Operand, dim: Int | None, keepdim: bool, method: str, skip_nan: bool) -> Value:
    dims = axes.chosen(x, dim)
    rows = axes.flat(g, x) if dim is None or x.rank == 0 else axes.moved(g, x, dims[0], -1)
    ordered, levels, last = Term(g, sort(g, rows)[0]), g.cast(q, x.dtype), rows.rank - 1
    size = g.size(rows, last)
    count = _numbers(ordered, last) if ordered.may_be_nan else Term(g, size)
    place = (ordered.like(count - 1) * axes.at_least_1d(g, levels)).maximum(0)
    if not ordered.may_be_nan:
        place = Term(g, axes.broadcast(g, place.value, [*g.shape(rows)[:-1], g.size(place.value, 0)]))
    elif not skip_nan:
        place = (count < size).choose(ordered.like(size) - 1, place)

    def at(position: Term) -> Term:
        return ordered.call("aten::gather", last, position.to(torch.int64))

    if method in ("linear", "midpoint"):
        weight = place - place.floor() if method == "linear" else place.like(0.5)
        result = at(place.floor()).call("aten::lerp.Tensor", at(place.op("Ceil")), weight)
    else:
        result = at(place.op({"lower": "Floor", "higher": "Ceil", "nearest": "Round"}[method]))
    stacked = portable.unsqueeze(g, axes.moved(g, result.value, -1, 0), *(each + 1 for each in dims if keepdim))
    return stacked if levels.rank else portable.squeeze(g, stacked, 0)


@symbolic("aten::quantile")
def quantile(
    g: Builder, x: Value, q: Operand, dim: Int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Value:
    return _quantile(g, x, q, dim, keepdim, interpolation, skip_nan=False)


@symbolic("aten::nanquantile")
def nanquantile(
    g: Builder, x: Value, q: Operand, dim: Int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Value:
    return _quantile(g, x, q, dim, keepdim, interpolation, skip_nan=True)


@symbolic("aten::searchsorted")
def searchsorted(
    g: Builder,
    ordered: Value,
    x: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    if sorter is not None:
        ordered = g.call("aten::gather", ordered, -1, sorter)
    table, values = promote(g, ordered, x)
    *batch, size = g.shape(table)
    table = portable.concat(g, [table, portable.full(g, [*batch, 1], 0, table.dtype)], -1)  # read by finished searches

    def halve(inner: Builder, _: Term, bounds: list[Value]) -> list[Value]:
        low, high = (Term(inner, bound) for bound in bounds)
        middle = (low + high) / 2
        probe = (
            Term(inner, table).call("aten::gather", -1, middle)
            if batch
            else Term(inner, table).call("aten::take", middle)
        )
        above = (probe > values if right or side == "right" else probe >= values) | low.equals(high)
        return [above.choose(low, middle + 1).value, above.choose(middle, high).value]

    start = [portable.full_like(g, values, bound, torch.int64) for bound in (0, size)]
    found, _ = axes.doubling(g, portable.add(g, size, 1), start, halve)
    return g.cast(found, torch.int32 if out_int32 else torch.int64)


@symbolic("aten::bucketize")
def bucketize(g: Builder, x: Operand, boundaries: Value, *, out_int32: bool = False, right: bool = False) -> Value:
    return searchsorted(g, boundaries, x, out_int32=out_int32, right=right)


@symbolic("aten::unique_consecutive")
def unique_consecutive(
    g: Builder, x: Value, return_inverse: bool = False, return_counts: bool = False, dim: Int | None = None
) -> tuple[Value, Value, Value]:
    captured = g.expected[0] if g.expected and not isinstance(g.expected, Type) else None
    if dim == -1 and isinstance(captured, Type) and len(captured.shape or x.shape) != x.rank:
        raise Unsupported("PyTorch captures a wrong shape for dim=-1; count the dimension from the front")
    rows, along = (axes.flat(g, x), 0) if dim is None else (x, portable.axis(x, dim))
    starts = axes.anywhere(_starts_run(Term(g, rows), along), [each for each in range(rows.rank) if each != along])
    (first,) = g.call("aten::nonzero_numpy", starts.value)
    bounds = portable.concat(g, [first, g.ints([g.size(rows, along)])], 0)
    counts = g.op("Sub", portable.slice_axis(g, bounds, 0, 1), first)
    inverse = (starts.call("aten::cumsum", 0) - 1).value
    inverse = axes.shaped_like(g, inverse, x) if dim is None else inverse
    values = g.op("Gather", rows, first, axis=along)
    return values, inverse if return_inverse else g.ints([]), counts if return_counts else g.ints([])


@symbolic("aten::_unique2")
def unique(
    g: Builder, x: Value, is_sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> tuple[Value, Value, Value]:
    """Not ONNX's `Unique`, which does not keep each NaN apart."""
    ordered, order = sort(g, axes.flat(g, x))
    values, inverse, counts = unique_consecutive(g, ordered, True, True)
    return values, axes.shaped_like(g, g.call("aten::scatter.src", inverse, 0, order, inverse), x), counts


@symbolic("aten::_unique")
def unique_without_counts(
    g: Builder, x: Value, is_sorted: bool = True, return_inverse: bool = False
) -> tuple[Value, ...]:
    return unique(g, x)[:2]


@symbolic("aten::unique_dim")
def unique_slices(
    g: Builder, x: Value, dim: Int, is_sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> tuple[Value, Value, Value]:
    values, _, inverse, counts = g.multi("Unique", 4, x, axis=portable.axis(x, dim))
    return values, inverse, counts


@symbolic("aten::bincount")
def bincount(g: Builder, x: Value, weights: Value | None = None, least: Int = 0) -> Value:
    indices = g.cast(x, torch.int64)
    size = (
        Term(g, portable.concat(g, [indices, g.ints([portable.add(g, least, -1)])], 0)).op("ReduceMax", keepdims=0) + 1
    )
    dtype = torch.int64 if weights is None else torch.float32 if weights.dtype == torch.float32 else torch.float64
    amounts = portable.full_like(g, x, 1, dtype) if weights is None else g.cast(weights, dtype)
    return Term(g, portable.full(g, [size.value], 0, dtype)).call("aten::scatter_add", 0, indices, amounts).value


@symbolic("aten::histc")
def histc(g: Builder, x: Value, bins: int = 100, low: Operand = 0, high: Operand = 0) -> Value:
    row = widened(g, axes.flat(g, x))
    first, last = row.like(low), row.like(high)
    if constant(low, "the range") == constant(high, "the range") and 0 not in x.shape:
        first, last = row.call("aten::amin"), row.call("aten::amax")
        margin = row.like(first.equals(last))
        first, last = first - margin, last + margin
    inside = (row >= first) & (row <= last)
    places = inside.choose((row - first) * bins / (last - first), 0).to(torch.int64).minimum(portable.add(g, bins, -1))
    counts = Term(g, portable.full(g, [bins], 0, torch.int64)).call("aten::scatter_add", 0, places, places.like(inside))
    return counts.to(x.dtype).value
