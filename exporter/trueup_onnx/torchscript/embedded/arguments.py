"""The nested arguments of a call, and real values to stand for the fake ones among them."""

from __future__ import annotations

import enum
import types
from collections.abc import Callable
from typing import Any

import torch

from trueup_onnx.capture.grids import grid_of
from trueup_onnx.capture.sizes.formulas import Point, formulas_of
from trueup_onnx.torch_internals import shapes
from trueup_onnx.torch_internals.tensors import FakeTensor


class Hidden:
    """Takes the place of a layer's packed weights, for which `torch.export` would want a fake class."""

    def __init__(self, packed: Any) -> None:
        self.packed = packed


def mapped(value: Any, function: Callable[[Any], Any], *, objects: bool = False) -> Any:
    """A copy with each leaf passed through a function. With `objects`, the attributes of plain ones are leaves too."""
    kind = type(value)
    if kind is dict or (objects and isinstance(value, dict)):
        return {key: mapped(item, function, objects=objects) for key, item in value.items()}
    if kind is list or isinstance(value, tuple) or (objects and isinstance(value, list)):
        return (tuple if isinstance(value, tuple) else list)(mapped(x, function, objects=objects) for x in value)
    is_library = kind.__module__.partition(".")[0] in ("torch", "trueup_onnx")
    if objects and hasattr(value, "__dict__") and not is_library and not isinstance(value, enum.Enum | torch.nn.Module):
        return types.SimpleNamespace(**mapped(vars(value), function, objects=True))
    return function(value)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(value, found.append)
    return found


def sample(value: Any, size: int | None = None) -> Any:
    """Made-up contents, at the sizes of the present path or with `size` for each dynamic one. Not under a capture."""
    if isinstance(value, shapes.Symbolic):
        environment = shapes.environment(value)
        assert environment is not None
        kind = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}[type(value)]
        return kind(size or Point(formulas_of(environment), {}).value(shapes.expression(value)))
    if not isinstance(value, FakeTensor):
        return value.packed if isinstance(value, Hidden) else value
    sizes, strides = [sample(x, size) for x in value.shape], [sample(x) for x in value.stride()]
    if size is not None:
        strides = list(torch.empty(sizes, device="meta").stride())
    count = 1 + sum(max(length - 1, 0) * stride for length, stride in zip(sizes, strides, strict=True))
    # A random matrix can be inverted, and 1 is valid as most indices and as a length.
    memory = torch.rand(count, generator=torch.Generator().manual_seed(0))
    if grid := grid_of(value):
        memory = torch.quantize_per_tensor(memory, *grid)
    else:
        memory = (memory if value.is_floating_point() or value.is_complex() else memory.fill_(1)).to(value.dtype)
    return memory.as_strided(sizes, strides)
