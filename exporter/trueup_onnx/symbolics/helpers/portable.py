"""Building blocks for symbolic functions that behave as PyTorch does and work at every opset."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import torch

from trueup_onnx.aten.graph import Shape, Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.translate.builder import Builder, as_constant
from trueup_onnx.translate.dtypes import scalar_type
from trueup_onnx.translate.values import Int, Ints, Operand, Value

END = 2**63 - 1
"""The end of a slice that runs to the end of its dimension."""


def axis(x: Value, dim: Int, extra: int = 0) -> int:
    """A dimension counted from the front, as older opsets need it. `extra` counts dimensions about to be added."""
    known = as_constant(dim)
    if known is None:
        raise Unsupported("a dimension is chosen at run time")
    return int(known) if known >= 0 else int(known) + max(x.rank + extra, 1)


def static_size(x: Value, dim: int) -> int:
    size = x.shape[dim]
    if not isinstance(size, int):
        raise Unsupported(f"dimension {dim} of an operand must have a static size")
    return size


def add(g: Builder, a: Int, b: Int) -> Int:
    """The sum of two sizes, worked out now if both are static."""
    if isinstance(a, Value) or isinstance(b, Value):
        return b if a == 0 else a if b == 0 else g.op("Add", a, b)
    return a + b


def subtract(g: Builder, a: Int, b: Int) -> Int:
    return g.op("Sub", a, b) if isinstance(b, Value) else add(g, a, -b)


def product(g: Builder, sizes: Sequence[Int]) -> Int:
    result: Int = math.prod(size for size in sizes if isinstance(size, int))
    for size in sizes:
        if isinstance(size, Value):
            result = size if result == 1 else g.op("Mul", size, result)
    return result


def divide(g: Builder, a: Int, b: Int) -> Int:
    """The quotient of two sizes that are not negative, rounded down."""
    if isinstance(a, Value) or isinstance(b, Value):
        return a if b == 1 else g.op("Div", a, b)
    return a // b


def reshape(g: Builder, x: Value, shape: Ints) -> Value:
    """Reshape as PyTorch does, where a 0 is a size and not "copy this dimension"."""
    known = as_constant(shape)
    if known is not None and tuple(known) == x.type.shape:
        return x
    if known is not None and 0 in known and g.opset < 14:
        return full(g, known, 0, x.dtype)
    result = g.op("Reshape", x, g.ints(shape), allowzero=1 if g.opset >= 14 and (known is None or 0 in known) else None)
    return _with_shape(g, result, shape)


def _with_shape(g: Builder, x: Value, sizes: Ints) -> Value:
    """ONNX's inference loses even the rank when a shape is put together at run time."""
    if isinstance(sizes, Value) or as_constant(sizes) is not None:
        return x
    names = {value.ir: name for name, value in g.sizes.items()}
    shape = tuple(names.get(size.ir) if isinstance(size, Value) else size if size >= 0 else None for size in sizes)
    return Value(x.ir, Type(x.known_dtype, shape), const=x.const)


def unsqueeze(g: Builder, x: Value, *dims: int) -> Value:
    """Insert dimensions of size 1 at these positions of the result."""
    return g.op("Unsqueeze", x, axes=sorted(axis(x, dim, len(dims)) for dim in dims)) if dims else x


def squeeze(g: Builder, x: Value, *dims: int) -> Value:
    """Remove dimensions that are known to have size 1."""
    return g.op("Squeeze", x, axes=sorted(axis(x, dim) for dim in dims)) if dims else x


def squeeze_at_run_time(g: Builder, x: Value, dims: Sequence[int] | None) -> Value:
    """Remove those of the dimensions, or of all, that turn out to have size 1. The result's rank is unknown."""
    if dims is None:
        return g.op("Squeeze", x)
    sizes = g.op("Shape", x)
    chosen = g.const([each in dims or each - x.rank in dims for each in range(x.rank)])
    removed = g.op("And", chosen, g.op("Equal", sizes, 1))
    return reshape(g, x, g.op("Compress", sizes, g.op("Not", removed), axis=0).typed(Type(torch.int64, (None,))))


def permute(g: Builder, x: Value, dims: Sequence[int]) -> Value:
    order = [dim % len(dims) for dim in dims]
    return x if order == sorted(order) else g.op("Transpose", x, perm=order)


def transpose(g: Builder, x: Value, first: int, second: int) -> Value:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return permute(g, x, order)


def concat(g: Builder, parts: Sequence[Value], dim: int) -> Value:
    return parts[0] if len(parts) == 1 else g.op("Concat", *parts, axis=axis(parts[0], dim))


def slice_axis(g: Builder, x: Value, dim: int, start: Int = 0, end: Int = END, step: Int = 1) -> Value:
    """`x[start:end:step]` along one dimension."""
    dim = axis(x, dim)
    first, last, stride = as_constant(start), as_constant(end), as_constant(step)
    size = None if x.type.shape is None else x.shape[dim]
    if first == 0 and stride == 1 and isinstance(last, int) and last >= (size if isinstance(size, int) else END):
        return x
    if g.opset < 10 and stride != 1 and isinstance(size, int) and None not in (first, last, stride):
        return g.op("Gather", x, g.ints(range(size)[first:last:stride]), axis=dim)
    result = g.op("Slice", x, starts=[start], ends=[end], axes=[dim], steps=None if stride == 1 else [step])
    if x.type.shape is None or None not in (first, last, stride):
        return result
    return Value(result.ir, Type(x.known_dtype, (*x.shape[:dim], None, *x.shape[dim + 1 :])), const=result.const)


