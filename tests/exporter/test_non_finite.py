"""NaN and the infinities come out as in PyTorch, unless `assume_finite` leaves out the nodes for that."""

import pytest
import torch
from torch import randn
from torch.nn import functional as F

from tests.exporter.helpers import check, op_types

POOLS = {
    "plain": lambda x: F.max_pool2d(x, 2),
    "rectified": lambda x: F.max_pool2d(x.relu(), 3, 2, 1),
    "dilated": lambda x: F.max_pool2d(x, 2, 3, dilation=2, ceil_mode=True),
    "indices": lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
    "dilated indices": lambda x: F.max_pool2d(x, 2, 3, dilation=2, ceil_mode=True, return_indices=True),
    "unbatched": lambda x: F.max_pool1d(x[0, 0], 2, return_indices=True),
    "volume": lambda x: F.max_pool3d(x, 2),
    "adaptive": lambda x: F.adaptive_max_pool2d(x, (4, 5), return_indices=True),
}
OTHERS = {
    "amax": lambda x: (x.amax(1), x.min(), x.max(2), x.argmin(3), x.logsumexp(1), x.norm(torch.inf)),
    "order": lambda x: (x.cummax(2), x.median(2), x.quantile(0.3, 1), x.fmax(x.flip(1))),
    "formulas": lambda x: (x.sign(), x.hypot(x + 1), x.xlogy(x.abs()), x.atan2(x + 1), x.angle(), x.clamp(min=0.5)),
    "scatter": lambda x: x.scatter_reduce(1, torch.zeros_like(x).long(), x * 2, "amax"),
}


def spoilt(dtype):
    """A masked half, a band of the lowest finite number, and scattered NaN and infinities."""
    x = randn(2, 2, 12, 13, dtype=dtype)
    x[:, :, :, :6], x[:, :, :4] = -torch.inf, torch.finfo(dtype).min
    chance = torch.rand(x.shape)
    return x.masked_fill(chance < 0.06, torch.nan).masked_fill(chance > 0.95, torch.inf)


@pytest.mark.parametrize(("opset", "dtype"), [(11, torch.float32), (20, torch.float32), (20, torch.float64)])
@pytest.mark.parametrize("name", POOLS)
def test_max_pooling_keeps_them(name, opset, dtype):
    check(POOLS[name], randn(2, 2, 9, 8, dtype=dtype), spoilt(dtype), dynamic=[[2, 3]], opset_version=opset)


@pytest.mark.parametrize("name", POOLS | OTHERS)
def test_assume_finite_leaves_out_every_guard(name):
    proto = check((POOLS | OTHERS)[name], randn(2, 2, 9, 8), assume_finite=True)
    assert not {"IsNaN", "IsInf"} & set(op_types(proto))


def test_assume_finite_gives_one_node_for_one_operator_and_keeps_the_models_own_tests():
    for function, expected in [(POOLS["plain"], "MaxPool"), (lambda x: x.amax(1), "ReduceMax"), (torch.isnan, "IsNaN")]:
        assert op_types(check(function, randn(2, 2, 4, 4), assume_finite=True)) == [expected]


def test_distances_to_an_infinite_point_follow_the_number_of_rows():
    def points(count):
        x = torch.randn(count, 3)
        x[-1, 0] = torch.inf
        return x

    check(lambda x: torch.cdist(x, x[:2].flip(1)), points(4), points(25), torch.randn(40, 3), dynamic=[[0]], atol=1e-4)
