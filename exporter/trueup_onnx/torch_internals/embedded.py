"""What it takes for `torch.export` to run a model that holds scripted or quantized layers."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch._export.verifier
from torch._dispatch.python import no_python_dispatcher
from torch.fx.experimental import proxy_tensor

from trueup_onnx.torch_internals.patches import patched
from trueup_onnx.torch_internals.tensors import outside_capture


@contextlib.contextmanager
def exporting(model: torch.nn.Module, around: Callable[[], contextlib.AbstractContextManager[Any]]) -> Iterator[None]:
    """Have the model's call, hooks included, run in a context."""
    inner: Callable[..., Any] = model._call_impl
    interpret = torch.fx.Interpreter.run

    def call(*args: Any, **kwargs: Any) -> Any:
        with around():
            return inner(*args, **kwargs)

    def run(interpreter: torch.fx.Interpreter, *args: Any, **kwargs: Any) -> Any:
        return model(*args) if interpreter.module is model else interpret(interpreter, *args, **kwargs)

    vars(model)["_call_impl"] = call
    try:
        with (
            # A `GraphModule`, as from `convert_fx`, would be interpreted and not called.
            patched(torch.fx.Interpreter, "run", run),
            # If any module is held twice, the tracer puts a proxy around each. A scripted one cannot have a proxy.
            patched(proxy_tensor._ModuleStackTracer, "getattr", proxy_tensor.PythonKeyTracer.getattr),
            # The parameters of a module from `torch.jit.load` are plain tensors, which this check rejects.
            patched(torch._export.verifier, "_verify_exported_program_signature", lambda program: None),
        ):
            yield
    finally:
        vars(model).pop("_call_impl", None)


@contextlib.contextmanager
def with_real_kernels() -> Iterator[None]:
    """A capture also puts decompositions in the place of some kernels, and those take no quantized tensors."""
    with outside_capture(), no_python_dispatcher():
        yield
