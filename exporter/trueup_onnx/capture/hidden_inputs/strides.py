"""Refuses a model whose results depend on how a tensor is laid out in memory. An ONNX tensor has no strides.

What `stride()` or `is_contiguous()` tells the model's code is a number of its own in the graph, so a test on it is a
decision. That is harmless where both sides compute the same, as with `if not x.is_contiguous(): x = x.contiguous()`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten.graph import IF, Graph, Node, Var, live_nodes, variables
from trueup_onnx.capture.sizes.formulas import formulas_of
from trueup_onnx.errors import ExportError, diagnose, located
from trueup_onnx.model_code import is_model_code
from trueup_onnx.torch_internals import frames, pytree, shapes, tensors

_LAYOUT = "trueup_onnx::layout"
_TAKE_STRIDES = ("aten::as_strided", "aten::empty_strided", "aten::new_empty_strided")
_SAME_VALUES = frozenset({"aten::contiguous", "aten::clone", "aten::alias", "aten::detach", "python::identity"})


def _disguised(x: torch.Tensor, actual: Any) -> Any:
    environment = shapes.environment(x)
    assert environment is not None
    return shapes.as_symint(environment, formulas_of(environment).alias(shapes.expression(actual)), shapes.hint(actual))


_library = torch.library.Library("trueup_onnx", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define("layout(Tensor x, SymInt actual) -> SymInt")  # type: ignore[no-untyped-call]
torch.library.register_fake(_LAYOUT, _disguised, lib=_library)


def _asking(method: Callable[..., Any], x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    is_weight = isinstance(x, torch.nn.Parameter) or not isinstance(x, tensors.FakeTensor)
    if is_weight or not is_model_code(frames.asker()):
        return method(x, *args, **kwargs)
    disguise = functools.partial(torch.ops.trueup_onnx.layout, x)
    if method is torch.Tensor.is_contiguous:
        return disguise(int(tensors.is_known_contiguous(x))) == 1
    return pytree.tree_map(disguise, method(x, *args, **kwargs))


REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    method: functools.partial(_asking, method)
    for method in (torch.Tensor.is_contiguous, torch.Tensor.stride, torch.Tensor.storage_offset)
}


def resolve(graph: Graph, tainted: frozenset[Var] = frozenset()) -> None:
    """Put the example's layout in the place of each such number, and refuse where that makes a difference."""
    following = set(tainted)
    for node in live_nodes(graph):
        if node.operator == _LAYOUT:
            node.operator, node.args = "python::identity", node.args[1:]
            following.update(node.outputs)
            continue
        inner = [argument for argument in node.args if isinstance(argument, Graph)]
        for each in inner:
            resolve(each, frozenset(following))
        operands = [argument for argument in (*node.args, *node.kwargs.values()) if not isinstance(argument, Graph)]
        if following.isdisjoint(variables(operands)) or node.operator.startswith(_TAKE_STRIDES):
            continue
        if node.operator.startswith("python::") and not inner:
            following.update(node.outputs)
        elif node.operator == IF and _results(inner[0]) == _results(inner[1]):
            results = (
                Node("python::identity", (x,), [var]) for x, var in zip(inner[0].outputs, node.outputs, strict=True)
            )
            at = graph.nodes.index(node)
            graph.nodes[at : at + 1] = [*inner[0].nodes, *results]
        else:
            raise _refusal(node)
    if returned := following.intersection(variables(graph.outputs)) - tainted:
        raise _refusal(next(node for node in graph.nodes if returned.intersection(node.outputs)))


def _results(graph: Graph) -> list[Any]:
    """A description of what a side of a branch computes, in which copies and views look alike."""
    described: dict[Any, Any] = {}

    def describe(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [describe(each) for each in argument]
        if isinstance(argument, Graph):
            return argument
        return described.get(argument, argument) if isinstance(argument, Var) else repr(argument)

    for node in graph.nodes:
        name = "aten::reshape" if node.operator == "aten::view" else node.operator
        call = name, describe(node.args), {key: describe(value) for key, value in node.kwargs.items()}
        for index, var in enumerate(node.outputs):
            described[var] = describe(node.args[0]) if name in _SAME_VALUES else (call, index)
    return [describe(output) for output in graph.outputs]


def _refusal(node: Node) -> ExportError:
    finding = diagnose(rules.capture_failed, reason="its results depend on strides, which an ONNX tensor does not have")
    return ExportError(
        located(finding._replace(help="call contiguous() or reshape() without asking first"), node.source)
    )
