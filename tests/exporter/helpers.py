"""Export a model, run it in ONNX Runtime and compare it with PyTorch, without the exporter's own verification."""

import onnx
import onnxruntime
import pytest
import torch
from torch.utils import _pytree as pytree

import trueup_onnx
from trueup_onnx.translate import opsets

OPSETS = (opsets.LOWEST, opsets.DEFAULT, opsets.highest())
onnxruntime.set_default_logger_severity(4)


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def as_tuple(args):
    return args if isinstance(args, tuple) else (args,)


def export(model, args, *, dynamic=None, **options):
    """The ONNX model of a module or function. `dynamic` lists the dynamic axes of each input: `[[0], [0, 1]]`."""
    if not isinstance(model, torch.nn.Module | torch.export.ExportedProgram | torch.jit.ScriptFunction):
        model = Function(model).eval()
    if dynamic:
        options["input_names"] = [f"x{index}" for index in range(len(dynamic))]
        options["dynamic_axes"] = dict(zip(options["input_names"], dynamic, strict=True))
    return trueup_onnx.export(model, as_tuple(args), **{"verify": False, **options}).model_proto


def run(proto, args):
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), settings, providers=["CPUExecutionProvider"])
    slots, leaves = session.get_inputs(), flatten(args)
    if len(leaves) != len(slots):  # numbers are inputs only of scripted models
        leaves = flatten([leaf for leaf in pytree.tree_leaves(args) if isinstance(leaf, torch.Tensor)])
    return flatten(session.run(None, {slot.name: x.detach().numpy() for slot, x in zip(slots, leaves, strict=True)}))


def flatten(tree):
    leaves = [leaf for leaf in pytree.tree_leaves(tree) if leaf is not None and not isinstance(leaf, str)]
    return [torch.as_tensor(leaf, dtype=torch.float64 if type(leaf) is float else None) for leaf in leaves]


def check(model, example, *others, rtol=1e-4, atol=1e-5, **options):
    """Export on `example`, then compare dtypes, shapes and values on it and on `others`. Returns the ONNX model."""
    proto = export(model, example, **options)
    onnx.checker.check_model(proto, full_check=True)
    for args in map(as_tuple, (example, *others)):
        with torch.no_grad():
            want = flatten(model(*pytree.tree_map_only(torch.Tensor, torch.clone, args)))
        torch.testing.assert_close(run(proto, args), want, rtol=rtol, atol=atol, equal_nan=True)
    return proto


def refused(model, args, rule, match=None, **options):
    """Assert that the export is refused under the rule of this name. Returns the finding."""
    with pytest.raises(trueup_onnx.ExportError, match=match) as caught:
        export(model, args, **options)
    findings = {finding.rule.name: finding for finding in reversed(caught.value.diagnostics)}
    assert rule in findings, caught.value
    return findings[rule]


def op_types(graph):
    """The operators of a model or graph in order, those in subgraphs included, without constants."""
    found = []
    for node in getattr(graph, "graph", graph).node:
        found += [node.op_type] * (node.op_type != "Constant")
        found += [name for attribute in node.attribute if attribute.HasField("g") for name in op_types(attribute.g)]
    return found
