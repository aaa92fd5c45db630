"""The tracer behind `torch.export` and `make_fx`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch.fx.config
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing, get_proxy_mode, make_fx

from trueup_onnx.torch_internals.patches import patched

__all__ = ["current_graph", "enable_python_dispatcher", "make_fx", "without_stack_traces"]


def current_fake_mode() -> Any:
    return torch._guards.detect_fake_mode()


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """Work on fake tensors without leaving nodes, or symbols for which the tracer would expect one."""
    with (
        torch._C.DisableTorchFunction(),
        disable_proxy_modes_tracing(),
        current_fake_mode().shape_env.ignore_fresh_unbacked_symbols(),
    ):
        yield


def current_graph() -> fx.Graph | None:
    """The graph that is being recorded."""
    mode = get_proxy_mode()
    return None if mode is None else mode.tracer.graph


@contextlib.contextmanager
def without_stack_traces() -> Iterator[None]:
    """Keep the tracer from formatting the whole Python stack for each node."""
    before, torch.fx.config.do_not_emit_stack_traces = torch.fx.config.do_not_emit_stack_traces, True
    try:
        yield
    finally:
        torch.fx.config.do_not_emit_stack_traces = before


@contextlib.contextmanager
def compiling(answer: bool) -> Iterator[None]:
    """Have `torch.compiler.is_compiling()` and `is_exporting()` give this answer."""
    with patched(torch.compiler, "_is_compiling_flag", answer), patched(torch.compiler, "_is_exporting_flag", answer):
        yield
