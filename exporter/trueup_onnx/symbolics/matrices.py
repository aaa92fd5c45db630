"""Determinants, inverses, linear systems and the LU and Cholesky factors, by elimination in a float64 `Loop`.

Where PyTorch raises an error for a singular or indefinite matrix, the results hold infinities or NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Value

_NO_STATUS = "ONNX has no counterpart of LAPACK's status code"


def _exact(g: Builder, x: Value) -> Term:
    return Term(g, x, torch.float64)


def _transposed(x: Term) -> Term:
    return Term(x.g, portable.transpose(x.g, x.value, -1, -2))


def _line(x: Term, dim: int, index: Term) -> Term:
    """One row (-2) or column (-1) of each matrix, still as a matrix."""
    g = x.g
    return Term(g, g.op("Gather", x.value, g.ints([index.value]), axis=portable.axis(x.value, dim)))


def _places(x: Term, dim: int) -> Term:
    return axes.positions(x.g, x.value, dim)


def _repeat(count: Int, state: Sequence[Term], step: Callable[..., Sequence[Term]]) -> list[Term]:
    """Call `step` with the number of the iteration and the state, which keeps its shapes."""
    g = state[0].g
    if count == 0:
        return list(state)

    def body(inner: Builder, index: Value, current: list[Value]) -> tuple[bool, list[Value]]:
        return True, [x.value for x in step(Term(inner, index), *(Term(inner, x) for x in current))]

    return [Term(g, x) for x in portable.loop(g, count, True, [x.value for x in state], body)]


def _rows_in_order(x: Term, order: Term) -> Term:
    return x.call("aten::take_along_dim", order, -2)


class _Factors(NamedTuple):
    """Gaussian elimination with row exchanges. `order` and `pivots` are columns."""

    packed: Term
    """U, with L below the diagonal."""
    order: Term
    """The original row in each place."""
    pivots: Term
    """The row that each step exchanged with its own."""

    @classmethod
    def of(cls, matrix: Term) -> _Factors:
        def eliminate(k: Term, a: Term, order: Term, pivots: Term) -> list[Term]:
            rows, columns = _places(a, -2), _places(a, -1)
            best = (rows < k).choose(-1, abs(_line(a, -1, k))).op("ArgMax", axis=a.value.rank - 2, keepdims=True)
            exchange = rows.equals(k).choose(best, rows.equals(best).choose(k, rows))
            a = _rows_in_order(a, exchange)
            row = _line(a, -2, k)
            pivot = _line(row, -1, k)
            multipliers = _line(a, -1, k) / pivot.equals(0).choose(1, pivot)
            below = (columns > k).choose(a - multipliers * row, columns.equals(k).choose(multipliers, a))
            return [(rows > k).choose(below, a), _rows_in_order(order, exchange), rows.equals(k).choose(best, pivots)]

        g = matrix.g
        start = Term(g, axes.broadcast(g, _places(matrix, -2).value, [*g.shape(matrix.value)[:-1], 1]))
        return cls(*_repeat(_shorter_side(g, matrix.value), [matrix, start, start], eliminate))

    def signed_diagonal(self) -> Term:
        """Its product is the determinant."""
        diagonal = self.packed.call("aten::diagonal", 0, -2, -1)
        stayed = self.pivots.equals(_places(self.packed, -2))
        return Term(diagonal.g, portable.squeeze(diagonal.g, stayed.value, -1)).choose(diagonal, -diagonal)

    def solve(self, b: Term) -> Term:
        if self.packed.value.shape[-1] == 0:
            return _batched_like(b, self.packed)
        b = _rows_in_order(_batched_like(b, self.packed), _batched_like(self.order, b))
        return _substitute(self.packed, _substitute(self.packed, b, upper=False, unit=True), upper=True)


def _shorter_side(g: Builder, x: Value) -> Int:
    rows, columns = g.size(x, -2), g.size(x, -1)
    return (
        min(rows, columns)
        if isinstance(rows, int) and isinstance(columns, int)
        else Term(g, rows).minimum(columns).value
    )


def _batched_like(x: Term, other: Term) -> Term:
    g = x.g
    corner = portable.full(g, [*g.shape(other.value)[:-2], 1, 1], 0, x.dtype)
    return Term(g, g.call("aten::broadcast_tensors", [x.value, corner])[0])


def _substitute(triangle: Term, b: Term, *, upper: bool, unit: bool = False) -> Term:
    """Solve a triangular system. The other triangle is not read."""
    size = triangle.g.size(triangle.value, -1)

    def settle(index: Term, x: Term) -> list[Term]:
        k = index.like(size) - 1 - index if upper else index
        column, rows = _line(Term(x.g, triangle.value), -1, k), _places(x, -2)
        known = _line(x, -2, k) if unit else _line(x, -2, k) / _line(column, -2, k)
        return [(rows < k if upper else rows > k).choose(x - column * known, rows.equals(k).choose(known, x))]

    return _repeat(size, [_batched_like(b, triangle)], settle)[0]


def _identity(x: Term) -> Term:
    return Term(x.g, x.g.call("aten::eye", x.g.size(x.value, -2), dtype=x.dtype))


@symbolic("aten::linalg_det", "aten::det")
def det(g: Builder, x: Value) -> Value:
    return axes.reduced(_Factors.of(_exact(g, x)).signed_diagonal(), "ReduceProd", [-1]).to(x.dtype).value


@symbolic("aten::linalg_slogdet", "aten::slogdet")
def slogdet(g: Builder, x: Value) -> tuple[Value, Value]:
    diagonal = _Factors.of(_exact(g, x)).signed_diagonal()
    sign = axes.reduced(diagonal.op("Sign"), "ReduceProd", [-1]).call("aten::sign")
    return sign.to(x.dtype).value, axes.total(abs(diagonal).log(), [-1]).to(x.dtype).value


@symbolic("aten::logdet")
def logdet(g: Builder, x: Value) -> Value:
    sign, magnitude = slogdet(g, x)
    return (Term(g, sign) < 0).choose(math.nan, Term(g, magnitude)).value


@symbolic("aten::linalg_inv", "aten::inverse")
def inverse(g: Builder, x: Value) -> Value:
    matrix = _exact(g, x)
    return _Factors.of(matrix).solve(_identity(matrix)).to(x.dtype).value


@symbolic("aten::linalg_inv_ex")
def inverse_with_status(g: Builder, x: Value, *, check_errors: bool = False) -> tuple[Value, Unsupported]:
    return inverse(g, x), Unsupported(_NO_STATUS)


def _holds_vectors(a: Value, b: Value) -> bool:
    """PyTorch decides this by comparing sizes."""
    if b.rank == 1 or b.rank != a.rank - 1:
        return b.rank == 1
    pairs = list(zip(b.shape, a.shape, strict=False))
    if any(isinstance(m, int) and isinstance(n, int) and m != n for m, n in pairs):
        return False
    if all(m is not None and m == n for m, n in pairs):
        return True
    raise Unsupported("whether the right-hand side holds vectors or matrices depends on dynamic sizes")


@symbolic("aten::linalg_solve")
def solve(g: Builder, a: Value, b: Value, *, left: bool = True) -> Value:
    matrix, known = _exact(g, a), _exact(g, b)
    if not left:
        return _transposed(_Factors.of(_transposed(matrix)).solve(_transposed(known))).to(a.dtype).value
    if not _holds_vectors(a, b):
        return _Factors.of(matrix).solve(known).to(a.dtype).value
    columns = _Factors.of(matrix).solve(Term(g, portable.unsqueeze(g, known.value, -1)))
    return portable.squeeze(g, columns.to(a.dtype).value, -1)


@symbolic("aten::_linalg_solve_ex")
def solve_with_factors(
    g: Builder, a: Value, b: Value, *, left: bool = True, check_errors: bool = False
) -> tuple[Value | Unsupported, ...]:
    internal = Unsupported("its factors serve only the backward pass")
    return solve(g, a, b, left=left), internal, internal, Unsupported(_NO_STATUS)


@symbolic("aten::linalg_solve_triangular")
def solve_triangular(
    g: Builder, a: Value, b: Value, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Value:
    matrix, known = _exact(g, a), _exact(g, b)
    if left:
        return _substitute(matrix, known, upper=upper, unit=unitriangular).to(a.dtype).value
    result = _substitute(_transposed(matrix), _transposed(known), upper=not upper, unit=unitriangular)
    return _transposed(result).to(a.dtype).value


@symbolic("aten::linalg_lu_factor")
def lu_factor(g: Builder, x: Value, *, pivot: bool = True) -> tuple[Value, Value]:
    if not pivot:
        raise Unsupported("PyTorch has no CPU kernel for elimination without row exchanges")
    factors = _Factors.of(_exact(g, x))
    pivots = portable.slice_axis(g, portable.squeeze(g, (factors.pivots + 1).value, -1), -1, 0, _shorter_side(g, x))
    return factors.packed.to(x.dtype).value, g.cast(pivots, torch.int32)


@symbolic("aten::linalg_lu")
def lu(g: Builder, x: Value, *, pivot: bool = True) -> tuple[Value, Value, Value]:
    if not pivot:
        raise Unsupported("PyTorch has no CPU kernel for elimination without row exchanges")
    factors, side = _Factors.of(_exact(g, x)), _shorter_side(g, x)
    packed = factors.packed.to(x.dtype)
    lower = _places(packed, -2).equals(_places(packed, -1)).choose(1, packed.call("aten::tril"))
    return (
        _transposed(factors.order).equals(_places(packed, -2)).to(x.dtype).value,
        portable.slice_axis(g, lower.value, -1, 0, side),
        portable.slice_axis(g, packed.call("aten::triu").value, -2, 0, side),
    )


@symbolic("aten::linalg_cholesky")
def cholesky(g: Builder, x: Value, *, upper: bool = False) -> Value:
    def eliminate(k: Term, a: Term) -> list[Term]:
        column, columns = _line(a, -1, k), _places(a, -1)
        column = column / _line(column, -2, k).sqrt()
        return [(columns > k).choose(a - column * _transposed(column), columns.equals(k).choose(column, a))]

    matrix = _exact(g, x)
    (packed,) = _repeat(g.size(x, -1), [_transposed(matrix) if upper else matrix], eliminate)
    lower = packed.call("aten::tril").to(x.dtype)
    return (_transposed(lower) if upper else lower).value


@symbolic("aten::cholesky")
def cholesky_by_position(g: Builder, x: Value, upper: bool = False) -> Value:
    return cholesky(g, x, upper=upper)


@symbolic("aten::linalg_cholesky_ex")
def cholesky_with_status(
    g: Builder, x: Value, *, upper: bool = False, check_errors: bool = False
) -> tuple[Value, Unsupported]:
    return cholesky(g, x, upper=upper), Unsupported(_NO_STATUS)


@symbolic("aten::cholesky_solve")
def cholesky_solve(g: Builder, b: Value, factor: Value, upper: bool = False) -> Value:
    lower = _transposed(_exact(g, factor)) if upper else _exact(g, factor)
    halfway = _substitute(lower, _exact(g, b), upper=False)
    return _substitute(_transposed(lower), halfway, upper=True).to(factor.dtype).value


@symbolic("aten::cholesky_inverse")
def cholesky_inverse(g: Builder, factor: Value, upper: bool = False) -> Value:
    return cholesky_solve(g, _identity(Term(g, factor)).value, factor, upper)
