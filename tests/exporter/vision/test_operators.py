"""torchvision's operators, against torchvision."""

import pytest
import torch
from torch import randn

from tests.exporter.helpers import check, op_types, refused

ops = pytest.importorskip("torchvision.ops")


def boxes(count, spread=10):
    corners = torch.rand(count, 2) * spread
    return torch.cat([corners, corners + torch.rand(count, 2) * 8], 1)


def regions(count, images=2):
    """Some lie partly outside the image, and some are smaller than a pixel."""
    return torch.cat([torch.randint(images, (count, 1)), boxes(count, 30) - 4], 1)


@pytest.mark.parametrize("opset", [11, 20])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("threshold", [-1.0, 0.0, 0.3, 2.0])
def test_nms(threshold, dtype, opset):
    tied = boxes(60).round(), torch.randint(-2, 3, (60,)).float()
    swapped = randn(40, 4) * 3, torch.tensor([torch.nan, -torch.inf, *range(38)])
    on_the_threshold = torch.tensor([[0.0, 0, 10, 1], [0, 0, 3, 1]]), torch.tensor([2.0, 1])
    inputs = (boxes(12), randn(12)), tied, swapped, on_the_threshold, (boxes(0), randn(0))
    check(lambda b, s: ops.nms(b.to(dtype), s.to(dtype), threshold), *inputs, dynamic=[[0], [0]], opset_version=opset)


@pytest.mark.parametrize(("aligned", "opset"), [(False, 11), (False, 20), (True, 16), (True, 20)])
@pytest.mark.parametrize("samples", [-1, 2])
def test_roi_align(samples, aligned, opset):
    def align(x, rois):
        return ops.roi_align(x, rois, (3, 2), 0.5, samples, aligned)

    inputs = [(randn(2, 3, *size), regions(count)) for size, count in [((9, 12), 5), ((14, 7), 40), ((4, 4), 0)]]
    check(align, *inputs, dynamic=[[2, 3], [0]], opset_version=opset)


@pytest.mark.parametrize("samples", [-1, 2])
def test_ps_roi_align(samples):
    inputs = [
        (randn(2, 12, *size), regions(count).round()) for size, count in [((9, 12), 5), ((14, 7), 40), ((4, 4), 0)]
    ]
    check(lambda x, rois: ops.ps_roi_align(x, rois, (3, 2), 0.5, samples), *inputs, dynamic=[[2, 3], [0]], verify=True)


def test_aligned_regions_need_opset_16():
    example = randn(2, 3, 9, 9), regions(2)
    refused(lambda x, r: ops.roi_align(x, r, 2, aligned=True), example, "opset-too-low", "16", opset_version=15)


@pytest.mark.parametrize("opset", [11, 20])
def test_roi_pool(opset):
    inputs = [(randn(2, 3, *size), regions(count)) for size, count in [((9, 12), 5), ((14, 7), 40), ((4, 4), 0)]]
    check(lambda x, rois: ops.roi_pool(x, rois, (3, 2), 0.5), *inputs, dynamic=[[2, 3], [0]], opset_version=opset)


@pytest.mark.parametrize("opset", [16, 20])
@pytest.mark.parametrize("masked", [False, True])
def test_deform_conv2d(masked, opset):
    weight, bias = randn(6, 2, 3, 2), randn(6) if masked else None

    def convolve(x, offset, mask):
        return ops.deform_conv2d(x, offset, weight, bias, (2, 1), (1, 0), (1, 2), mask if masked else None)

    def inputs(batch, height, width):
        plane = (height - 1) // 2 + 1, width - 2
        return randn(batch, 4, height, width), randn(batch, 24, *plane) * 2, torch.rand(batch, 12, *plane)

    proto = check(convolve, inputs(2, 7, 8), inputs(1, 10, 5), dynamic=[[0, 2, 3]] * 3, opset_version=opset, atol=1e-4)
    assert ("DeformConv" in op_types(proto)) == (opset == 20)


def test_batched_nms_on_both_sides_of_its_choice_of_method():
    inputs = [(boxes(count, 40), randn(count), torch.randint(3, (count,))) for count in (12, 0, 1100)]
    check(lambda *args: ops.batched_nms(*args, 0.4), *inputs, dynamic=[[0]] * 3)
