"""Follows a TorchScript program step by step, with ONNX values in place of the tensors that depend on the inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from trueup_onnx.aten.graph import Dim
from trueup_onnx.capture.control_flow.interception import FALLIBLE
from trueup_onnx.errors import Source, Unsupported
from trueup_onnx.torchscript import primitives, scalars
from trueup_onnx.torchscript.aliasing import Heap
from trueup_onnx.torchscript.code import Block, Function, Step
from trueup_onnx.torchscript.data import UNSET, Datum, Raised, Refusal
from trueup_onnx.torchscript.modules import Attributes

_NUMBERS = frozenset({"int", "float", "bool", "number"})


class Machine:
    """The state of one attempt at a program.

    Args:
        heap: The memory, with its evaluator.
        attributes: The model's state.
        dimensions: The input and axis behind each name of a dynamic dimension.
        concrete: Unroll the loops that can be unrolled, and take the example's word for what `squeeze` removes. That
            keeps more sizes and ranks known, and is tried after a refusal.
    """

    def __init__(
        self, heap: Heap, attributes: Attributes, dimensions: dict[Dim, tuple[str, int]], concrete: bool
    ) -> None:
        self.heap = heap
        self.evaluator = heap.evaluator
        self.attributes = attributes
        self.dimensions = dimensions
        self.concrete = concrete
        self.has_alternative = False
        """Whether a concrete attempt would differ from this one."""
        self.has_squeezed = False
        """Whether the example's word was taken for a `squeeze`."""
        self.may_raise = False
        """Whether the program raises for some inputs. The file follows the path that does not."""

    def invoke(self, function: Function, args: Sequence[Any], module: str | None = None) -> list[Any]:
        translator = self.evaluator.translator
        caller = translator.source
        results = Frame(self, function, caller if module is None else caller._replace(module=module)).run(
            function.body, args
        )
        translator.source = caller
        return results


class Frame:
    """One call of a function."""

    def __init__(self, machine: Machine, function: Function, caller: Source) -> None:
        self.machine = machine
        self.caller = caller
        self.variables = dict(function.constants)

    def run(self, block: Block, args: Sequence[Any]) -> list[Any]:
        variables, translator = self.variables, self.machine.evaluator.translator
        variables.update(zip(block.inputs, args, strict=True))
        for step in block.steps:
            place = None if step.kind in _SILENT else step.place
            translator.source = Source(*place, self.caller.module) if place else self.caller
            variables.update(zip(step.outputs, self._attempt(step, [variables[x] for x in step.inputs]), strict=True))
        return [variables[x] for x in block.outputs]

    def _attempt(self, step: Step, args: list[Any]) -> Sequence[Any]:
        """The results of a step. If it is refused and changes nothing, that matters only where they are needed."""
        evaluator = self.machine.evaluator
        source = evaluator.translator.source
        try:
            return self._execute(step, args)
        except Raised:
            raise
        except Refusal as error:
            refusal = error
        except Exception as error:
            evaluator.translator.source = source
            refusal = Refusal(evaluator.explain(step.operator, error))
        if _has_effects(step):
            raise refusal
        return [refusal] * len(step.outputs)

    def _execute(self, step: Step, args: list[Any]) -> Sequence[Any]:
        if step.blocks:
            return primitives.statements[step.kind](self, step, *args)
        if "mkldnn" in step.kind.lower() and step.kind != "prim::is_mkldnn":  # on other tensors they crash the process
            raise Unsupported("it works on MKLDNN's own layout; export the model from before optimize_for_inference")
        machine, primitive, schema = self.machine, primitives.find(step), step.schema
        machine.may_raise |= step.kind.removeprefix("aten::").removesuffix("_") in _MAY_RAISE
        if primitive is None or not primitive.forwards:
            for argument in args:
                if isinstance(argument, Refusal):
                    raise argument
                if argument is UNSET:  # only code after a `return` or `break` sees one
                    return [UNSET] * len(step.outputs)
        if primitive is not None:
            result = primitive.function(machine, step, *args)
        elif schema is None:
            raise Unsupported("it has no schema")
        elif (
            any(isinstance(x, Datum) for x in args)
            and {x.type for x in schema.arguments} | set(schema.returns) <= _NUMBERS
        ):
            result = scalars.compute(machine.evaluator, schema, *args)
        else:
            result = machine.heap.call(schema, args, step.unpacked)
        return [result] if len(step.outputs) == 1 else result if step.outputs else ()


_MAY_RAISE = FALLIBLE - {"__getitem__", "__setitem__"} | {"index"}  # here those two are for lists and dicts
_SILENT = frozenset({"prim::Constant", "prim::ListConstruct", "prim::TupleConstruct", "prim::NumToTensor"})
_PURE = frozenset(
    {
        "prim::GetAttr",
        "prim::TupleUnpack",
        "prim::TupleIndex",
        "prim::TupleSlice",
        "prim::ListUnpack",
        "prim::tolist",
        "prim::isinstance",
    }
)


def _has_effects(step: Step) -> bool:
    return (
        step.kind not in _PURE
        if step.schema is None
        else step.schema.mutable or "norm" in step.kind or step.kind == "quantized::relu6"
    )
