"""Padding. PyTorch lists the amounts in pairs from the last dimension backwards, and a negative one crops."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Ints, Operand, Value


def _pairs(x: Value, amounts: Ints) -> list[tuple[int, Int, Int]]:
    listed = constant(amounts, "the number of padded dimensions") if isinstance(amounts, Value) else amounts
    pairs = zip(range(x.rank - 1, -1, -1), listed[::2], listed[1::2], strict=False)
    return [(dim, before, after) for dim, before, after in pairs if (before, after) != (0, 0)]


def _onnx_pads(x: Value, pairs: Sequence[tuple[int, Int, Int]]) -> list[Int]:
    pads: list[Int] = [0] * (2 * x.rank)
    for dim, before, after in pairs:
        pads[dim], pads[x.rank + dim] = before, after
    return pads


def _only_grows(pairs: Sequence[tuple[int, Int, Int]]) -> bool:
    return all(isinstance(amount, int) and amount >= 0 for pair in pairs for amount in pair)


def _sources(g: Builder, size: Int, before: Int, after: Int) -> Term:
    """For each position of the result, its position in the input, which may lie outside."""
    return axes.counting(g, portable.add(g, portable.add(g, size, before), after)) - before


@symbolic("aten::constant_pad_nd")
def constant_pad(g: Builder, x: Value, amounts: Ints, fill: Operand = 0) -> Value:
    pairs = _pairs(x, amounts)
    if not pairs:
        return x
    if g.opset >= 11 or (x.dtype == torch.float32 and _only_grows(pairs) and not isinstance(fill, Value)):
        pads = _onnx_pads(x, pairs)
        return portable.pad(g, x, pads[: x.rank], pads[x.rank :], fill)
    for dim, before, after in pairs:  # every position outside reads one appended slice
        sizes = g.shape(x)
        border = portable.full(g, [*sizes[:dim], 1, *sizes[dim + 1 :]], fill, x.dtype)
        source = _sources(g, sizes[dim], before, after)
        source = (source < 0).choose(sizes[dim], source.minimum(sizes[dim]))
        x = g.op("Gather", portable.concat(g, [x, border], dim), source.value, axis=dim)
    return x


@symbolic("aten::pad")
def pad(g: Builder, x: Value, amounts: Ints, mode: str = "constant", fill: Operand | None = None) -> Value:
    if mode == "constant":
        return constant_pad(g, x, amounts, 0 if fill is None else fill)
    pairs = _pairs(x, amounts)
    if pairs and mode != "circular" and _only_grows(pairs) and Term(g, x).runs("Pad"):
        return g.op("Pad", x, pads=_onnx_pads(x, pairs), mode="edge" if mode == "replicate" else mode)
    for dim, before, after in pairs:
        size = Term(g, g.size(x, dim))
        source = _sources(g, g.size(x, dim), before, after)
        if mode == "reflect":
            source = size - 1 - abs(size - 1 - abs(source))
        elif mode == "replicate":
            source = source.maximum(0).minimum(size - 1)
        else:  # what is cropped takes no part in the wrapping
            first = (-size.like(before)).maximum(0)
            source = (source - first).call("aten::remainder.Tensor", size - first + size.like(after).minimum(0)) + first
        x = g.op("Gather", x, source.value, axis=dim)
    return x


@symbolic("aten::reflection_pad1d", "aten::reflection_pad2d", "aten::reflection_pad3d")
def reflection_pad(g: Builder, x: Value, amounts: Ints) -> Value:
    return pad(g, x, amounts, "reflect")


@symbolic("aten::replication_pad1d", "aten::replication_pad2d", "aten::replication_pad3d")
def replication_pad(g: Builder, x: Value, amounts: Ints) -> Value:
    return pad(g, x, amounts, "replicate")


@symbolic("aten::_pad_circular")
def circular_pad(g: Builder, x: Value, amounts: Ints) -> Value:
    return pad(g, x, amounts, "circular")
