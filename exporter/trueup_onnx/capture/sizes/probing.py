"""Runs an operator at other sizes, on meta tensors, which have shapes and strides but no data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from trueup_onnx.capture.sizes.formulas import Point
from trueup_onnx.torch_internals import pytree, shapes, tensors


class Run(NamedTuple):
    operands: list[torch.Tensor]
    results: list[torch.Tensor]


def run_at(point: Point, operator: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Run | None:
    """Repeat a call on fake tensors at these sizes. `None` means that the operator does not take them."""

    def concrete(x: Any) -> Any:
        if isinstance(x, torch.device):
            return torch.device("meta")
        if isinstance(x, torch.Tensor):
            return torch.empty_strided(
                [*map(concrete, x.shape)], [*map(concrete, x.stride())], dtype=x.dtype, device="meta"
            )
        return point.value(shapes.expression(x)) if isinstance(x, shapes.Symbolic) else x

    with tensors.outside_capture():
        try:
            args, kwargs = pytree.tree_map(concrete, (args, kwargs))
            return Run(tensors_in((args, kwargs)), tensors_in(operator(*args, **kwargs)))
        except Exception:  # meta kernels raise errors of many types
            return None


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
