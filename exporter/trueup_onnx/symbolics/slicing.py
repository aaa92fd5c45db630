"""Taking tensors apart along a dimension, and joining them."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.translate.builder import Builder, as_constant, constant
from trueup_onnx.translate.dtypes import promote, result_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Ints, Value


@symbolic("aten::slice.Tensor", "aten::slice_copy.Tensor")
def slice_tensor(
    g: Builder, x: Value, dim: Int = 0, start: Int | None = None, end: Int | None = None, step: Int = 1
) -> Value:
    start, end = 0 if start is None else start, portable.END if end is None else end
    return portable.slice_axis(g, x, portable.axis(x, dim), _index(g, start), _index(g, end), _index(g, step))


def _index(g: Builder, index: Int) -> Int:
    """A tensor of one element, of any integer type, as a number."""
    if not isinstance(index, Value):
        return index
    if index.const is not None:
        return int(index.const.item())
    return portable.reshape(g, g.cast(index, torch.int64), [])


def _from_front(g: Builder, x: Value, dim: int, index: Int) -> Int:
    if isinstance(index, int):
        return index if index >= 0 else portable.add(g, g.size(x, dim), index)
    return axes.from_front(g, index, g.size(x, dim)).value


@symbolic("aten::select.int", "aten::select_copy.int")
def select(g: Builder, x: Value, dim: Int, index: Int) -> Value:
    dim, index = portable.axis(x, dim), _index(g, index)
    return g.op("Gather", x, index if g.opset >= 11 else _from_front(g, x, dim, index), axis=dim)


@symbolic("aten::narrow", "aten::narrow_copy")
def narrow(g: Builder, x: Value, dim: Int, start: Int, length: Int) -> Value:
    dim = portable.axis(x, dim)
    start = _from_front(g, x, dim, _index(g, start))
    return portable.slice_axis(g, x, dim, start, portable.add(g, start, _index(g, length)))


@symbolic("aten::cat.default", "aten::concat.default", "aten::concatenate.default")
def cat(g: Builder, tensors: Value | Sequence[Value], dim: Int = 0) -> Value:
    if isinstance(tensors, Value):
        return g.op("ConcatFromSequence", tensors, axis=dim)
    dtype = result_type(*tensors)
    parts = [x for x in tensors if x.type.shape != (0,)] or tensors[:1]  # PyTorch skips these whatever the rank
    return portable.concat(g, [g.cast(x, dtype) for x in parts], constant(dim, "the dimension"))


@symbolic("aten::stack.default")
def stack(g: Builder, tensors: Value | Sequence[Value], dim: Int = 0) -> Value:
    if isinstance(tensors, Value):
        return g.op("ConcatFromSequence", tensors, axis=dim, new_axis=1)
    dim = portable.axis(tensors[0], dim, 1)
    return portable.concat(g, [portable.unsqueeze(g, x, dim) for x in promote(g, *tensors)], dim)


@symbolic("aten::split_with_sizes", "aten::split_with_sizes_copy", "aten::unsafe_split_with_sizes", "aten::split.sizes")
def split_with_sizes(g: Builder, x: Value, sizes: Ints, dim: Int = 0) -> list[Value]:
    dim = portable.axis(x, dim)
    lengths = constant(sizes, "the number of parts") if isinstance(sizes, Value) else sizes
    if len(lengths) == 1:
        return [x]
    if g.opset >= 13 or as_constant(lengths) is not None:
        return g.multi("Split", len(lengths), x, split=list(lengths), axis=dim)
    parts, start = [], 0
    for length in lengths:
        parts.append(portable.slice_axis(g, x, dim, start, end := portable.add(g, start, length)))
        start = end  # type: ignore[assignment]
    return parts


@symbolic("aten::split.Tensor", "aten::split_copy.Tensor", "aten::unsafe_split.Tensor")
def split(g: Builder, x: Value, length: Int, dim: Int = 0) -> list[Value]:
    size = g.size(x, portable.axis(x, dim))
    if isinstance(size, int) and isinstance(length, int):
        count = max(1, -(-size // max(length, 1)))
    else:
        count = _captured_count(g)
    last = portable.subtract(g, size, portable.product(g, [length, count - 1]))
    return split_with_sizes(g, x, [*[length] * (count - 1), last], dim)


@symbolic("aten::chunk", "aten::unsafe_chunk")
def chunk(g: Builder, x: Value, chunks: Int, dim: Int = 0) -> list[Value]:
    count, size = constant(chunks, "the number of chunks"), g.size(x, portable.axis(x, dim))
    if size == 0:
        return [x] * int(count)
    return split(g, x, portable.divide(g, portable.add(g, size, count - 1), count), dim)


@symbolic("aten::tensor_split.sections")
def tensor_split(g: Builder, x: Value, sections: Int, dim: Int = 0) -> list[Value]:
    count, size = constant(sections, "the number of parts"), g.size(x, portable.axis(x, dim))
    lengths = [portable.divide(g, portable.add(g, size, count - 1 - part), count) for part in range(count)]
    return split_with_sizes(g, x, lengths, dim)


@symbolic("aten::vsplit.int")
def vsplit(g: Builder, x: Value, sections: Int) -> list[Value]:
    return tensor_split(g, x, sections, 0)


@symbolic("aten::hsplit.int")
def hsplit(g: Builder, x: Value, sections: Int) -> list[Value]:
    return tensor_split(g, x, sections, min(x.rank - 1, 1))


@symbolic("aten::dsplit.int")
def dsplit(g: Builder, x: Value, sections: Int) -> list[Value]:
    return tensor_split(g, x, sections, 2)


@symbolic("aten::unbind.int", "aten::unbind_copy.int")
def unbind(g: Builder, x: Value, dim: Int = 0) -> list[Value]:
    dim = portable.axis(x, dim)
    size = x.shape[dim]
    count = size if isinstance(size, int) else _captured_count(g)
    return [portable.squeeze(g, part, dim) for part in split_with_sizes(g, x, [1] * count, dim)] if count else []


def _captured_count(g: Builder) -> int:
    if g.expected is None or isinstance(g.expected, Type):
        raise Unsupported("the number of parts depends on a dynamic size")
    return len(g.expected)
