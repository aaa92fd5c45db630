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
from torch.overrides import TorchFunctionMode

from trueup_onnx.capture.fx import is_library

# To find an RNN's result sizes, PyTorch unrolls it, which fixes the length. These stand-ins state their sizes instead.
_RECURRENT = {torch.lstm: "lstm", torch.gru: "gru", torch.rnn_tanh: "rnn_tanh", torch.rnn_relu: "rnn_relu"}
STAND_INS = {f"trueup_onnx::{name}": f"aten::{name}.input" for name in _RECURRENT.values()}
_library = torch.library.Library("trueup_onnx", "FRAGMENT")  # type: ignore[no-untyped-call]


def _recurrent_results(x: torch.Tensor, state: Any, *settings: Any) -> tuple[torch.Tensor, ...]:
    parts = state if isinstance(state, Sequence) else [state]
    bidirectional = settings[-2]
    output = x.new_empty(*x.shape[:2], parts[0].shape[2] * (2 if bidirectional else 1))
    if settings[-1]:  # batch_first: PyTorch's result is a transposed view
        output = output.transpose(0, 1).contiguous().transpose(0, 1)
    return output, *(part.new_empty(part.shape) for part in parts)


for _name in _RECURRENT.values():
    _schema = str(getattr(torch.ops.aten, _name).input._schema)
    _library.define(_name + _schema[_schema.index("(") :])  # type: ignore[no-untyped-call]
    torch.library.register_fake(f"trueup_onnx::{_name}", _recurrent_results, lib=_library)


def _max_pool1d(
    input: torch.Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> torch.Tensor:
    """The variant without indices fixes the length."""
    return torch.max_pool1d_with_indices(input, kernel_size, stride or (), padding, dilation, ceil_mode)[0]


def _is_training(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    return not args or bool(args[2] if len(args) > 2 else kwargs.get("training", kwargs.get("train", True)))


_REPLACEMENTS: dict[Any, Callable[..., Any]] = {F.max_pool1d: _max_pool1d, torch.max_pool1d: _max_pool1d}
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
        if function in _RECURRENT and len(args) == 9 and isinstance(args[3], bool):
            function = getattr(torch.ops.trueup_onnx, _RECURRENT[function])
        if function in _DROPOUT and not _is_training(args, kwargs or {}):
            return args[0]  # as in eager mode; the capture would clone it, and hide later writes from the input
        result = _REPLACEMENTS.get(function, function)(*args, **(kwargs or {}))
        if function.__name__ != "__get__" or isinstance(result, torch.Tensor):
            _mark_new_nodes()
        return result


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
        if not is_library(frame.f_code.co_filename):
            break
        fallback = fallback or (frame if frame.f_code.co_name == "forward" else None)
        frame = frame.f_back
    else:
        frame = fallback
    return (
        f'File "{frame.f_code.co_filename}", line {frame.f_lineno}, in {frame.f_code.co_name}' if frame else "unknown"
    )
