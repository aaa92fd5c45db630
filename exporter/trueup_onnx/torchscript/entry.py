"""The call of the whole model: its arguments in, its results out, and what to try next after a refusal."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten.graph import Dim, Type, Var
from trueup_onnx.errors import ExportError, Source, Unsupported, diagnose, invalid
from trueup_onnx.inputs.example import Example, Slot
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.torch_internals import pytree
from trueup_onnx.torch_internals import torchscript as jit
from trueup_onnx.torchscript import autograd_functions, control, language, lists, scalars, tensors, unranked  # noqa: F401 (they declare primitives)
from trueup_onnx.torchscript.aliasing import Heap
from trueup_onnx.torchscript.code import Function
from trueup_onnx.torchscript.data import Box, Cell, Datum, Maybe, Raised, Refusal, Run, Tensor
from trueup_onnx.torchscript.evaluation import Evaluator
from trueup_onnx.torchscript.interpreter import Machine
from trueup_onnx.torchscript.modules import Attributes, Weights
from trueup_onnx.translate import reachability
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import scalar_type
from trueup_onnx.translate.program import Program
from trueup_onnx.translate.values import Complex, Value, onnx_type


@dataclass(eq=False)
class ScriptProgram(Program):
    """A scripted or traced model, and how it is called."""

    model: Any
    example: Example

    def __post_init__(self) -> None:
        self._inputs = [Var(slot.name, _input_type(index, slot)) for index, slot in enumerate(self.example.slots)]
        if not isinstance(self.model, torch.jit.ScriptFunction):
            if jit.method(jit.compiled(self.model), "forward") is None:
                raise invalid("model", "it has no `forward` method")
            before, after = jit.forward_hooks(self.model)
            if not all(isinstance(hook, torch.jit.ScriptFunction) for hook in before + after):
                raise invalid("model", "it has a forward hook that is not scripted")
        self._state = Weights(self.model)
        for name, tensor in self._state.tensors.items():
            self.weights[Var(name, Datum.of(tensor).type)] = tensor.int_repr() if tensor.is_quantized else tensor

    @property
    def inputs(self) -> list[Var]:
        return self._inputs

    def translate(
        self, g: Builder, inputs: Sequence[Value], weights: Sequence[Value], on_step: Callable[[], None] | None
    ) -> Any:
        """Interpret the model until an attempt stands. The nodes of the others are dead code, which a pass removes."""
        named = dict(zip(self._state.tensors, weights, strict=True))
        changing: set[Hashable] = set()
        concrete = False
        while True:
            heap = Heap(Evaluator(g))
            attributes = Attributes(heap, self._state, named, changing)
            attributes.inputs = {x.ir for x in inputs if x.kind == "tensor"}
            machine = Machine(heap, attributes, _dimensions(self.example, inputs), concrete)
            result = _attempt(machine, self, inputs)
            if not heap.changed <= changing:
                changing |= heap.changed
            elif not isinstance(result, Refusal):
                self.may_keep_state |= attributes.has_filled
                return result
            elif machine.has_alternative and not concrete:
                concrete = True
            else:
                raise ExportError(*dict.fromkeys(result.findings)) from g.translator.cause

    def call(self, machine: Machine, inputs: list[Any]) -> Any:
        args, kwargs = self.example.with_values(inputs)
        if isinstance(self.model, torch.jit.ScriptFunction):
            bound = bind(machine, self.model.schema.arguments, args, kwargs)  # type: ignore[attr-defined]
            return machine.invoke(Function(self.model.graph), bound)[0]
        module = machine.attributes.module(jit.compiled(self.model), "")
        bound = bind(machine, jit.method(module.handle, "forward").schema.arguments[1:], args, kwargs)
        before, after = jit.forward_hooks(self.model)
        for hook in before:
            (changed,) = machine.invoke(Function(hook.graph), [module, tuple(bound)])
            if changed is not None:
                bound = list(changed) if isinstance(changed, tuple) else [changed]
        (result,) = machine.invoke(machine.attributes.method(module, "forward"), [module, *bound])
        for hook in after:
            (changed,) = machine.invoke(Function(hook.graph), [module, tuple(bound), result])
            result = result if changed is None else changed
        return result


def _input_type(index: int, slot: Slot) -> Type:
    if not isinstance(slot.value, torch.Tensor):
        return Type(scalar_type(slot.value), (), "scalar")
    shape = tuple(f"input{index}_{axis}" if axis in slot.axes else size for axis, size in enumerate(slot.value.shape))
    if slot.value.is_quantized:
        raise invalid("args", f"{slot.name} is quantized; give the model its float input and a Quantize layer")
    return Type(slot.value.dtype, shape)


def bind(machine: Machine, parameters: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    given = dict(zip((x.name for x in parameters), args, strict=False))
    missing = [x.name for x in parameters if x.name not in given | kwargs and not x.has_default_value()]
    if missing or len(args) > len(parameters) or kwargs.keys() - {x.name for x in parameters[len(args) :]}:
        raise Raised(f"TypeError: the arguments do not fit the parameters {[x.name for x in parameters]}")
    given |= kwargs
    return [_argument(machine, given.get(x.name, x.default_value), x.type, x.name) for x in parameters]


def _argument(machine: Machine, value: Any, type: Any, name: str) -> Any:
    """An argument as the parameter's type has it: TorchScript takes an int for a float, and a tuple for a list."""
    kind = type.kind()
    if kind == "OptionalType":
        return None if value is None else _argument(machine, value, type.getElementType(), name)
    if kind == "ListType" and isinstance(value, list | tuple):
        return Box(Cell([_argument(machine, item, type.getElementType(), name) for item in value]))
    if kind == "TupleType" and isinstance(value, list | tuple) and len(value) == len(type.elements()):
        return tuple(_argument(machine, item, each, name) for item, each in zip(value, type.elements(), strict=True))
    if kind == "DictType" and isinstance(value, dict):
        return Box(Cell({key: _argument(machine, item, type.getValueType(), name) for key, item in value.items()}))
    if isinstance(value, torch.Tensor):
        value = Tensor(Cell(Datum.of(value)))
    if isinstance(value, np.generic):
        value = value.item()
    if kind == "IntType" and isinstance(value, torch.dtype):
        return int(torch.ops.aten.promote_types(value, value))  # an operator answers with the code of a dtype
    number = {"FloatType": float, "IntType": int, "BoolType": bool}.get(kind)
    if number and isinstance(value, Tensor):
        return scalars.from_tensor(machine.evaluator, machine.heap.read(value), number)
    if (
        number
        and isinstance(value, Datum | int | float)
        and (number is float or not isinstance(scalars.sample_of(value), float))
    ):
        return machine.evaluator.number(machine.evaluator.operand(value), number(scalars.sample_of(value)))
    structured = kind in ("ListType", "TupleType", "DictType") or isinstance(value, list | tuple | dict)
    if number or structured or (kind == "TensorType" and not isinstance(value, Tensor)):
        raise Raised(f"TypeError: `{name}` does not fit its type, {type.annotation_str}")
    return value if isinstance(value, Tensor | Datum) else machine.attributes.adopt(value, name)


