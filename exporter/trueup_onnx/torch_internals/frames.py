"""What the Python stack looks like during a capture, and PyTorch's own functions on it."""

from __future__ import annotations

import dis
import os
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from types import FrameType
from typing import Any

import torch

COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
"""The names of their frames. From Python 3.12 on, only a generator expression has one."""


def stack(frame: FrameType | None = None) -> Iterator[FrameType]:
    """The frames from this one, or from the caller's, outwards. During a capture they end at `torch.export`."""
    frame = frame or sys._getframe(1)
    while frame is not None and frame.f_code.co_name != "_aot_export_non_strict":
        yield frame
        frame = frame.f_back


def caller_of_torch_function() -> FrameType:
    """From inside a `__torch_function__`, the code that called the function which is being handled."""
    frames = stack()
    next(frame for frame in frames if frame.f_code.co_name == "__torch_function__")
    return next(frame for frame in frames if frame.f_code.co_name != "__torch_function__")


def running_module(frame: FrameType) -> object:
    """The module whose `forward` a frame runs. During a capture `self` may be the tracer's proxy for it."""
    owner = frame.f_locals.get("self") if frame.f_code.co_name == "forward" else None
    return getattr(owner, "_get_base", lambda: owner)()


def is_causal_mask_detection(frame: FrameType) -> bool:
    """Whether `nn.Transformer` is comparing a mask with the causal one, as a hint for a faster kernel."""
    return frame.f_code is torch.nn.modules.transformer._detect_is_causal_mask.__code__


def is_packed_batch_sizes(frame: FrameType, tensor: torch.Tensor) -> bool:
    """Whether a frame is a recurrent layer's, and the tensor the `batch_sizes` of its packed input."""
    return frame.f_code.co_filename == torch.nn.modules.rnn.__file__ and frame.f_locals.get("batch_sizes") is tensor


def variable(frame: FrameType, name: str) -> object:
    """The value of a local or global variable, or `None`."""
    return frame.f_locals.get(name, frame.f_globals.get(name))


_LAYERS = (os.path.dirname(torch.nn.__file__) + os.sep, torch.functional.__file__)
_PLUMBING = (torch.nn.modules.module.__file__, torch.nn.functional.__file__, torch.functional.__file__)


def is_layer(frame: FrameType) -> bool:
    """Whether a frame runs a method of one of `torch.nn`'s layers, which is Python like the model's own."""
    path = frame.f_code.co_filename
    return path.startswith(_LAYERS) and path not in _PLUMBING


def states_the_models_checks(frame: FrameType) -> bool:
    """Whether a frame of PyTorch's also runs outside a capture, so that what it raises is the model's own error."""
    path = frame.f_code.co_filename
    return path.startswith((*_LAYERS, os.path.dirname(torch.distributions.__file__))) or path == torch.__file__


def asker() -> FrameType:
    """The code that wants the value of a tensor or a symbolic number."""
    ours = os.path.dirname(os.path.dirname(__file__))
    passed = ("__bool__", "__int__", "__index__", "__float__", "__hash__", "bool_", "int_", "__torch_function__")
    found = (x for x in stack() if not x.f_code.co_filename.startswith(ours))
    return next(x for x in found if x.f_code.co_name not in passed or not x.f_globals["__name__"].startswith("torch"))


def is_broadcasting(frame: FrameType) -> bool:
    """Whether a frame is checking that two sizes are equal, having supposed that neither is 1."""
    return any(x.f_code.co_name in ("_broadcast_shapes", "infer_size", "expand") for x in islice(stack(frame), 8))


def variables(frame: FrameType) -> Mapping[str, Any]:
    return frame.f_locals


def caller(depth: int = 1) -> FrameType:
    """The frame that called the function which asks, or one further out."""
    return sys._getframe(depth + 1)


def instruction(frame: FrameType) -> dis.Instruction | None:
    """The one that a frame is running."""
    return next((x for x in dis.get_instructions(frame.f_code) if x.offset == frame.f_lasti), None)


def caller_of(frame: FrameType) -> FrameType | None:
    return frame.f_back
