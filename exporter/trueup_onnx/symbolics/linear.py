"""Matrix products and embeddings."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.translate import opsets
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value


@symbolic("aten::matmul", "aten::mm.default", "aten::bmm.default", "aten::mv", "aten::dot")
def matmul(g: Builder, a: Value, b: Value) -> Value:
    sizes = [size for size in g.expected_shape or () if isinstance(size, int)]
    if 0 in (*(a.type.shape or ()), *(b.type.shape or ())) and tuple(sizes) == g.expected_shape:
        return portable.full(g, sizes, 0, a.dtype)  # ONNX Runtime fails on some empty products
    if len(b.type.shape or ()) == 1 < len(a.type.shape or ()):
        # ONNX Runtime's optimizer fuses a transposition into the product, and then gets one with a vector wrong.
        return portable.squeeze(g, g.op("MatMul", a, portable.unsqueeze(g, b, 1)), a.rank - 1)
    return g.op("MatMul", a, b)


@symbolic("aten::linear.default")
def linear(g: Builder, x: Value, weight: Value, bias: Value | None = None) -> Value:
    shape = x.type.shape
    if shape and len(shape) == weight.rank == 2 and bias is not None and _has_gemm(g, x, weight):
        return g.op("Gemm", x, weight, bias, transB=1)
    product = matmul(g, x, portable.transpose(g, weight, 0, -1))
    return product if bias is None else g.op("Add", product, bias)


@symbolic("aten::addmm.default", "aten::baddbmm.default", "aten::addmv")
def addmm(g: Builder, bias: Value, a: Value, b: Value, *, beta: Operand = 1, alpha: Operand = 1) -> Value:
    if alpha == beta == 1 and a.rank == b.rank == 2 and _has_gemm(g, a, b):
        return g.op("Gemm", a, b, bias)
    product = _scaled(g, matmul(g, a, b), alpha)
    return product if beta == 0 else g.op("Add", product, _scaled(g, bias, beta))  # beta=0 also hides a NaN


def _has_gemm(g: Builder, a: Value, b: Value) -> bool:
    return opsets.has_kernel("Gemm", g.opset, a.dtype) and 0 not in (*a.shape, *b.shape)


def _scaled(g: Builder, x: Value, factor: Operand) -> Value:
    return x if factor == 1 else g.op("Mul", x, g.cast(factor, x.dtype))


@symbolic("aten::embedding")
def embedding(g: Builder, weight: Value, indices: Value, *gradient_options: Any) -> Value:
    return g.op("Gather", weight, indices)


@symbolic("aten::_grouped_mm", "transformers::grouped_mm_fallback")
def grouped_mm(
    g: Builder, x: Value, weights: Value, ends: Value | None = None, bias: Value | None = None, dtype: Any = None
) -> Value:
    """Each run of rows times a matrix of its own, as in a mixture of experts."""
    if bias is not None or weights.rank != 3 or x.rank != (3 if ends is None else 2):
        raise Unsupported("only rows in groups, or a batch, times a stack of matrices without a bias is translated")
    if ends is None:
        return matmul(g, x, weights)
    start: Int = 0
    parts = []
    for group in range(portable.static_size(weights, 0)):
        end = g.op("Gather", g.cast(ends, torch.int64), group)
        parts.append(g.op("MatMul", portable.slice_axis(g, x, 0, start, end), g.op("Gather", weights, group)))
        start = end
    parts.append(portable.full(g, [portable.subtract(g, g.size(x, 0), start), g.size(weights, 2)], 0, x.dtype))
    return portable.concat(g, parts, 0)


@symbolic("aten::linalg_multi_dot")
def multi_dot(g: Builder, factors: Sequence[Value]) -> Value:
    """PyTorch's decomposition picks the cheapest order, which needs static sizes. With others it is left to right."""
    if all(isinstance(size, int) for x in factors for size in x.shape):
        raise Unsupported("the order of the products is left to the decomposition")
    return functools.reduce(lambda a, b: g.call("aten::matmul", a, b), factors)


@symbolic("aten::kron")
def kron(g: Builder, a: Value, b: Value) -> Value:
    rank = max(a.rank, b.rank)
    a, b = (portable.unsqueeze(g, x, *range(rank - x.rank)) for x in (a, b))
    blocks = portable.unsqueeze(g, a, *range(1, 2 * rank, 2)), portable.unsqueeze(g, b, *range(0, 2 * rank, 2))
    sizes = [portable.product(g, pair) for pair in zip(g.shape(a), g.shape(b), strict=True)]
    return portable.reshape(g, g.call("aten::mul.Tensor", *blocks), sizes)
