"""In-place writes keep their effect on every alias, or are refused."""

import pytest
import torch
from torch import Tensor
from torch.nn import functional

from tests.exporter.helpers import check, refused
from tests.exporter.torchscript.inputs import rows, signs


def through_views(x):
    y = x.clone()
    early = y[:, 1]
    y.t()[0].add_(1)
    y.view(-1)[::3].mul_(2)
    y[-1, 1:3] = 5
    y.unsqueeze(0).permute(2, 0, 1)[3].neg_()
    y.diagonal().sub_(x[0, 0])
    y.chunk(2, 1)[1].clamp_(min=-0.5)
    y.narrow(1, 1, 2).copy_(x[:, :2] + early.unsqueeze(1))
    y.detach().unbind(1)[0].zero_()
    return y, early, x


def by_index(x):
    y = x * 1
    y[y > 0.5] = 0.25
    y[torch.tensor([0]), torch.tensor([2])] += 3
    y[:, torch.tensor([1, 3])] = x[:, :2]
    y.masked_fill_(x < -1, 7)
    mask = x > 0
    mask &= x < 1
    counts = torch.ones_like(x, dtype=torch.int32)
    counts[:, 0] = x[:, 0] * 4
    counts *= 3
    return y, mask, counts


def through_results_that_are_their_operands(x):
    y = x + 0
    functional.dropout(y, 0.5, False).add_(1)
    y.float().mul_(2)
    y.double().mul_(100)
    y.type_as(x).sub_(3)
    y.contiguous().relu_()
    y.reshape(-1)[0] = 9
    return y


@pytest.mark.parametrize("function", [through_views, by_index, through_results_that_are_their_operands])
@pytest.mark.parametrize("traced", [False, True])
def test_writes_reach_every_alias(function, traced):
    model = torch.jit.trace(function, torch.randn(3, 4)) if traced else torch.jit.script(function)
    check(model, *signs(), opset_version=11)
    check(model, *rows(), dynamic=[[0]])


def test_a_reshape_that_copies_is_not_written_through():
    @torch.jit.script
    def model(x):
        y = x.clone()
        y.t().reshape(-1).add_(1)
        y.t().contiguous().zero_()
        return y

    check(model, *signs())
    refused(model, torch.ones(3, 4), "unsupported-mutation", dynamic=[[0]])  # with one row, they are views


def test_writes_inside_loops_and_branches():
    @torch.jit.script
    def model(x):
        y = torch.zeros_like(x)
        first = y[0]
        total = x[0].clone()
        alias = total
        for i in range(x.size(0)):
            total += first
            for j in range(4):
                if bool(x[i, j] > 0):
                    y[i, j] = x[i, j] + total[j]
                else:
                    first.add_(1)
        return y, first, alias

    check(model, *rows(), dynamic=[[0]])


def test_a_write_to_an_input_leaves_the_example_alone():
    @torch.jit.script
    def model(x):
        x[0] += 1
        return x * 2

    example = torch.zeros(2, 2)
    check(model, example, torch.randn(2, 2))
    torch.testing.assert_close(example, torch.zeros(2, 2))


def test_a_write_to_a_branch_result_is_kept_if_its_candidates_are_not_read_again():
    @torch.jit.script
    def model(x):
        a = x + 1
        y = a if bool(x.sum() > 0) else a * 2
        y += 1
        return y

    check(model, *signs())


def test_a_write_to_one_of_two_tensors_is_refused():
    @torch.jit.script
    def model(x):
        a, b = x + 1, x + 2
        (a if bool(x.sum() > 0) else b).zero_()
        return a

    assert "zero_()" in refused(model, torch.ones(2), "unsupported-mutation").source_line


def test_a_write_to_a_tensor_in_a_list():
    @torch.jit.script
    def model(x):
        total = torch.zeros(4)
        history: list[Tensor] = []
        for row in x:
            total += row
            history.append(total)
        return torch.stack(history)

    check(model, *signs())
    refused(model, torch.ones(3, 4), "unsupported-mutation", dynamic=[[0]])


def test_a_write_through_an_expanded_view_is_refused():
    @torch.jit.script
    def model(x):
        y = x.clone().expand(2, 3)
        y[0] += 1
        return y

    refused(model, torch.ones(3), "unsupported-variant", match="may share memory")


def test_shapes_change_in_place_and_results_go_to_out():
    @torch.jit.script
    def model(x):
        y = x.clone()
        same = y
        y.unsqueeze_(0).transpose_(1, 2)
        out = torch.zeros(2, 3, 4)
        torch.mul(x, 2 * x, out=out[1])
        return same, out

    check(model, *signs())
