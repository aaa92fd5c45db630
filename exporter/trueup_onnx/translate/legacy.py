"""The `g` and the values that a function written for `torch.onnx`'s TorchScript exporter expects."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch

from trueup_onnx.aten.graph import Type, static_sizes
from trueup_onnx.errors import Unsupported
from trueup_onnx.torch_internals import legacy_types, pytree
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import result_type
from trueup_onnx.translate.registry import Symbolic
from trueup_onnx.translate.values import Value, torch_dtype

# As in axis_i=1, alpha_f=0.5, mode_s="edge" and value_t=tensor. Each may also be a list.
_TYPED_ATTRIBUTE = re.compile(r"(.+)_([ifst])")
# The TorchScript exporter converts their operands to one type afterwards, so authors write `Mul(x, tensor(2))`.
_PROMOTING = frozenset(
    {"Add", "Sub", "Mul", "Div", "Mod", "Pow", "Min", "Max", "Clip", "Concat", "Gemm", "MatMul"}
    | {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
)


class LegacyValue:
    """Answers the questions that such functions, and `torch.onnx.symbolic_helper`, ask of a value."""

    __class__ = torch.Value  # type: ignore[assignment]  # the helpers tell values from numbers with `isinstance`

    def __init__(self, value: Value) -> None:
        self.value = value

    def type(self) -> Any:
        dtype, shape = self.value.type[:2]
        return legacy_types.tensor_type(dtype, shape and static_sizes(shape))

    def setType(self, type: Any) -> LegacyValue:
        self.value = self.value.typed(Type(*legacy_types.dtype_and_shape(type)))
        return self

    def isCompleteTensor(self) -> bool:
        shape = self.value.type.shape
        return shape is not None and None not in static_sizes(shape)

    def node(self) -> LegacyNode:
        return LegacyNode(self.value)

    def debugName(self) -> str:
        return self.value.ir.name or str(id(self.value.ir))


class LeftOut:
    """An optional input that is not given, as `g.op("prim::Constant")` makes it. It serves as its own node."""

    __class__ = torch.Value  # type: ignore[assignment]

    def setType(self, type: Any) -> LeftOut:
        return self

    def node(self) -> LeftOut:
        return self

    def kind(self) -> str:
        return "prim::Constant"

    def mustBeNone(self) -> bool:
        return True


class LegacyNode:
    """The node that made a value. Of its attributes, only a constant's tensor can be read."""

    __class__ = torch.Node  # type: ignore[assignment]

    def __init__(self, output: Value) -> None:
        self._output = output

    def kind(self) -> str:
        producer = self._output.ir.producer()
        return "prim::Param" if producer is None else f"{producer.domain or 'onnx'}::{producer.op_type}"

    def mustBeNone(self) -> bool:
        return False

    def kindOf(self, attribute: str) -> str:
        return "t"

    def t(self, attribute: str) -> torch.Tensor:
        return torch.tensor(self._output.const)


class LegacyGraph:
    def __init__(self, g: Builder) -> None:
        self._g, self.opset = g, g.opset

    def op(self, name: str, /, *inputs: Any, outputs: int = 1, **typed: Any) -> Any:
        op_type = name.removeprefix("onnx::").removeprefix("ai.onnx::")
        attributes = dict(self._attribute(key, value) for key, value in typed.items() if value is not None)
        if op_type == "Constant" and "value" in attributes:
            return LegacyValue(self._g.const(attributes["value"]))
        if op_type == "prim::Constant":
            return LeftOut()
        if "::" not in op_type and not onnx.defs.has(op_type):
            raise Unsupported(f"ONNX has no {op_type}; give a plugin a domain, as in g.op('vendor::{op_type}', ...)")
        if op_type == "Cast":
            attributes["to"] = torch_dtype(attributes["to"])
        operands = [self._g.const(x) if isinstance(x, torch.Tensor) else _unwrapped(x) for x in inputs]
        if op_type in _PROMOTING and all(x.known_dtype for x in operands if isinstance(x, Value)):
            dtype = result_type(*(x for x in operands if isinstance(x, Value)))
            operands = [self._g.cast(x, dtype) if isinstance(x, Value) else x for x in operands]
        results = [LegacyValue(x) for x in self._g.multi(op_type, outputs, *operands, **attributes)]
        return results[0] if outputs == 1 else tuple(results)

    def _attribute(self, key: str, value: Any) -> tuple[str, Any]:
        match = _TYPED_ATTRIBUTE.fullmatch(key)
        if match is None:
            raise ValueError(f"the attribute {key} needs a suffix for its type, such as {key}_i")
        name, kind = match.groups()
        if kind == "t":
            return name, self._g.const(value).const
        value = value.tolist() if isinstance(value, torch.Tensor | np.ndarray) else value
        convert: Any = {"i": int, "f": float, "s": lambda text: text}[kind]
        return name, [convert(item) for item in value] if isinstance(value, list | tuple) else convert(value)


def _unwrapped(value: Any) -> Any:
    if isinstance(value, LeftOut):
        return None
    return value.value if isinstance(value, LegacyValue) else value


def call_legacy(function: Callable[..., Any], g: Builder, *args: Any) -> Any:
    """Call such a function as if it were one of our symbolic functions."""
    results = function(LegacyGraph(g), *pytree.tree_map_only(Value, LegacyValue, args))
    return pytree.tree_map(_unwrapped, results)


def find_registered(operator: str, opset: int) -> Symbolic | None:
    """What was registered with `torch.onnx` for an operator."""
    function = legacy_types.registered_with_torch(operator, opset)
    if function is None:
        return None
    # Such a function takes every argument of the schema by position.
    return Symbolic.of(lambda g, *args, **kwargs: call_legacy(function, g, *args, *kwargs.values()), opset, True)
