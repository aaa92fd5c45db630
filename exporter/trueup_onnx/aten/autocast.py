"""Spells out the conversions that autocast makes.

A capture records an operator before autocast sees it: with the operands as they were given, but with the type that the
result really had. Autocast brings all floating-point operands but doubles to one type, which is then the result's.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from trueup_onnx.aten.graph import Node, Type, Var, find_overload, mutates, substituted, variables
from trueup_onnx.torch_internals import operators, pytree, tensors

_DEVICES = ("cpu", "cuda")
ELIGIBLE = (torch.float32, torch.float16, torch.bfloat16)


def active_devices() -> frozenset[str]:
    """The kinds of device for which autocast is on now."""
    return frozenset(filter(torch.is_autocast_enabled, _DEVICES))


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """For the exporter's own calculations, when the caller has turned autocast on."""
    with contextlib.ExitStack() as stack:
        for device in active_devices():
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


def with_casts(call: Node, devices: frozenset[str]) -> list[Node]:
    """A call that was made while autocast was on for these devices, after the conversions of its operands."""
    results = _tensors([var.type for var in call.outputs])
    if not results or results[0].dtype not in ELIGIBLE or results[0].device.type not in devices:
        return [call]
    dtype, casts = results[0].dtype, {}
    with suspended():
        others = [x for x in variables((call.args, [*call.kwargs.values()])) if _is_other_float(x, dtype)]
        if not others or not _is_affected(call, results[0]):
            return [call]
        for var in others:
            assert isinstance(var.type, Type)
            result = Var(type=var.type._replace(dtype=dtype, example=var.type.example.to(dtype)))
            casts[var] = Node("aten::_to_copy", (var,), [result], {"dtype": dtype}, call.source)
    call.args, call.kwargs = _arguments(call, lambda var: casts[var].outputs[0] if var in casts else var)
    return [*casts.values(), call]


def _is_other_float(var: Var, dtype: torch.dtype) -> bool:
    return isinstance(var.type, Type) and var.type.dtype in ELIGIBLE and var.type.dtype != dtype


def _is_affected(call: Node, result: torch.Tensor) -> bool:
    """Whether autocast has a rule for the operator, or for one of its steps, as for the product inside `einsum`."""
    overload = find_overload(call.operator)
    if overload is None or mutates(call.operator):
        return False
    if operators.has_autocast_rule(overload, result.device.type):
        return True
    args, kwargs = _arguments(call, lambda var: _examples(var.type))
    try:
        with tensors.without_guards(result):
            plain = overload(*args, **kwargs)
    except RuntimeError:  # it takes operands of several types only under autocast
        return True
    return bool(pytree.tree_leaves(plain)[0].dtype != result.dtype)


def _arguments(call: Node, replace: Callable[[Var], Any]) -> tuple[Any, dict[str, Any]]:
    return substituted(call.args, replace), {name: substituted(x, replace) for name, x in call.kwargs.items()}


def _examples(types: Any) -> Any:
    return types.example if isinstance(types, Type) else types and list(map(_examples, types))


def _tensors(types: Any) -> list[torch.Tensor]:
    return [x for x in pytree.tree_leaves(_examples(types)) if isinstance(x, torch.Tensor)]
