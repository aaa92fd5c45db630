"""Random numbers. They have PyTorch's distributions, but come from the runtime's generator and its seed."""

from __future__ import annotations

from typing import Any

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.symbolics.helpers.terms import Term
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import compute_type, promote
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Ints, Operand, Value


def _draw(g: Builder, op_type: str, size: Ints, dtype: torch.dtype | None, generator: Any = None) -> Term:
    if generator is not None:
        raise Unsupported("ONNX cannot take over the state of a generator")
    working = compute_type(dtype or torch.get_default_dtype())
    return Term(g, g.op(f"{op_type}Like", portable.full(g, size, 0, working), dtype=working).typed(Type(working)))


@symbolic("aten::rand.default", "aten::rand.generator")
def rand(g: Builder, size: Ints, *, generator: Any = None, dtype: torch.dtype | None = None) -> Value:
    dtype = dtype or torch.get_default_dtype()
    drawn = _draw(g, "RandomUniform", size, dtype, generator)
    if drawn.dtype != dtype:  # rounding must not reach 1
        drawn = drawn.minimum(1 - torch.finfo(dtype).eps / 2)
    return drawn.to(dtype).value


@symbolic("aten::randn.default", "aten::randn.generator")
def randn(g: Builder, size: Ints, *, generator: Any = None, dtype: torch.dtype | None = None) -> Value:
    return _draw(g, "RandomNormal", size, dtype, generator).to(dtype or torch.get_default_dtype()).value


@symbolic("aten::rand_like")
def rand_like(g: Builder, x: Value, *, dtype: torch.dtype | None = None) -> Value:
    return rand(g, g.op("Shape", x), dtype=dtype or x.dtype).typed(Type(None, x.type.shape))


@symbolic("aten::randn_like")
def randn_like(g: Builder, x: Value, *, dtype: torch.dtype | None = None) -> Value:
    return randn(g, g.op("Shape", x), dtype=dtype or x.dtype).typed(Type(None, x.type.shape))


@symbolic("aten::randint.low")
def randint(g: Builder, low: Int, high: Int, size: Ints, *, dtype: torch.dtype | None = None) -> Value:
    span = Term(g, high, torch.int64) - low
    drawn = (_draw(g, "RandomUniform", size, torch.float64) * span).to(torch.int64).minimum(span - 1)
    return (drawn + low).to(dtype or torch.int64).value


@symbolic("aten::randint.default")
def randint_below(g: Builder, high: Int, size: Ints, *, dtype: torch.dtype | None = None) -> Value:
    return randint(g, 0, high, size, dtype=dtype)


@symbolic("aten::randint_like.low_dtype")
def randint_like(g: Builder, x: Value, low: Int, high: Int, *, dtype: torch.dtype | None = None) -> Value:
    return randint(g, low, high, g.shape(x), dtype=dtype or x.dtype)


@symbolic("aten::randint_like.default")
def randint_like_below(g: Builder, x: Value, high: Int, *, dtype: torch.dtype | None = None) -> Value:
    return randint_like(g, x, 0, high, dtype=dtype)


@symbolic("aten::randperm.default")
def randperm(g: Builder, size: Int, *, dtype: torch.dtype | None = None) -> Value:
    return _draw(g, "RandomUniform", [size], torch.float64).call("aten::argsort").to(dtype or torch.int64).value


@symbolic("aten::uniform")
def uniform(g: Builder, x: Value, low: Operand = 0.0, high: Operand = 1.0, *, generator: Any = None) -> Value:
    drawn = _draw(g, "RandomUniform", g.shape(x), x.dtype, generator)
    return (drawn * (drawn.like(high) - low) + low).to(x.dtype).value


@symbolic("aten::normal_functional")
def normal_like(g: Builder, x: Value, mean: Operand = 0.0, std: Operand = 1.0, *, generator: Any = None) -> Value:
    return (_draw(g, "RandomNormal", g.shape(x), x.dtype, generator) * std + mean).to(x.dtype).value


@symbolic("aten::normal.Tensor_float", "aten::normal.float_Tensor", "aten::normal.Tensor_Tensor")
def normal(g: Builder, mean: Operand, std: Operand = 1.0, *, generator: Any = None) -> Value:
    return normal_like(g, g.op("Add", *promote(g, mean, std)), mean, std, generator=generator)


@symbolic("aten::normal.float_float")
def normal_of_size(
    g: Builder, mean: Operand, std: Operand, size: Ints, *, generator: Any = None, dtype: torch.dtype | None = None
) -> Value:
    return (Term(g, randn(g, size, generator=generator, dtype=dtype)) * std + mean).value


@symbolic("aten::exponential")
def exponential(g: Builder, x: Value, rate: Operand = 1.0, *, generator: Any = None) -> Value:
    drawn = _draw(g, "RandomUniform", g.shape(x), torch.float64, generator)
    return (-(1 - drawn).log() / rate).to(x.dtype).value


@symbolic("aten::bernoulli.default", "aten::bernoulli.p", "aten::bernoulli.Tensor")
def bernoulli(g: Builder, x: Value, p: Operand | None = None, *, generator: Any = None) -> Value:
    drawn = _draw(g, "RandomUniform", g.shape(x), torch.float32, generator)
    return (drawn < (x if p is None else p)).to(x.dtype).value


@symbolic("aten::multinomial")
def multinomial(g: Builder, x: Value, count: Int, replacement: bool = False, *, generator: Any = None) -> Value:
    weights = Term(g, x, torch.float64)
    if replacement:
        ends = weights.call("aten::cumsum", -1)
        drawn = _draw(g, "RandomUniform", [*g.shape(x)[:-1], count], torch.float64, generator)
        return ends.call(
            "aten::searchsorted.Tensor", drawn * portable.slice_axis(g, ends.value, -1, -1), right=True
        ).value
    # The order in which exponential clocks with these rates ring.
    times = Term(g, exponential(g, weights.value, generator=generator)) / weights
    indices: Value = g.call("aten::topk", times.value, count, -1, False)[1]
    return indices
