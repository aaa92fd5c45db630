"""Python's own operations on tuples, sizes and other run-time numbers, as `torch.export` records them."""

from __future__ import annotations

import functools
from typing import Any

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.torch_internals import shapes
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import promote, result_type, scalar_type
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Int, Operand, Value


@symbolic("python::identity", "python::pos")
def identity(g: Builder, x: Any) -> Any:
    return x


@symbolic("python::getitem")
def getitem(g: Builder, items: Any, index: int) -> Any:
    return g.op("SequenceAt", items, index) if isinstance(items, Value) else items[index]


@symbolic("aten::sym_size.int", "aten::size.int")
def size(g: Builder, x: Value, dim: int) -> Int:
    return g.size(x, dim)


@symbolic("aten::_shape_as_tensor")
def shape_as_tensor(g: Builder, x: Value) -> Value:
    return g.op("Shape", x)


@symbolic("aten::sym_numel", "aten::numel")
def numel(g: Builder, x: Value) -> Int:
    return g.op("Size", x) if x.type.shape is None else portable.product(g, g.shape(x))


@symbolic("aten::item", "aten::_local_scalar_dense")
def item(g: Builder, x: Value) -> Value:
    dtype = torch.float64 if x.dtype.is_floating_point else torch.bool if x.dtype == torch.bool else torch.int64
    return g.cast(portable.reshape(g, x, []), dtype)


@symbolic("python::add")
def add(g: Builder, a: Operand, b: Operand) -> Value:
    return g.op("Add", *_numbers(g, a, b))


@symbolic("python::sym_sum")
def sym_sum(g: Builder, *terms: Any) -> Any:
    return functools.reduce(lambda a, b: add(g, a, b), terms[0] if isinstance(terms[0], list | tuple) else terms)


@symbolic("python::sub")
def sub(g: Builder, a: Operand, b: Operand) -> Value:
    return g.op("Sub", *_numbers(g, a, b))


@symbolic("python::mul")
def mul(g: Builder, a: Operand, b: Operand) -> Value:
    return g.op("Mul", *_numbers(g, a, b))


@symbolic("python::neg")
def neg(g: Builder, a: Operand) -> Value:
    return g.op("Neg", *_numbers(g, a))


@symbolic("python::abs")
def absolute(g: Builder, a: Operand) -> Value:
    return g.op("Abs", *_numbers(g, a))


@symbolic("python::truediv")
def truediv(g: Builder, a: Operand, b: Operand) -> Value:
    return g.op("Div", g.cast(a, torch.float64), g.cast(b, torch.float64))


@symbolic("python::floordiv")
def floordiv(g: Builder, a: Operand, b: Operand) -> Value:
    x, y = _numbers(g, a, b)
    if x.dtype.is_floating_point:
        return g.op("Floor", g.op("Div", x, y))
    quotient = g.op("Div", x, y)  # rounds towards zero
    if _not_negative(a) and _not_negative(b):
        return quotient
    remainder = g.op("Sub", x, g.op("Mul", quotient, y))
    too_high = g.op("Less", g.op("Mul", g.op("Sign", remainder), y), 0)
    return g.op("Sub", quotient, g.cast(too_high, x.dtype))


@symbolic("python::mod")
def mod(g: Builder, a: Operand, b: Operand) -> Value:
    x, y = _numbers(g, a, b)
    if g.opset >= 10 and not x.dtype.is_floating_point:
        return g.op("Mod", x, y)
    return g.op("Sub", x, g.op("Mul", floordiv(g, a, b), y))


@symbolic("python::pow")
def power(g: Builder, a: Operand, b: Operand) -> Value:
    if isinstance(b, int) and 1 <= b <= 4:
        return functools.reduce(lambda x, y: g.op("Mul", x, y), _numbers(g, a) * b)
    return g.cast(g.op("Pow", g.cast(a, torch.float64), g.cast(b, torch.float64)), result_type(a, b))