def expand(g: Builder, x: Value, shape: Ints) -> Value:
    """Broadcast against a shape, in both directions."""
    return g.op("Expand", x, g.ints(shape))


def full(g: Builder, shape: Ints, fill: Operand, dtype: torch.dtype) -> Value:
    value = g.cast(fill, dtype)
    if not isinstance(shape, Value) and not shape:
        return reshape(g, value, [])
    if value.const is None or dtype == torch.bfloat16:
        return _with_shape(g, expand(g, value, shape), shape)
    result = g.op("ConstantOfShape", g.ints(shape), value=value.const.reshape(1))
    return _with_shape(g, result, shape)


def full_like(g: Builder, x: Value, fill: Operand, dtype: torch.dtype | None = None) -> Value:
    shape = x.type.shape
    sizes = g.shape(x) if shape is not None and all(isinstance(size, int) for size in shape) else g.op("Shape", x)
    return full(g, sizes, fill, dtype or x.dtype).typed(Type(dtype or x.dtype, shape))


def indices(g: Builder, count: Int) -> Value:
    """0, 1, ... up to but not including `count`, as int64."""
    if isinstance(count, int) and (count <= 1024 or g.opset < 11):
        return g.ints(range(count))
    if g.opset >= 11:
        return g.op("Range", 0, g.cast(count, torch.int64), 1)
    return reshape(g, g.op("NonZero", full(g, [count], 1, torch.float32)), [-1])


def reduce(g: Builder, op_type: str, x: Value, dims: Sequence[int] | None, keepdim: bool = False) -> Value:
    """One of ONNX's `Reduce...` operators, over all dimensions if `dims` is `None` or empty."""
    axes = [axis(x, dim) for dim in dims] if dims and x.rank else None
    return g.op(op_type, x, axes=axes, keepdims=keepdim)


def pad(g: Builder, x: Value, before: Sequence[Int], after: Sequence[Int], fill: Operand = 0) -> Value:
    """Pad with a constant. `before` and `after` give the amounts for the last dimensions, in their order."""
    untouched = [0] * (x.rank - len(before))
    pads = [*untouched, *before, *untouched, *after]
    if all(amount == 0 for amount in pads):
        return x
    if g.opset < 11:
        return g.op("Pad", x, pads=pads, value=fill)
    return g.op("Pad", x, pads=pads, constant_value=g.cast(fill, x.dtype))


def common_type(first: Type, second: Type) -> Type:
    """What holds for a value that is one of two."""
    if first.dtype and second.dtype and first.dtype != second.dtype:
        raise Unsupported(f"a value is {first.dtype} on one path and {second.dtype} on another")
    shape: Shape | None = None
    if first.shape is not None and second.shape is not None and len(first.shape) == len(second.shape):
        shape = tuple(a if a == b else None for a, b in zip(first.shape, second.shape, strict=True))
    return Type(first.dtype or second.dtype, shape, first.kind if first.kind != "scalar" else second.kind)


Branch = Callable[[Builder], Sequence[Operand]]


def if_else(g: Builder, condition: Operand, then: Branch, otherwise: Branch) -> list[Value]:
    """An `If` whose branches each return a flat list."""
    (first, these), (second, those) = g.subgraph(then), g.subgraph(otherwise)
    outputs = g.multi("If", len(these), g.cast(condition, torch.bool), then_branch=first, else_branch=second)
    return [x.typed(common_type(a.type, b.type)) for x, a, b in zip(outputs, these, those, strict=True)]


def either_form(
    g: Builder, condition: Operand, then: Callable[[Builder], Value], otherwise: Callable[[Builder], Value], type: Type
) -> Value:
    """An `If` between two ways to compute one operator. It is none of the model's decisions."""
    (result,) = if_else(
        g, condition, lambda inner: [then(inner).typed(type)], lambda inner: [otherwise(inner).typed(type)]
    )
    node = result.ir.producer()
    assert node is not None
    node.meta["same_on_both_sides"] = True
    return result


def loop(
    g: Builder,
    trips: Int | None,
    condition: Operand,
    state: Sequence[Operand],
    body: Callable[[Builder, Value, list[Value]], tuple[Operand, Sequence[Operand]]],
    types: Sequence[Type] | None = None,
) -> list[Value]:
    """A `Loop` over a flat state.

    Args:
        g: The builder.
        trips: The largest number of iterations, if there is one.
        condition: Whether to run the first iteration.
        state: The values before it.
        body: Takes a builder, the iteration's number and the state. Returns whether to go on, and the new state.
        types: What holds for the state in every iteration. By default that is all that holds at the start.
    """
    start = [x if isinstance(x, Value) else g.number(x) for x in state]
    carried = [x.type._replace(example=None) for x in start] if types is None else list(types)

    def iteration(inner: Builder, index: Value, _: Value, *current: Value) -> list[Operand]:
        again, following = body(inner, index, list(current))
        for before, after in zip(carried, following, strict=True):
            common_type(before, Type(scalar_type(after, before.dtype)))
        return [reshape(inner, inner.cast(again, torch.bool), []), *following]

    graph, _ = g.subgraph(iteration, [Type(torch.int64, (), "scalar"), Type(torch.bool, (), "scalar"), *carried])
    limit = None if trips is None else g.cast(trips, torch.int64)
    outputs = g.multi("Loop", len(start), limit, reshape(g, g.cast(condition, torch.bool), []), *start, body=graph)
    return [x.typed(type) for x, type in zip(outputs, carried, strict=True)]
