"""Tensor methods whose effect depends on a size or on strides, as they work during a capture."""

from __future__ import annotations

from typing import Any

import torch

from trueup_onnx.torch_internals.tensors import is_known_contiguous


def contiguous(x: torch.Tensor, memory_format: torch.memory_format = torch.contiguous_format) -> Any:
    """The method tests the strides before it calls the operator, where the test would not be audited."""
    if memory_format == torch.contiguous_format and is_known_contiguous(x):
        return x
    return torch.ops.aten.contiguous(x, memory_format=memory_format)
