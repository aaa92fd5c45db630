"""`verify`: reads its arguments, and compares a file from any exporter with its PyTorch model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
import torch
from google.protobuf.message import DecodeError

from trueup_onnx import saving
from trueup_onnx.errors import invalid, warn
from trueup_onnx.inputs import isolation
from trueup_onnx.inputs.arguments import read_example
from trueup_onnx.inputs.example import Example, Slot
from trueup_onnx.verification.comparison import Tolerance
from trueup_onnx.verification.verifier import Verification, Verifier


def verify(
    model: Any,
    args: Any,
    onnx_model: Any,
    *,
    kwargs: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Verification:
    """Check an ONNX model, then compare it with a PyTorch model in evaluation mode.

    Args:
        model: Anything that `export` takes.
        args: The positional inputs. With dynamic dimensions, inputs of a second size are made from them.
        onnx_model: A path, bytes, an `onnx.ModelProto`, or the result of `export`.
        kwargs: The keyword inputs.
        rtol: The relative tolerance. The default depends on the model's precision.
        atol: The absolute tolerance. The default also follows the typical size of each output's values.

    Raises:
        ExportError: The ONNX model is invalid, or an output differs.
    """
    tolerance = read_tolerance(rtol, atol)
    example = read_example(model, args, kwargs)
    graph_model = _load(onnx_model)
    _match_inputs(example, graph_model.graph)
    verifier = Verifier(model, example, graph_model, tolerance)
    with isolation.inference(model):
        if isinstance(onnx_model, str | os.PathLike):
            verifier.check(Path(onnx_model))
        else:
            saving.save(graph_model, None, None, verifier.check)
    warn(verifier.result.diagnostics)
    return verifier.result


def read_tolerance(rtol: Any, atol: Any) -> Tolerance:
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not (isinstance(value, int | float) and value >= 0):
            raise invalid(name, f"expected a number that is not negative, not {value!r}")
    return Tolerance(rtol, atol)


def load(path: str | os.PathLike[str]) -> ir.Model:
    """Read a model's graph. External data is read only when it is needed."""
    try:
        model = ir.load(path, format="protobuf")
    except OSError as error:
        raise saving.file_error(path, error.strerror or str(error)) from error
    except (DecodeError, ir.serde.SerdeError) as error:
        raise saving.file_error(path, "it is not an ONNX model") from error
    if not model.ir_version or not model.graph.outputs:
        raise saving.file_error(path, "it is not an ONNX model")
    return model


def _load(source: Any) -> ir.Model:
    source = getattr(source, "model", source)
    if isinstance(source, str | os.PathLike):
        return load(source)
    if isinstance(source, bytes):
        try:
            source = onnx.load_model_from_string(source)
        except DecodeError as error:
            raise invalid("onnx_model", "these bytes are not an ONNX model") from error
    if isinstance(source, onnx.ModelProto):
        return ir.serde.deserialize_model(source)
    if not isinstance(source, ir.Model):
        raise invalid("onnx_model", f"expected a path, a ModelProto or an export's result, not {type(source).__name__}")
    return source


def _match_inputs(example: Example, graph: ir.Graph) -> None:
    """Inputs are matched by name if all the names fit, and otherwise in order."""
    names = [str(value.name) for value in graph.inputs if not value.is_initializer()]
    by_name = {slot.name: slot for slot in example.slots}
    if set(names) <= set(by_name):
        example.slots = [by_name[name] for name in names]
        return
    everything = [Slot(at, "", x) for at, x in enumerate(example.leaves()) if isinstance(x, torch.Tensor | int | float)]
    tensors = [slot for slot in everything if isinstance(slot.value, torch.Tensor)]
    slots = next((each for each in (tensors, everything) if len(each) == len(names)), None)
    if slots is None:
        raise invalid("args", f"they hold {len(tensors)} tensors, but the ONNX model's inputs are {names}")
    example.slots = [Slot(slot.position, name, slot.value) for slot, name in zip(slots, names, strict=True)]
