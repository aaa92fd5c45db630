"""`tensor.data = value`, which the tracer does not see: it would go on using the old contents."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from trueup_onnx.capture import control_flow
from trueup_onnx.capture.control_flow import session
from trueup_onnx.torch_internals.conversion import rebind
from trueup_onnx.torch_internals.tensors import FakeTensor, storage_id


def _assign(tensor: torch.Tensor, value: torch.Tensor) -> None:
    # As after `data *= mask`, or `data.to` the type that it has. `detach` gives the fake for a plain attribute.
    if _layout(tensor.detach()) == _layout(value):
        return
    plan = session.current().plan
    if plan.regions or not isinstance(tensor, FakeTensor) or not isinstance(value, FakeTensor):
        reason = (
            "it replaces a tensor's `data` in a model with branches or loops, or outside its parameters and buffers"
        )
        control_flow.refuse(reason, "assign to the attribute itself or to a new variable, or use copy_")
    plan.assigns_attributes = True
    rebind(tensor, value)


def _layout(x: torch.Tensor) -> tuple[Any, ...]:
    """Sizes are compared as text, which assumes nothing of the dynamic ones."""
    return storage_id(x), x.dtype, str((x.shape, x.stride(), x.storage_offset()))


REPLACEMENTS: dict[Any, Callable[..., Any]] = {torch.Tensor.data.__set__: _assign}  # type: ignore[attr-defined]
