"""The front ends. Each turns one kind of model into a `Program`, and is imported only when it is needed."""

from __future__ import annotations

from typing import Any

import torch

from trueup_onnx.aten.graph import Program
from trueup_onnx.inputs.example import Example


def is_torchscript(model: Any) -> bool:
    """Whether the model is scripted or traced. This imports nothing, so it also works where TorchScript is gone."""
    return any(kind.__name__ in ("ScriptModule", "ScriptFunction") for kind in type(model).__mro__)


def needs_tracing(model: Any) -> bool:
    """Whether an eager module holds layers that `torch.export` cannot capture: quantized or TorchScript ones."""
    return isinstance(model, torch.nn.Module) and any(
        is_torchscript(module)
        or any(
            kind.__module__.startswith(("torch.ao.nn.quantized.", "torch.ao.nn.intrinsic.quantized."))
            and ".reference." not in kind.__module__
            and kind.__name__ not in ("FloatFunctional", "FXFloatFunctional")
            for kind in type(module).__mro__
        )
        for module in model.modules()
    )


def capture(model: Any, example: Example) -> Program:
    if is_torchscript(model) or needs_tracing(model):
        from trueup_onnx import torchscript

        return torchscript.capture(model, example)
    from trueup_onnx.capture import exported

    return exported.capture(model, example)
