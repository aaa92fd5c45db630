"""What a model reads besides its inputs: strides, the text of a size, and random numbers from outside PyTorch."""

import logging
import numbers
import random
from random import random as draw

import numpy as np
import pytest
import torch
from torch import nn, randn

from tests.exporter.helpers import check, op_types, refused

GENERATOR = np.random.default_rng(0)


def halved(x):
    return x / 2


class Noisy(nn.Module):
    def __init__(self, generator):
        super().__init__()
        self.generator = generator

    def forward(self, x):
        return x * self.generator.random()


@pytest.mark.parametrize("verify", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * random.uniform(1, 2),
        lambda x: x * draw(),
        lambda x: halved(x) * draw(),
        lambda x: x * random.random() if x.sum() > 50 else x,
        lambda x: -x if random.random() < 1e-6 else x,
        lambda x: -x if np.random.rand() > 1 - 1e-6 else x,
        lambda x: x + torch.from_numpy(np.random.randn(3)),
        lambda x: x[torch.tensor(np.random.permutation(3))],
        lambda x: x * GENERATOR.normal(),
        lambda x: x * np.random.default_rng().normal(),
        lambda x: x * random.Random().random(),
    ],
)
def test_a_draw_is_refused_at_its_line(function, verify):
    finding = refused(function, torch.zeros(3), "capture-failed", "random numbers", verify=verify)
    assert finding.region[0] == function.__code__.co_firstlineno


@pytest.mark.parametrize("make", [random.Random, np.random.RandomState, np.random.default_rng])
def test_a_draw_from_the_models_own_generator_is_refused_and_undone(make):
    model = Noisy(make(1))
    assert "generator.random()" in refused(model, randn(3), "capture-failed", "random numbers").source_line
    assert model.generator.random() == make(1).random()


def test_a_draw_that_is_unused_or_seeded_is_exported():
    def layer_drop(x, training=False):
        skip = np.random.random() < 0.5 or random.uniform(0, 1) < 0.5
        return x if training and skip else x + 1

    def seeded(x):
        np.random.seed(3)
        return x * np.random.rand() + np.random.default_rng(1).random()

    check(layer_drop, randn(3))
    check(seeded, randn(3))


@pytest.mark.parametrize("example", [randn(3, 4), randn(4, 3).t()])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if x.is_contiguous() else x + 1,
        lambda x: x * 2 if x.t().is_contiguous() else x + 1,
        lambda x: -x if x.stride(0) > x.stride(1) else x,
        lambda x: x * x.stride()[0],
        lambda x: (x, x[1:].storage_offset()),
    ],
)
def test_a_result_that_depends_on_strides_is_refused_at_its_line(function, example):
    assert refused(function, example, "capture-failed", "strides").region[0] == function.__code__.co_firstlineno


def test_a_question_about_strides_that_changes_no_value():
    def careful(x):
        y = x.t()
        if not y.is_contiguous():
            y = y.contiguous()
        if x.stride(-1) != 1:
            x = x.clone()
        assert y.is_contiguous()
        z = y.clone(memory_format=torch.contiguous_format)
        pairs = z.as_strided((3, 2, z.shape[1]), (z.stride(0), z.stride(0), z.stride(1)))
        return x.view(-1) if x.is_contiguous() else x.reshape(-1), pairs

    assert "If" not in op_types(check(careful, randn(3, 4), randn(1, 4), randn(5, 4), dynamic=[[0]]))


SCALES = {"3": 2.0, "rows_5": 3.0}


def key_of(x):
    return f"rows_{x.shape[0]}"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * SCALES.get(str(x.shape[0]), 1.0),
        lambda x: x * SCALES.get(f"rows_{x.shape[0]:d}", 1.0),
        lambda x: x * SCALES.get(key_of(x), 1.0),
        lambda x: -x if "{}".format(x.shape) == "torch.Size([3, 4])" else x,  # noqa: UP032
        lambda x: x * getattr(torch, "x".join(map(str, x.shape)), 1),
        lambda x: x * SCALES.get(f"{x.argmax()}", 1.0),
    ],
)
def test_a_size_or_a_value_in_a_key_is_refused(function):
    assert "test_hidden_inputs" in refused(function, randn(3, 4), "capture-failed", "into text", dynamic=[[0]]).path


def test_a_size_in_a_message_or_in_the_key_of_an_empty_cache():
    class Talking(nn.Module):
        def __init__(self):
            super().__init__()
            self.tables = {}

        def forward(self, x):
            message = f"{x.shape[0]:4d} rows"
            print(message, x.shape, x)
            logging.getLogger(__name__).warning("%s rows", x.shape[0])
            assert x.ndim == 2, message
            key = f"{x.shape[0]}x{x.shape[1]}"
            if key not in self.tables:
                self.tables[key] = torch.arange(x.shape[0])[:, None]
            return x + self.tables[key] * SCALES.get(str(x.shape[1] - 1), 1.0)

    check(Talking(), randn(3, 4), randn(5, 4), dynamic=[[0]])


def matching(x):
    match x.shape[0]:
        case int(rows):
            return x * rows
    return x


def flagged(x):
    is_long = x.shape[0] > 3
    return x * 2 if is_long is True else x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if isinstance(x.shape[0], numbers.Integral) else x,
        lambda x: x * 2 if isinstance(x.sum().item(), float) else x,
        lambda x: x * 2 if np.isscalar(x.size(0)) else x,
        lambda x: x * 2 if type(x.shape[0]) is int else x,
        matching,
        flagged,
    ],
)
def test_a_dynamic_number_passes_for_a_plain_one(function):
    check(function, randn(5), randn(2), dynamic=[[0]])
