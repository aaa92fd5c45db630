"""Elementwise arithmetic."""

from __future__ import annotations

from trueup_onnx.builder import Builder
from trueup_onnx.dtypes import promote
from trueup_onnx.registry import symbolic
from trueup_onnx.values import Operand, Value


@symbolic("aten::add.Tensor", "aten::add.Scalar")
def add(g: Builder, x: Operand, other: Operand, alpha: Operand = 1) -> Value:
    a, b = promote(g, x, other)
    return g.op("Add", a, b if alpha == 1 else g.op("Mul", b, g.cast(alpha, b.dtype)))


@symbolic("aten::mul.Tensor", "aten::mul.Scalar")
def mul(g: Builder, x: Operand, other: Operand) -> Value:
    return g.op("Mul", *promote(g, x, other))
