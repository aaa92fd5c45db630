"""Logical and bitwise operators."""

from __future__ import annotations

import numpy as np
import torch

from trueup_onnx.symbolics.helpers.terms import Term, promoted
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import promote, result_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Operand, Value


@symbolic("aten::logical_and")
def logical_and(g: Builder, x: Value, other: Value) -> Value:
    return (Term(g, x, torch.bool) & other).value


@symbolic("aten::logical_or")
def logical_or(g: Builder, x: Value, other: Value) -> Value:
    return (Term(g, x, torch.bool) | other).value


@symbolic("aten::logical_xor")
def logical_xor(g: Builder, x: Value, other: Value) -> Value:
    return (Term(g, x, torch.bool) ^ other).value


@symbolic("aten::logical_not")
def logical_not(g: Builder, x: Value) -> Value:
    return (~Term(g, x, torch.bool)).value


def _bitwise(g: Builder, op_type: str, x: Operand, other: Operand) -> Value:
    a, b = promote(g, x, other)
    return g.op(op_type if a.dtype == torch.bool else f"Bitwise{op_type}", a, b)


@symbolic("aten::bitwise_and", "aten::__and__.Tensor", "aten::__and__.Scalar", "prims::bitwise_and")
def bitwise_and(g: Builder, x: Operand, other: Operand) -> Value:
    return _bitwise(g, "And", x, other)


@symbolic("aten::bitwise_or", "aten::__or__.Tensor", "aten::__or__.Scalar", "prims::bitwise_or")
def bitwise_or(g: Builder, x: Operand, other: Operand) -> Value:
    return _bitwise(g, "Or", x, other)


@symbolic("aten::bitwise_xor", "aten::__xor__.Tensor", "aten::__xor__.Scalar", "prims::bitwise_xor")
def bitwise_xor(g: Builder, x: Operand, other: Operand) -> Value:
    return _bitwise(g, "Xor", x, other)


@symbolic("aten::bitwise_not", "prims::bitwise_not")
def bitwise_not(g: Builder, x: Value) -> Value:
    return (~Term(g, x) if x.dtype == torch.bool else -1 - Term(g, x)).value


def _power_of_two(count: Term) -> Term:
    """For a count from 0 to 63. ONNX's own `BitShift` takes only unsigned types."""
    g = count.g
    table = g.const(np.left_shift(1, np.arange(64, dtype=np.int64)))
    return Term(g, g.op("Gather", table, count.maximum(0).minimum(63).value))


@symbolic("aten::bitwise_left_shift", "aten::__lshift__.Tensor", "aten::__lshift__.Scalar")
def shift_left(g: Builder, x: Operand, other: Operand) -> Value:
    a, count = (term.to(torch.int64) for term in promoted(g, x, other))
    return ((count < 0) | (count > 63)).choose(0, a * _power_of_two(count)).to(result_type(x, other)).value


@symbolic("aten::bitwise_right_shift", "aten::__rshift__.Tensor", "aten::__rshift__.Scalar")
def shift_right(g: Builder, x: Operand, other: Operand) -> Value:
    a, count = (term.to(torch.int64) for term in promoted(g, x, other))
    negative = a.like(a < 0)
    shifted = ((count < 0) | (count > 62)).choose(0, (a + negative) / _power_of_two(count)) - negative
    return shifted.to(result_type(x, other)).value
