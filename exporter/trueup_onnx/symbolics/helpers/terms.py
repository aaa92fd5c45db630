"""Elementwise formulas in Python's own notation: `x * (x > 0).choose(1, slope)` in place of nested `g.op` calls."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from trueup_onnx.translate import opsets
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import compute_type, float_type, promote
from trueup_onnx.translate.values import Operand, Value

Like: TypeAlias = "Term | Operand"


class Term:
    """A value whose operators add ONNX nodes, at any opset. The other operand is converted to this one's type."""

    __slots__ = ("g", "value")

    def __init__(self, g: Builder, value: Operand, dtype: torch.dtype | None = None) -> None:
        self.g = g
        self.value = g.cast(value, dtype) if dtype else value if isinstance(value, Value) else g.number(value)

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth value; combine conditions with & and |")

    @property
    def dtype(self) -> torch.dtype:
        return self.value.dtype

    @property
    def may_be_nan(self) -> bool:
        """Whether a formula needs its guards for NaN and the infinities, which `assume_finite` leaves out."""
        return self.dtype.is_floating_point and not self.g.assume_finite

    def like(self, other: Like) -> Term:
        """`other` in this term's type."""
        return Term(self.g, _plain(other), self.dtype)

    def to(self, dtype: torch.dtype) -> Term:
        return Term(self.g, self.value, dtype)

    def op(self, op_type: str, *others: Like, **named: Any) -> Term:
        """An ONNX operator whose inputs all have this type."""
        return Term(self.g, self.g.op(op_type, self.value, *(self.like(x).value for x in others), **named))

    def call(self, operator: str, *args: Any, **kwargs: Any) -> Term:
        """A PyTorch operator, with this as its first argument."""
        return Term(self.g, self.g.call(operator, self.value, *map(_plain, args), **kwargs))

    def runs(self, op_type: str) -> bool:
        """Whether the opset has the operator for this type, and ONNX Runtime a kernel."""
        return opsets.has_kernel(op_type, self.g.opset, self.dtype)

    def __add__(self, other: Like) -> Term:
        return self if _is(other, 0) else self.op("Add", other)

    def __radd__(self, other: Like) -> Term:
        return self + other

    def __sub__(self, other: Like) -> Term:
        return self if _is(other, 0) else self.op("Sub", other)

    def __rsub__(self, other: Like) -> Term:
        return self.like(other) - self

    def __mul__(self, other: Like) -> Term:
        return self if _is(other, 1) else self.op("Mul", other)

    def __rmul__(self, other: Like) -> Term:
        return self * other

    def __truediv__(self, other: Like) -> Term:
        """The quotient, which for integers is rounded towards zero."""
        return self if _is(other, 1) else self.op("Div", other)

    def __rtruediv__(self, other: Like) -> Term:
        return self.like(other) / self

    def __neg__(self) -> Term:
        return self.op("Neg")

    def __abs__(self) -> Term:
        return self.op("Abs")

    def __and__(self, other: Like) -> Term:
        return self.op("And", other)

    def __or__(self, other: Like) -> Term:
        return self.op("Or", other)

    def __xor__(self, other: Like) -> Term:
        return self.op("Xor", other)

    def __invert__(self) -> Term:
        return self.op("Not")

    def __lt__(self, other: Like) -> Term:
        return self.op("Less", other)

    def __gt__(self, other: Like) -> Term:
        return self.op("Greater", other)

    def __le__(self, other: Like) -> Term:
        return self.op("LessOrEqual", other) if self.g.opset >= 12 else self._ordered_and_not(self > other, other)

    def __ge__(self, other: Like) -> Term:
        return self.op("GreaterOrEqual", other) if self.g.opset >= 12 else self._ordered_and_not(self < other, other)

    def equals(self, other: Like) -> Term:
        if self.g.opset >= 11 or not self.dtype.is_floating_point:
            return self.op("Equal", other)
        return self._ordered_and_not((self < other) | (self > other), other)

    def _ordered_and_not(self, condition: Term, other: Like) -> Term:
        return ~(condition | self.isnan() | self.like(other).isnan() if self.may_be_nan else condition)

    def isnan(self) -> Term:
        return self.op("IsNaN") if self.dtype.is_floating_point else self < self

    def isinf(self) -> Term:
        if not self.dtype.is_floating_point:
            return self < self
        return self.op("IsInf") if self.runs("IsInf") else abs(self) > torch.finfo(self.dtype).max

    def isfinite(self) -> Term:
        return abs(self) < math.inf if self.dtype.is_floating_point else self.equals(self)

    def choose(self, then: Like, otherwise: Like) -> Term:
        """`then` where this condition holds. At least one of the two must be a term, which gives the type."""
        typed = then if isinstance(then, Term) else otherwise
        assert isinstance(typed, Term)
        return Term(self.g, self.g.op("Where", self.value, typed.like(then).value, typed.like(otherwise).value))

    def maximum(self, other: Like) -> Term:
        if self.dtype.is_floating_point or self.runs("Max"):
            return self.op("Max", other)
        return (self < other).choose(other, self)

    def minimum(self, other: Like) -> Term:
        if self.dtype.is_floating_point or self.runs("Min"):
            return self.op("Min", other)
        return (self > other).choose(other, self)

    def exp(self) -> Term:
        return self.op("Exp")

    def log(self) -> Term:
        return self.op("Log")

    def sqrt(self) -> Term:
        return self.op("Sqrt")

    def floor(self) -> Term:
        return self.op("Floor")

    def log1p(self) -> Term:
        """The factor undoes the rounding of `1 + x`, so that small arguments keep their precision."""
        rounded = self + 1
        logarithm = rounded.log()
        corrected = logarithm * (self / (rounded - 1))
        return rounded.equals(1).choose(self, (self > 1).choose(logarithm, corrected))

    def expm1(self) -> Term:
        """Near zero by the identity exp(x) - 1 = 2t / (1 - t) with t = tanh(x / 2), which cancels nothing."""
        half = (self * 0.5).op("Tanh")
        return (abs(self) < 0.5).choose(2 * half / (1 - half), self.exp() - 1)


def _plain(x: Any) -> Any:
    return x.value if isinstance(x, Term) else x


def _is(x: Like, number: int) -> bool:
    return isinstance(x, int | float) and x == number


def promoted(g: Builder, *operands: Operand) -> list[Term]:
    """The operands as terms of their common type."""
    return [Term(g, x) for x in promote(g, *operands)]


def widened(g: Builder, x: Value) -> Term:
    """A tensor in the type that PyTorch calculates in."""
    return Term(g, x, compute_type(x.dtype))


def formula(operands: int = 1) -> Callable[[Callable[..., Term]], Callable[..., Value]]:
    """Make a symbolic function of a formula over real numbers.

    Integers become floats, and 16-bit floats are calculated in float32 and rounded once, as PyTorch does both.

    Args:
        operands: How many leading arguments are promoted together and passed as terms. The rest pass unchanged.
    """

    def decorate(function: Callable[..., Term]) -> Callable[..., Value]:
        @functools.wraps(function)
        def translate(g: Builder, *args: Any, **kwargs: Any) -> Value:
            dtype = float_type(*args[:operands])
            terms = [Term(g, x, compute_type(dtype)) for x in args[:operands]]
            return function(*terms, *args[operands:], **kwargs).to(dtype).value

        return translate

    return decorate
