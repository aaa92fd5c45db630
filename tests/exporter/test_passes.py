"""The graph passes, seen through what `export` writes."""

import onnx
import onnx_ir as ir
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from tests.exporter.helpers import check, export, op_types, run
from trueup_onnx import passes


def test_unused_results_go_even_if_they_have_no_translation():
    def function(x):
        torch.linalg.svd(x)
        return -x

    assert op_types(export(function, torch.randn(2, 2))) == ["Neg"]


def test_repeated_work_is_done_once_but_random_draws_stay_apart():
    assert op_types(check(lambda x: x.tanh() + x.tanh(), torch.randn(3))) == ["Tanh", "Add"]
    assert op_types(check(lambda x: x.tanh() + x.tanh(), torch.randn(3), optimize=False)).count("Tanh") == 2
    assert (
        sum("Random" in name for name in op_types(export(lambda x: torch.rand(3) - torch.rand(3), torch.ones(3)))) == 2
    )
    check(lambda x: (1 / (x * 0.0), 1 / (x * -0.0)), torch.ones(1))


def test_constants_are_folded_unless_they_would_grow_the_file():
    def function(x):
        return x + (torch.arange(6).view(2, 3).t() * 2).float()

    assert op_types(check(function, torch.randn(3, 2))) == ["Add"]
    assert len(op_types(check(function, torch.randn(3, 2), do_constant_folding=False))) > 1
    assert check(lambda x: x + torch.ones(500, 500), torch.randn(1)).ByteSize() < 1000


def test_runs_of_transposes_and_reshapes_are_joined():
    assert op_types(check(lambda x: -x.permute(1, 2, 0).permute(1, 2, 0).permute(1, 2, 0), torch.randn(2, 3, 4))) == [
        "Neg"
    ]
    assert op_types(check(lambda x: x.view(6, 4)[None].view(4, 6), torch.randn(2, 3, 4))) == ["Reshape"]


def test_tied_weights_are_stored_once_and_equal_ones_keep_their_names():
    model = nn.Sequential(nn.Embedding(5, 4), nn.LayerNorm(4), nn.LayerNorm(4), nn.Linear(4, 5, bias=False))
    model[3].weight = model[0].weight
    names = [weight.name for weight in check(model, torch.tensor([1, 2])).graph.initializer]
    assert names == ["0.weight", "1.weight", "1.bias", "2.weight", "2.bias"]


def test_a_large_constant_becomes_an_initializer():
    table = torch.randn(200, 100)
    assert len(check(lambda x: x @ table, torch.randn(200)).graph.initializer) == 1


STEPS = [
    "Add({0}, {1})",
    "Sub({0}, {1})",
    "Mul({0}, {1})",
    "Div({0}, three)",
    "Neg({0})",
    "Identity({0})",
    "Transpose <perm = [1, 0]> ({0})",
    "Gather <axis = 1> ({0}, order)",
    "Reshape({0}, same)",
    "Expand({0}, square)",
]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 20), st.integers(0, 20)), min_size=1, max_size=12))
def test_the_passes_keep_the_results_of_any_graph(steps):
    lines = [
        "c = Constant <value = int64[2, 2] {-7, 2, 5, -1}> ()",
        "three = Constant <value = int64 {-3}> ()",
        "order = Constant <value = int64[2] {-1, 0}> ()",
        "same = Constant <value = int64[2] {0, -1}> ()",
        "square = Shape(x)",
    ]
    names = ["c", "x"]
    for step, *picks in steps:
        lines.append(f"v{len(names)} = {step.format(*(names[pick % len(names)] for pick in picks))}")
        names.append(f"v{len(names)}")
    outputs = ", ".join(f"int64[2, 2] {name}" for name in names[:1:-3])
    header = f'<ir_version: 9, opset_import: ["": 20]> main (int64[2, 2] x) => ({outputs})'
    before = onnx.parser.parse_model(header + "{" + "\n".join(lines) + "}")
    model = ir.from_proto(before)
    for node in model.graph:
        node.outputs[0].const_value = ir.convenience.get_const_tensor(node.outputs[0])
    passes.clean_up(model, optimize=True, fold=True)
    passes.finish(model, weights_as_inputs=False)
    after, x = ir.to_proto(model), torch.tensor([[3, -8], [1, 4]])
    onnx.checker.check_model(after, full_check=True)
    assert [output.name for output in after.graph.output] == [output.name for output in before.graph.output]
    torch.testing.assert_close(run(after, x), run(before, x))
