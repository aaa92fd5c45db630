"""Operators that give the same elements another shape."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from trueup_onnx.aten.graph import Dim, Shape, Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.torch_internals.shapes import statically_known_true
from trueup_onnx.torch_internals.tensors import FakeTensor
from trueup_onnx.translate.builder import Builder, as_constant, constant
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Ints, Value


@symbolic("aten::view.default", "aten::view_copy.default", "aten::reshape", "aten::_unsafe_view")
def reshape(g: Builder, x: Value, shape: Ints) -> Value:
    inferred = not isinstance(shape, Value) and any(size == -1 for size in shape)
    quick = _constant_reshape(g, x, g.expected_shape, inferred)
    return portable.reshape(g, x, shape) if quick is None else quick


@symbolic("aten::_reshape_alias")
def reshape_alias(g: Builder, x: Value, shape: Ints, strides: Ints) -> Value:
    return reshape(g, x, shape)


def _constant_reshape(g: Builder, x: Value, target: Shape | None, may_infer: bool = False) -> Value | None:
    """Reshape with no shape arithmetic where ONNX's 0 ("as in the input") and -1 ("the rest") can say it all."""
    source = x.type.shape
    if target is None or source is None or 0 in target:
        return None
    if target == source and None not in target:
        return x
    sizes = [size if isinstance(size, int) else -1 for size in target]
    if sizes.count(-1) > 1:
        copied = [size is not None and source[dim : dim + 1] == (size,) for dim, size in enumerate(target)]
        sizes = [0 if size == -1 and copy else size for size, copy in zip(sizes, copied, strict=True)]
        if sizes.count(-1) > may_infer:  # next to a dimension that may be empty, -1 is ambiguous
            return None
    return g.op("Reshape", x, g.ints(sizes))


@symbolic("aten::view.dtype", "aten::view_copy.dtype")
def view_dtype(g: Builder, x: Value, dtype: torch.dtype) -> Value:
    if dtype == x.dtype:
        return x
    if dtype.itemsize != x.dtype.itemsize:
        raise Unsupported("the bits of a tensor are read as a type of another width")
    if dtype.is_floating_point or x.dtype.is_floating_point or dtype == torch.bool:
        return g.op("BitCast", x, to=dtype)
    return g.cast(x, dtype)


@symbolic("aten::view_as", "aten::reshape_as")
def reshape_as(g: Builder, x: Value, other: Value) -> Value:
    return reshape(g, x, g.op("Shape", other) if other.type.shape is None else g.shape(other))


@symbolic("aten::flatten.using_ints")
def flatten(g: Builder, x: Value, start: int = 0, end: int = -1) -> Value:
    if (start, end) == (0, -1):
        return portable.reshape(g, x, [-1])
    start, end = portable.axis(x, start), portable.axis(x, end)
    if start == end and x.rank:
        return x
    merged = x.shape[start : end + 1]
    static = [size for size in merged if isinstance(size, int)]
    size: Dim = math.prod(static) if len(static) == len(merged) else None
    quick = _constant_reshape(g, x, (*x.shape[:start], size, *x.shape[end + 1 :]))
    if quick is not None:
        return quick
    sizes = g.shape(x)
    return portable.reshape(g, x, [*sizes[:start], portable.product(g, sizes[start : end + 1]), *sizes[end + 1 :]])


@symbolic("aten::unflatten.int")
def unflatten(g: Builder, x: Value, dim: int, sizes: Sequence[Int]) -> Value:
    dim, shape = portable.axis(x, dim), g.shape(x)
    given = portable.product(g, [size for size in sizes if size != -1])
    parts = [portable.divide(g, shape[dim], given) if size == -1 else size for size in sizes]
    return reshape(g, x, [*shape[:dim], *parts, *shape[dim + 1 :]])


@symbolic("aten::permute", "aten::permute_copy")
def permute(g: Builder, x: Value, dims: Ints) -> Value:
    return portable.permute(g, x, constant(dims, "the order of dimensions"))


