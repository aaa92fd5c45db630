"""Inputs that take a model down its different paths."""

import torch

from tests.exporter.helpers import check


def near(*values, rows=3):
    """Inputs whose elements all lie just above each value."""
    generator = torch.Generator().manual_seed(0)
    return [torch.rand(rows, 4, generator=generator) * 0.1 + value for value in values]


def by_data(model, **options):
    return check(model, *near(1, -1, 3, -3, 0.3), **options)


def by_size(model, counts=(3, 1, 2, 5, 9), **options):
    generator = torch.Generator().manual_seed(0)
    return check(model, *(torch.randn(count, 4, generator=generator) for count in counts), dynamic=[[0]], **options)


def collector():
    """A list of functions, and a decorator that adds to it."""
    found = []
    return found, lambda function: found.append(function) or function


def name(function):
    return function.__name__
