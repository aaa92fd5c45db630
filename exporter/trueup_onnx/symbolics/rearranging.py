"""Operators that repeat, reverse, shift or pick out elements by their position."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Ints, Value


@symbolic("aten::broadcast_tensors")
def broadcast_tensors(g: Builder, tensors: Sequence[Value]) -> list[Value]:
    results = []
    for x in tensors:
        for other in tensors:
            if other is not x and (other.shape != x.shape or None in x.shape):
                pairs = itertools.zip_longest(x.shape[::-1], other.shape[::-1], fillvalue=1)
                shape = [a if b in (1, a) else b if a == 1 else None for a, b in pairs]
                x = portable.expand(g, x, g.shape(other)).typed(Type(x.dtype, tuple(shape[::-1])))
        results.append(x)
    return results


@symbolic("aten::meshgrid")
def meshgrid(g: Builder, tensors: Sequence[Value], *, indexing: str = "ij") -> list[Value]:
    vectors, dims = [axes.at_least_1d(g, x) for x in tensors], list(range(len(tensors)))
    if indexing == "xy":
        dims[:2] = dims[:2][::-1]
    shape = [g.size(vectors[dim], 0) for dim in dims]
    return [axes.broadcast(g, axes.along(g, x, dim, len(dims)), shape) for x, dim in zip(vectors, dims, strict=True)]


@symbolic("aten::movedim", "aten::moveaxis")
def movedim(g: Builder, x: Value, source: Ints | int, destination: Ints | int) -> Value:
    if x.rank == 0:
        return x
    sources, targets = (
        [portable.axis(x, dim) for dim in constant([dims], "the dimensions")] for dims in (source, destination)
    )
    placed = dict(zip(targets, sources, strict=True))
    rest = (dim for dim in range(x.rank) if dim not in sources)
    return portable.permute(g, x, [placed[dim] if dim in placed else next(rest) for dim in range(x.rank)])


@symbolic("aten::repeat", "aten::tile")
def repeat(g: Builder, x: Value, repeats: Ints) -> Value:
    counts = constant(repeats, "the number of repeated dimensions") if isinstance(repeats, Value) else repeats
    x = portable.unsqueeze(g, x, *range(len(counts) - x.rank))
    counts = [*[1] * (x.rank - len(counts)), *counts]
    if all(count == 1 for count in counts):
        return x
    return g.op("Tile", x, g.ints(counts))


@symbolic("aten::repeat_interleave.self_int")
def repeat_each(g: Builder, x: Value, repeats: Int, dim: Int | None = None, *, output_size: Any = None) -> Value:
    x, dim = (axes.flat(g, x), 0) if dim is None else (x, portable.axis(x, dim))
    sizes = g.shape(x)
    copies = axes.broadcast(g, portable.unsqueeze(g, x, dim + 1), [*sizes[: dim + 1], repeats, *sizes[dim + 1 :]])
    return portable.reshape(g, copies, [*sizes[:dim], portable.product(g, [sizes[dim], repeats]), *sizes[dim + 1 :]])


@symbolic("aten::repeat_interleave.Tensor")
def repeated_indices(g: Builder, repeats: Value, *, output_size: Any = None) -> Value:
    ends = g.call("aten::cumsum", repeats, 0)
    places = axes.counting(g, axes.total(Term(g, repeats, torch.int64), [0]).value).value
    return g.cast(g.call("aten::searchsorted.Tensor", ends, places, right=True), repeats.dtype)


@symbolic("aten::repeat_interleave.self_Tensor")
def repeat_by(g: Builder, x: Value, repeats: Value, dim: Int | None = None, *, output_size: Any = None) -> Value:
    x, dim = (axes.flat(g, x), 0) if dim is None else (x, portable.axis(x, dim))
    return g.op("Gather", x, repeated_indices(g, axes.broadcast(g, repeats, [g.size(x, dim)])), axis=dim)


@symbolic("aten::flip", "prims::rev")
def flip(g: Builder, x: Value, dims: Ints) -> Value:
    chosen = [dim for dim in axes.chosen(x, dims) if x.shape[dim] not in (0, 1)] if dims else []
    if chosen and g.opset >= 10:
        back = [-1] * len(chosen)
        return g.op("Slice", x, back, [-portable.END] * len(chosen), chosen, back).typed(Type(x.dtype, x.shape))
    for dim in chosen:
        size = g.size(x, dim)
        x = g.op("Gather", x, (portable.add(g, size, -1) - axes.counting(g, size)).value, axis=dim)
    return x


@symbolic("aten::roll")
def roll(g: Builder, x: Value, shifts: Sequence[Int], dims: Sequence[int] = ()) -> Value:
    if not dims:
        return axes.shaped_like(g, roll(g, axes.flat(g, x), shifts, [0]), x)
    for shift, dim in zip(shifts, dims, strict=True):
        size, cut = g.size(x, dim), portable.subtract(g, 0, shift)
        if isinstance(size, int) and isinstance(cut, int):
            cut %= max(size, 1)
        else:
            cut = Term(g, cut).call("aten::remainder.Tensor", Term(g, size).maximum(1)).value
        if cut != 0:
            parts = [portable.slice_axis(g, x, dim, cut), portable.slice_axis(g, x, dim, 0, cut)]
            x = portable.concat(g, parts, dim).typed(Type(x.dtype, x.shape))
    return x


def _triangle(g: Builder, x: Value, diagonal: Int, *, upper: bool) -> Value:
    term = Term(g, x)
    if term.runs("Trilu"):
        return g.op("Trilu", x, None if diagonal == 0 else diagonal, upper=upper)
    distance = axes.positions(g, x, -1) - axes.positions(g, x, -2)
    return (distance < diagonal if upper else distance > diagonal).choose(0, term).value


@symbolic("aten::triu")
def triu(g: Builder, x: Value, diagonal: Int = 0) -> Value:
    return _triangle(g, x, diagonal, upper=True)


@symbolic("aten::tril")
def tril(g: Builder, x: Value, diagonal: Int = 0) -> Value:
    return _triangle(g, x, diagonal, upper=False)


@symbolic("aten::tril_indices", "aten::triu_indices")
def triangle_indices(
    g: Builder, rows: Int, columns: Int, offset: Int = 0, *, dtype: torch.dtype | None = None
) -> Value:
    upper = "triu" in g.translator.operator
    inside = _triangle(g, portable.full(g, [rows, columns], 1, torch.float32), offset, upper=upper)
    return g.cast(g.op("NonZero", inside), dtype or torch.int64)


def _diagonal_indices(g: Builder, x: Value, offset: int) -> list[Value]:
    """The rows and columns of a diagonal of the last two dimensions."""
    offset = constant(offset, "the offset")
    skipped = (max(-offset, 0), max(offset, 0))
    rows, columns = (portable.subtract(g, g.size(x, dim), skip) for dim, skip in zip((-2, -1), skipped, strict=True))
    if isinstance(rows, int) and isinstance(columns, int):
        steps = axes.counting(g, max(min(rows, columns), 0))
    else:
        steps = axes.counting(g, Term(g, rows).minimum(columns).maximum(0).value)
    return [(steps + skip).value for skip in skipped]


@symbolic("aten::diagonal.default", "aten::diagonal_copy")
def diagonal(g: Builder, x: Value, offset: int = 0, first: int = 0, second: int = 1) -> Value:
    matrices = movedim(g, x, [first, second], [-2, -1])
    (rows, columns), (*batch, height, width) = _diagonal_indices(g, matrices, offset), g.shape(matrices)
    cells = portable.reshape(g, matrices, [*batch, portable.product(g, [height, width])])
    return g.op("Gather", cells, (Term(g, rows) * width + columns).value, axis=len(batch))


@symbolic("aten::diagonal_scatter")
def diagonal_scatter(g: Builder, x: Value, source: Value, offset: int = 0, first: int = 0, second: int = 1) -> Value:
    matrices = movedim(g, x, [first, second], [-2, -1])
    result = g.call(
        "aten::index_put", matrices, [*[None] * (x.rank - 2), *_diagonal_indices(g, matrices, offset)], source
    )
    return movedim(g, result.typed(Type(x.dtype, matrices.shape)), [-2, -1], [first, second])


@symbolic("aten::diag_embed")
def diag_embed(g: Builder, x: Value, offset: int = 0, first: int = -2, second: int = -1) -> Value:
    *batch, length = g.shape(x)
    side = portable.add(g, length, abs(constant(offset, "the offset")))
    matrices = diagonal_scatter(g, portable.full(g, [*batch, side, side], 0, x.dtype), x, offset, -2, -1)
    return movedim(g, matrices, [-2, -1], [first, second])


def windows(g: Builder, length: Int, size: Int, step: Int, dilation: int = 1) -> Value:
    """The indices that a sliding window covers, with a row for each of its positions."""
    span = portable.add(g, portable.product(g, [portable.add(g, size, -1), dilation]), 1)
    count = portable.add(g, portable.divide(g, portable.subtract(g, length, span), step), 1)
    starts = portable.unsqueeze(g, (axes.counting(g, count) * step).value, 1)
    return (Term(g, starts) + axes.counting(g, size) * dilation).value


@symbolic("aten::unfold", "aten::unfold_copy")
def unfold(g: Builder, x: Value, dim: Int, size: Int, step: Int) -> Value:
    if x.rank == 0:
        return portable.slice_axis(g, portable.unsqueeze(g, x, 0), 0, 0, size)
    dim = portable.axis(x, dim)
    return axes.moved(g, g.op("Gather", x, windows(g, g.size(x, dim), size, step), axis=dim), dim + 1, -1)
