"""The front end for TorchScript, and for eager models with quantized layers, which are traced into it.

A TorchScript graph has no shapes or dtypes, and its lists, views and writes mean nothing without them. So it is not
rewritten ahead of time: the program is a single node, and its translation interprets the graph.
"""

from __future__ import annotations

from typing import Any

import torch

from trueup_onnx.aten.dtypes import scalar_type
from trueup_onnx.aten.graph import Graph, Node, Program, Type, Var
from trueup_onnx.errors import invalid
from trueup_onnx.inputs.example import Example, Slot
from trueup_onnx.torchscript.data import Datum
from trueup_onnx.torchscript.entry import Entry
from trueup_onnx.torchscript.modules import Weights


def capture(model: Any, example: Example) -> Program:
    program = Program(Graph([Var(slot.name, _input_type(index, slot)) for index, slot in enumerate(example.slots)]))
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        entry = Entry(model, example, Weights(model), program)
    else:
        from trueup_onnx.torchscript import tracing

        entry = tracing.trace(model, example, program)
    for name, tensor in entry.weights.tensors.items():
        program.weights[Var(name, Datum.of(tensor).type)] = tensor.int_repr() if tensor.is_quantized else tensor
    result = Var()
    program.graph.nodes.append(Node("torchscript::run", (entry, program.graph.inputs, list(program.weights)), [result]))
    program.graph.outputs.append(result)
    return program


def _input_type(index: int, slot: Slot) -> Type:
    if not isinstance(slot.value, torch.Tensor):
        return Type(scalar_type(slot.value), (), "scalar")
    shape = tuple(f"input{index}_{axis}" if axis in slot.axes else size for axis, size in enumerate(slot.value.shape))
    if slot.value.is_quantized:
        raise invalid("args", f"{slot.name} is quantized; give the model its float input and a Quantize layer")
    return Type(slot.value.dtype, shape)
