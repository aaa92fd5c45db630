"""The objects in `torch.ops`: their classes, schemas and decompositions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket

__all__ = ["HigherOrderOperator", "OpOverload", "decomposition", "qualified_name", "schema"]

# Functions that PyTorch's own layers call, and that a capture must recognize.
pack_padded_sequence = torch._pack_padded_sequence
pad_packed_sequence = torch._pad_packed_sequence
shape_as_tensor, reshape_from_tensor = torch._shape_as_tensor, torch._reshape_from_tensor
pad_sequence = torch._C._nn.pad_sequence
assertion: Callable[[Any, str], None] = torch._assert


def schema(overload: OpOverload) -> torch.FunctionSchema:
    return overload._schema


def qualified_name(operator: object) -> str | None:
    """`aten::add` for all overloads, `aten::add.Tensor` for one, or `None` for anything but an operator."""
    operator = getattr(operator, "_opoverload", operator)  # what torch.library.custom_op returns
    if isinstance(operator, OpOverload):
        return f"{operator._schema.name}.{operator._overloadname}"
    return str(operator._qualified_op_name) if isinstance(operator, OpOverloadPacket) else None


def decomposition(overload: OpOverload) -> Callable[..., Any] | None:
    """PyTorch's definition of an operator in terms of others."""
    from torch._decomp import decomposition_table

    if overload.namespace == "prims":
        return getattr(overload, "impl_aten", None)
    return overload.decompose if overload._can_decompose() else decomposition_table.get(overload)


def has_autocast_rule(overload: OpOverload, device: str) -> bool:
    """Whether autocast converts this operator's operands on a kind of device, such as `cpu`."""
    return torch._C._dispatch_has_kernel_for_dispatch_key(overload.name(), f"Autocast{device.upper()}")  # type: ignore[no-untyped-call]
