"""Turns an FX graph of ATen operators into our own graph."""

from __future__ import annotations

import functools
import re
from typing import Any

import torch
from torch import fx

from trueup_onnx.aten.autocast import with_casts
from trueup_onnx.aten.graph import Dim, Graph, Node, Type, Types, Var
from trueup_onnx.errors import Source
from trueup_onnx.model_code import is_library
from trueup_onnx.torch_internals.operators import HigherOrderOperator, OpOverload
from trueup_onnx.torch_internals.shapes import expression

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_SCALARS = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}

AUTOCAST = "autocast_devices"
"""The key in a node's `meta` for the devices on which autocast was on when the node was recorded."""
_WRAPPERS = ("higher_order::wrap_with_set_grad_enabled", "higher_order::wrap_with_autocast")


def convert(module: fx.GraphModule, autocast_on: frozenset[str] = frozenset()) -> Graph:
    """Python's own functions become operators such as `python::add`, and control flow `higher_order::cond`."""
    graph = Graph()
    known: dict[fx.Node, Any] = {}

    def read(argument: Any) -> Any:
        if isinstance(argument, fx.Node):
            return known[argument]
        if isinstance(argument, list):
            return [read(item) for item in argument]
        return tuple(read(item) for item in argument) if isinstance(argument, tuple) else argument

    for node in module.graph.nodes:
        if node.op == "get_attr":
            found = functools.reduce(getattr, node.target.split("."), module)
            known[node] = (
                convert(found, _autocast_inside(node, autocast_on)) if isinstance(found, fx.GraphModule) else found
            )
        elif node.op == "output":
            outputs = read(node.args[0])
            graph.outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
        else:
            known[node] = var = Var(node.name, type_of(node.meta.get("val")))
            if node.op == "placeholder":
                graph.inputs.append(var)
            else:
                kwargs = {name: read(value) for name, value in node.kwargs.items()}
                call = Node(operator_name(node.target), read(node.args), [var], kwargs, _source(node))
                if call.operator in _WRAPPERS:
                    graph.nodes += _unwrapped(call)
                elif devices := node.meta.get(AUTOCAST, autocast_on):
                    graph.nodes += with_casts(call, devices)
                else:
                    graph.nodes.append(call)
    return graph


def _autocast_inside(subgraph: fx.Node, around: frozenset[str]) -> frozenset[str]:
    """The devices for which autocast is on in the body of a block or a branch."""
    for call in subgraph.users:
        around = call.meta.get(AUTOCAST, around)
        if operator_name(call.target) == "higher_order::wrap_with_autocast":
            device, _, enabled = call.args[:3]
            return frozenset(around | {str(device)} if enabled else around - {str(device)})
    return around


def _unwrapped(call: Node) -> list[Node]:
    """The body of a `no_grad` or `autocast` block."""
    start = next(index for index, argument in enumerate(call.args) if isinstance(argument, Graph))
    body, *operands = call.args[start:]
    passing = [Node("python::identity", (x,), [var]) for x, var in zip(operands, body.inputs, strict=True)]
    return [*passing, *body.nodes, Node("python::identity", (tuple(body.outputs),), call.outputs)]


def operator_name(target: Any) -> str:
    if isinstance(target, OpOverload):
        return str(target.name())  # type: ignore[no-untyped-call]
    if isinstance(target, HigherOrderOperator):
        return f"higher_order::{target.name()}"  # type: ignore[no-untyped-call]
    return f"python::{getattr(target, '__name__', target)}"


def type_of(example: Any) -> Types:
    if isinstance(example, torch.Tensor):
        return Type(example.dtype, tuple(map(_dimension, example.shape)), "tensor", example)
    if isinstance(example, list | tuple):
        return tuple(map(type_of, example))
    dtype = _SCALARS.get(type(example))
    return Type(dtype, (), "scalar", example) if dtype else None


def _dimension(size: int | torch.SymInt) -> Dim:
    return size if isinstance(size, int) else _spell(expression(size))


@functools.lru_cache(4096)
def _spell(expression: Any) -> int | str:
    return int(expression) if expression.is_number else str(expression)


def _source(node: fx.Node) -> Source:
    modules = node.meta.get("nn_module_stack")
    path, line = user_frame(node.meta.get("stack_trace") or "")
    module = next(reversed(modules.values()))[0] if modules else ""
    return Source(path, line, "" if module.startswith("_empty_nn_module_stack") else module)


@functools.lru_cache(4096)
def user_frame(trace: str) -> tuple[str, int]:
    """The innermost frame of a formatted stack that is not PyTorch's or ours, or failing that the innermost one."""
    frames = [(path, int(line)) for path, line in _FRAME.findall(trace)]
    own = [frame for frame in frames if not is_library(frame[0])]
    return (own or frames or [("", 0)])[-1]
