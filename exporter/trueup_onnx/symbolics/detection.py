"""torchvision's operators. They are known by name, so torchvision is never imported."""

from __future__ import annotations

import math

import numpy as np
import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate import opsets
from trueup_onnx.translate.builder import Builder, as_constant, constant
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value


@symbolic("torchvision::nms")
def nms(g: Builder, boxes: Value, scores: Value, threshold: Operand) -> Value:
    limit = as_constant(threshold)
    if boxes.dtype == torch.float64 or limit is None or limit < 0:
        return _nms_in_a_loop(g, boxes, scores, threshold)
    # torchvision compares a float32 overlap with the threshold in float64, so that is rounded down.
    rounded = np.float32(min(limit, 1))
    rounded = np.nextafter(rounded, np.float32(0)) if float(rounded) > limit else rounded

    # A box whose corners are swapped overlaps nothing in torchvision. ONNX would put them in order.
    first, second = (Term(g, portable.slice_axis(g, boxes, 1, start, start + 2), torch.float32) for start in (0, 2))
    corners = portable.concat(g, [first.value, second.maximum(first).value], 1)
    ranks = Term(g, scores, torch.float32)
    if not g.assume_finite:  # NaN sorts first
        ranks = ranks.isnan().choose(math.inf, ranks)
    batch = portable.unsqueeze(g, corners, 0), portable.unsqueeze(g, ranks.value, 0, 1)
    kept = g.op("NonMaxSuppression", *batch, g.ints([g.size(boxes, 0)]), g.const([rounded], torch.float32))
    return g.op("Gather", kept.typed(Type(torch.int64, (None, 3))), 2, axis=1)


def _nms_in_a_loop(g: Builder, boxes: Value, scores: Value, threshold: Operand) -> Value:
    """For what ONNX's operator cannot take. Each iteration keeps the best candidate, and drops those that it covers."""
    indices = Type(torch.int64, (None,))

    def keep_best(inner: Builder, _: Value, state: list[Value]) -> tuple[Value, list[Value]]:
        kept, candidates = state
        best, rest = portable.slice_axis(inner, candidates, 0, 0, 1), portable.slice_axis(inner, candidates, 0, 1)
        overlap = _overlap(inner, inner.op("Gather", boxes, best), inner.op("Gather", boxes, rest))
        left = inner.op("Compress", rest, (~(overlap.to(torch.float64) > threshold)).value, axis=0).typed(indices)
        return (Term(inner, inner.size(left, 0)) > 0).value, [portable.concat(inner, [kept, best], 0), left]

    order, has_boxes = g.call("aten::argsort", scores, 0, True), Term(g, g.size(boxes, 0)) > 0
    return portable.loop(g, None, has_boxes.value, [g.ints([]), order], keep_best, [indices, indices])[0]


def _overlap(g: Builder, these: Value, those: Value) -> Term:
    """Intersection over union."""
    a, b = ([Term(g, g.op("Gather", boxes, side, axis=1)) for side in range(4)] for boxes in (these, those))
    width, height = ((a[at + 2].minimum(b[at + 2]) - a[at].maximum(b[at])).maximum(0) for at in (0, 1))
    first, second = ((right - left) * (bottom - top) for left, top, right, bottom in (a, b))
    return width * height / (first + second - width * height)


@symbolic("torchvision::roi_align")
def roi_align(
    g: Builder, x: Value, regions: Value, scale: Operand, height: Int, width: Int, samples: int, aligned: bool
) -> Value:
    if aligned:
        g.require(16, "the regions are aligned to the pixels' centres")
    mode = None if g.opset < 16 else "half_pixel" if aligned else "output_half_pixel"
    regions, factor = _scaled(g, regions, scale)
    images = g.cast(g.op("Gather", regions, 0, axis=1), torch.int64)
    options = {"output_height": height, "output_width": width, "sampling_ratio": max(samples, 0)}
    corners = portable.slice_axis(g, regions, 1, 1)
    return g.op("RoiAlign", x, corners, images, spatial_scale=factor, coordinate_transformation_mode=mode, **options)


