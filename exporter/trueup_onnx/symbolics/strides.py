"""Operators that address a tensor's storage, and the primitives that PyTorch's decompositions are written in."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.torch_internals.shapes import expression, hint, statically_known_true
from trueup_onnx.torch_internals.tensors import is_known_contiguous
from trueup_onnx.translate.builder import Builder, as_constant
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Value


def _storage_order(x: Value) -> list[int]:
    """The dimensions from the outermost in memory to the innermost. ONNX has no storage, so there must be no gaps."""
    example = x.example
    if isinstance(example, torch.Tensor) and is_known_contiguous(example):
        return list(range(x.rank))
    order: list[int] = []
    step = expression(1)
    for _ in range(x.rank):
        strides = example.stride() if isinstance(example, torch.Tensor) else ()
        fitting = [dim for dim, each in enumerate(strides) if dim not in order and expression(each) == step]
        if not fitting:
            raise Unsupported("it reads the storage of a tensor that is not known to be laid out without gaps")
        order.insert(0, next((dim for dim in fitting if x.shape[dim] == 1), fitting[0]))
        step *= expression(example.shape[order[0]])
    return order


def _addresses(g: Builder, x: Value, size: Sequence[Int], stride: Sequence[Int], offset: Int | None) -> Value:
    """Indices into the tensor's storage."""
    example = x.example
    start = example.storage_offset()
    if offset is not None and not isinstance(start, int):
        raise Unsupported("the tensor's place in its storage is dynamic")
    first = 0 if offset is None else portable.subtract(g, offset, int(start))
    known = as_constant([first, *size, *stride])
    if known is not None and 0 not in size:
        last = known[0] + sum((n - 1) * step for n, step in zip(known[1:], known[1 + len(size) :], strict=False))
        if known[0] < 0 or statically_known_true(last >= example.numel()):
            raise Unsupported("it reads storage outside the tensor that it is given")
    elif hint(example.numel()) is not None and not statically_known_true(
        example.untyped_storage().nbytes() == example.numel() * example.element_size()
    ):  # with a size from data that cannot be shown, and a read outside the tensor is an error at run time
        raise Unsupported("it may read storage outside the tensor that it is given")
    addresses = Term(g, first, torch.int64)
    for dim, (length, step) in enumerate(zip(size, stride, strict=True)):
        addresses = addresses + axes.along(g, (axes.counting(g, length) * step).value, dim, len(size))
    return addresses.value


@symbolic("aten::sym_stride.int")
def stride(g: Builder, x: Value, dim: int) -> Int:
    order = _storage_order(x)
    return portable.product(g, [g.size(x, each) for each in order[order.index(portable.axis(x, dim)) + 1 :]])


@symbolic("aten::as_strided", "aten::as_strided_copy", "prims::as_strided")
def as_strided(g: Builder, x: Value, size: Sequence[Int], stride: Sequence[Int], offset: Int | None = None) -> Value:
    storage = axes.flat(g, portable.permute(g, x, _storage_order(x)))
    return g.op("Gather", storage, _addresses(g, x, size, stride, offset))


@symbolic("aten::as_strided_scatter", "prims::as_strided_scatter")
def as_strided_scatter(
    g: Builder, x: Value, source: Value, size: Sequence[Int], stride: Sequence[Int], offset: Int | None = None
) -> Value:
    if _storage_order(x) != list(range(x.rank)):
        raise Unsupported("it writes to the storage of a tensor that is not known to be contiguous")
    return Term(g, x).call("aten::put", _addresses(g, x, size, stride, offset), source).value


@symbolic("prims::broadcast_in_dim")
def broadcast_in_dim(g: Builder, x: Value, shape: Sequence[Int], dims: Sequence[int]) -> Value:
    return axes.broadcast(g, portable.unsqueeze(g, x, *(dim for dim in range(len(shape)) if dim not in dims)), shape)


@symbolic("prims::split_dim")
def split_dim(g: Builder, x: Value, dim: int, outer: Int) -> Value:
    sizes = g.shape(x)
    return portable.reshape(g, x, [*sizes[:dim], outer, portable.divide(g, sizes[dim], outer), *sizes[dim + 1 :]])


@symbolic("prims::collapse_view", "prims::collapse")
def collapse(g: Builder, x: Value, first: int, last: int) -> Value:
    sizes = g.shape(x)
    return portable.reshape(g, x, [*sizes[:first], portable.product(g, sizes[first : last + 1]), *sizes[last + 1 :]])


@symbolic("prims::view_of", "prims::clone")
def view_of(g: Builder, x: Value) -> Value:
    return x
