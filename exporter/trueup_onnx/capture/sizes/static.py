"""Sizes that were to be dynamic and that the model fixes."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import sympy
import torch

from trueup_onnx.aten.graph import Type, Var
from trueup_onnx.errors import Source
from trueup_onnx.torch_internals import shapes
from trueup_onnx.torch_internals.shapes import Expression, ShapeEnv

_lines: weakref.WeakKeyDictionary[ShapeEnv, dict[Expression, Source]] = weakref.WeakKeyDictionary()


def note_equation(environment: ShapeEnv, equation: Expression, source: Source) -> None:
    """The last equation on a symbol is the one that fixed it, if any did."""
    _lines.setdefault(environment, {}).update(dict.fromkeys(equation.free_symbols, source))


def _why_static(example: Any, axis: int) -> Source:
    environment = shapes.environment(example)
    lines = {} if environment is None else _lines.get(environment, {})
    size = example.shape[axis] if lines else None
    return lines.get(shapes.original_expression(size), Source()) if isinstance(size, torch.SymInt) else Source()


def fixing_lines(inputs: Sequence[Var]) -> dict[tuple[Var, int], Source]:
    """For each axis of an input, the line that fixed its size, where one did."""
    examples = {var: var.type.example for var in inputs if isinstance(var.type, Type)}
    tensors = {var: x for var, x in examples.items() if isinstance(x, torch.Tensor)}
    return {(var, axis): _why_static(x, axis) for var, x in tensors.items() for axis in range(x.ndim)}


def mark_fixed(inputs: Sequence[Var]) -> None:
    """PyTorch may keep the symbol of a size that it knows. Put the number in its place."""
    for var in inputs:
        if isinstance(var.type, Type) and isinstance(var.type.example, torch.Tensor) and var.type.shape:
            pairs = zip(var.type.example.shape, var.type.shape, strict=True)
            var.type = var.type._replace(shape=tuple(shapes.hint(x) if _is_fixed(x) else name for x, name in pairs))


def _is_fixed(size: int | torch.SymInt) -> bool:
    environment, value = shapes.environment(size), shapes.hint(size)
    if environment is None or value is None:
        return False
    return shapes.known_value(environment, sympy.Eq(shapes.expression(size), value)) is sympy.true
