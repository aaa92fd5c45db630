"""Gives a model's tensors other contents during a capture, for `Module.to` and for assignments to `data`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from trueup_onnx.torch_internals.patches import patched


def converting_by_assignment() -> contextlib.AbstractContextManager[Any]:
    """PyTorch would swap the contents of each fake parameter, which fails while the tracer refers to it."""
    return patched(torch.nn.Module, "_apply", _apply)


def _apply(module: torch.nn.Module, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
    for child in module.children() if recurse else ():
        child._apply(fn)  # type: ignore[no-untyped-call]
    tables: tuple[dict[str, Any], ...] = (module._parameters, module._buffers)
    for table in tables:
        table.update({name: fn(x) for name, x in table.items() if x is not None})
    return module


def rebind(fake: torch.Tensor, value: torch.Tensor) -> None:
    """`fake.data = value`, after which the tracer takes the tensor for an alias of the value."""
    alias, mode = value.detach(), get_proxy_mode()
    assert mode is not None
    with torch._C.DisableTorchFunction():
        fake.data = alias
    mode.tracer.tensor_tracker[fake] = mode.tracer.tensor_tracker[alias]
