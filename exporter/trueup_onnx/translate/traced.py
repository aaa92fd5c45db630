"""Plain Python functions that call onnx-script's operators, as `custom_translation_table` takes them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir

from trueup_onnx.errors import Unsupported
from trueup_onnx.torch_internals import pytree
from trueup_onnx.translate import opsets
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import Symbolic
from trueup_onnx.translate.translator import parameters
from trueup_onnx.translate.values import Value, onnx_dtype


def _operator(op_type: str, *, reflected: bool = False) -> Callable[..., TracedValue]:
    def method(self: TracedValue, *others: Any) -> TracedValue:
        operands = _unwrapped([*others, self] if reflected else [self, *others])
        return TracedValue(self.g, self.g.op(op_type, *operands))

    return method


class TracedValue:
    """A value as such a function sees it: with ONNX's types, and Python's operators."""

    def __init__(self, g: Builder, value: Value) -> None:
        self.g, self.value = g, value

    @property
    def dtype(self) -> ir.DataType:
        return onnx_dtype(self.value.dtype)

    @property
    def shape(self) -> ir.Shape:
        return ir.Shape(self.value.shape)

    @property
    def rank(self) -> int:
        return self.value.rank

    def __bool__(self) -> bool:
        return bool(self.value)

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __neg__, __pow__, __matmul__ = _operator("Neg"), _operator("Pow"), _operator("MatMul")
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")


def _unwrapped(tree: Any) -> Any:
    return pytree.tree_map_only(TracedValue, lambda x: x.value, tree)


class _Recorder:
    """An evaluator for onnx-script that adds a node for each call."""

    def __init__(self, g: Builder) -> None:
        self._g = g

    def eval_op(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        g, schema = self._g, op.op_schema
        if op.domain:
            g.translator.domains.setdefault(op.domain, op.opset.version)
        else:
            opsets.require_same_meaning(op.name, op.opset.version, g.opset, "the function")
        count = len(schema.outputs) if schema else 1
        if schema and schema.outputs[-1].option == onnx.defs.OpSchema.FormalParameterOption.Variadic:
            count = kwargs.get("num_outputs") or 0
        if not count:
            raise Unsupported(f"the outputs of {op.name} cannot be counted; compile with onnxscript.script()")
        name = f"{op.domain}::{op.name}" if op.domain else op.name
        results = [TracedValue(g, x) for x in g.multi(name, count, *_unwrapped(args), **_unwrapped(kwargs))]
        return results[0] if count == 1 else results

    def eval_function(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return function.function(*args, **kwargs)


def traced(function: Callable[..., Any]) -> Symbolic:
    """The function may leave out the operator's last parameters, for calls that do not use them."""
    kinds = [x.kind for x in inspect.signature(function).parameters.values()]
    takes = sum(kind < inspect.Parameter.VAR_POSITIONAL for kind in kinds)

    def translate(g: Builder, /, *args: Any, **kwargs: Any) -> Any:
        from onnxscript import evaluator  # whoever wrote the function has it

        defaults = [x.default for x in parameters(g.translator.operator) or ()][takes : len(args)]
        if inspect.Parameter.VAR_POSITIONAL not in kinds and list(args[takes:]) == defaults:
            args = args[:takes]
        args, kwargs = pytree.tree_map_only(Value, lambda x: TracedValue(g, x), (args, kwargs))
        with evaluator.default_as(_Recorder(g)):
            return _unwrapped(function(*args, **kwargs))

    return Symbolic.of(function, opsets.LOWEST, registered=True)._replace(function=translate)
