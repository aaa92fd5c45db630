"""Translates a whole program and puts the ONNX model together."""

from __future__ import annotations

import contextlib
from typing import Any

import onnx_ir as ir
from onnx_ir import tensor_adapters
from onnx_ir.passes import common
from torch.utils import _pytree as pytree

from trueup_onnx import opsets
from trueup_onnx.builder import Builder, declare
from trueup_onnx.errors import ExportError
from trueup_onnx.example import Example
from trueup_onnx.graph import Program, Type
from trueup_onnx.translator import AlreadyReported, Translator
from trueup_onnx.values import Value


def assemble(program: Program, example: Example, translator: Translator, keep: bool) -> ir.Model:
    g = Builder(translator)
    inputs = [declare(slot.name, var.type) for slot, var in zip(example.slots, program.graph.inputs, strict=True)]
    weights = []
    for var, tensor in program.weights.items():
        weight = translator.values[var] = declare(var.name, var.type or Type(tensor.dtype, tuple(tensor.shape)))
        weight.ir.const_value = tensor_adapters.TorchTensor(tensor.detach(), var.name)
        weights.append(weight.ir)
    results: list[Any] = []
    with contextlib.suppress(AlreadyReported):
        results = translator.run(g, program.graph, inputs)
    findings = program.findings + translator.findings
    if any(finding.rule.level == "error" for finding in findings):
        raise ExportError(*findings) from translator.cause
    outputs = []
    for result in pytree.tree_leaves(results):
        if result is not None:
            value = result if isinstance(result, Value) else g.number(result)
            outputs.append(g.op("Identity", value).typed(value.type).ir)
    graph = ir.Graph(
        [x.ir for x in inputs] + (weights if keep else []),
        outputs,
        nodes=g.nodes,
        initializers=weights,
        opset_imports={"": g.opset, **translator.domains},
        name="main",
    )
    model = ir.Model(graph, ir_version=opsets.ir_version(g.opset))
    common.RemoveUnusedNodesPass()(model)
    common.NameFixPass()(model)
    return model
