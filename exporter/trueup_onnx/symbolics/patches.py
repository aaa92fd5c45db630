"""Operators that move pixels between space, channels and patches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.symbolics.rearranging import windows
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Value


def _regroup(g: Builder, x: Value, batch: Sequence[Int], split: Sequence[Int], order: Sequence[int]) -> Value:
    start = len(batch)
    return portable.permute(g, portable.reshape(g, x, [*batch, *split]), [*range(start), *(start + i for i in order)])


@symbolic("aten::pixel_shuffle")
def pixel_shuffle(g: Builder, x: Value, factor: int) -> Value:
    if x.rank == 4 and g.opset >= 11 and Term(g, x).runs("DepthToSpace") and 0 not in x.shape:
        return g.op("DepthToSpace", x, blocksize=factor, mode="CRD")
    *batch, channels, height, width = g.shape(x)
    channels = portable.divide(g, channels, portable.product(g, [factor, factor]))
    blocks = _regroup(g, x, batch, [channels, factor, factor, height, width], [0, 3, 1, 4, 2])
    return portable.reshape(g, blocks, [*batch, channels, *(portable.product(g, [n, factor]) for n in (height, width))])


@symbolic("aten::pixel_unshuffle")
def pixel_unshuffle(g: Builder, x: Value, factor: int) -> Value:
    *batch, channels, height, width = g.shape(x)
    height, width = portable.divide(g, height, factor), portable.divide(g, width, factor)
    blocks = _regroup(g, x, batch, [channels, height, factor, width, factor], [0, 2, 4, 1, 3])
    return portable.reshape(g, blocks, [*batch, portable.product(g, [channels, factor, factor]), height, width])


@symbolic("aten::channel_shuffle", "aten::native_channel_shuffle")
def channel_shuffle(g: Builder, x: Value, groups: Int) -> Value:
    channels = g.size(x, 1)
    order = _regroup(g, axes.counting(g, channels).value, [], [groups, portable.divide(g, channels, groups)], [1, 0])
    return g.op("Gather", x, axes.flat(g, order), axis=1)


def _patch_cells(
    g: Builder, padded: Sequence[Int], kernel: Sequence[Int], dilation: Sequence[int], stride: Sequence[Int]
) -> Value:
    """Indices into the flattened, padded image: a row for each cell of the kernel and a column for each patch."""
    rows, columns = (
        portable.transpose(g, windows(g, *each), 0, 1) for each in zip(padded, kernel, stride, dilation, strict=True)
    )
    cells = Term(g, portable.unsqueeze(g, rows, 1, 3)) * padded[1] + portable.unsqueeze(g, columns, 0, 2)
    return portable.reshape(g, cells.value, [portable.product(g, kernel), -1])


@symbolic("aten::im2col")
def im2col(
    g: Builder, x: Value, kernel: Sequence[Int], dilation: Sequence[int], padding: Sequence[Int], stride: Sequence[Int]
) -> Value:
    *batch, channels, height, width = g.shape(x)
    extent = [portable.add(g, n, portable.product(g, [2, p])) for n, p in zip((height, width), padding, strict=True)]
    padded = g.call("aten::constant_pad_nd", x, [padding[1], padding[1], padding[0], padding[0]])
    planes = portable.reshape(g, padded, [*batch, channels, portable.product(g, extent)])
    cells = _patch_cells(g, extent, kernel, dilation, stride)
    patches = g.op("Gather", planes, cells, axis=len(batch) + 1)
    return portable.reshape(g, patches, [*batch, portable.product(g, [channels, *kernel]), g.size(cells, 1)])


@symbolic("aten::col2im")
def col2im(
    g: Builder,
    x: Value,
    size: Sequence[Int],
    kernel: Sequence[Int],
    dilation: Sequence[int],
    padding: Sequence[Int],
    stride: Sequence[Int],
) -> Value:
    *batch, rows, _ = g.shape(x)
    leading = [*batch, portable.divide(g, rows, portable.product(g, kernel))]
    extent = [portable.add(g, n, portable.product(g, [2, p])) for n, p in zip(size, padding, strict=True)]
    cells = axes.flat(g, _patch_cells(g, extent, kernel, dilation, stride))
    planes = portable.full(g, [*leading, portable.product(g, extent)], 0, x.dtype)
    planes = g.call("aten::index_add", planes, -1, cells, portable.reshape(g, x, [*leading, g.size(cells, 0)]))
    image = portable.reshape(g, planes, [*leading, *extent])
    for dim, length, margin in zip((-2, -1), size, padding, strict=True):
        image = portable.slice_axis(g, image, dim, margin, portable.add(g, margin, length))
    return image


@symbolic("aten::max_unpool2d", "aten::max_unpool3d")
def max_unpool(g: Builder, x: Value, indices: Value, size: Sequence[Int], *geometry: Any) -> Value:
    sizes = g.shape(x)
    leading, cells = sizes[: -len(size)], portable.product(g, sizes[-len(size) :])
    values, places = (portable.reshape(g, each, [*leading, cells]) for each in (x, indices))
    planes = portable.full(g, [*leading, portable.product(g, size)], 0, x.dtype)
    return portable.reshape(g, g.call("aten::scatter.src", planes, -1, places, values), [*leading, *size])
