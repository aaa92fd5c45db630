"""Finds out why a capture failed, by running the model as it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from trueup.diagnostics import Finding
from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.errors import Source, brief, diagnose, located
from trueup_onnx.inputs import isolation
from trueup_onnx.inputs.example import Example
from trueup_onnx.model_code import is_model_code, package_of
from trueup_onnx.torch_internals import frames
from trueup_onnx.torch_internals.onnx_flag import in_onnx_export

_GRADIENTS = (torch.autograd.grad, torch.autograd.backward, torch.Tensor.backward)
_GRADIENT_HELP = (
    "write the derivative with tensor operators, or record it for the example's sizes and export that: "
    "torch.fx.experimental.proxy_tensor.make_fx(model)(*args)"
)
_OFFLOAD_HELP = (
    "load the whole model on one device, without device_map or offloading; "
    "accelerate.hooks.remove_hook_from_module(model, recurse=True) brings offloaded weights back"
)
_FLAG_HELP = "the model runs, but fails where torch.onnx.is_in_onnx_export() is true; correct that path"
_RUNS_HELP = (
    "the model runs, but a capture sees only PyTorch's operators, on tensors without data; write this step with them, "
    "move it out of the model, or make it a torch.library.custom_op and use trueup_onnx.register_symbolic"
)


class _Found(BaseException):
    """Ends the run, past the model's own `except Exception`."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def explained(finding: Finding, model: torch.nn.Module, example: Example) -> Finding:
    """A failure of the capture with the advice that fits, or in its place the cause that a run shows."""
    errors = []
    for gradients, exporting in ((False, True), (True, True), (False, False), (True, False)):
        args, kwargs = example.with_values([_copy(slot.value) for slot in example.slots])
        try:
            with (
                isolation.running(model, model.parameters()),
                torch.set_grad_enabled(gradients),
                in_onnx_export(exporting),
                _Watcher(model),
            ):
                model(*args, **kwargs)
        except _Found as found:
            return found.finding
        except Exception as error:
            errors.append(error)
        else:
            return finding._replace(help=_RUNS_HELP if exporting else _FLAG_HELP)
    state = "training" if model.training else "evaluation"
    help = f"check that model(*args, **kwargs) runs; in {state} mode it raises {brief(errors[0])}"
    return finding._replace(help=help)


def _copy(value: Any) -> Any:
    return value.clone() if isinstance(value, torch.Tensor) else value


class _Watcher(TorchFunctionMode):
    """Stops at the first step that no capture can record, before it leaves gradients on the weights."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.paths = {id(module): path for path, module in model.named_modules()}
        self.absent = [name for name, x in model.named_parameters() if x.is_meta]
        self.model = model

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if function in _GRADIENTS:
            raise self._found("it computes gradients, and ONNX has no operator for that", _GRADIENT_HELP)
        for name in self.absent:
            if not self.model.get_parameter(name).is_meta:
                raise self._found(f"{name} is offloaded, and loaded only while the model runs", _OFFLOAD_HELP)
        return function(*args, **(kwargs or {}))

    def _found(self, reason: str, help: str) -> _Found:
        stack = list(frames.stack())
        own = next(x for x in stack if is_model_code(x) and package_of(x) != "accelerate")
        modules = (self.paths.get(id(frames.running_module(frame))) for frame in stack)
        source = Source(own.f_code.co_filename, own.f_lineno, next(filter(None, modules), ""))
        return _Found(located(diagnose(rules.capture_failed, reason=reason)._replace(help=help), source))
