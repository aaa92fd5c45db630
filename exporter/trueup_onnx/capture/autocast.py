"""Spells out the conversions that autocast makes.

A capture records an operator before autocast sees it: with the operands as they were given, but with the type that the
result really had. Autocast brings all floating-point operands but doubles to one type, which is then the result's.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import torch

from trueup_onnx.aten.graph import Node, Type, Var, find_overload, mutates, substituted, variables
from trueup_onnx.torch_internals import operators, pytree, tensors

_DEVICES = ("cpu", "cuda")
_ELIGIBLE = (torch.float32, torch.float16, torch.bfloat16)
_uses_onednn: ContextVar[Any] = ContextVar("uses_onednn")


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
    if not results or results[0].dtype not in _ELIGIBLE or results[0].device.type not in devices:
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
    return isinstance(var.type, Type) and var.type.dtype in _ELIGIBLE and var.type.dtype != dtype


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


@contextlib.contextmanager
def noting_kernels() -> Iterator[None]:
    """Remember whether the caller has oneDNN on, since `torch.export` turns it off."""
    token = _uses_onednn.set(torch.backends.mkldnn.enabled)
    try:
        yield
    finally:
        _uses_onednn.reset(token)


def recurrent_layer(layer: Callable[..., Any], stand_in: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Calls the stand-in for a recurrent layer with the types that autocast gives the layer itself.

    Those of the results depend on the kernel that PyTorch picks, so the layer is run on one step of zeros.
    """
    x, is_packed = args[0], not isinstance(args[3], bool)
    if x.device.type not in active_devices() or x.dtype not in _ELIGIBLE:
        return stand_in(*args)
    state, weights, *settings = args[1 + is_packed :]
    with tensors.outside_capture(), torch.backends.mkldnn.flags(_uses_onednn.get(), None, None, None):
        zeros = [
            torch.zeros(1, *[1] * (not is_packed), int(x.shape[-1]), dtype=x.dtype, device=x.device),
            *[torch.tensor([1])] * is_packed,
            pytree.tree_map(lambda h: torch.zeros(h.shape[0], 1, h.shape[2], dtype=h.dtype, device=h.device), state),
            [torch.zeros(each.shape, dtype=each.dtype, device=each.device) for each in weights],
        ]
        dtypes = [result.dtype for result in layer(*zeros, *settings)]
    lowered = _lowered(args, x.device.type)
    return tuple(result.to(dtype) for result, dtype in zip(stand_in(*lowered), dtypes, strict=True))


def _gated_cell(cell: Callable[..., Any], x: torch.Tensor, state: Any, *weights: Any) -> Any:
    """Autocast lowers the products inside, but the result has the type of the old state, which hides that."""
    if x.device.type not in active_devices() or x.dtype not in _ELIGIBLE:
        return cell(x, state, *weights)
    dtype = torch.promote_types(pytree.tree_leaves(state)[-1].dtype, torch.get_autocast_dtype(x.device.type))
    results = cell(*_lowered((x, state, *weights), x.device.type))
    return pytree.tree_map(lambda result: result.to(dtype), results)


def _lowered(args: Any, device: str) -> Any:
    dtype = torch.get_autocast_dtype(device)
    return pytree.tree_map_only(torch.Tensor, lambda x: x.to(dtype) if x.is_floating_point() else x, args)


REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    cell: functools.partial(_gated_cell, cell) for cell in (torch.gru_cell, torch.lstm_cell)
}