@symbolic("aten::transpose.int", "aten::transpose_copy.int", "aten::swapaxes", "aten::swapdims")
def transpose(g: Builder, x: Value, first: Int, second: Int) -> Value:
    return portable.transpose(g, x, portable.axis(x, first), portable.axis(x, second))


@symbolic("aten::t", "aten::t_copy", "aten::numpy_T")
def reverse_dimensions(g: Builder, x: Value) -> Value:
    return portable.permute(g, x, range(x.rank)[::-1])


@symbolic("aten::mT")
def matrix_transpose(g: Builder, x: Value) -> Value:
    return portable.transpose(g, x, -1, -2)


@symbolic("aten::unsqueeze", "aten::unsqueeze_copy")
def unsqueeze(g: Builder, x: Value, dim: Int) -> Value:
    return portable.unsqueeze(g, x, constant(dim, "the dimension"))


@symbolic("aten::squeeze.default", "aten::squeeze.dim", "aten::squeeze.dims", "aten::squeeze_copy")
def squeeze(g: Builder, x: Value, dim: Ints | int | None = None) -> Value:
    expected = g.expected_shape
    if dim is None and x.type.shape is None:
        return g.op("Squeeze", x)
    if x.rank == 0:
        return x
    chosen = list(range(x.rank)) if dim is None else constant(dim, "the dimension")
    dims = [portable.axis(x, each) for each in (chosen if isinstance(chosen, list) else [chosen])]
    ones = [each for each in dims if x.shape[each] == 1]
    dynamic = [each for each in dims if not isinstance(x.shape[each], int)]
    if not dynamic:
        return portable.squeeze(g, x, *ones)
    if expected is None:
        if dim is None:
            return g.op("Squeeze", x)
        raise Unsupported("whether a dynamic dimension is removed depends on its size")
    if len(expected) == x.rank - len(ones) - len(dynamic):
        return portable.squeeze(g, x, *ones, *dynamic)  # any other size is an error at run time
    sizes = [x.example.shape[each] for each in dynamic] if isinstance(x.example, FakeTensor) else [1]
    if not all(statically_known_true(size != 1) for size in sizes):
        raise Unsupported("whether a dynamic dimension is removed depends on its size; name the dimensions to squeeze")
    return portable.squeeze(g, x, *ones)


@symbolic("python::squeeze_output")
def squeeze_output(g: Builder, x: Value, dim: Sequence[int] | int | None = None) -> Value:
    """Nothing rests on the rank of an output, so it may follow the sizes. The rank that the file states is a hint."""
    dims = [dim] if isinstance(dim, int) else dim
    if not x.rank or all(isinstance(x.shape[each], int) for each in (range(x.rank) if dims is None else dims)):
        return squeeze(g, x, dim)
    return Value(portable.squeeze_at_run_time(g, x, dims).ir, Type(x.dtype))


@symbolic("aten::expand", "aten::expand_copy", "aten::broadcast_to")
def expand(g: Builder, x: Value, shape: Ints, *, implicit: bool = False) -> Value:
    source, target = x.type.shape, g.expected_shape
    if isinstance(shape, Value):
        return portable.expand(g, x, g.op("Abs", shape))  # -1 keeps a size, as 1 does in ONNX
    sizes = [1 if size == -1 else size for size in shape]
    if source is not None and target is not None:
        for dim in range(-len(source), 0):
            if source[dim] is not None and source[dim] == target[dim]:
                sizes[dim] = 1
    if source is not None and as_constant(sizes) == [1] * len(source):
        return x
    return portable.expand(g, x, [_kept_if_negative(g, size) for size in sizes])


def _kept_if_negative(g: Builder, size: Int) -> Int:
    if not isinstance(size, Value) or size.example is not None or any(size.ir is x.ir for x in g.sizes.values()):
        return size
    return g.op("Abs", size)


@symbolic("aten::expand_as")
def expand_as(g: Builder, x: Value, other: Value) -> Value:
    return portable.expand(g, x, g.op("Shape", other)) if other.type.shape is None else expand(g, x, g.shape(other))


@symbolic("aten::_reshape_from_tensor")
def reshape_from_tensor(g: Builder, x: Value, shape: Value) -> Value:
    return portable.reshape(g, x, shape)
