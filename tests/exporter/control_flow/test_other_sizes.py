"""A side that the example does not take may need other sizes than the example's. It is in the file all the same."""

import pytest
import torch
import torch.nn.functional as F

from tests.exporter.helpers import check

pytestmark = pytest.mark.filterwarnings("ignore:Using a target size")


def asserted(x, y):
    assert len(x) == len(y)
    return x * 2


def checked(x, y):
    if len(x) < 8:
        raise ValueError("too short")
    return x * 2


def unequal(x, y):
    return (x + y) / len(x + y) if len(x) != len(y) else x


# Each with the numbers of rows that it takes. Those of the example, 5 and 3, are not among them.
SIDES = {
    "sum": (lambda x, y: (x + y) / len(x + y), [(3, 3), (1, 4), (4, 1)]),
    "loss": (lambda x, y: x * F.mse_loss(x, y), [(3, 3), (1, 4), (4, 1)]),
    "unequal": (unequal, [(3, 3), (1, 4), (4, 1)]),
    "product": (lambda x, y: x.t() @ y, [(3, 3), (1, 1)]),
    "mask": (lambda x, y: x[y[:, 0] > 0.5], [(6, 6)]),
    "topk": (lambda x, y: x.topk(8, 0).values, [(8, 1), (12, 2)]),
    "pooling": (lambda x, y: F.avg_pool1d(x.t(), 8).t(), [(17, 1)]),
    "view": (lambda x, y: x.view(-1, 2, 4).sum(1), [(2, 1), (6, 1)]),
    "item": (lambda x, y: x * y[:, 0].item(), [(4, 1)]),
    "assert": (asserted, [(2, 2)]),
    "raise": (checked, [(9, 2)]),
}


def pair(first, second, sign=1):
    generator = torch.Generator().manual_seed(0)
    return sign * (1 + torch.rand(first, 4, generator=generator)), torch.rand(second, 4, generator=generator)


@pytest.mark.parametrize(("side", "sizes"), SIDES.values(), ids=SIDES)
def test_a_side_that_data_leads_to(side, sizes):
    def function(x, y):
        return side(x, y) if x.sum() < 0 else x

    check(function, pair(5, 3), *(pair(*each, sign=-1) for each in sizes), dynamic=[[0], [0]])


@pytest.mark.parametrize("name", ["topk", "raise"])
def test_a_loop_that_the_example_does_not_enter(name):
    side, sizes = SIDES[name]

    def function(x, y):
        while x.sum() < 0:
            x = side(x, y).abs()
        return x

    check(function, pair(5, 3), *(pair(*each, sign=-1) for each in sizes), dynamic=[[0], [0]])


def test_a_size_from_data_that_is_one_on_this_side():
    def function(x):
        kept = x[x[:, 0] > 0]
        return kept + x if len(kept) == 1 else kept

    inputs = [torch.tensor(column)[:, None].expand(-1, 2) for column in ([1.0, 2, 3], [-1.0, 2, -3, -4], [-1.0, -2])]
    check(function, *inputs, dynamic=[[0]])


def test_a_test_on_a_size_and_a_count_that_only_large_sizes_pass():
    def function(x):
        return -x if len(x) + (x[0] > 0).sum().item() > 40 else x

    check(function, torch.ones(3, 4), torch.ones(37, 4), -torch.ones(37, 4), dynamic=[[0]])


def test_no_elements_does_not_mean_that_every_size_is_zero():
    def function(x):
        return x.new_ones(len(x) + 1, x.shape[1] + 1) if x.numel() <= 0 else x

    check(function, torch.ones(3, 4), torch.ones(0, 2), torch.ones(2, 0), dynamic=[[0, 1]])
