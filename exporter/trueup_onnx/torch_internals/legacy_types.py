"""What symbolic functions for `torch.onnx`'s TorchScript exporter rest on: its types, and its registry."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch


def tensor_type(dtype: torch.dtype | None, shape: Sequence[Any] | None) -> Any:
    found: Any = torch.TensorType.get()
    found = found if dtype is None else found.with_dtype(dtype)
    return found if shape is None else found.with_sizes(list(shape))


def dtype_and_shape(type: Any) -> tuple[torch.dtype | None, tuple[int | None, ...] | None]:
    sizes = type.varyingSizes()
    return type.dtype(), None if sizes is None else tuple(sizes)


def registered_with_torch(operator: str, opset: int) -> Callable[..., Any] | None:
    """The function that `torch.onnx.register_custom_op_symbolic` was given for an operator."""
    registration = sys.modules.get("torch.onnx._internal.torchscript_exporter.registration")
    group = registration and registration.registry.get_function_group(operator.partition(".")[0])
    versions = group._functions._overrides if group else {}
    usable = [version for version in versions if version <= opset]
    return versions[max(usable)] if usable else None
