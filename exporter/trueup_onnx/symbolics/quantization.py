"""Current quantization: the operators of PT2E and of torchao, which hold integers in ordinary tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import FOUR_BITS, Int, Operand, Value

_BYTES = (torch.int8, torch.uint8)


def _has_operator(g: Builder, axis: int | None, zero_point: Value) -> bool:
    return g.opset >= (10 if axis is None else 13) and not zero_point.dtype.is_floating_point


def _along(g: Builder, x: Value, axis: int | None, *grid: Value) -> list[Term]:
    """The scale and zero point in the scale's type, shaped to broadcast against `x`."""
    return [Term(g, y if axis is None else axes.along(g, y, axis, x.rank), grid[0].dtype) for y in grid]


def from_integers(g: Builder, x: Value, scale: Value, zero_point: Value, axis: int | None) -> Value:
    """`(x - zero_point) * scale`, with one of each for the whole tensor, or for each index along an axis."""
    if x.dtype in _BYTES and _has_operator(g, axis, zero_point):
        result = g.op("DequantizeLinear", x, scale, g.cast(zero_point, x.dtype), axis=axis)
    else:
        step, origin = _along(g, x, axis, scale, zero_point)
        result = ((step.like(x) - origin) * step).value
    return result.typed(Type(scale.dtype, x.type.shape))


def _to_integers(
    g: Builder, x: Value, scale: Value, zero_point: Value, axis: int | None, low: Operand, high: Operand, dtype: Any
) -> Value:
    low, high = constant([low, high], "the quantized range")
    term = Term(g, x, torch.float32)
    if dtype not in _BYTES or not _has_operator(g, axis, zero_point):
        step, origin = _along(g, x, axis, scale, zero_point)
        return _levels(term, step, origin, low, high).to(dtype).value
    if high - low < 255:  # the operator saturates only at the ends of the type
        step, origin = _along(g, x, axis, scale, zero_point)
        term = term.maximum((low - origin) * step).minimum((high - origin) * step)
    return g.op("QuantizeLinear", term.value, scale, g.cast(zero_point, dtype), axis=axis).typed(Type(dtype, x.shape))


def _levels(x: Term, step: Term, origin: Term, low: int, high: int) -> Term:
    return ((x * (1 / step)).call("aten::round") + origin).maximum(low).minimum(high)


def _single_grid(g: Builder, scale: Operand, zero_point: Operand) -> tuple[Value, Value]:
    step, origin = g.cast(scale, torch.float32), g.cast(zero_point, torch.int32)
    return portable.reshape(g, step, []), portable.reshape(g, origin, [])


@symbolic("quantized_decomposed::quantize_per_tensor")
def quantize_per_tensor(g: Builder, x: Value, scale: Operand, zero_point: Operand, *levels: Any) -> Value:
    return _to_integers(g, x, *_single_grid(g, scale, zero_point), None, *levels)


@symbolic("quantized_decomposed::quantize_per_channel")
def quantize_per_channel(g: Builder, x: Value, scales: Value, zero_points: Value, axis: int, *levels: Any) -> Value:
    return _to_integers(g, x, g.cast(scales, torch.float32), zero_points, portable.axis(x, axis), *levels)


def _dequantize(g: Builder, x: Value, scale: Value, zero_point: Value, axis: int | None, dtype: Any) -> Value:
    if x.ir.const_value is not None and x.dtype == torch.int8 and x.rank > 1 and _has_operator(g, axis, zero_point):
        # On x86 processors without VNNI, ONNX Runtime's products with signed weights saturate. It folds this shift.
        x, zero_point = ((Term(g, y, torch.int32) + 128).to(torch.uint8).value for y in (x, zero_point))
    return g.cast(from_integers(g, x, scale, zero_point, axis), dtype or torch.float32)


@symbolic("quantized_decomposed::dequantize_per_tensor")
def dequantize_per_tensor(
    g: Builder, x: Value, scale: Operand, zero_point: Operand, *levels: Any, out_dtype: Any = None
) -> Value:
    return _dequantize(g, x, *_single_grid(g, scale, zero_point), None, out_dtype)


@symbolic("quantized_decomposed::dequantize_per_channel")
def dequantize_per_channel(
    g: Builder, x: Value, scales: Value, zero_points: Value | None, axis: int, *levels: Any, out_dtype: Any = None
) -> Value:
    origins = portable.full(g, g.shape(scales), 0, torch.int32) if zero_points is None else zero_points
    return _dequantize(g, x, g.cast(scales, torch.float32), origins, portable.axis(x, axis), out_dtype)


@symbolic("quantized_decomposed::choose_qparams.tensor")
def choose_grid(g: Builder, x: Value, low: int, high: int, eps: float, dtype: Any) -> tuple[Value, Value]:
    least, most = _extent(Term(g, portable.reshape(g, x, [1, -1]), torch.float32), [1])
    scale, zero_point = _asymmetric_grid(least, most, low, high, eps)
    return scale.to(torch.float64).value, zero_point.to(torch.int64).value


def _extent(x: Term, dims: Sequence[int]) -> tuple[Term, Term]:
    """The range that a grid must span, which includes zero."""
    return x.call("aten::amin", dims).minimum(0), x.call("aten::amax", dims).maximum(0)


