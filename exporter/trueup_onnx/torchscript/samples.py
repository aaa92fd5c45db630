"""Runs one operator in PyTorch, to learn what it returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.torchscript.code import Schema
from trueup_onnx.torchscript.data import Datum, Packed, Run

# Sizes for the dynamic dimensions, and a value for the run-time numbers.
_STAND_INS = ((1, 0), (1, 1), (8, 1), (8, 8))


def run(schema: Schema, args: Sequence[Any], stand_in: tuple[int, int] | None = None) -> Any:
    positional, keywords = schema.split([_sample(argument, stand_in) for argument in args])
    return schema.function(*positional, **keywords)


def guess(schema: Schema, args: Sequence[Any]) -> Any:
    """A result for made-up operands, or `None`. The example's own may not fit a branch that it does not take."""
    for stand_in in _STAND_INS:
        try:
            return run(schema, args, stand_in)
        except (RuntimeError, IndexError, ValueError):
            continue
    return None


def blank(type: Type, size: int = 1, like: torch.Tensor | None = None) -> Any:
    """A sample of a type."""
    if type.kind == "scalar":
        return torch.zeros((), dtype=type.dtype).item()
    if type.shape is None:
        shape = [size] * (1 if like is None else like.dim())
    else:
        shape = [dim if isinstance(dim, int) else size for dim in type.shape]
    if like is not None and like.is_quantized:
        return torch.quantize_per_tensor(torch.zeros(shape), like.q_scale(), like.q_zero_point(), like.dtype)
    return torch.full(shape, type.dtype == torch.bool, dtype=type.dtype)


def _sample(argument: Any, stand_in: tuple[int, int] | None) -> Any:
    if isinstance(argument, Datum):
        sample = argument.sample
        if stand_in is None or argument.fixed:
            return sample
        if isinstance(sample, torch.Tensor):
            return blank(argument.type, stand_in[0], sample)
        if isinstance(sample, list):
            return (
                [blank(argument.type._replace(kind="tensor"), stand_in[0], sample[-1])]
                if argument.type.kind == "sequence"
                else sample
            )
        return type(sample)(stand_in[1])
    if isinstance(argument, list):
        return [_sample(item, stand_in) for item in argument]
    if isinstance(argument, Run):
        return _sample(argument.columns, stand_in)
    if isinstance(argument, torch.device):
        return torch.device("cpu")
    return argument.handle if isinstance(argument, Packed) else argument
