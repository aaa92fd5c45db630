"""Inputs that take both sides of a test on their sign, and that have several numbers of rows."""

import torch


def signs(*shape):
    shape = shape or (3, 4)
    return torch.rand(shape) + 0.1, -torch.rand(shape) - 0.1, torch.randn(shape)


def rows(*counts):
    return [torch.randn(count, 4) for count in counts or (3, 1, 6, 2)]
