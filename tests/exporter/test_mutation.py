"""In-place writes and control flow on the `torch.export` path."""

import pytest
import torch
from torch import nn

from tests.exporter.helpers import OPSETS, check, op_types, refused


def plain(x):
    y = x + 1
    y.mul_(2).relu_()
    y += x.double()
    return y.unsqueeze_(0)


def through_views(x):
    y = x.clone()
    y.view(-1)[::2].mul_(2)
    y[:, 1] = 7
    y.t()[0].add_(1)
    return y


def seen_by_an_earlier_view(x):
    y = x.clone()
    row, halves = y[0], y.chunk(2, 1)
    y.neg_()
    return row, halves[1]


def through_an_operator_that_may_return_its_input(x):
    y = x.clone()
    nn.functional.dropout(y, training=False).to(torch.float32).contiguous().add_(1)
    return y


def into_an_input(x):
    before = x * 1
    x[0] += 1
    return before, x


def into_a_constant(x):
    y = torch.tensor([1.0, 2.0, 3.0, 4.0])
    y += x[0]
    return y


def in_a_block_without_gradients(x):
    y = x.clone()
    with torch.enable_grad(), torch.autocast("cpu", enabled=False):
        y[0].zero_()
    return y


@pytest.mark.parametrize(
    "function",
    [
        plain,
        through_views,
        seen_by_an_earlier_view,
        through_an_operator_that_may_return_its_input,
        into_an_input,
        into_a_constant,
        in_a_block_without_gradients,
    ],
)
def test_writes_keep_their_effect(function):
    check(function, torch.randn(3, 4), torch.randn(5, 4), dynamic=[[0]])


class Stateful(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = step
        self.register_buffer("total", torch.zeros(4))
        self.plain = torch.zeros(4)

    def forward(self, x):
        return self.step(self, x)


def accumulate(self, x):
    self.total += x
    return self.total * 2


def accumulate_after_reading(self, x):
    y = x + self.total
    self.total[:2] += 1
    return y


def reassign(self, x):
    self.total = self.total + x
    return self.total * 2


def accumulate_in_an_attribute(self, x):
    return self.plain.add_(x) * 2


def reassign_an_attribute(self, x):
    self.plain = self.plain + x
    return self.plain * 2


def overwrite(self, x):
    self.total.copy_(x)
    return self.total * 2


@pytest.mark.parametrize(
    "step", [accumulate, accumulate_after_reading, reassign, accumulate_in_an_attribute, reassign_an_attribute]
)
@pytest.mark.filterwarnings("ignore:The tensor attribute")
def test_state_that_carries_over_to_the_next_call_is_refused(step):
    model = Stateful(step)
    refused(
        model,
        torch.ones(4),
        "unsupported-mutation",
        "each call changes (total|plain)",
        verify=step is reassign_an_attribute,
    )
    torch.testing.assert_close([model.total, model.plain], [torch.zeros(4)] * 2)


def test_a_buffer_that_is_only_scratch_space_is_no_state():
    check(Stateful(overwrite), torch.randn(4), torch.randn(4))


@pytest.mark.parametrize("verify", [False, True])
def test_what_is_kept_of_an_earlier_input_is_state(verify):
    def smooth(self, x):
        previous, self.previous = getattr(self, "previous", x), x
        return (x + previous) / 2

    refused(Stateful(smooth), torch.randn(4), "unsupported-mutation", "changes previous", verify=verify)


def test_a_python_counter_is_state_and_a_cache_is_not():
    def count(self, x):
        self.calls = getattr(self, "calls", 0) + 1
        return x * self.calls

    def cache(self, x):
        if not hasattr(self, "width"):
            self.width = x.shape[0]
        return x * self.width

    refused(Stateful(count), torch.ones(4), "unsupported-mutation", "changes calls", verify=True)
    check(Stateful(cache), torch.ones(4), verify=True)


@pytest.mark.parametrize("opset", OPSETS[:2])
def test_nested_tuples_pass_through_a_branch_inside_a_loop(opset):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 4)

        def forward(self, x):
            def step(count, pair):
                a, b = pair
                pair = torch.cond(a.sum() > 0, lambda: (-a, self.layer(b)), lambda: (a + 1, b * 2))
                return count + 1, pair

            return torch.while_loop(lambda count, pair: count < x.shape[0], step, (torch.tensor(0), (x, x + 1)))

    proto = check(Model(), torch.rand(3, 4), -torch.rand(5, 4), dynamic=[[0]], opset_version=opset, verify=True)
    assert {"Loop", "If"} <= set(op_types(proto))


def test_a_loop_may_not_run_at_all_and_a_branch_may_test_a_size():
    def function(x):
        (y,) = torch.while_loop(lambda a: a.sum() < 10, lambda a: (a * 2,), (x,))
        return torch.cond(x.shape[0] > 3, lambda v: v[:1].clone(), lambda v: v + 1, (y,))

    check(function, torch.ones(2), torch.full((5,), 9.0), dynamic=[[0]])
