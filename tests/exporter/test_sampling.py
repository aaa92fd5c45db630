"""Random operators cannot repeat PyTorch's numbers, so their distributions are compared."""

import pytest
import torch

from tests.exporter.helpers import export, refused, run

COUNT = 20_000
WEIGHTS = torch.tensor([0.1, 0.0, 0.6, 0.3])
DRAWS = {
    "rand": lambda x: torch.rand(x.shape),
    "rand float16": lambda x: torch.rand_like(x, dtype=torch.float16),
    "randn": torch.randn_like,
    "randint": lambda x: torch.randint_like(x, -3, 4, dtype=torch.int64),
    "randperm": lambda x: torch.randperm(COUNT),
    "uniform": lambda x: torch.empty_like(x).uniform_(-2, 5),
    "normal": lambda x: torch.normal(x, 3.0),
    "exponential": lambda x: torch.empty_like(x).exponential_(2),
    "bernoulli": torch.bernoulli,
    "alpha dropout": lambda x: torch.alpha_dropout(x, 0.3, True).round(decimals=4),
    "alpha dropout of channels": lambda x: (
        torch.feature_alpha_dropout(x.view(2, -1, 2), 0.6, True).flatten().round(decimals=4)
    ),
    "multinomial": lambda x: torch.multinomial(WEIGHTS, COUNT, replacement=True),
    "multinomial without replacement": lambda x: torch.multinomial(WEIGHTS.expand(COUNT, 4), 2)[:, 1],
}


@pytest.mark.parametrize("opset", [11, 21])  # ONNX Runtime has no random kernels for later ones
@pytest.mark.parametrize("name", DRAWS)
def test_the_distribution_is_pytorchs(name, opset):
    x = torch.full([COUNT], 0.25)
    (got,), want = run(export(DRAWS[name], x, opset_version=opset), x), DRAWS[name](x)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    points = torch.cat([got, want]).double()
    ours, theirs = (torch.searchsorted(each.double().sort().values, points, right=True) for each in (got, want))
    assert (ours - theirs).abs().max() / COUNT < 0.03  # Kolmogorov-Smirnov; chance exceeds this once in ten million


def test_a_generator_is_refused():
    generator = torch.Generator()
    refused(lambda x: x + torch.rand(3, generator=generator), torch.ones(3), "capture-failed", "ONNX cannot hold")
