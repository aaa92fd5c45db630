"""Computes an operator in PyTorch if all that it is given is known at export."""

from __future__ import annotations

import operator as python_operators
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from trueup_onnx.aten.graph import Graph, Node, Var, find_overload, mutates
from trueup_onnx.torch_internals import pytree
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.values import Complex, Value


class NotConstant(Exception):
    """A result depends on an input, is random, or cannot be computed."""


def compute(operator: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The result of a call on tensors, numbers and constant values."""
    function = _function(operator)
    args, kwargs = pytree.tree_map(_known, (tuple(args), dict(kwargs)))
    try:
        return function(*args, **kwargs)
    except Exception as error:  # such as for a singular matrix
        raise NotConstant from error


def _function(operator: str) -> Callable[..., Any]:
    namespace, _, name = operator.partition("::")
    if operator == "python::identity":
        return lambda x: x
    if namespace == "python" and hasattr(python_operators, name):
        return getattr(python_operators, name)  # type: ignore[no-any-return]
    # Only PyTorch's own operators are known to say whether they are random.
    overload = find_overload(operator) if namespace in ("aten", "prims") else None
    if overload is None or mutates(operator) or torch.Tag.nondeterministic_seeded in overload.tags:
        raise NotConstant
    return overload


def _known(argument: Any) -> Any:
    if isinstance(argument, torch.device):
        return torch.device("cpu")
    if isinstance(argument, Value) and argument.const is not None and argument.dtype != torch.bfloat16:
        return argument.const.item() if argument.kind == "scalar" else torch.tensor(argument.const)
    if isinstance(argument, Value | Complex | Graph):
        raise NotConstant
    return argument


class Constants:
    """Follows a node's operands back to constants and weights."""

    def __init__(self) -> None:
        self.known: dict[Var, Any] = {}
        """It starts with the weights that neither a call nor the file's user can change."""
        self.producers: dict[Var, Node] = {}

    def result(self, node: Node) -> Any:
        pending = [node]  # not recursive: the chain may be as long as the model
        while True:
            step = pending[-1]
            if any(isinstance(x, Graph) for x in step.args):
                raise NotConstant
            if (missing := next((var for var in step.uses() if var not in self.known), None)) is not None:
                if missing not in self.producers:
                    raise NotConstant
                pending.append(self.producers[missing])
                continue
            args, kwargs = pytree.tree_map_only(Var, self.known.__getitem__, (step.args, step.kwargs))
            result = compute(step.operator, args, kwargs)
            self.known.update(zip(step.outputs, [result] if len(step.outputs) == 1 else result, strict=True))
            if pending.pop() is node:
                return result


def as_values(g: Builder, result: Any) -> Any:
    """A computed result, with ONNX constants in place of its tensors."""
    if isinstance(result, tuple | list):
        return (tuple if isinstance(result, tuple) else list)(as_values(g, part) for part in result)
    if isinstance(result, torch.Tensor) and result.is_complex():
        return Complex(g.const(result.real), g.const(result.resolve_conj().imag.resolve_neg()))
    return g.const(result) if isinstance(result, torch.Tensor) else result
