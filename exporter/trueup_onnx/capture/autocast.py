"""Stand-ins for recurrent layers under autocast, whose result types do not follow from their operands'."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import torch

from trueup_onnx.aten.autocast import ELIGIBLE, active_devices
from trueup_onnx.torch_internals import pytree, tensors

_uses_onednn: ContextVar[Any] = ContextVar("uses_onednn")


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
    if x.device.type not in active_devices() or x.dtype not in ELIGIBLE:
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
    if x.device.type not in active_devices() or x.dtype not in ELIGIBLE:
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
