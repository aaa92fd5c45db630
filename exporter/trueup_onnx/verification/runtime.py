"""Runs a model through the ONNX checker and ONNX Runtime."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

import onnx
import onnx_ir as ir
import onnxruntime
import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.errors import ExportError, diagnose
from trueup_onnx.saving import Stored
from trueup_onnx.translate.values import onnx_dtype
from trueup_onnx.verification.widening import WIDENED

_FATAL_ONLY = 4
_LOOP_SECONDS = 300


class CannotRun(Exception):
    """The model may be right, but this runtime cannot tell."""


def _rejected(judge: str, error: Exception) -> ExportError:
    return ExportError(diagnose(rules.invalid_model, judge=judge, reason=_message(error)))


def _message(error: Exception) -> str:
    return " ".join(str(error).split())[:600]


def check(stored: Stored) -> None:
    try:
        onnx.checker.check_model(stored, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise _rejected("the ONNX checker", error) from error


def survives_empty_tensors(model: ir.Model) -> bool:
    """ONNX Runtime's kernels for these end the whole process on an empty batch."""
    return not any(node.op_type in ("LSTM", "GRU", "RNN", "Einsum") for node in model.graph.all_nodes())


def has_loops(model: ir.Model) -> bool:
    return any(node.op_type == "Loop" for node in model.graph.all_nodes())


class Session:
    """The model in ONNX Runtime on the CPU: as it is written, or as a default session's optimizer rewrites it."""

    def __init__(self, model: ir.Model, stored: Stored, *, optimized: bool = False) -> None:
        options = onnxruntime.SessionOptions()
        if not optimized:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.disable_prepacking", "1")  # it would copy every weight
        self._judge = "a default ONNX Runtime session" if optimized else "ONNX Runtime"
        self._has_loops = has_loops(model)
        self._outputs = list(model.graph.outputs)
        try:
            self._session = onnxruntime.InferenceSession(stored, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # the runtime's exceptions share no base class
            if "NOT_IMPLEMENTED" in str(error) or "is not a registered function/op" in str(error):
                raise CannotRun(f"ONNX Runtime lacks a kernel: {_message(error)}") from error
            raise _rejected(self._judge, error) from error

    def run(self, inputs: Mapping[str, Any]) -> list[torch.Tensor | list[torch.Tensor] | None]:
        options = onnxruntime.RunOptions()
        options.log_severity_level = _FATAL_ONLY
        if any(output.dtype is not None and output.dtype.numpy().isbuiltin != 1 for output in self._outputs):
            raise CannotRun("ONNX Runtime cannot hand back an output of a type that NumPy lacks")
        feed = {name: _to_runtime(value) for name, value in inputs.items()}
        timer = threading.Timer(_LOOP_SECONDS, setattr, (options, "terminate", True))
        try:
            if self._has_loops:
                timer.start()
            results = self._session.run(None, feed, options)
        except Exception as error:
            if options.terminate:
                raise CannotRun(f"ONNX Runtime was still in a loop after {_LOOP_SECONDS} seconds") from error
            if "NOT_IMPLEMENTED" in str(error):
                raise CannotRun(f"ONNX Runtime lacks a kernel: {_message(error)}") from error
            raise _rejected(self._judge, error) from error
        finally:
            timer.cancel()
        return [_from_runtime(x, output) for x, output in zip(results, self._outputs, strict=True)]


def as_tensor(value: Any) -> torch.Tensor:
    return torch.as_tensor(value, dtype=torch.float64 if type(value) is float else None)


def _from_runtime(result: Any, output: ir.Value) -> Any:
    if isinstance(result, list):
        return [_from_runtime(item, output) for item in result]
    return (
        None if result is None else torch.as_tensor(result, dtype=torch.bfloat16 if output.meta.get(WIDENED) else None)
    )


def _to_runtime(value: Any) -> Any:
    tensor = as_tensor(value).detach()
    if tensor.is_meta:
        raise CannotRun("the example or the weights hold no data")
    tensor = (tensor.int_repr() if tensor.is_quantized else tensor).cpu().contiguous()
    if tensor.dtype == torch.bfloat16:
        bits = tensor.view(torch.uint16).numpy()
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, int(onnx_dtype(tensor.dtype)))
    try:
        return tensor.numpy(force=True)
    except TypeError:
        raise CannotRun(f"ONNX Runtime cannot be given an input of type {tensor.dtype}") from None
