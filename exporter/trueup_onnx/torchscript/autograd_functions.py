"""Calls of an `autograd.Function` in a trace: by its `symbolic` method, or else by what the tracer saw it do."""

from __future__ import annotations

from typing import Any

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.authored import call_method
from trueup_onnx.torchscript.code import Function, Step
from trueup_onnx.torchscript.data import Datum
from trueup_onnx.torchscript.interpreter import Machine
from trueup_onnx.torchscript.primitives import primitive


@primitive("prim::PythonOp")
def python_call(machine: Machine, step: Step, *tensors: Any) -> Any:
    function = getattr(step.node.pyobj(), "__self__", None)
    if hasattr(function, "symbolic"):
        results = _by_symbolic_method(machine, step, function, [machine.heap.read(x) for x in tensors])
    elif step.node.hasAttribute("Subgraph"):
        results = machine.invoke(Function(step.node.g("Subgraph")), tensors)
    else:
        raise Unsupported("it calls back into Python")
    return tuple(results) if step.node.output().type().kind() == "TupleType" else results[0]


def _by_symbolic_method(machine: Machine, step: Step, function: Any, tensors: list[Datum]) -> list[Any]:
    def arguments(operands: list[Any]) -> list[Any]:
        """The node's calling convention has a `d` for each tensor, and a `c` for each other argument."""
        sources = {"d": iter(operands), "c": iter(step.node.scalar_args())}
        return [next(sources[kind]) for kind in step.node.cconv()]

    evaluator = machine.evaluator
    found = function.apply(*arguments([x.sample.clone() for x in tensors]))
    samples = [found] if isinstance(found, torch.Tensor) else found
    values = call_method(function.symbolic, evaluator.g, arguments(evaluator.operand(tensors)), len(samples))
    results = []
    for value, sample in zip(values, samples, strict=True):
        value = value if value.known_dtype else value.typed(value.type._replace(dtype=sample.dtype))
        shape = (None,) * sample.ndim if value.type.shape is None else value.shape
        results.append(machine.heap.store(Datum(evaluator.named(value, shape), sample, rough=True)))
    return results
