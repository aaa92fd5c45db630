"""Layer, RMS, group, instance and batch normalization."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.dtypes import compute_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value

_LONGEST_ACCURATE_SUM = 1 << 22
"""ONNX Runtime adds float32 numbers one by one, so longer sums are made in stages."""


def _static_count(sizes: Sequence[object]) -> int:
    return math.prod(size for size in sizes if isinstance(size, int))


def _fits_attribute(x: Value, eps: Operand) -> bool:
    """Whether ONNX's own operators serve: they hold `eps`, and calculate, in float32."""
    if isinstance(eps, Value) or x.dtype == torch.float64 or 0 in x.shape:
        return False
    with np.errstate(over="ignore"):
        return math.isclose(np.float32(eps), eps, rel_tol=2**-23)


def _with_eps(g: Builder, variance: Value, eps: Operand) -> Value:
    """ONNX Runtime's optimizer reads an added constant as float32: it drops a tiny one, and fuses away the rest."""
    return g.op("Sum" if variance.dtype == torch.float64 else "Add", variance, g.cast(eps, variance.dtype))


def _standardize(g: Builder, x: Value, dims: Sequence[int], eps: Operand) -> tuple[Value, Value, Value]:
    """The result, the mean and the reciprocal standard deviation, in the type that PyTorch calculates in."""
    x = g.cast(x, compute_type(x.dtype))
    is_long = _static_count([x.shape[dim] for dim in dims]) > _LONGEST_ACCURATE_SUM

    def average(y: Value) -> Value:
        for stage in (dims[-1:], dims[:-1]) if is_long and len(dims) > 1 else (dims,):
            y = portable.reduce(g, "ReduceMean", y, stage, keepdim=True)
        return y

    mean = average(x)
    centred = g.op("Sub", x, mean)
    variance = average(g.op("Mul", centred, centred))
    deviation = g.op("Sqrt", _with_eps(g, variance, eps))
    return g.op("Div", centred, deviation), mean, g.op("Div", 1, deviation)


def _affine(g: Builder, x: Value, weight: Value | None, bias: Value | None, trailing: int = 0) -> Value:
    """Scale and shift, with parameters that belong to the dimension before the last `trailing` ones."""
    for op_type, parameter in (("Mul", weight), ("Add", bias)):
        if parameter is not None:
            x = g.op(op_type, x, portable.unsqueeze(g, g.cast(parameter, x.dtype), *range(1, trailing + 1)))
    return x


def _or_filled(g: Builder, parameter: Value | None, sizes: Sequence[Int], fill: int, dtype: torch.dtype) -> Value:
    return portable.full(g, sizes, fill, dtype) if parameter is None else g.cast(parameter, dtype)


def _working_type(x: Value, *parameters: Value | None) -> torch.dtype:
    """A half-precision input may come with float32 parameters."""
    return x.dtype if all(p is None or p.dtype == x.dtype for p in parameters) else compute_type(x.dtype)


@symbolic("aten::native_layer_norm")
def native_layer_norm(
    g: Builder, x: Value, shape: Sequence[Int], weight: Value | None, bias: Value | None, eps: Operand
) -> tuple[Value, Value, Value]:
    first, dtype = x.rank - len(shape), _working_type(x, weight, bias)
    if g.opset >= 17 and _fits_attribute(x, eps):
        scale, shift = _or_filled(g, weight, shape, 1, dtype), None if bias is None else g.cast(bias, dtype)
        result, mean, rstd = g.multi(
            "LayerNormalization", 3, g.cast(x, dtype), scale, shift, axis=-len(shape), epsilon=eps
        )
        mean, rstd = mean.typed(Type(torch.float32)), rstd.typed(Type(torch.float32))
    else:
        result, mean, rstd = _standardize(g, x, range(first, x.rank), eps)
        result = _affine(g, result, weight, bias)
    return g.cast(result, x.dtype), g.cast(mean, dtype), g.cast(rstd, dtype)


@symbolic("aten::layer_norm")
def layer_norm(
    g: Builder,
    x: Value,
    shape: Sequence[Int],
    weight: Value | None,
    bias: Value | None,
    eps: Operand,
    cudnn: bool = True,
) -> Value:
    return native_layer_norm(g, x, shape, weight, bias, eps)[0]


@symbolic("aten::rms_norm")
def rms_norm(g: Builder, x: Value, shape: Sequence[Int], weight: Value | None, eps: Operand | None) -> Value:
    dtype = compute_type(x.dtype)
    eps = torch.finfo(dtype).eps if eps is None else eps
    wide = g.cast(x, dtype)
    if g.opset >= 23 and _fits_attribute(x, eps):
        scale = _or_filled(g, weight, shape, 1, dtype)
        return g.cast(g.op("RMSNormalization", wide, scale, axis=-len(shape), epsilon=eps), x.dtype)
    mean = portable.reduce(g, "ReduceMean", g.op("Pow", wide, g.const(2, dtype)), range(-len(shape), 0), keepdim=True)
    result = g.op("Div", wide, g.op("Sqrt", _with_eps(g, mean, eps)))
    return g.cast(_affine(g, result, weight, None), x.dtype)


def _grouped(g: Builder, x: Value, groups: int) -> Value:
    batch, channels, *rest = g.shape(x)
    return portable.reshape(g, x, [batch, groups, portable.product(g, [portable.divide(g, channels, groups), *rest])])


