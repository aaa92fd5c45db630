"""Scripted branches and loops as `If` and `Loop`."""

from typing import NamedTuple, Optional

import pytest
import torch
from torch import Tensor

from tests.exporter.helpers import OPSETS, check, op_types, refused
from tests.exporter.torchscript.inputs import rows, signs


class State(NamedTuple):
    hidden: Tensor
    steps: int


@pytest.mark.parametrize("opset", OPSETS)
def test_nested_tuples_pass_through_a_loop(opset):
    @torch.jit.script
    def model(x):
        state = (x[0], (x[-1] * 3, (x[0] - 1, 2)))
        for i in range(x.size(0)):
            a, (b, (c, n)) = state
            state = (c + x[i], (a * 0.5, (b / n, n + i)))
        return state

    assert op_types(check(model, *rows(), dynamic=[[0]], opset_version=opset)).count("Loop") == 1


@pytest.mark.parametrize("opset", OPSETS)
def test_nested_tuples_leave_a_branch_inside_a_while_loop(opset):
    @torch.jit.script
    def model(x):
        pair = (x, (x.abs() + 1, -x))
        while bool(pair[1][0].sum() < 200):
            if bool(pair[0].sum() > 0):
                pair = (pair[1][1], (pair[1][0] * 2, pair[0]))
            else:
                pair = (pair[0] + 1, (pair[1][0] + 3, pair[1][1]))
        return pair

    found = op_types(check(model, *signs(), torch.full((3, 4), 50.0), opset_version=opset))
    assert {"Loop", "If"} <= set(found)


def test_nested_arguments_enter_a_loop():
    @torch.jit.script
    def model(state: tuple[Tensor, tuple[Tensor, Tensor]], count: int):
        for _ in range(count):
            state = (state[1][0] + state[0], (state[1][1], state[0] * 2))
        return state

    a, b, c = signs()
    check(model, ((a, (b, c)), 2), ((c, (a, b)), 0), ((a, (b, c)), 5), ((a, (b, c)), -1))


def test_a_loop_with_a_constant_count_stays_a_loop():
    @torch.jit.script
    def model(x):
        for i in range(500):
            x = (x + i).sin()
        return x

    assert op_types(check(model, *signs(), atol=1e-3)).count("Sin") == 1


def test_break_continue_and_early_return():
    @torch.jit.script
    def model(x):
        total = torch.zeros(4)
        for i in range(x.size(0)):
            if bool(x[i, 0] > 1):
                break
            if bool(x[i, 1] < 0):
                continue
            for j in range(4):
                if bool(x[i, j] < -1.5):
                    return total * j, i
            total = total + x[i]
        return total, -1

    check(model, *rows(3, 1, *range(2, 20)), dynamic=[[0]])


def test_while_true():
    @torch.jit.script
    def model(x):
        count = 0
        while True:
            x = x * 2
            count += 1
            if bool(x.abs().max() > 40):
                break
        return x, count

    check(model, *signs(), torch.full((3, 4), 99.0))


def test_ranges_with_starts_and_steps():
    @torch.jit.script
    def model(x, start: int, step: int):
        total = x[0]
        for i in range(start, x.size(0), 2):
            total = total * 0.5 + x[i]
        for i in range(x.size(0) - 1, -1, -1):
            total = total * 0.5 + x[i]
        for i in range(start, 7 * step, step):
            total = total + i
        return total

    x = torch.randn(7, 4)
    check(model, (x, 1, 2), (x[:2], 5, -3), (x[:4], 0, 3), (x, -2, -1), dynamic=[[0], [], []])


def test_a_tensor_grows_in_a_loop():
    @torch.jit.script
    def model(x):
        grown = x[:1]
        for row in x:
            grown = torch.cat([grown, (row + grown[-1]).unsqueeze(0)])
        return grown, grown.size(0), grown.mean(0)

    check(model, *rows(), dynamic=[[0]])


def test_a_tensor_grows_from_an_empty_vector():
    @torch.jit.script
    def model(x):
        grown = torch.empty(0)
        for row in x:
            grown = torch.cat([grown, row.unsqueeze(0)], 0)
        return grown

    check(model, *rows(), dynamic=[[0]])