def _asymmetric_grid(least: Term, most: Term, low: int, high: int, eps: float) -> tuple[Term, Term]:
    scale = ((most - least) / (high - low)).maximum(eps)
    return scale, (low - (least / scale).call("aten::round")).maximum(low).minimum(high)


# torchao gives each block of a tensor a grid. These are written as arithmetic: ONNX Runtime would turn a product with
# a `DequantizeLinear` into a kernel that also rounds the other operand.


def _in_blocks(g: Builder, x: Value, block: Sequence[Int]) -> tuple[Term, list[Int]]:
    """`x` with each dimension split in two, the blocks and the positions within one, and the numbers of blocks."""
    counts = [portable.divide(g, size, each) for size, each in zip(g.shape(x), block, strict=True)]
    return Term(g, portable.reshape(g, x, [size for pair in zip(counts, block, strict=True) for size in pair])), counts


def _for_blocks(x: Term, counts: Sequence[Int], parameter: Value | None) -> Term:
    if parameter is None or 0 in parameter.shape:
        return x.like(0)
    return x.like(portable.reshape(x.g, parameter, [size for count in counts for size in (count, 1)]))


def _bounds(dtype: torch.dtype, low: Operand | None, high: Operand | None) -> tuple[int, int]:
    if dtype not in (*_BYTES, torch.int16, torch.int32):
        raise Unsupported(f"it quantizes to {dtype}")
    limits = torch.iinfo(dtype)
    low, high = constant([limits.min if low is None else low, limits.max if high is None else high], "the range")
    return int(low), int(high)


@symbolic("torchao::quantize_affine")
def quantize_blocks(
    g: Builder, x: Value, block: Sequence[Int], scale: Value, zero_point: Value | None, dtype: Any, *limits: Any
) -> Value:
    blocks, counts = _in_blocks(g, g.cast(x, torch.promote_types(x.dtype, scale.dtype)), block)
    step, origin = (_for_blocks(blocks, counts, each) for each in (scale, zero_point))
    return portable.reshape(g, _levels(blocks, step, origin, *_bounds(dtype, *limits)).to(dtype).value, g.shape(x))


@symbolic("torchao::dequantize_affine")
def dequantize_blocks(
    g: Builder, x: Value, block: Sequence[Int], scale: Value, zero_point: Value | None, *types: Any
) -> Value:
    low, high, dtype = types[-3:]
    if isinstance(low, int) and isinstance(high, int) and -8 <= low < high <= 7:
        x.ir.meta[FOUR_BITS] = True
    blocks, counts = _in_blocks(g, g.cast(x, torch.promote_types(dtype, scale.dtype)), block)
    step, origin = (_for_blocks(blocks, counts, each) for each in (scale, zero_point))
    return portable.reshape(g, ((blocks - origin) * step).to(dtype).value, g.shape(x))


@symbolic("quantized_decomposed::dequantize_per_channel_group")
def dequantize_groups(g: Builder, x: Value, scales: Value, zero_points: Value | None, *settings: Any) -> Value:
    low, high, _, group, dtype = settings
    return dequantize_blocks(g, x, [1, min(group, portable.static_size(x, 1))], scales, zero_points, low, high, dtype)


@symbolic("torchao::choose_qparams_affine")
def choose_block_grids(
    g: Builder,
    x: Value,
    mapping: str,
    block: Sequence[Int],
    dtype: torch.dtype,
    low: Operand | None,
    high: Operand | None,
    eps: float | None,
    scale_dtype: torch.dtype | None,
    zero_point_dtype: torch.dtype | None,
    keepdim: bool = False,
) -> tuple[Value, ...]:
    first, last = _bounds(dtype, low, high)
    eps = torch.finfo(x.dtype).smallest_normal if eps is None else eps
    blocks, counts = _in_blocks(g, x, block)
    least, most = _extent(blocks, list(range(1, 2 * x.rank, 2)))
    if mapping == "ASYMMETRIC":
        scale, zero_point = _asymmetric_grid(least, most, first, last, eps)
        zero_point = zero_point.to(zero_point_dtype or torch.int32)
    elif mapping == "SYMMETRIC":
        scale = (most.maximum(-least) / ((last - first) / 2)).maximum(eps)
        zero_point = Term(g, portable.full(g, counts, int((last + first + 1) / 2), zero_point_dtype or x.dtype))
    else:
        raise Unsupported(f"the mapping {mapping} is not translated")
    results = scale.to(scale_dtype or x.dtype).value, zero_point.value
    return results if keepdim else tuple(_without_whole_blocks(g, each, x, block) for each in results)


def _without_whole_blocks(g: Builder, grid: Value, x: Value, block: Sequence[Int]) -> Value:
    """Drop the dimensions that are one block."""
    sizes = zip(g.shape(grid), g.shape(x), block, strict=True)
    return portable.reshape(g, grid, [count for count, size, each in sizes if not _is_whole(size, each)])


def _is_whole(size: Int, block: Int) -> bool:
    return isinstance(block, Value) or (isinstance(size, int) and size == block > 1)


@symbolic("aten::_int_mm.default")
def integer_product(g: Builder, a: Value, b: Value) -> Value:
    g.require(10, "integers are multiplied")
    return g.op("MatMulInteger", a, b)
