"""Operators on a tensor whose number of dimensions depends on the path, as in `if n > 0: x = x.reshape(n, -1, 4)`."""

from __future__ import annotations

from typing import Any

from trueup_onnx.aten.graph import Type
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.torchscript import samples, tensors
from trueup_onnx.torchscript.code import Step
from trueup_onnx.torchscript.data import Box, Cell, Datum, Tensor
from trueup_onnx.torchscript.interpreter import Machine
from trueup_onnx.torchscript.primitives import primitive
from trueup_onnx.translate.values import Value


def _sample(step: Step, *operands: Any) -> Any:
    assert step.schema is not None
    try:
        return samples.run(step.schema, operands)
    except (RuntimeError, IndexError):  # the example takes another path
        return samples.guess(step.schema, operands)


def _result(machine: Machine, value: Value, sample: Any, aliases: frozenset[Cell] = frozenset()) -> Tensor:
    return Tensor(machine.heap.new(Datum(Value(value.ir, Type(sample.dtype)), sample, rough=True), aliases))


@primitive("aten::slice.Tensor")
def slice_(machine: Machine, step: Step, tensor: Tensor, dim: Any, start: Any, end: Any, stride: Any) -> Any:
    assert step.schema is not None
    heap, evaluator = machine.heap, machine.evaluator
    datum = heap.read(tensor)
    if datum.type.shape is not None:
        return heap.call(step.schema, [tensor, dim, start, end, stride])
    g = evaluator.g
    g.require(11, "a tensor of unknown rank is sliced")
    bounds = 0 if start is None else start, portable.END if end is None else end, dim, stride
    value = g.op("Slice", evaluator.value(datum), *(g.ints([evaluator.operand(x)]) for x in bounds))
    return _result(machine, value, _sample(step, datum, dim, start, end, stride), tensor.cell.aliases)


@primitive("aten::split.sizes", "aten::split_with_sizes.default")
def split(machine: Machine, step: Step, tensor: Tensor, lengths: Box, dim: Any) -> Any:
    heap, evaluator = machine.heap, machine.evaluator
    datum, sizes = heap.read(tensor), heap.contents(lengths)
    if datum.type.shape is not None or not isinstance(sizes, list):
        return tensors.parts(machine, step, tensor, lengths, dim)
    g = evaluator.g
    values = g.multi(
        "Split", len(sizes), evaluator.value(datum), split=g.ints(evaluator.operand(sizes)), axis=evaluator.operand(dim)
    )
    pairs = zip(values, _sample(step, datum, sizes, dim), strict=True)
    return Box(Cell([_result(machine, value, sample, tensor.cell.aliases) for value, sample in pairs]))


@primitive("aten::stack.default")
def stack(machine: Machine, step: Step, items: Box, dim: Any) -> Any:
    """`Concat` needs a constant axis. So the dimensions before the new one are merged, and so are those after it."""
    assert step.schema is not None
    heap, evaluator = machine.heap, machine.evaluator
    parts = heap.contents(items)
    if not isinstance(parts, list) or all(x.type.shape is not None for x in parts):
        return heap.call(step.schema, [items, dim])
    g, sample = evaluator.g, _sample(step, parts, dim)
    g.require(14, "tensors of unknown rank are stacked")
    values = [g.cast(evaluator.value(x), sample.dtype) for x in parts]
    shape = g.op("Shape", values[0])
    axis = g.op("Mod", g.ints([evaluator.operand(dim)]), g.op("Add", g.op("Size", shape), 1))
    before, after = g.op("Slice", shape, [0], axis), g.op("Slice", shape, axis, [portable.END])
    flat = g.op("Concat", g.op("ReduceProd", before), [1], g.op("ReduceProd", after), axis=0)
    joined = g.op("Concat", *(g.op("Reshape", x, flat, allowzero=1) for x in values), axis=1)
    value = g.op("Reshape", joined, g.op("Concat", before, [len(parts)], after, axis=0), allowzero=1)
    return _result(machine, value, sample)
