"""Functions whose number of results, or of dimensions, follows a dynamic size.

The operators would keep the example's number. Their stand-ins make a decision of it, or give a list of dynamic length.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from trueup_onnx.capture import control_flow
from trueup_onnx.torch_internals import shapes


def _squeeze(function: Callable[..., Any], input: torch.Tensor, dim: Any = None, *more: int, axis: Any = None) -> Any:
    dim = axis if dim is None else dim
    dims = range(input.ndim) if dim is None else [dim, *more] if isinstance(dim, int) else dim
    if not input.ndim or not any(isinstance(input.shape[each], torch.SymInt) for each in dims):
        return function(input, tuple(dims))
    ones = [each % input.ndim for each in dims if control_flow.decide(input.shape[each] == 1)]
    result = input
    for each in sorted(ones, reverse=True):
        result = result.select(each, 0)  # a formula that is 1 on this path need not have become the number
    if function is not torch.Tensor.squeeze_ or not ones:
        return result
    if input.squeeze_(tuple(ones)).ndim != result.ndim:
        control_flow.refuse("squeeze_ removes a dimension whose size is calculated", "use squeeze")
    return input


def _parts(x: torch.Tensor, dim: int, length: Any, count: Any) -> Any:
    """`count` parts of this length, the last of which takes what is left."""
    size = x.shape[dim]
    if isinstance(count, int):
        return x.split_with_sizes([*[length] * (count - 1), size - length * (count - 1)], dim)

    def part(index: Any) -> torch.Tensor:
        start = index * length
        shapes.assume(start <= size)
        return x.narrow(dim, start, shapes.minimum(length, size - start))

    return control_flow.computed_list(count, part)


def _split(function: Callable[..., Any], tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    length = args[0] if args else kwargs.get("split_size", kwargs.get("split_size_or_sections"))
    dim = args[1] if len(args) > 1 else kwargs.get("dim", 0)
    if not isinstance(length, int | torch.SymInt) or not _is_dynamic(tensor, dim, length):
        return function(tensor, *args, **kwargs)
    size = tensor.shape[dim]
    ratio = shapes.expression(size) / shapes.expression(length)  # as in qkv.split(qkv.shape[-1] // 3, -1)
    count = int(ratio) if ratio.is_Integer else shapes.maximum((size + length - 1) // length, 1)
    return _parts(tensor, dim, length, count)


def _chunk(function: Callable[..., Any], input: torch.Tensor, chunks: Any, dim: int = 0, *, axis: Any = None) -> Any:
    dim = dim if axis is None else axis
    if not _is_dynamic(input, dim, chunks):
        return function(input, chunks, dim)
    size = input.shape[dim]
    if isinstance(chunks, int) and shapes.statically_known_true(size % chunks == 0):
        return _parts(input, dim, size // chunks, chunks)
    # Five elements in four chunks give three parts, and no elements give four.
    length = (size + chunks - 1) // chunks
    count = (size + length - 1) // shapes.maximum(length, 1) + (chunks + 1) * (1 - shapes.minimum(size, 1))
    shapes.assume(count >= 1)
    shapes.assume(count <= chunks)
    return _parts(input, dim, length, count)


def _unbind(function: Callable[..., Any], input: torch.Tensor, dim: int = 0, *, axis: Any = None) -> Any:
    dim = dim if axis is None else axis
    if not _is_dynamic(input, dim):
        return function(input, dim)
    return control_flow.computed_list(input.shape[dim], functools.partial(input.select, dim))


def _is_dynamic(x: torch.Tensor, dim: int, *numbers: Any) -> bool:
    return bool(x.ndim) and any(isinstance(each, torch.SymInt) for each in (x.shape[dim], *numbers))


_STAND_INS: dict[str, Callable[..., Any]] = {"squeeze": _squeeze, "split": _split, "chunk": _chunk, "unbind": _unbind}
_STAND_INS |= {"unsafe_split": _split, "unsafe_chunk": _chunk}
REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    function: functools.partial(stand_in, function)
    for name, stand_in in _STAND_INS.items()
    for function in (getattr(torch, name), getattr(torch.Tensor, name))
}
REPLACEMENTS[torch.Tensor.squeeze_] = functools.partial(_squeeze, torch.Tensor.squeeze_)
