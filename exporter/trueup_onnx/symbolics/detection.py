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
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value


@symbolic("torchvision::nms")
def nms(g: Builder, boxes: Value, scores: Value, threshold: Operand) -> Value:
    if boxes.dtype == torch.float64:
        raise Unsupported("ONNX's NonMaxSuppression takes only float32; convert the boxes and the scores")
    limit = constant(threshold, "the threshold")
    if limit < 0:
        raise Unsupported("the threshold is negative")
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
