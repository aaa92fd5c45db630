"""What a model reads besides its inputs: strides, the text of a size, and random numbers from outside PyTorch."""

import random
from random import random as draw

import numpy as np
import pytest
import torch
from torch import nn, randn

from tests.exporter.helpers import check, refused

GENERATOR = np.random.default_rng(0)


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
