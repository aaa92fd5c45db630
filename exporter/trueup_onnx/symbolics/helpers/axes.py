"""Building blocks that work along dimensions: totals, positions, and repetition over a size that may be dynamic."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch

from trueup_onnx.aten.graph import Type, static_sizes
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.values import Int, Ints, Value

Dims = Value | Sequence[Value | int] | int | None


def chosen(x: Value, dims: Dims) -> list[int]:
    """The dimensions that a reduction names, sorted and counted from the front. None named means all."""
    known = constant(dims, "the dimensions")
    if known is None or known == [] or x.rank == 0:
        return list(range(x.rank))
    return sorted(portable.axis(x, dim) for dim in (known if isinstance(known, list) else [known]))


def count(g: Builder, x: Value, dims: Sequence[int]) -> Int:
    """How many elements each result of a reduction stands for."""
    return portable.product(g, [g.size(x, dim) for dim in dims])


def reduced(x: Term, op_type: str, dims: Sequence[int], keepdim: bool = False) -> Term:
    """One of ONNX's `Reduce...` operators over exactly these dimensions, which may be none."""
    return Term(x.g, portable.reduce(x.g, op_type, x.value, dims, keepdim)) if dims else x


def total(x: Term, dims: Sequence[int], keepdim: bool = False) -> Term:
    return reduced(x, "ReduceSum", dims, keepdim)


def average(x: Term, dims: Sequence[int], keepdim: bool = False) -> Term:
    if all(isinstance(size := x.value.shape[dim], int) and size for dim in dims):
        return reduced(x, "ReduceMean", dims, keepdim)
    return total(x, dims, keepdim) / count(x.g, x.value, dims)  # of nothing, ReduceMean gives 0 and PyTorch NaN


def anywhere(condition: Term, dims: Sequence[int], keepdim: bool = False) -> Term:
    return total(condition.to(torch.float32), dims, keepdim) > 0


def at_least_1d(g: Builder, x: Value) -> Value:
    return x if x.rank else portable.unsqueeze(g, x, 0)


def flat(g: Builder, x: Value) -> Value:
    if x.rank == 1:
        return x
    static = all(isinstance(size, int) for size in x.shape)
    return portable.reshape(g, x, [portable.product(g, g.shape(x)) if static else -1])


def shaped_like(g: Builder, x: Value, other: Value) -> Value:
    return portable.reshape(g, x, g.shape(other)).typed(Type(x.dtype, other.shape))


def broadcast(g: Builder, x: Value, shape: Ints) -> Value:
    """Expand to a shape that is the result's, and so keep the rank, which ONNX's inference may lose."""
    if isinstance(shape, Value):
        return portable.expand(g, x, shape)
    known = static_sizes(shape)
    if known == x.type.shape and None not in known:
        return x
    return portable.expand(g, x, shape).typed(Type(x.dtype, known))


def moved(g: Builder, x: Value, source: int, destination: int) -> Value:
    order = list(range(x.rank))
    order.insert(destination % x.rank, order.pop(source))
    return portable.permute(g, x, order)


def along(g: Builder, vector: Value, dim: int, rank: int) -> Value:
    """A 1-D tensor laid along one dimension, so that it broadcasts against a tensor of this rank."""
    return portable.unsqueeze(g, vector, *range(1, rank - dim % rank))


def counting(g: Builder, size: Int) -> Term:
    """0, 1, ... up to but not including `size`."""
    return Term(g, portable.indices(g, size).typed(Type(torch.int64, static_sizes([size]))))


def positions(g: Builder, x: Value, dim: int) -> Term:
    """Each element's index in one dimension, ready to broadcast against `x`."""
    return Term(g, along(g, counting(g, g.size(x, dim)).value, dim, x.rank))


def from_front(g: Builder, index: Int, size: Int) -> Term:
    """Indices with the negative ones counted from the end."""
    term = Term(g, index, torch.int64)
    if term.value.const is not None and (term.value.const >= 0).all():
        return term
    return (term < 0).choose(term + size, term)


def doubling(
    g: Builder, limit: Int, state: Sequence[Value], body: Callable[[Builder, Term, list[Value]], Sequence[Value]]
) -> list[Value]:
    """Update a state for each step of 1, 2, 4 ... below a limit: unrolled if that is static, or else in a `Loop`.

    Args:
        g: The builder.
        limit: The bound on the step.
        state: Values that keep their types and shapes throughout.
        body: Takes a builder, the step and the state, and returns the new state.
    """
    types = [x.type._replace(example=None) for x in state]

    def advance(inner: Builder, step: Term, current: Sequence[Value]) -> list[Value]:
        return [x.typed(type) for x, type in zip(body(inner, step, list(current)), types, strict=True)]

    if isinstance(limit, int):
        for power in range(max(limit - 1, 0).bit_length()):
            state = advance(g, Term(g, 2**power), state)
        return list(state)

    def iteration(inner: Builder, _: Value, current: list[Value]) -> tuple[Value, list[Value]]:
        step = Term(inner, current[0])
        return (step * 2 < limit).value, [(step * 2).value, *advance(inner, step, current[1:])]

    return portable.loop(g, None, (Term(g, limit) > 1).value, [1, *state], iteration)[1:]


def scan(
    g: Builder, state: Sequence[Value], dim: int, combine: Callable[[list[Term], list[Term]], Sequence[Term]]
) -> list[Value]:
    """The running results of an associative operation, in a number of passes that is the logarithm of the size.

    Args:
        g: The builder.
        state: Tensors of one shape.
        dim: The dimension to run along.
        combine: Takes the results for an earlier and a later stretch, and returns those for both together.
    """
    size, rank = g.size(state[0], dim), state[0].rank
    here = counting(g, size).value

    def merge(inner: Builder, step: Term, current: list[Value]) -> list[Value]:
        source = Term(inner, here) - step
        earlier = [Term(inner, inner.op("Gather", x, source.maximum(0).value, axis=dim)) for x in current]
        later = [Term(inner, x) for x in current]
        finished = Term(inner, along(inner, (source < 0).value, dim, rank))
        return [finished.choose(old, new).value for old, new in zip(later, combine(earlier, later), strict=True)]

    return doubling(g, size, state, merge)
