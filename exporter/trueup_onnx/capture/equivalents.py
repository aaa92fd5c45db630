"""Functions of PyTorch's that would fix a dynamic size or need a tensor's contents, in terms of others that do not."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch

from trueup_onnx.torch_internals import operators, shapes


def _one_hot(tensor: torch.Tensor, num_classes: Any = -1) -> torch.Tensor:
    count: Any = tensor.max().item() + 1 if isinstance(num_classes, int) and num_classes == -1 else num_classes
    return (tensor.unsqueeze(-1) == torch.arange(count, device=tensor.device)).long()


def _converting(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """For `torch.as_tensor` and its like, which may be given dynamic sizes."""

    def convert(data: Any, dtype: torch.dtype | None = None, device: Any = None, **options: Any) -> torch.Tensor:
        numbers = list(data) if isinstance(data, list | tuple) else [data]
        if not any(isinstance(x, shapes.Symbolic) for x in numbers):
            return function(data, dtype=dtype, device=device, **options)
        is_real = any(isinstance(x, float | torch.SymFloat) for x in numbers)
        is_whole = any(type(x) in (int, torch.SymInt) for x in numbers)
        dtype = dtype or (torch.get_default_dtype() if is_real else torch.int64 if is_whole else torch.bool)
        vector = torch.stack([torch.scalar_tensor(x, dtype=dtype, device=device) for x in numbers])
        return vector if isinstance(data, list | tuple) else vector[0]

    return convert


_as_tensor = _converting(torch.as_tensor)


def _new_tensor(x: torch.Tensor, data: Any, *, dtype: torch.dtype | None = None, **options: Any) -> torch.Tensor:
    return _converting(x.new_tensor)(data, dtype or x.dtype, **{"device": x.device, **options})


def _narrow(input: torch.Tensor, dim: int, start: Any, length: Any) -> torch.Tensor:
    if isinstance(length, torch.Tensor):
        length = length.item()
        shapes.assume(length >= 0)
    if not isinstance(start, torch.Tensor):
        return torch.narrow(input, dim, start, length)
    first: Any = torch.where(start < 0, start + input.shape[dim], start).item()
    shapes.assume(first >= 0)
    shapes.assume(first + length <= input.shape[dim])
    return torch.narrow(input, dim, first, length)


def _triangle_indices(
    name: str, row: Any, col: Any, offset: Any = 0, *, dtype: torch.dtype | None = None, **options: Any
) -> Any:
    if not any(isinstance(x, torch.SymInt) for x in (row, col, offset)):
        return getattr(torch, f"{name}_indices")(row, col, offset, dtype=dtype or torch.int64, **options)
    return getattr(torch, name)(torch.ones(row, col, **options), offset).nonzero().t().to(dtype or torch.int64)


def _fill_diagonal(x: torch.Tensor, fill_value: Any, wrap: bool = False) -> torch.Tensor:
    if wrap or x.ndim != 2:
        return x.fill_diagonal_(fill_value, wrap)
    x.diagonal().fill_(fill_value)
    return x


def _combinations(input: torch.Tensor, r: int = 2, with_replacement: bool = False) -> torch.Tensor:
    if r < 2:
        return input.unsqueeze(1).clone() if r else input.new_empty(0)
    places = torch.meshgrid([torch.arange(input.shape[0], device=input.device)] * r, indexing="ij")
    ascending = (a <= b if with_replacement else a < b for a, b in itertools.pairwise(places))
    return input[functools.reduce(torch.logical_and, ascending).nonzero()]


EQUIVALENTS: dict[Any, Callable[..., Any]] = {
    operators.shape_as_tensor: lambda x: _as_tensor(x.shape, torch.int64),
    operators.reshape_from_tensor: lambda x, shape: x.reshape(shape.tolist()),
    torch.nn.functional.one_hot: _one_hot,
    torch.as_tensor: _as_tensor,
    torch.Tensor.new_tensor: _new_tensor,
    torch.narrow: _narrow,
    torch.Tensor.narrow: _narrow,
    torch.tril_indices: functools.partial(_triangle_indices, "tril"),
    torch.triu_indices: functools.partial(_triangle_indices, "triu"),
    torch.Tensor.fill_diagonal_: _fill_diagonal,
    torch.combinations: _combinations,
}
