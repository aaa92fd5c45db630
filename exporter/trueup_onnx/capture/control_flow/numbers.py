"""Keeps `int(n)`, `float(n)` and `math.sqrt(n)` from turning a dynamic size into the example's number.

Python insists that these return plain numbers, so a rewritten function calls these in their place.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, cast

import torch

from trueup_onnx.torch_internals.shapes import Symbolic

ELEMENTARY = ("sqrt", "log", "log2", "log10", "log1p", "exp", "sin", "cos", "tan", "tanh")
_SYMBOLIC = (torch.SymInt, torch.SymFloat)


def converting(kind: type, convert: Callable[[Any], Any]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and isinstance(args[0], torch.Tensor):
            args = (args[0].item(),)
        return convert(*args) if len(args) == 1 and isinstance(args[0], _SYMBOLIC) else kind(*args, **kwargs)

    return function


def elementary(name: str) -> Callable[..., Any]:
    """One of `math`'s functions, which for a symbolic number is recorded as the operator of that name."""

    def function(x: Any, *rest: Any) -> Any:
        if not isinstance(x, _SYMBOLIC):
            return getattr(math, name)(x, *rest)
        if name == "sqrt":  # PyTorch can reason about this one
            return torch.sym_sqrt(x)
        result = getattr(torch, name)(torch.ops.aten.scalar_tensor(x, dtype=torch.float64)).item()
        return result / function(*rest) if rest else result  # math.log(x, base)

    return function


def classification(name: str) -> Callable[[Any], Any]:
    """`math.isnan` and its like."""

    def classify(number: Any) -> Any:
        if isinstance(number, Symbolic):
            number = torch.scalar_tensor(cast(float, number), dtype=torch.float64)
        return getattr(torch, name)(number).item() if isinstance(number, torch.Tensor) else getattr(math, name)(number)

    return classify
