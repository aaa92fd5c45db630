"""Tensors made from sizes and numbers. The contents of an `empty` one are zeros."""

from __future__ import annotations

from typing import Any

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import axes, portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate.builder import Builder, as_constant
from trueup_onnx.translate.dtypes import scalar_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Ints, Operand, Value


def _filled_type(fill: Operand) -> torch.dtype:
    dtype = scalar_type(fill)
    return torch.get_default_dtype() if dtype.is_floating_point else dtype


@symbolic("aten::full.default", "prims::full")
def full(g: Builder, size: Ints, fill: Operand, *, dtype: torch.dtype | None = None) -> Value:
    return portable.full(g, size, fill, dtype or _filled_type(fill))


@symbolic("aten::zeros.default", "aten::empty.memory_format", "aten::_efficientzerotensor")
def zeros(g: Builder, size: Ints, *, dtype: torch.dtype | None = None) -> Value:
    return full(g, size, 0.0, dtype=dtype)


@symbolic("aten::empty_strided", "aten::empty_permuted", "prims::empty_strided", "prims::empty_permuted")
def empty_strided(g: Builder, size: Ints, storage_order: Ints, *, dtype: torch.dtype | None = None) -> Value:
    return zeros(g, size, dtype=dtype)


@symbolic("aten::ones.default")
def ones(g: Builder, size: Ints, *, dtype: torch.dtype | None = None) -> Value:
    return full(g, size, 1.0, dtype=dtype)


@symbolic("aten::scalar_tensor", "prims::scalar_tensor")
def scalar_tensor(g: Builder, number: Operand, *, dtype: torch.dtype | None = None) -> Value:
    dtype = dtype or torch.get_default_dtype()
    return g.cast(number, dtype).typed(Type(dtype, ()))


@symbolic("aten::full_like", "aten::fill", "prims::fill")
def full_like(g: Builder, x: Value, fill: Operand, *, dtype: torch.dtype | None = None) -> Value:
    return portable.full_like(g, x, fill, dtype)


@symbolic("aten::zeros_like", "aten::empty_like", "aten::zero")
def zeros_like(g: Builder, x: Value, *, dtype: torch.dtype | None = None) -> Value:
    return portable.full_like(g, x, 0, dtype)


@symbolic("aten::ones_like")
def ones_like(g: Builder, x: Value, *, dtype: torch.dtype | None = None) -> Value:
    return portable.full_like(g, x, 1, dtype)


@symbolic("aten::new_full")
def new_full(g: Builder, x: Value, size: Ints, fill: Operand, *, dtype: torch.dtype | None = None) -> Value:
    return portable.full(g, size, fill, dtype or x.dtype)


@symbolic("aten::new_zeros", "aten::new_empty", "aten::new_empty_strided")
def new_zeros(g: Builder, x: Value, size: Ints, strides: Any = None, *, dtype: torch.dtype | None = None) -> Value:
    return new_full(g, x, size, 0, dtype=dtype)


@symbolic("aten::new_ones")
def new_ones(g: Builder, x: Value, size: Ints, *, dtype: torch.dtype | None = None) -> Value:
    return new_full(g, x, size, 1, dtype=dtype)


@symbolic("aten::_dim_arange")
def positions_along(g: Builder, x: Value, dim: int) -> Value:
    return axes.counting(g, g.size(x, dim)).value


@symbolic("aten::arange.default")
def arange_to(g: Builder, end: Operand, *, dtype: torch.dtype | None = None) -> Value:
    return arange(g, 0, end, dtype=dtype)


@symbolic("aten::arange.start", "aten::arange.start_step")
def arange(g: Builder, start: Operand, end: Operand, step: Operand = 1, *, dtype: torch.dtype | None = None) -> Value:
    fractional = scalar_type([start, end, step]).is_floating_point
    dtype = dtype or (torch.get_default_dtype() if fractional else torch.int64)
    known = as_constant([start, end, step])
    size: Int
    if known is not None:
        values = torch.arange(*known, dtype=dtype)
        if len(values) <= 1024:
            return g.const(values)
        size = len(values)
    elif not fractional and g.opset >= 11:
        return g.cast(g.op("Range", *(g.cast(x, torch.int64) for x in (start, end, step))), dtype)
    elif fractional and not dtype.is_floating_point:
        raise Unsupported("a range of integers has fractional bounds that are computed at run time")
    else:
        size = ((Term(g, end, torch.float64) - start) / step).op("Ceil").to(torch.int64).value
    # Not a Range of floats, whose rounding errors add up.
    counter = axes.counting(g, size).to(torch.float64 if dtype.is_floating_point else torch.int64)
    return (counter * step + start).to(dtype).value


@symbolic("prims::iota")
def iota(g: Builder, length: Int, *, start: Int, step: Int, dtype: torch.dtype) -> Value:
    return (axes.counting(g, length) * step + start).to(dtype).value


@symbolic("aten::linspace", "trueup_onnx::linspace")
def linspace(g: Builder, start: Operand, end: Operand, steps: Int, *, dtype: torch.dtype | None = None) -> Value:
    dtype = dtype or torch.get_default_dtype()
    known = as_constant([start, end, steps])
    if known is not None:
        return g.const(torch.linspace(known[0], known[1], known[2], dtype=dtype))
    first, last = (Term(g, x, dtype).to(torch.float64) for x in (start, end))
    counter, gaps = axes.counting(g, steps).to(torch.float64), (first.like(steps) - 1).maximum(1)
    step = (last - first) / gaps
    lower_half = counter < (first.like(steps) / 2).floor().maximum(1)
    return lower_half.choose(first + step * counter, last - step * (gaps - counter)).to(dtype).value


@symbolic("aten::eye.default", "aten::eye.m")
def eye(g: Builder, rows: Int, columns: Int | None = None, *, dtype: torch.dtype | None = None) -> Value:
    down = Term(g, portable.unsqueeze(g, axes.counting(g, rows).value, 1))
    across = axes.counting(g, rows if columns is None else columns)
    return down.equals(across).to(dtype or torch.get_default_dtype()).value


@symbolic("aten::one_hot")
def one_hot(g: Builder, x: Value, classes: Int = -1) -> Value:
    if classes == -1:
        classes = (Term(g, x).call("aten::max") + 1).value
    return Term(g, portable.unsqueeze(g, x, x.rank)).equals(axes.counting(g, classes)).to(torch.int64).value
