"""Values that differ in kind between paths, such as `None` and a tensor, and that are settled when they are read."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import torch

from trueup_onnx.capture.control_flow import heap, leaves
from trueup_onnx.capture.control_flow.session import Span, current
from trueup_onnx.torch_internals import tape


@dataclass(eq=False)
class Either(heap.Open):
    """A local variable in a loop, such as a best value so far. Reading it is a decision."""

    options: dict[Hashable, tuple[Any, Any]]
    """For each kind of value, whether the variable holds that kind, and the value if it does."""

    def settled(self) -> Any:
        *others, (_, last) = self.options.values()
        return next((value for holds, value in others if current().decide(holds)), last)


def kind_of(value: Any) -> Hashable:
    """Values of one kind may be joined."""
    if isinstance(value, torch.Tensor):
        with tape.untraced():
            return value.dtype, value.ndim
    if isinstance(value, list | tuple):
        return list
    return value if isinstance(value, str) else leaves.NUMBER_KINDS.get(type(value), type(value))


@dataclass(frozen=True)
class Unjoined:
    """A module's attribute, which often is only a note for later. If the model reads it, its region is widened."""

    span: Span
    reason: str


def read_attribute(module: torch.nn.Module, name: str) -> Any:
    value = object.__getattribute__(module, name)
    if type(value) is Unjoined:
        current().widen(value.span, value.reason)
    return value