def outputs(machine: Machine, result: Any) -> Any:
    """A result as nested Python containers of ONNX values."""
    evaluator = machine.evaluator
    if isinstance(result, Refusal):
        raise result
    if isinstance(result, Tensor):
        datum = machine.heap.read(result)
        value = evaluator.value(datum)
        if value.ir in evaluator.parts:
            return evaluator.parts[value.ir]
        # ONNX wants a rank for every output. Runtimes take it as a hint.
        return (
            value
            if value.type.shape is not None
            else evaluator.g.op("Identity", value).typed(Type(value.dtype, (None,) * datum.sample.dim()))
        )
    if isinstance(result, Box):
        return outputs(machine, result.cell.content)
    if isinstance(result, list | tuple):
        return [outputs(machine, item) for item in result]
    if isinstance(result, dict):
        return {key: outputs(machine, item) for key, item in result.items()}
    if isinstance(result, Run):
        if isinstance(result.columns, tuple):
            raise Unsupported("it is a list of tuples whose length is known only at run time")
        if result.columns.type.kind == "sequence":
            evaluator.g.require(14, "it is a list whose length is known only at run time")
        return result.columns.value
    if isinstance(result, Maybe):
        return _optional(machine, result)
    return evaluator.value(result) if isinstance(result, Datum) else result


def _optional(machine: Machine, result: Maybe) -> Value:
    g, value = machine.evaluator.g, outputs(machine, result.value)
    value = g.number(value) if isinstance(value, int | float) else value
    if not isinstance(value, Value) or value.kind == "sequence":
        raise Unsupported("whether a container is None is known only at run time")
    g.require(16, "whether it is None is known only at run time")
    type = Type(value.dtype, None, "optional")
    element = ir.TypeAndShape(onnx_type(value.dtype), None)
    (optional,) = portable.if_else(
        g,
        machine.evaluator.value(result.present),
        lambda inner: [inner.op("Optional", value).typed(type)],
        lambda inner: [inner.op("Optional", type=element).typed(type)],
    )
    return optional


def _dimensions(example: Example, inputs: Sequence[Value]) -> dict[Dim, tuple[str, int]]:
    pairs = zip(example.slots, inputs, strict=True)
    return {value.shape[axis]: (slot.name, axis) for slot, value in pairs for axis in slot.axes}


def _attempt(machine: Machine, program: ScriptProgram, inputs: Sequence[Value]) -> Any:
    """The model's results, or a refusal."""
    evaluator = machine.evaluator
    evaluator.translator.source = Source()
    args = [
        machine.heap.store(Datum(value, slot.value.cpu() if isinstance(slot.value, torch.Tensor) else slot.value))
        for slot, value in zip(program.example.slots, inputs, strict=True)
    ]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = outputs(machine, program.call(machine, args))
    except Raised as error:
        return evaluator.refusal(
            diagnose(rules.capture_failed, reason=f"it raises for every input of these types and sizes: {error}")
        )
    except Refusal as refusal:
        return Refusal(*evaluator.refusals(), *refusal.findings)
    except Unsupported as error:
        return Refusal(*evaluator.refusals(), evaluator.explain("the output", error))
    parts = (
        each for x in pytree.tree_leaves(result) for each in ((x.real, x.imaginary) if isinstance(x, Complex) else (x,))
    )
    live = reachability.needed(x.ir for x in parts if isinstance(x, Value))
    if not live.isdisjoint(evaluator.refused):
        return Refusal(*evaluator.refusals(live))
    return result
