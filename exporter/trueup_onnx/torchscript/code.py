"""TorchScript graphs and schemas, read once into plain Python objects."""

from __future__ import annotations

import functools
import os
import re
from typing import Any, NamedTuple

import torch

from trueup_onnx.torch_internals import torchscript as jit

_SCRIPTED = re.compile(r'^\s*File "(.+)", line (\d+)', re.MULTILINE)
_TRACED = re.compile(r"^(.+)\((\d+)\): ", re.MULTILINE)
_TORCH = os.path.dirname(torch.__file__) + os.sep
_PLAIN = frozenset({"IntType", "FloatType", "BoolType", "NoneType", "StringType"})


class Argument(NamedTuple):
    name: str
    type: str
    keyword_only: bool
    written: bool
    aliased: bool


class Schema(NamedTuple):
    """One overload of an operator."""

    operator: str
    name: str
    arguments: tuple[Argument, ...]
    returns: tuple[str, ...]
    mutable: bool
    function: Any
    tags: frozenset[Any]

    def split(self, args: Any) -> tuple[list[Any], dict[str, Any]]:
        """TorchScript passes every argument by position. This gives the keyword-only ones their names."""
        count = sum(not argument.keyword_only for argument in self.arguments)
        if count == len(self.arguments):
            return list(args), {}
        return list(args[:count]), {
            x.name: value for x, value in zip(self.arguments[count:], args[count:], strict=False)
        }


@functools.cache
def overloads(name: str) -> dict[str, Schema]:
    """The overloads of `namespace::name`, by their full names."""
    found = {}
    for schema, function, tags in jit.overloads(name):
        operator = f"{name}.{schema.overload_name}" if schema.overload_name else name
        arguments = tuple(
            Argument(
                x.name,
                str(x.real_type).replace("SymInt", "int"),
                x.kwarg_only,
                x.alias_info is not None and x.alias_info.is_write,
                x.alias_info is not None,
            )
            for x in schema.arguments
        )
        returns = tuple(str(x.type) for x in schema.returns)
        found[operator] = Schema(operator, name, arguments, returns, schema.is_mutable, function, tags)
    return found


def find_schema(operator: str) -> Schema | None:
    return overloads(operator.partition(".")[0]).get(operator)


def schema_of(operator: str) -> Schema:
    return overloads(operator.partition(".")[0])[operator]


class Step:
    """One node. Values are numbers that are unique within their function."""

    def __init__(self, node: Any, kind: str, constants: dict[int, Any]) -> None:
        self.node = node
        self.kind = kind
        signature = node.schema()
        self.operator: str = kind if signature.startswith("(") else signature.partition("(")[0]
        self.schema = None if signature.startswith("(") else find_schema(self.operator)
        self.inputs = [value.unique() for value in node.inputs()]
        self.outputs = [value.unique() for value in node.outputs()]
        self.blocks = [Block(block, constants) for block in node.blocks()] if kind in ("prim::If", "prim::Loop") else []
        self.unpacked: int | None = None
        """The number of items, if the result is a list that is unpacked."""

    @functools.cached_property
    def place(self) -> tuple[str, int] | None:
        """The innermost source line that is not PyTorch's own."""
        text = self.node.sourceRange()
        for path, line in _SCRIPTED.findall(text) or _TRACED.findall(text):
            if not path.startswith((_TORCH, os.path.dirname(__file__))) and "/site-packages/torch/" not in path:
                return path, int(line)
        return None

    @functools.cached_property
    def callee(self) -> Function:
        """The code behind a call of a function or of a class's method, which only the inliner can reach."""
        graph = torch.Graph()
        operands = {}
        for value in self.node.inputs():
            if value.type().kind() == "FunctionType":
                operands[value.unique()] = (
                    graph.addInput(),
                    graph.insertNode(graph.createClone(value.node(), None)).output(),  # type: ignore[attr-defined]
                )
            else:
                operands[value.unique()] = (graph.addInput().setType(value.type()),) * 2
        call = graph.insertNode(graph.createClone(self.node, lambda value: operands[value.unique()][1]))  # type: ignore[attr-defined]
        for value in call.outputs():
            graph.registerOutput(value)
        jit.inline_calls(graph)
        if any(node.kind() == self.kind for node in graph.nodes()) and len(list(graph.nodes())) == 1:
            raise LookupError("the method is chosen at run time")
        function = Function(graph)
        function.body.inputs = [operands[key][0].unique() for key in self.inputs]
        return function


class Block:
    def __init__(self, block: Any, constants: dict[int, Any]) -> None:
        self.inputs: list[int] = [value.unique() for value in block.inputs()]
        self.outputs: list[int] = [value.unique() for value in block.outputs()]
        self.steps: list[Step] = []
        for node in block.nodes():
            kind = node.kind()
            if kind == "prim::Constant":
                value = node.output()
                type = value.type().kind()
                if type in _PLAIN or type == "FunctionType":
                    constants[value.unique()] = value.toIValue() if type in _PLAIN else None
                    continue
            self.steps.append(Step(node, kind, constants))
        unpacked = {step.inputs[0]: len(step.outputs) for step in self.steps if step.kind == "prim::ListUnpack"}
        for step in self.steps if unpacked else ():
            step.unpacked = unpacked.get(step.outputs[0]) if step.outputs else None

    @functools.cached_property
    def raises(self) -> bool:
        return any(step.kind == "prim::RaiseException" for step in self.steps)

    @functools.cached_property
    def makes_tensors(self) -> bool:
        return any(
            step.kind in ("prim::CallMethod", "prim::CallFunction")
            or any(value.type().kind() == "TensorType" for value in step.node.outputs())
            or any(block.makes_tensors for block in step.blocks)
            for step in self.steps
        )


class Function:
    def __init__(self, graph: Any) -> None:
        self.graph = graph  # it owns the nodes
        self.constants: dict[int, Any] = {}
        self.body = Block(graph, self.constants)
