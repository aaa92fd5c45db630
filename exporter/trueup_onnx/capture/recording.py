"""Watches `torch.export` at work, to note source lines and to steer it past operators that it captures badly."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from trueup_onnx.aten.autocast import active_devices
from trueup_onnx.aten.fx import AUTOCAST
from trueup_onnx.capture import assigned_data, autocast, control_flow, splitting, stand_ins
from trueup_onnx.capture.autograd_functions import with_symbolic_methods
from trueup_onnx.capture.hidden_inputs import strides, text
from trueup_onnx.model_code import is_model_code
from trueup_onnx.torch_internals import frames, operators, tracing
from trueup_onnx.torch_internals.constants import dropping_unread_constants
from trueup_onnx.torch_internals.conversion import converting_by_assignment


def _is_training(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    return not args or bool(args[2] if len(args) > 2 else kwargs.get("training", kwargs.get("train", True)))


_REPLACEMENTS = (
    assigned_data.REPLACEMENTS
    | autocast.REPLACEMENTS
    | stand_ins.REPLACEMENTS
    | splitting.REPLACEMENTS
    | strides.REPLACEMENTS
)
# The position of the argument that may be a mask.
_MASKS = {torch.where: 0, torch.Tensor.where: 1, torch.Tensor.__getitem__: 1, torch.Tensor.__setitem__: 1}
_POOLING_REGIONS = ("torchvision::roi_align", "torchvision::roi_pool", "torchvision::ps_roi_align")
_DROPOUT = {F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, F.alpha_dropout, F.feature_alpha_dropout, torch.dropout}


@contextlib.contextmanager
def recording() -> Iterator[None]:
    with (
        tracing.without_stack_traces(),
        text.watching_text(control_flow.refuse),
        with_symbolic_methods(),
        converting_by_assignment(),
        dropping_unread_constants(),
        autocast.noting_kernels(),
        _Recorder(),
    ):
        yield


class _Recorder(TorchFunctionMode):
    """Gives each node the line of the user's code that made it.

    PyTorch's own stack traces cost more, and see only functions that are called `forward`.
    """

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return function(*args, **(kwargs or {}))
        if function is torch.Tensor.__getitem__ and _reads_batch_size(*args):
            return stand_ins.batch_size(args[0])
        if (at := _MASKS.get(function, len(args))) < len(args):
            args = (*args[:at], stand_ins.with_boolean_masks(args[at]), *args[at + 1 :])
        if function in _DROPOUT and not _is_training(args, kwargs or {}):
            return args[0]  # as in eager mode; the capture would clone it, and hide later writes from the input
        if operators.qualified_name(function) in _POOLING_REGIONS:
            args = stand_ins.with_constant_scale(*args)
        result = _REPLACEMENTS.get(function, function)(*args, **(kwargs or {}))
        if function.__name__ != "__get__" or isinstance(result, torch.Tensor):
            _mark_new_nodes()
        return result


def _reads_batch_size(x: torch.Tensor, index: Any) -> bool:
    """Whether a recurrent layer is asking a packed batch for its number of sequences."""
    return type(index) is int and index == 0 and frames.is_packed_batch_sizes(frames.caller_of_torch_function(), x)


def _mark_new_nodes() -> None:
    graph = tracing.current_graph()
    trace = None
    for node in reversed(graph.nodes) if graph else ():
        if node.op == "placeholder" or node.meta.get("stack_trace"):
            break
        node.meta["stack_trace"] = trace = trace or _user_line()
        if devices := active_devices():
            node.meta[AUTOCAST] = devices


def _user_line() -> str:
    """The innermost line of the user's code, or failing that of one of PyTorch's layers."""
    frame = next(filter(is_model_code, frames.stack()), None)
    frame = frame or next((each for each in frames.stack() if each.f_code.co_name == "forward"), None)
    if frame is None:
        return "unknown"
    return f'File "{frame.f_code.co_filename}", line {frame.f_lineno}, in {frame.f_code.co_name}'
