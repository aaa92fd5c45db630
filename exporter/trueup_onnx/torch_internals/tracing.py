"""The tracer behind `torch.export` and `make_fx`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch.fx.config
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx

__all__ = ["current_graph", "enable_python_dispatcher", "make_fx", "without_stack_traces"]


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