@symbolic("torchvision::ps_roi_align")
def position_sensitive_roi_align(
    g: Builder, x: Value, regions: Value, scale: Operand, height: int, width: int, samples: int
) -> tuple[Value, Unsupported]:
    """Each bin of the result has a channel of its own. All channels are pooled into all bins, and those are picked."""
    count, bins = g.size(regions, 0), height * width
    channels = portable.divide(g, g.size(x, 1), bins)
    pooled = roi_align(g, x, regions, scale, height, width, samples, True)
    squares = portable.reshape(g, pooled, [count, channels, bins * bins])
    picked = Term(g, g.op("Gather", squares, g.ints(range(0, bins * bins, bins + 1)), axis=2))
    if samples <= 0 and picked.may_be_nan:  # a region without extent gets no samples, and their mean is NaN
        corners = Term(g, portable.slice_axis(g, regions, 1, 1)) * scale - 0.5
        first, second = (Term(g, portable.slice_axis(g, corners.value, 1, at, at + 2)) for at in (0, 2))
        is_empty = axes.anywhere(((second - first) / g.const([width, height])).op("Ceil").equals(0), [1])
        picked = Term(g, axes.along(g, is_empty.value, 0, 3)).choose(math.nan, picked)
    result = portable.reshape(g, picked.value, [count, channels, height, width])
    return result, Unsupported("the channel of each bin is not exported")


@symbolic("torchvision::roi_pool")
def roi_pool(
    g: Builder, x: Value, regions: Value, scale: Operand, height: Int, width: Int
) -> tuple[Value, Unsupported]:
    regions, factor = _scaled(g, regions, scale)
    pooled = g.op("MaxRoiPool", x, regions, pooled_shape=[height, width], spatial_scale=factor)
    return pooled, Unsupported("ONNX's MaxRoiPool does not give the places of the maxima")


def _scaled(g: Builder, regions: Value, scale: Operand) -> tuple[Value, float]:
    """Rows of an image's number and four corners, and a constant scale. Any other is applied here."""
    if not isinstance(scale, Value):
        return regions, scale
    corners = Term(g, portable.slice_axis(g, regions, 1, 1)) * scale
    return portable.concat(g, [portable.slice_axis(g, regions, 1, 0, 1), corners.value], 1).typed(regions.type), 1.0


@symbolic("torchvision::deform_conv2d")
def deform_conv2d(g: Builder, x: Value, weight: Value, offset: Value, mask: Value, bias: Value, *options: Int) -> Value:
    *geometry, groups, offset_groups, use_mask = constant(options, "a stride, padding or number of groups")
    strides, pads, dilations = geometry[:2], geometry[2:4], geometry[4:]
    if opsets.has_kernel("DeformConv", g.opset, x.dtype):
        attributes = {"strides": strides, "pads": pads * 2, "dilations": dilations, "offset_group": offset_groups}
        return g.op("DeformConv", x, weight, offset, bias, mask if use_mask else None, group=groups, **attributes)

    # Each tap of the kernel is sampled into a channel of its own, and a 1x1 convolution adds those up.
    batch, channels, *plane = g.shape(x)
    kernel, (rows, columns) = [portable.static_size(weight, dim) for dim in (2, 3)], g.shape(offset)[2:]
    taps, images = math.prod(kernel), portable.product(g, [batch, offset_groups])
    shifts = portable.reshape(g, offset, [images, *kernel, 2, rows, columns])
    places = []
    for dim in (1, 0):  # a grid has x before y
        starts = axes.along(g, (axes.counting(g, (rows, columns)[dim]) * strides[dim] - pads[dim]).value, dim, 2)
        steps = axes.along(g, (axes.counting(g, kernel[dim]) * dilations[dim]).value, dim, 4)
        place = Term(g, g.op("Gather", shifts, dim, axis=3)) + (Term(g, starts) + steps)
        places.append(((place * 2 + 1) / plane[dim] - 1).value)
    grid = portable.reshape(
        g, g.call("aten::stack", places, 5), [images, portable.product(g, [taps, rows]), columns, 2]
    )
    grouped = portable.reshape(g, x, [images, portable.divide(g, channels, offset_groups), *plane])
    sampled = g.call("aten::grid_sampler_2d", grouped, grid, 0, 0, False)
    if use_mask:
        sampled = g.op(
            "Mul", sampled, portable.reshape(g, mask, [images, 1, portable.product(g, [taps, rows]), columns])
        )
    stacked = portable.reshape(g, sampled, [batch, portable.product(g, [channels, taps]), rows, columns])
    return g.op("Conv", stacked, portable.reshape(g, weight, [g.size(weight, 0), -1, 1, 1]), bias, group=groups)