@symbolic("aten::group_norm")
def group_norm(
    g: Builder, x: Value, groups: Int, weight: Value | None, bias: Value | None, eps: Operand, cudnn: bool = True
) -> Value:
    count, wide = constant(groups, "the number of groups"), g.cast(x, compute_type(x.dtype))
    if _static_count(x.shape[1:]) > _LONGEST_ACCURATE_SUM * count:
        batch, channels, *rest = g.shape(x)
        apart = portable.reshape(g, wide, [batch, count, portable.divide(g, channels, count), *rest])
        result = _standardize(g, apart, range(2, x.rank + 1), eps)[0]
    else:
        result = instance_norm(g, _grouped(g, wide, count), None, None, None, None, True, 0, eps)
    return g.cast(_affine(g, portable.reshape(g, result, g.shape(x)), weight, bias, x.rank - 2), x.dtype)


@symbolic("aten::native_group_norm")
def native_group_norm(
    g: Builder, x: Value, weight: Value | None, bias: Value | None, n: Int, c: Int, hw: Int, groups: Int, eps: Operand
) -> tuple[Value, Value, Value]:
    _, mean, rstd = _standardize(g, _grouped(g, x, constant(groups, "the number of groups")), [2], eps)
    return group_norm(g, x, groups, weight, bias, eps), portable.squeeze(g, mean, 2), portable.squeeze(g, rstd, 2)


@symbolic("aten::instance_norm")
def instance_norm(
    g: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value | None,
    variance: Value | None,
    use_input_stats: bool,
    momentum: Operand,
    eps: Operand,
    cudnn: bool = True,
) -> Value:
    if not use_input_stats:
        return batch_norm(g, x, weight, bias, mean, variance, False, momentum, eps)
    if not _fits_attribute(x, eps) or _static_count(x.shape[2:]) > _LONGEST_ACCURATE_SUM:
        return g.cast(_affine(g, _standardize(g, x, range(2, x.rank), eps)[0], weight, bias, x.rank - 2), x.dtype)
    dtype, channels = _working_type(x, weight, bias), [g.size(x, 1)]
    scale, shift = _or_filled(g, weight, channels, 1, dtype), _or_filled(g, bias, channels, 0, dtype)
    return g.cast(g.op("InstanceNormalization", g.cast(x, dtype), scale, shift, epsilon=eps), x.dtype)


@symbolic("aten::batch_norm")
def batch_norm(
    g: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value | None,
    variance: Value | None,
    training: bool,
    momentum: Operand,
    eps: Operand,
    cudnn: bool = True,
) -> Value:
    if training or mean is None or variance is None:
        return native_batch_norm(g, x, weight, bias, mean, variance, True, momentum, eps)[0]
    if not _fits_attribute(x, eps):
        dtype = compute_type(x.dtype)
        scale = g.op("Div", 1, g.op("Sqrt", g.op("Add", g.cast(variance, dtype), g.cast(eps, dtype))))
        centred = _affine(g, g.cast(x, dtype), None, g.op("Neg", mean), x.rank - 2)
        return g.cast(_affine(g, centred, _affine(g, scale, weight, None), bias, x.rank - 2), x.dtype)
    dtype, channels = _working_type(x, weight, bias, mean, variance), [g.size(mean, 0)]
    parameters = [_or_filled(g, weight, channels, 1, dtype), _or_filled(g, bias, channels, 0, dtype)]
    parameters += [g.cast(mean, dtype), g.cast(variance, dtype)]
    return g.cast(g.op("BatchNormalization", g.cast(x, dtype), *parameters, epsilon=eps), x.dtype)


@symbolic("aten::native_batch_norm.default")
def native_batch_norm(
    g: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value | None,
    variance: Value | None,
    training: bool,
    momentum: Operand,
    eps: Operand,
) -> tuple[Value, Value, Value]:
    if not training:
        unused = g.const([], x.dtype)  # as on the CPU
        return batch_norm(g, x, weight, bias, mean, variance, False, momentum, eps), unused, unused
    dims = [0, *range(2, x.rank)]
    result, batch_mean, rstd = _standardize(g, x, dims, eps)
    result = g.cast(_affine(g, result, weight, bias, x.rank - 2), x.dtype)
    return result, portable.squeeze(g, batch_mean, *dims), portable.squeeze(g, rstd, *dims)


@symbolic("aten::_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    g: Builder, x: Value, weight: Value | None, bias: Value | None, training: bool, momentum: Operand, eps: Operand
) -> tuple[Value, Value, Value]:
    return native_batch_norm(g, x, weight, bias, None, None, True, momentum, eps)


@symbolic("aten::_native_batch_norm_legit_no_training.default")
def batch_norm_in_evaluation(
    g: Builder, x: Value, weight: Value | None, bias: Value | None, mean: Value, variance: Value, *settings: Operand
) -> tuple[Value, Value, Value]:
    return native_batch_norm(g, x, weight, bias, mean, variance, False, *settings)


@symbolic("aten::_batch_norm_no_update.default")
def batch_norm_no_update(g: Builder, *args: Any) -> tuple[Value | Unsupported, ...]:
    return *batch_norm_in_evaluation(g, *args), g.const([], torch.uint8)
