"""Symbolic sizes: the sympy expression behind a `SymInt`, and the `ShapeEnv` that reasons about them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import sympy
import torch
from torch.export.dynamic_shapes import _DimHint as DimHint
from torch.export.dynamic_shapes import _IntWrapper as IntWrapper
from torch.fx.experimental import _config
from torch.fx.experimental.symbolic_shapes import (
    GuardOnDataDependentSymNode,
    ShapeEnv,
    has_free_symbols,
    statically_known_true,
)
from torch.utils._sympy.functions import FloorDiv

__all__ = [
    "DimHint",
    "FloorDiv",
    "GuardOnDataDependentSymNode",
    "IntWrapper",
    "ShapeEnv",
    "has_free_symbols",
    "statically_known_true",
]

Symbolic: TypeAlias = torch.SymInt | torch.SymFloat | torch.SymBool
Expression: TypeAlias = Any
"""A sympy expression or relation. sympy has no type annotations."""

assume: Callable[[bool | torch.SymBool], None] = torch._check
"""Tell the `ShapeEnv` that a condition holds for every input that the model takes."""


def expression(number: Symbolic | int) -> Expression:
    """In the symbols that remain after PyTorch has equated some."""
    return number.node.expr if isinstance(number, Symbolic) else sympy.sympify(number)


def original_expression(number: Symbolic) -> Expression:
    """In the symbols that it was made with."""
    return number.node._expr


def hint(number: Symbolic | int) -> Any:
    """The value in the example, or `None` for a number that is read from a tensor's contents."""
    return number.node.hint if isinstance(number, Symbolic) else number


def environment(value: object) -> ShapeEnv | None:
    """The one that a symbolic number or a fake tensor belongs to."""
    owner = value.node if isinstance(value, Symbolic) else getattr(value, "fake_mode", None)
    return getattr(owner, "shape_env", None)


def zero_and_one_not_special() -> AbstractContextManager[None]:
    """Otherwise every dynamic size is taken to be at least 2, and a test against 0 or 1 leaves no trace."""
    return _config.patch(backed_size_oblivious=True)  # type: ignore[attr-defined, no-any-return]
