"""TorchScript's numbers. Constants are worked out by TorchScript's own operators, and the rest at run time."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.torchscript import samples
from trueup_onnx.torchscript.code import Schema, schema_of
from trueup_onnx.torchscript.data import Datum, Run
from trueup_onnx.torchscript.evaluation import Evaluator
from trueup_onnx.translate import registry
from trueup_onnx.translate.dtypes import scalar_type
from trueup_onnx.translate.values import Value

_SPELLINGS = {"div": "truediv", "remainder": "mod", "__and__": "and_", "__or__": "or_", "__not__": "not_"}
_CONVERSIONS = frozenset({"Int", "Float", "Bool"})
_NUMBER_TYPES = {"int": int, "float": float, "bool": bool}


def compute(evaluator: Evaluator, schema: Schema | str, *args: Any) -> Any:
    """An operator on numbers."""
    if isinstance(schema, str):
        schema = schema_of(schema)
    if not any(isinstance(x, Datum) for x in args):
        return samples.run(schema, args)
    try:
        sample = samples.run(schema, args)
    except (RuntimeError, ValueError, ArithmeticError):  # such as a division by zero on a path not taken
        sample = _NUMBER_TYPES.get(schema.returns[0], float)(1)
    if not isinstance(sample, bool | int | float):
        raise Unsupported("its result is not a number, and depends on one that is known only at run time")
    g, name = evaluator.g, schema.name.partition("::")[2]
    operands = [evaluator.operand(x) for x in args]
    operator = f"python::{_SPELLINGS.get(name, name)}"
    if name in _CONVERSIONS:
        result = operands[0]
    elif name == "pow" and isinstance(sample, float):
        result = g.op("Pow", g.cast(operands[0], torch.float64), g.cast(operands[1], torch.float64))
    elif name == "log" and len(args) == 2:
        result = g.op("Div", *(g.op("Log", g.cast(x, torch.float64)) for x in operands))
    elif name == "round":
        result = g.op("Round", g.cast(operands[0], torch.float64))
    elif registry.find(operator, g.opset):
        result = g.call(operator, *operands)
    else:  # `math` and the bitwise operators are those of tensors
        dtype = torch.float64 if isinstance(sample, float) else scalar_type(operands)
        tensors = [g.cast(x, dtype).typed(Type(dtype, ())) for x in operands]
        result = g.call(f"aten::{name}.Tensor" if len(args) == 2 and name != "atan2" else f"aten::{name}", *tensors)
    return evaluator.number(result, sample)


def fold(evaluator: Evaluator, operator: str, numbers: Sequence[Any]) -> Any:
    return functools.reduce(lambda a, b: compute(evaluator, operator, a, b), numbers)


def sample_of(number: Any) -> Any:
    return number.sample if isinstance(number, Datum) else number


def choose(evaluator: Evaluator, condition: Any, first: Any, second: Any) -> Any:
    if not isinstance(condition, Datum):
        return first if condition else second
    result = evaluator.g.call("python::sym_ite", *map(evaluator.operand, (condition, first, second)))
    return evaluator.number(result, sample_of(first if condition.sample else second))


def size(evaluator: Evaluator, tensor: Datum, dim: Any) -> Any:
    shape, sample = tensor.type.shape, tensor.sample
    if isinstance(dim, Datum):
        return pick(evaluator, vector(evaluator, tensor), dim)
    if shape is not None and isinstance(shape[dim], int):
        return shape[dim]
    seen = sample.shape[dim] if -sample.dim() <= dim < sample.dim() else 1
    return evaluator.number(evaluator.g.size(evaluator.value(tensor), dim), seen)


def vector(evaluator: Evaluator, tensor: Datum) -> Datum:
    """A tensor's sizes as a column of numbers."""
    value = evaluator.g.op("Shape", evaluator.value(tensor))
    return Datum(Value(value.ir, Type(torch.int64, (None,))), list(tensor.sample.shape) or [1])


def sizes(evaluator: Evaluator, tensor: Datum) -> list[Any] | Run:
    shape = tensor.type.shape
    if shape is None:
        return Run(vector(evaluator, tensor), frozenset())
    return [size(evaluator, tensor, dim) for dim in range(len(shape))]


def pick(evaluator: Evaluator, column: Datum, index: Any) -> Any:
    """One number of a column."""
    result = evaluator.g.call("aten::select.int", evaluator.value(column), 0, evaluator.operand(index))
    return evaluator.number(result, column.sample[sample_of(index) % len(column.sample)])


def from_tensor(evaluator: Evaluator, tensor: Datum, kind: type | None = None) -> Any:
    """The only element of a tensor, as a number of the given type or of the tensor's."""
    sample = tensor.sample.dequantize() if tensor.sample.is_quantized else tensor.sample
    number = (sample.reshape(-1)[0] if sample.numel() else sample.new_zeros(())).item()
    if kind is not None:
        number = 0 if kind is int and not abs(number) < float("inf") else kind(number)
    if tensor.fixed and sample.numel() == 1:
        return number
    return evaluator.number(portable.reshape(evaluator.g, evaluator.operand(tensor), []), number)


def to_tensor(evaluator: Evaluator, number: Any, dtype: torch.dtype | None = None) -> Datum:
    dtype = dtype or scalar_type(sample_of(number))
    sample = torch.tensor(sample_of(number), dtype=scalar_type(sample_of(number))).to(dtype)
    if not isinstance(number, Datum):
        return Datum.of(sample)
    return Datum(evaluator.g.cast(evaluator.value(number), dtype).typed(Type(dtype, ())), sample)
