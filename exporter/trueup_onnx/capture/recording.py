"""Watches `torch.export` at work, to note source lines and to steer it past operators that it captures badly."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

import torch
import torch.fx.config
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode

from trueup_onnx.capture import checks, stand_ins
from trueup_onnx.capture.fx import is_own


def _is_training(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    return not args or bool(args[2] if len(args) > 2 else kwargs.get("training", kwargs.get("train", True)))


_DROPOUT = {F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, F.alpha_dropout, F.feature_alpha_dropout, torch.dropout}


@contextlib.contextmanager
def recording() -> Iterator[None]:
    before, torch.fx.config.do_not_emit_stack_traces = torch.fx.config.do_not_emit_stack_traces, True
    try:
        with _Recorder():
            yield
    finally:
        torch.fx.config.do_not_emit_stack_traces = before


class _Recorder(TorchFunctionMode):
    """Gives each node the line of the user's code that made it.

    PyTorch's own stack traces cost more, and see only functions that are called `forward`.
    """

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return function(*args, **(kwargs or {}))
        if function is torch.Tensor.__bool__:
            return _truth(args[0])
        if function is torch.Tensor.__getitem__ and _reads_batch_size(*args):
            return stand_ins.batch_size(args[0])
        if function in _DROPOUT and not _is_training(args, kwargs or {}):
            return args[0]  # as in eager mode; the capture would clone it, and hide later writes from the input
        result = stand_ins.REPLACEMENTS.get(function, function)(*args, **(kwargs or {}))
        if function.__name__ != "__get__" or isinstance(result, torch.Tensor):
            _mark_new_nodes()
        return result


def _caller() -> FrameType:
    """The code that called the function which the recorder is handling."""
    frame = sys._getframe(2)
    while frame.f_code.co_name == "__torch_function__" and frame.f_back:
        frame = frame.f_back
    return frame


def _truth(x: torch.Tensor) -> bool:
    """A check on a tensor's contents is taken to pass."""
    try:
        return bool(x)
    except GuardOnDataDependentSymNode:
        frame = _caller()
        if frame.f_code is torch.nn.modules.transformer._detect_is_causal_mask.__code__:
            return False  # a hint for a faster kernel; without it the mask itself is applied
        answer = checks.passing_answer(frame.f_code.co_filename, frame.f_lineno)
        if answer is None or checks.may_be_caught(frame):
            raise
        return answer


def _reads_batch_size(x: torch.Tensor, index: Any) -> bool:
    """Whether a recurrent layer is asking a packed batch for its number of sequences."""
    if type(index) is not int or index != 0:
        return False
    frame = _caller()
    return frame.f_code.co_filename == torch.nn.modules.rnn.__file__ and frame.f_locals.get("batch_sizes") is x


def _mark_new_nodes() -> None:
    mode = get_proxy_mode()
    if mode is None:
        return
    trace = None
    for node in reversed(mode.tracer.graph.nodes):
        if node.op == "placeholder" or node.meta.get("stack_trace"):
            break
        node.meta["stack_trace"] = trace = trace or _user_line()


def _user_line() -> str:
    frame: FrameType | None = sys._getframe()
    fallback = None
    while frame is not None and frame.f_code.co_name != "_aot_export_non_strict":
        if is_own(frame):
            break
        fallback = fallback or (frame if frame.f_code.co_name == "forward" else None)
        frame = frame.f_back
    else:
        frame = fallback
    return (
        f'File "{frame.f_code.co_filename}", line {frame.f_lineno}, in {frame.f_code.co_name}' if frame else "unknown"
    )
