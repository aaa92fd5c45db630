"""Symbolic sizes: the sympy expression behind a `SymInt`, and the `ShapeEnv` that reasons about them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import sympy
import torch
from torch.export.dynamic_shapes import _DimHint as DimHint
from torch.export.dynamic_shapes import _IntWrapper as IntWrapper
from torch.fx.experimental import _config
from torch.fx.experimental.symbolic_shapes import (
    SYMPY_INTERP,
    GuardOnDataDependentSymNode,
    ShapeEnv,
    ValueRangesSLoc,
    has_free_symbols,
    statically_known_true,
)
from torch.utils._sympy.functions import FloorDiv, Max, Min
from torch.utils._sympy.printers import PythonPrinter
from torch.utils._sympy.value_ranges import ValueRanges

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

_numbers = itertools.count()
_FUNCTIONS = {**SYMPY_INTERP, "max": max, "min": min}  # `torch.export` replaces these built-ins while it runs

maximum: Callable[[Any, Any], Any] = torch.sym_max
minimum: Callable[[Any, Any], Any] = torch.sym_min

assume: Callable[[bool | torch.SymBool], None] = torch._check
"""Tell the `ShapeEnv` that a condition holds for every input that the model takes."""


def expression(number: Symbolic | int) -> Expression:
    """In the symbols that remain after PyTorch has equated some."""
    return number.node.expr if isinstance(number, Symbolic) else sympy.sympify(number)


def original_expression(number: Symbolic) -> Expression:
    """In the symbols that it was made with."""
    return number.node._expr


def is_at_least_one(formula: Expression) -> bool:
    """Whether this is `max(1, n)`, with n as its second argument."""
    return isinstance(formula, Max) and len(formula.args) == 2 and formula.args[0] == 1


def unclamped(formula: Expression) -> Expression:
    """`max(0, n)` as n, and any other formula as it is."""
    return formula.func(*formula.args[1:]) if isinstance(formula, Max) and formula.args[0] == 0 else formula


def has_extreme(formula: Expression) -> bool:
    return bool(formula.has(Max, Min))


def hint(number: Symbolic | int) -> Any:
    """The value in the example, or `None` for a number that is read from a tensor's contents."""
    return number.node.hint if isinstance(number, Symbolic) else number


def environment(value: object) -> ShapeEnv | None:
    """The one that a symbolic number or a fake tensor belongs to."""
    owner = value.node if isinstance(value, Symbolic) else getattr(value, "fake_mode", None)
    return getattr(owner, "shape_env", None)


def derivation(dim: Any) -> tuple[str | None, int, int]:
    """The name, the offset and the step of a `Dim`: `("n", 1, 2)` for `2 * n + 1`. `Dim.AUTO` has no name."""
    if not hasattr(dim, "root"):
        return getattr(dim, "__name__", None), 0, 1
    return dim.root.__name__, int(dim.fn(0)), int(dim.fn(1) - dim.fn(0))


def zero_and_one_not_special() -> AbstractContextManager[None]:
    """Otherwise every dynamic size is taken to be at least 2, and a test against 0 or 1 leaves no trace."""
    return _config.patch(backed_size_oblivious=True)  # type: ignore[attr-defined, no-any-return]


def example_values(environment: ShapeEnv) -> Mapping[Expression, Expression]:
    """The example's value of each symbol, other than those that are read from a tensor's contents."""
    return environment.backed_var_to_val


def replacements(environment: ShapeEnv) -> Mapping[Expression, Expression]:
    """The symbols that PyTorch has found to equal something else."""
    return environment.replacements


def bounds(environment: ShapeEnv, size: Expression) -> tuple[float, float]:
    """The least and the greatest value that an integer may have, as far as PyTorch knows."""
    found = environment.var_to_range.get(size) or environment.bound_sympy(size)
    return float(found.lower), float(found.upper)


def known_value(environment: ShapeEnv, question: Expression) -> Expression | None:
    """The value of an expression, if it follows from what is known. This records no guard."""
    return environment._maybe_evaluate_static(question)


def facts(environment: ShapeEnv) -> list[Expression]:
    """The conditions that the capture has taken to hold."""
    deferred = (each for group in environment.deferred_runtime_asserts.values() for each in group)
    return [guard.expr for guard in environment.guards] + [each.expr for each in deferred]


def add_fact(environment: ShapeEnv, condition: Expression) -> None:
    """Take a condition to hold from now on. It must hold in the example."""
    environment.guard_or_defer_runtime_assert(condition, "precondition")


def knowledge(environment: ShapeEnv) -> Hashable:
    """Something that changes whenever a fact is added."""
    return environment._version_counter, len(environment.guards), len(environment.replacements)


def axioms(environment: ShapeEnv) -> frozenset[Any]:
    """The facts themselves. A later set is a superset, unless some have been taken back."""
    return frozenset((*environment.axioms.items(), *environment.replacements.items()))


def new_symbol(*, from_data: bool, nonnegative: bool | None = True) -> Expression:
    """An integer that has yet to be declared. Its name tells PyTorch what kind it is."""
    # Of two equal symbols PyTorch keeps one that starts with "s", as an input's does. Its own "u" ones count from 0.
    name = f"u{10**6 + next(_numbers)}" if from_data else f"n{next(_numbers)}"
    return sympy.Symbol(name, integer=True, nonnegative=nonnegative or None)


def is_declared(environment: ShapeEnv, symbol: Expression) -> bool:
    return symbol in environment.var_to_range


def declare(environment: ShapeEnv, symbol: Expression, value: int | None, like: Expression | None = None) -> None:
    """Give a symbol its value in the example, and the range of the expression `like` or else that of a size."""
    if value is not None:
        environment.backed_var_to_val[symbol] = sympy.Integer(value)
    limits = ValueRanges(0, ValueRanges.unknown_int().upper) if like is None else environment.bound_sympy(like)
    environment.var_to_range[symbol] = limits
    environment.var_to_range_sloc[symbol] = ValueRangesSLoc(*[environment._get_sloc()] * 2)


def as_symint(environment: ShapeEnv, size: Expression, value: int | None) -> Any:
    return environment.create_symintnode(size, hint=value)


def forget_results(environment: ShapeEnv) -> None:
    """Empty the cache from which fake tensors answer a repeated call without testing its sizes again."""
    environment.fake_tensor_cache.clear()


@functools.lru_cache(4096)
def as_function(formula: Expression) -> Callable[[Mapping[str, Any]], Any]:
    """A function from the symbols' values, by name, to the expression's. It is far quicker than sympy's `subs`."""
    code = compile(PythonPrinter().doprint(formula), "<size>", "eval")
    return functools.partial(eval, code, _FUNCTIONS)
