"""Pooling to a given output size. Windows that differ in length are gathered, one dimension at a time."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate import opsets
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import compute_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Value


@symbolic(
    "aten::adaptive_avg_pool1d",
    "aten::adaptive_avg_pool2d",
    "aten::adaptive_avg_pool3d",
    "aten::_adaptive_avg_pool2d",
    "aten::_adaptive_avg_pool3d",
)
def adaptive_avg_pool(g: Builder, x: Value, sizes: Sequence[Int]) -> Value:
    first = x.rank - len(sizes)
    if all(size == 1 for size in sizes):
        if first == 2 and x.dtype != torch.float64:
            return g.op("GlobalAveragePool", x)
        return portable.reduce(g, "ReduceMean", x, range(first, x.rank), keepdim=True)
    kernel = [
        length // size
        for length, size in zip(x.shape[first:], sizes, strict=True)
        if isinstance(length, int) and isinstance(size, int) and size and length % size == 0
    ]
    if first == 2 and len(kernel) == len(sizes) and opsets.has_kernel("AveragePool", g.opset, x.dtype):
        return g.op("AveragePool", x, kernel_shape=kernel, strides=kernel)
    result = g.cast(x, compute_type(x.dtype))
    for dim, size in enumerate(sizes, first):
        positions, inside = _windows(g, g.size(x, dim), size)
        inside = portable.unsqueeze(g, inside, *range(2, x.rank - dim + 1))
        gathered = g.op("Where", inside, g.op("Gather", result, positions, axis=dim), 0)
        lengths = portable.reduce(g, "ReduceSum", g.cast(inside, result.dtype), [1])
        result = g.op("Div", portable.reduce(g, "ReduceSum", gathered, [dim + 1]), lengths)
    return g.cast(result, x.dtype)


@symbolic("aten::adaptive_max_pool1d", "aten::adaptive_max_pool2d", "aten::adaptive_max_pool3d")
def adaptive_max_pool(g: Builder, x: Value, sizes: Sequence[Int]) -> tuple[Value, Value]:
    first, shape = x.rank - len(sizes), g.shape(x)
    plane = portable.product(g, shape[first:])
    values, index = x, portable.reshape(g, portable.indices(g, plane), [1] * first + shape[first:])
    for dim in reversed(range(first, x.rank)):  # from the last, so that ties go to the first element, as in PyTorch
        positions, _ = _windows(g, shape[dim], sizes[dim - first])
        candidates, places = g.op("Gather", values, positions, axis=dim), g.op("Gather", index, positions, axis=dim)
        best = g.call("aten::amax", candidates, [dim + 1], True)
        winners = g.op("Where", g.op("Less", candidates, best), g.cast(plane, torch.int64), places)
        values, index = portable.squeeze(g, best, dim + 1), portable.reduce(g, "ReduceMin", winners, [dim + 1])
        if Term(g, x).may_be_nan:  # the last NaN wins
            last = axes.reduced(Term(g, candidates).isnan().choose(Term(g, places), 0), "ReduceMax", [dim + 1])
            index = Term(g, values).isnan().choose(last, index).value
    return values, index


def _windows(g: Builder, length: Int, count: Int) -> tuple[Value, Value]:
    """A row of positions for each window, and which of them are inside it. The others repeat its first position."""
    numbers = portable.unsqueeze(g, portable.indices(g, count), 1)
    divisor = max(count, 1) if isinstance(count, int) else count
    scaled = g.op("Mul", numbers, length)
    starts = g.op("Div", scaled, divisor)
    ends = g.op("Div", g.op("Add", scaled, portable.add(g, length, portable.add(g, divisor, -1))), divisor)
    positions = g.op("Add", starts, portable.indices(g, portable.add(g, portable.divide(g, length, divisor), 2)))
    inside = g.op("Less", positions, ends).typed(Type(torch.bool, (None, None)))
    return g.op("Where", inside, positions, starts).typed(Type(torch.int64, (None, None))), inside
