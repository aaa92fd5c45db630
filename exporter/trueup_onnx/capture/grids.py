"""There are no fake quantized tensors. During a capture one is a tensor of its integers, which carries its grid."""

from __future__ import annotations

from typing import NamedTuple

import torch


class Grid(NamedTuple):
    """The integer n stands for `(n - zero_point) * scale`."""

    scale: float
    zero_point: int
    dtype: torch.dtype


def grid_of(fake: torch.Tensor) -> Grid | None:
    return vars(fake).get("grid")


def on_grid(fake: torch.Tensor, grid: Grid | None) -> torch.Tensor:
    if grid is not None:
        vars(fake)["grid"] = grid
    return fake
