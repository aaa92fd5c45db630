"""Generator functions with dynamic loops. Their code and that of the loop which consumes them run in turns."""

import pytest
import torch
from torch import nn

from tests.exporter.control_flow.helpers import by_size, collector, name
from tests.exporter.helpers import op_types

CASES, case = collector()


def windows(x, width=2):
    for start in range(0, len(x), width):
        yield x[start : start + width]


def halvings(x):
    while True:
        x = x / 2
        yield x


def positive(parts):
    for part in parts:
        if part.sum() > 0:
            yield part


@case
def a_comprehension(x):
    return torch.cat([window - window.mean() for window in windows(x)])


@case
def collected(x):
    return torch.cat(list(windows(x, width=3))[::-1]), sum(each.max() for each in windows(x))


@case
def numbered_and_left_early(x):
    total = x.sum(0)
    for number, window in enumerate(windows(x), 1):
        if window[0, 0] > 0.5:
            break
        if window[0, 1] > 0:
            continue
        total = total + window.sum(0) * number
    else:
        total = -total
    return total


@case
def an_endless_one(x):
    for half in halvings(x):
        if half.norm() < 0.3:
            break
    return half


@case
def a_return_from_the_loop(x):
    for window in positive(windows(x)):
        if window.max() > 1:
            return window
    return x


def sums(x):
    for index in range(len(x)):
        yield x[: index + 1].sum()


@case
def the_generator_sees_the_loops_writes(x):
    y = x.clone()
    for total in sums(y):
        y -= total / 8
    return y


@pytest.mark.parametrize("function", CASES, ids=name)
def test_the_file_computes_what_python_does(function):
    assert "Loop" in op_types(by_size(function, (3, 1, 2, 2, 5, 5, 9, 9, 30)))


def test_a_method():
    class Chunked(nn.Module):
        def chunks(self, x):
            for start in range(0, len(x), 4):
                yield start, x[start : start + 4]

        def forward(self, x):
            return torch.cat([chunk.softmax(0) + start for start, chunk in self.chunks(x)])

    by_size(Chunked())
