"""The front end for eager modules and exported programs, built on `torch.export`."""

from __future__ import annotations

from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.capture.fx import convert
from trueup_onnx.errors import ExportError, brief, diagnose
from trueup_onnx.example import Example
from trueup_onnx.graph import Node, Program, mutates


def capture(model: Any, example: Example) -> Program:
    shapes = example.dynamic_shapes
    if shapes is None and any(slot.axes for slot in example.slots):
        shapes = torch.export.ShapesCollection()
        for slot in example.slots:
            shapes[slot.value] = dict.fromkeys(slot.axes, torch.export.Dim.DYNAMIC)
    try:
        program = torch.export.export(model, example.args, example.kwargs, dynamic_shapes=shapes)
        graph = convert(program.graph_module)
        if any(mutates(node.operator) for node in graph.nodes):
            program = program.run_decompositions({})
            graph = convert(program.graph_module)
    except Exception as error:
        raise ExportError(diagnose(rules.capture_failed, reason=brief(error))) from error
    weights, inputs = {}, []
    for var, spec in zip(graph.inputs, program.graph_signature.input_specs, strict=True):
        if spec.kind == InputKind.USER_INPUT:
            inputs.append(var)
        elif spec.kind == InputKind.CONSTANT_TENSOR:
            graph.nodes.insert(0, Node("python::identity", (program.constants[spec.target],), [var]))
        else:
            var.name = spec.target
            weights[var] = program.state_dict.get(spec.target, program.constants.get(spec.target))
    graph.inputs = [inputs[slot.position] for slot in example.slots]
    specs = program.graph_signature.output_specs
    graph.outputs = [x for x, spec in zip(graph.outputs, specs, strict=True) if spec.kind == OutputKind.USER_OUTPUT]
    return Program(graph, weights)
