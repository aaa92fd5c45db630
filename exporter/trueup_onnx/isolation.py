"""Keeps an export from changing the caller's model."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from trueup_onnx.capture import is_torchscript


def _modules(model: Any) -> list[torch.nn.Module]:
    return list(model.modules()) if isinstance(model, torch.nn.Module) else []


@contextlib.contextmanager
def inference(model: Any, *, keep_mode: bool = False) -> Iterator[None]:
    """Put the model in evaluation mode, and afterwards restore its modes and attributes, and the random state."""
    modules = _modules(model)
    modes = [(module, module.training) for module in modules if hasattr(module, "training")]
    fast_path = torch.backends.mha.get_fastpath_enabled()
    try:
        # The fused transformer kernels leave padded positions at zero; the modules' own code is what gets exported.
        torch.backends.mha.set_fastpath_enabled(False)
        with _attributes_kept(modules), torch.no_grad(), torch.random.fork_rng(devices=[]):
            if not keep_mode:
                for module, _ in modes:
                    module.training = False
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)
        for module, mode in modes:
            module.training = mode


@contextlib.contextmanager
def running(model: Any, written: Iterable[torch.Tensor] = ()) -> Iterator[None]:
    """Undo what running the model does to its attributes, its buffers and the `written` parameters."""
    modules = _modules(model)
    tensors = [*written]
    for module in modules:
        tensors += [*module.buffers(recurse=False), *(x for x in vars(module).values() if type(x) is torch.Tensor)]
    saved = [(x, x.clone()) for x in tensors if x.layout == torch.strided and not (x.is_meta or x.is_quantized)]
    try:
        with _attributes_kept(modules):
            yield
    finally:
        for tensor, before in saved:
            if tensor.shape != before.shape:
                tensor.data = before
            elif not torch.equal(tensor, before):
                tensor.data.copy_(before)


@contextlib.contextmanager
def _attributes_kept(modules: list[torch.nn.Module]) -> Iterator[None]:
    holders: list[Any] = [vars(module) for module in modules if not is_torchscript(module)]
    holders += [value for holder in holders for value in holder.values() if type(value) in (dict, list, set)]
    saved = [(holder, copy.copy(holder)) for holder in holders]
    scripted = [(module, dict(module.named_buffers(recurse=False))) for module in modules if is_torchscript(module)]
    try:
        yield
    finally:
        for holder, before in saved:
            holder.clear()
            (holder.extend if isinstance(holder, list) else holder.update)(before)
        for module, buffers in scripted:
            for name, buffer in buffers.items():
                if getattr(module, name) is not buffer:
                    setattr(module, name, buffer)
