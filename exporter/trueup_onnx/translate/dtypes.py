"""Scalar types and PyTorch's rules for promoting them."""

from __future__ import annotations

import functools
from typing import Any

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.values import NUMBER_TYPES, Operand, Value


def scalar_type(value: Any, default: torch.dtype | None = None) -> torch.dtype:
    """The element type of a tensor, a number, a list, a sequence or an optional.

    Args:
        value: Anything that a symbolic function is given. A Python float is a float64, as in PyTorch.
        default: The answer where the type is unknown, as for `None` or an empty list.

    Raises:
        Unsupported: The type is unknown and there is no default.
    """
    found = _known_type(value) or default
    if found is None:
        raise Unsupported(f"the element type of {value!r} is not known")
    return found


def _known_type(value: Any) -> torch.dtype | None:
    if isinstance(value, Value):
        return value.known_dtype
    if isinstance(value, torch.Tensor):
        return value.dtype
    if isinstance(value, list | tuple):
        found = [_known_type(item) for item in value if item is not None]
        known = [dtype for dtype in found if dtype is not None]
        return functools.reduce(torch.promote_types, known) if known and len(known) == len(found) else None
    return NUMBER_TYPES.get(type(value))


def dtype_from_code(code: int) -> torch.dtype:
    """The type behind the number that stands for it in schemas and in TorchScript."""
    return _codes()[code]


@functools.cache
def _codes() -> dict[int, torch.dtype]:
    dtypes = {x for x in vars(torch).values() if isinstance(x, torch.dtype)}
    return {int(torch.ops.aten.promote_types(dtype, dtype)): dtype for dtype in dtypes}


def is_number(value: Any) -> bool:
    """Whether PyTorch sees a Python number here, constant or not, rather than a tensor."""
    return value.kind == "scalar" if isinstance(value, Value) else type(value) in NUMBER_TYPES


def _category(dtype: torch.dtype) -> int:
    return 3 if dtype.is_complex else 2 if dtype.is_floating_point else int(dtype != torch.bool)


def result_type(*operands: Operand | None) -> torch.dtype:
    """The type in which PyTorch combines the operands, as `torch.result_type` gives it. `None` is skipped."""
    tensors = [x for x in operands if isinstance(x, Value) and x.kind != "scalar"]
    numbers = [x for x in operands if is_number(x)]
    if not tensors:
        return scalar_type(numbers)
    # Within a category (bool, integer, float), tensors with dimensions outrank 0-d ones, and those outrank numbers.
    top = max(_category(x.dtype) for x in tensors)
    leading = [x for x in tensors if _category(x.dtype) == top]
    if len({x.dtype for x in leading}) > 1:
        leading = [x for x in leading if x.rank] or leading
    dtype = scalar_type(leading)
    if numbers and _category(number := scalar_type(numbers)) > top:
        return torch.get_default_dtype() if number.is_floating_point else number
    return dtype


def float_type(*operands: Operand | None) -> torch.dtype:
    """Like `result_type`, for operators such as `sin` and true division, which turn integers into floats."""
    dtype = result_type(*operands)
    if dtype.is_floating_point or dtype.is_complex:
        return dtype
    return torch.float64 if all(is_number(x) for x in operands) else torch.get_default_dtype()


def compute_type(dtype: torch.dtype) -> torch.dtype:
    """The type that PyTorch's kernels calculate in: float32 for the 16-bit floats."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def promote(g: Builder, *operands: Operand) -> list[Value]:
    """The operands as values of their common type."""
    dtype = result_type(*operands)
    return [g.cast(x, dtype) for x in operands]