@symbolic("python::_sym_sqrt", "python::sym_sqrt", "python::sqrt")
def sqrt(g: Builder, a: Operand) -> Value:
    return g.op("Sqrt", g.cast(a, torch.float64))


@symbolic("python::sym_float")
def to_float(g: Builder, a: Operand) -> Value:
    return g.cast(a, torch.float64)


@symbolic("python::sym_int", "python::trunc")
def to_int(g: Builder, a: Operand) -> Value:
    return g.cast(a, torch.int64)


@symbolic("python::floor")
def floor(g: Builder, a: Operand) -> Value:
    return _rounded(g, "Floor", a)


@symbolic("python::ceil")
def ceil(g: Builder, a: Operand) -> Value:
    return _rounded(g, "Ceil", a)


@symbolic("python::round")
def nearest(g: Builder, a: Operand, digits: int | None = None) -> Value:
    if digits:  # round(0.15, 1) is 0.1, though 0.15 * 10 is 1.5
        raise Unsupported("Python rounds a number to decimals exactly, and ONNX cannot; round a tensor instead")
    return _rounded(g, "Round", a)


@symbolic("python::sym_max", "python::max")
def maximum(g: Builder, a: Operand, b: Operand) -> Value:
    x, y = _numbers(g, a, b)
    return g.op("Max", x, y) if g.opset >= 12 else g.op("Where", g.op("Less", x, y), y, x)


@symbolic("python::sym_min", "python::min")
def minimum(g: Builder, a: Operand, b: Operand) -> Value:
    x, y = _numbers(g, a, b)
    return g.op("Min", x, y) if g.opset >= 12 else g.op("Where", g.op("Less", x, y), x, y)


@symbolic("python::eq")
def eq(g: Builder, a: Operand, b: Operand) -> Value:
    return g.op("Equal", *promote(g, a, b))


@symbolic("python::ne")
def ne(g: Builder, a: Operand, b: Operand) -> Value:
    return g.op("Not", eq(g, a, b))


@symbolic("python::lt")
def lt(g: Builder, a: Operand, b: Operand) -> Value:
    return g.op("Less", *_numbers(g, a, b))


@symbolic("python::gt")
def gt(g: Builder, a: Operand, b: Operand) -> Value:
    return lt(g, b, a)


@symbolic("python::le")
def le(g: Builder, a: Operand, b: Operand) -> Value:
    if g.opset >= 12:
        return g.op("LessOrEqual", *_numbers(g, a, b))
    return g.op("Or", lt(g, a, b), eq(g, a, b))


@symbolic("python::ge")
def ge(g: Builder, a: Operand, b: Operand) -> Value:
    return le(g, b, a)


@symbolic("python::and_")
def both(g: Builder, a: Operand, b: Operand) -> Value:
    return g.op("And" if result_type(a, b) == torch.bool else "BitwiseAnd", *promote(g, a, b))


@symbolic("python::or_")
def either(g: Builder, a: Operand, b: Operand) -> Value:
    return g.op("Or" if result_type(a, b) == torch.bool else "BitwiseOr", *promote(g, a, b))


@symbolic("python::sym_not", "python::not_")
def negation(g: Builder, a: Operand) -> Value:
    return g.op("Not", g.cast(a, torch.bool))


@symbolic("python::sym_ite")
def conditional(g: Builder, condition: Operand, a: Operand, b: Operand) -> Value:
    return g.op("Where", g.cast(condition, torch.bool), *promote(g, a, b))


def _numbers(g: Builder, *operands: Operand) -> list[Value]:
    dtype = torch.float64 if scalar_type(operands).is_floating_point else torch.int64
    return [g.cast(x, dtype) for x in operands]


def _rounded(g: Builder, op_type: str, a: Operand) -> Value:
    return g.cast(g.op(op_type, g.cast(a, torch.float64)) if scalar_type(a).is_floating_point else a, torch.int64)


def _not_negative(a: Operand) -> bool:
    if not isinstance(a, Value):
        return a >= 0
    return isinstance(a.example, torch.SymInt) and bool(shapes.expression(a.example).is_nonnegative)
