"""`export`: from a PyTorch model to a checked ONNX file."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import onnx
import onnx_ir as ir
import torch
from torch.utils import _pytree as pytree

from trueup_onnx import opsets
from trueup_onnx.assembly import assemble
from trueup_onnx.capture import capture, is_torchscript
from trueup_onnx.example import Example, Slot
from trueup_onnx.translator import Translator


def export(
    model: Any,
    args: Any = (),
    f: Any = None,
    *,
    kwargs: Any = None,
    opset_version: int = opsets.DEFAULT,
    input_names: Any = (),
    dynamic_axes: Any = None,
    dynamic_shapes: Any = None,
    keep_initializers_as_inputs: bool = False,
    aten_fallback: bool = False,
    verify: bool = False,
) -> Any:
    args, kwargs = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), (args, kwargs or {}))
    kinds = (torch.Tensor, bool, int, float) if is_torchscript(model) else (torch.Tensor,)
    slots: list[Slot] = []
    for position, leaf in enumerate(pytree.tree_leaves((args, kwargs))):
        if isinstance(leaf, kinds):
            name = input_names[len(slots)] if len(slots) < len(input_names) else f"input_{position}"
            axes = (dynamic_axes or {}).get(name, {})
            slots.append(Slot(position, name, leaf, axes if isinstance(axes, dict) else dict.fromkeys(axes)))
    example = Example(args, kwargs, slots, dynamic_shapes)
    translator = Translator(opset_version, aten_fallback=aten_fallback)
    proto = ir.to_proto(assemble(capture(model, example), example, translator, keep_initializers_as_inputs))
    if f is not None:
        onnx.save(proto, f)
    return SimpleNamespace(model_proto=proto, diagnostics=translator.findings)
