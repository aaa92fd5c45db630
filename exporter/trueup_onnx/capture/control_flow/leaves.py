"""Tensors and numbers as they are at the end of a path, described while its facts and its nodes are in force."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy
import torch

from trueup_onnx.capture.control_flow.session import Session
from trueup_onnx.capture.grids import Grid, grid_of, on_grid
from trueup_onnx.torch_internals import shapes, tape
from trueup_onnx.torch_internals.shapes import Expression, Symbolic
from trueup_onnx.torch_internals.tensors import is_known_contiguous

NUMBER_KINDS = {bool: bool, int: int, float: float, torch.SymBool: bool, torch.SymInt: int, torch.SymFloat: float}
SCALAR_TYPES: dict[Any, torch.dtype] = {bool: torch.bool, int: torch.int64, float: torch.float64}


class Quantity(NamedTuple):
    """A size, or the value of a number."""

    expression: Expression
    original: Expression
    """Before the path's facts put one symbol or a number in the place of another."""
    lower: float = -math.inf
    upper: float = math.inf


class Leaf(NamedTuple):
    kind: type
    """`torch.Tensor`, `bool`, `int` or `float`."""
    operand: Any
    """A node, or a plain number."""
    quantities: Sequence[Quantity | None]
    """A tensor's sizes, or a number alone. For the items of a list, `None` stands for what they do not share."""
    dtype: torch.dtype
    device: torch.device | None = None
    is_contiguous: bool = True
    grid: Grid | None = None

    def __str__(self) -> str:
        if self.kind is not torch.Tensor:
            return f"a Python {self.kind.__name__}"
        tensor = f"a {len(self.quantities)}-d {str((self.grid or self).dtype).removeprefix('torch.')} tensor"
        return f"{tensor} of scale {self.grid.scale:g} and zero point {self.grid.zero_point}" if self.grid else tensor


def is_leaf(value: Any) -> bool:
    return type(value) in NUMBER_KINDS or isinstance(value, torch.Tensor)


def describe(session: Session, value: Any) -> Leaf:
    if type(value) in NUMBER_KINDS:
        kind = NUMBER_KINDS[type(value)]
        if isinstance(value, Symbolic) and kind is not float:
            known = session.facts.value(shapes.expression(value)) if kind is bool else None
            if known is not None:
                return describe(session, bool(known))
        return Leaf(kind, session.tape.operand(value), [quantity(session, value)], SCALAR_TYPES[kind])
    operand = session.tape.operand(value)
    with tape.untraced():
        sizes = [quantity(session, size, 0) for size in value.shape]
        is_contiguous = value.layout == torch.strided and is_known_contiguous(value)
        return Leaf(torch.Tensor, operand, sizes, value.dtype, value.device, is_contiguous, grid_of(value))


def quantity(session: Session, number: Any, least: float = -math.inf) -> Quantity:
    if not isinstance(number, Symbolic):
        constant = sympy.sympify(number)
        return Quantity(constant, constant, number, number)
    expression = shapes.expression(number)
    lower, upper = session.facts.bounds(expression) if type(number) is torch.SymInt else (least, math.inf)
    return Quantity(expression, shapes.original_expression(number), max(lower, least), upper)


def number_for(session: Session, expression: Expression, kind: type = int) -> Any:
    if expression.free_symbols:
        return tape.symbolic_number(session.tape.environment, expression, kind)
    return kind(expression)


def new_tensor(sizes: Sequence[Any], like: Leaf) -> torch.Tensor:
    """A fake tensor that no node holds yet."""
    with tape.untraced():
        return on_grid(torch.empty(sizes, dtype=like.dtype, device=like.device or "cpu"), like.grid)
