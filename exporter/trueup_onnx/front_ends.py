"""Picks the front end for a model. Each gives a `Program`, and is imported only when it is needed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten import autocast
from trueup_onnx.capture import dynamic_linear, failures, fast_path
from trueup_onnx.capture.hidden_inputs.randomness import capture_without_draws
from trueup_onnx.capture.tensor_subclasses import unwrap_weights
from trueup_onnx.errors import ExportError, invalid
from trueup_onnx.inputs.example import Example
from trueup_onnx.torch_internals.patches import patched
from trueup_onnx.torch_internals.torchscript import is_torchscript, needs_interpreter
from trueup_onnx.translate.program import Program


def capture(model: Any, example: Example) -> Program:
    is_eager = isinstance(model, torch.nn.Module) and not is_torchscript(model)
    if autocast.active_devices() and (not is_eager or _embeds_layers(model)):
        reason = "autocast is on, which is followed only in an eager model without quantized or scripted layers"
        raise invalid("model", f"{reason}; export the eager model, or leave the autocast block")
    try:
        return _capture(model, example)
    except ExportError as error:
        first, *others = error.diagnostics
        if not is_eager or first.rule is not rules.capture_failed or first.help or error.__cause__ is None:
            raise
        raise ExportError(failures.explained(first, model, example), *others) from error.__cause__


def _capture(model: Any, example: Example) -> Program:
    if is_torchscript(model):
        from trueup_onnx.torchscript.entry import ScriptProgram

        return ScriptProgram(model, example)
    with fast_path.spelt_out():
        if not _embeds_layers(model) and (program := _capture_plain(model, example)):
            return program
        from trueup_onnx.torchscript import embedded

        return unwrap_weights(embedded.capture(model, example))


def _capture_plain(model: Any, example: Example) -> Program | None:
    """`None` if the model turns out to run scripted code or quantized operators that are not in a layer of its own."""
    from trueup_onnx.capture import exported

    with dynamic_linear.unpacked(model), _stopping_scripted_code() as stopped:
        try:
            program = capture_without_draws(model, lambda: unwrap_weights(exported.capture(model, example)))
        except ExportError as error:
            if isinstance(model, torch.nn.Module) and (stopped or "quantize" in str(error.__cause__)):
                return None
            raise
    return None if stopped else program


@contextlib.contextmanager
def _stopping_scripted_code() -> Iterator[list[Any]]:
    """Yields a list, which gets the scripted methods and functions that are called and have no Python to run."""
    stopped: list[Any] = []

    def stopping(call: Callable[..., Any]) -> Callable[..., Any]:
        def calling(code: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not needs_interpreter(code):
                return call(code, *args, **kwargs)
            stopped.append(code)
            raise RuntimeError(f"{code.name} is scripted")

        return calling

    with contextlib.ExitStack() as undo:
        for kind in (torch.ScriptMethod, torch.jit.ScriptFunction):
            undo.enter_context(patched(kind, "__call__", stopping(kind.__call__)))
        yield stopped


def _embeds_layers(model: Any) -> bool:
    """Whether an eager module holds layers that `torch.export` cannot capture: quantized or TorchScript ones."""
    unpacked = {part for layer in dynamic_linear.layers(model) for part in layer.modules()}
    return isinstance(model, torch.nn.Module) and any(
        is_torchscript(module)
        or any(kind.__module__ == "torch.ao.quantization.fake_quantize" for kind in type(module).__mro__)
        or any(
            kind.__module__.startswith(("torch.ao.nn.quantized.", "torch.ao.nn.intrinsic.quantized."))
            and ".reference." not in kind.__module__
            and kind.__name__ not in ("FloatFunctional", "FXFloatFunctional")
            for kind in type(module).__mro__
        )
        for module in model.modules()
        if module not in unpacked
    )
