"""TorchScript's ints, floats and bools, and tensors used as indices."""

import itertools
import math

import pytest
import torch

from tests.exporter.helpers import Function, check, op_types, refused


@pytest.mark.parametrize("opset", [11, 20])
def test_integer_arithmetic(opset):
    @torch.jit.script
    def model(a: int, b: int):
        rounding = a // b, a % b, a / b, divmod(a, b), -a // 2, math.fmod(a, b)
        return rounding, a * b - a, abs(a), min(a, b), max(a, b, 1), a**2, float(a), bool(a), a >= b, a != b

    check(model, *itertools.product([7, -7, 0, 2**24 + 1], [2, -2, 7]), opset_version=opset, rtol=1e-12)


def test_bitwise_operators():
    @torch.jit.script
    def model(a: int, b: int):
        return a & b, a | b, a ^ b, a << b, a >> b

    check(model, (13, 2), (-13, 3), (0, 0))


def test_float_arithmetic():
    @torch.jit.script
    def model(a: float, b: int):
        rounding = a // b, a % b, b // 0.75, int(a), math.floor(a), math.ceil(a), round(a)
        functions = math.sqrt(abs(a)), math.exp(a), math.log(abs(a) + 1), math.sin(a), 2.0**b, a**2, math.isnan(a)
        return rounding, functions, a / b, min(a, b), a < b, a == b, bool(a)

    check(model, *itertools.product([2.5, -2.5, 3.5, 0.0, 2.0], [2, -3]), rtol=1e-9)


def test_logic():
    @torch.jit.script
    def model(a: bool, b: bool, n: int):
        return a and b, a or n > 1, not a, a == b, a != b, a ^ b, int(a) + n, float(b), 0 < n < 3, any([a, b])

    check(model, *itertools.product([True, False], [True, False], [0, 2]))


def test_numbers_promote_as_numbers():
    @torch.jit.script
    def model(x, n: int, scale: float):
        made = (
            torch.tensor([scale, 2.0]),
            torch.tensor(n),
            torch.full([2], n),
            torch.arange(n),
            torch.tensor([[n], [1]]),
        )
        return x * n, x * scale, x / n, x.half() * scale, n - x, x > scale, x[0].item() + 1, made

    x = torch.arange(4, dtype=torch.int32)
    check(model, (x, 3, 0.5), (x - 2, 1, 2.25))


def test_an_int_is_taken_for_a_float():
    @torch.jit.script
    def model(x, scale: float):
        return x * scale

    check(model, (torch.arange(3), 2), (torch.arange(3), 5))


def window(x, start, end):
    return x[start:end], x[:, start], x[end - 1, start:], x.narrow(0, 1, end - 1)


WINDOWS = [(torch.randn(6, 4), torch.tensor(a), torch.tensor(b)) for a, b in [(1, 3), (0, 5), (-2, 6), (3, 2)]]


@pytest.mark.parametrize("opset", [10, 20])
def test_traced_tensor_indices_stay_dynamic(opset):
    check(torch.jit.trace(Function(window), WINDOWS[0]), *WINDOWS, opset_version=opset)


def test_scripted_tensor_indices_stay_dynamic():
    check(torch.jit.script(window), *WINDOWS, opset_version=10)


def test_opset_9_selects_at_run_time_and_refuses_such_a_slice():
    select = torch.jit.trace(Function(lambda x, start, end: x[start] + x[end - 1]), WINDOWS[0])
    assert "DynamicSlice" not in op_types(check(select, *WINDOWS, opset_version=9))
    refused(torch.jit.trace(Function(window), WINDOWS[0]), WINDOWS[0], "opset-too-low", "opset 10", opset_version=9)


def test_traced_sizes_stay_dynamic():
    def function(x):
        rows, columns = x.shape
        return x.view(rows * 2, columns // 2) / math.sqrt(2), torch.arange(rows) * 0.5, x[: rows - 1], x / rows

    check(torch.jit.trace(function, torch.randn(3, 4)), torch.randn(3, 4), torch.randn(5, 6), dynamic=[[0, 1]])


def test_a_trace_that_iterates_over_a_dynamic_dimension_is_refused():
    model = torch.jit.trace(lambda x: sum(row for row in x), torch.randn(3, 4))
    refused(model, torch.randn(3, 4), "static-dimension", dynamic=[[0]])