def test_the_rank_changes_in_a_loop():
    @torch.jit.script
    def model(x):
        total = torch.tensor(0.0)
        for i in range(x.size(0)):
            total = total + x[i]
        return total * 2, total.dim(), total.sum()

    check(model, *rows(), dynamic=[[0]])


def test_branches_give_different_shapes():
    @torch.jit.script
    def model(x):
        y = x[:2] if bool(x.sum() > 0) else x
        z = x[0] if bool(x.sum() > 0) else x
        return y.reshape(-1), y.size(0), z + 1, len(z.shape), z.numel()

    check(model, *signs())


def test_an_optional_is_filled_in_a_loop():
    @torch.jit.script
    def model(x):
        state: Optional[tuple[Tensor, Tensor]] = None  # noqa: UP045
        for row in x:
            if bool(row[0] > -0.5):
                state = (row, row * 2) if state is None else (state[1] + row, state[0])
        if state is None:
            return x[0]
        return state[0] - state[1]

    check(model, *rows(3, 1, 1, 1, 5), -torch.ones(2, 4), dynamic=[[0]])


def test_named_tuples_and_dicts_pass_through_loops_and_branches():
    @torch.jit.script
    def model(x):
        state = State(x[0], 0)
        totals = {"high": x[0] * 0, "low": x[0] * 0}
        for row in x:
            state = State(state.hidden * row, state.steps + 2)
            if bool(row.sum() > 0):
                totals["high"] = totals["high"] + row
            else:
                totals["low"] += row
        return state, totals

    check(model, *rows(), dynamic=[[0]])


def test_tests_on_types_and_static_sizes_leave_no_branch():
    @torch.jit.script
    def model(x, bias: Optional[Tensor] = None):  # noqa: UP045
        if x.dim() == 3 or x.size(1) != 4 or x.dtype != torch.float32 or bias is not None:
            return x[0, 0, 0]
        return x + 1

    assert op_types(check(model, *rows(), dynamic=[[0]])) == ["Add"]


def test_a_test_on_a_dynamic_size_is_kept():
    @torch.jit.script
    def model(x):
        return x[2] if x.size(0) > 2 else x[0] * 2

    check(model, *rows(1, 3, 2, 6), dynamic=[[0]])


def test_a_branch_that_the_example_could_not_run():
    @torch.jit.script
    def model(x):
        if x.size(0) == 4:
            return (x @ x).view(2, 8).sum(0)[:4].long()
        return x[0].long()

    check(model, *rows(3, 4), dynamic=[[0]])


def test_assertions_and_exceptions_leave_the_other_path():
    @torch.jit.script
    def model(x):
        assert x.size(0) > 0, f"{x.size(0)} rows"
        if bool(x.isnan().any()):
            raise ValueError(f"not a number in {x}")
        for row in x:
            assert bool(row.abs().sum() < 1e6)
        return x + 1

    assert op_types(check(model, *rows(), dynamic=[[0]])) == ["Add"]


def test_a_program_that_always_raises_is_refused():
    @torch.jit.script
    def model(x):
        assert x.dim() == 3, "three dimensions, please"
        return x

    refused(model, torch.ones(2), "capture-failed", match="three dimensions, please")


def test_a_dtype_that_depends_on_the_path_is_refused_only_if_it_is_used():
    @torch.jit.script
    def model(x, use: Optional[int]):  # noqa: UP045
        y = x.long() if bool(x.sum() > 0) else x
        return x + 1 if use is None else y

    check(model, (torch.ones(2), None))
    refused(model, (torch.ones(2), 1), "unsupported-variant", match="on one path")


def test_a_dtype_that_changes_in_a_loop_of_known_length():
    @torch.jit.script
    def model(x):
        total = torch.tensor(0)
        for row in x:
            total = total + row
        return total

    check(model, *signs())
    refused(model, torch.ones(3, 4), "unsupported-variant", match="on one path", dynamic=[[0]])


def test_squeeze_follows_a_dynamic_size():
    @torch.jit.script
    def model(x):
        return x.squeeze(0) * 2, x.unsqueeze(1).squeeze()

    check(model, *rows(), dynamic=[[0]])
