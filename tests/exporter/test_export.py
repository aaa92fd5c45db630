"""`export` on eager modules and exported programs: inputs, outputs, names, sizes and arguments."""

import collections
import inspect
import io
import json
import math
import pickle
import subprocess
import sys
import warnings

import onnx
import pytest
import torch
from torch import nn
from torch.export import Dim

import trueup_onnx
from tests.exporter.helpers import OPSETS, Function, check, export, op_types, refused, run
from trueup.diagnostics import exporter_rules
from trueup_onnx.errors import diagnose
from trueup_onnx.translate import opsets

Pair = collections.namedtuple("Pair", ["left", "right"])


def signature(values):
    return {x.name: [d.dim_param or d.dim_value for d in x.type.tensor_type.shape.dim] for x in values}


def mlp():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 2)).eval()


class Nested(nn.Module):
    def forward(self, x, pair, *, extra, scale=1.0, flag=None):
        return {"sum": x + pair.left, "parts": [pair.right * scale, (extra["b"] - extra["a"], None)]}


class Unsorted(nn.Module):
    def __init__(self):
        super().__init__()
        self.zeta = nn.Parameter(torch.randn(4))
        self.unused = nn.Parameter(torch.randn(4))
        self.inner = nn.Linear(4, 4)
        self.register_buffer("alpha", torch.randn(4), persistent=False)
        self.plain = torch.randn(4)

    def forward(self, x):
        return self.inner(x * self.alpha) * self.zeta + self.plain


@pytest.mark.parametrize("opset", range(opsets.LOWEST, opsets.highest() + 1))
def test_the_file_has_the_opset_asked_for(opset):
    proto = check(mlp(), torch.randn(3, 4), opset_version=opset)
    assert [(entry.domain, entry.version) for entry in proto.opset_import] == [("", opset)]
    assert proto.ir_version == max(4, onnx.helper.find_min_ir_version_for(proto.opset_import))


def test_nested_inputs_and_outputs_are_flattened_and_named():
    x, left, right, a, b = torch.randn(5, 2)
    result = trueup_onnx.export(Nested(), (x, Pair(left, right)), kwargs={"scale": 3.0, "extra": {"b": b, "a": a}})
    graph = result.model_proto.graph
    assert list(signature(graph.input)) == ["x", "pair_left", "pair_right", "extra_b", "extra_a"]
    assert list(signature(graph.output)) == ["sum", "parts_0", "parts_1"]
    torch.testing.assert_close(run(result.model_proto, (x, left, right, b, a)), [x + left, right * 3, b - a])


def test_keyword_inputs_follow_the_signature_and_may_end_the_arguments():
    class Model(nn.Module):
        def forward(self, x, first=None, second=None):
            return x - first * 2 + second

    keywords = {"second": torch.randn(2), "first": torch.randn(2)}
    for result in (
        trueup_onnx.export(Model(), torch.randn(2), kwargs=keywords),
        trueup_onnx.export(Model(), (torch.randn(2), keywords)),
    ):
        assert list(signature(result.model_proto.graph.input)) == ["x", "first", "second"]


def test_outputs_may_be_inputs_weights_numbers_and_repeats():
    class Model(Unsorted):
        def forward(self, x, unused):
            y = x + 1
            return x, y, y, self.zeta, x.shape[0], 2.5, self.plain

    proto = check(
        Model(), (torch.randn(3), torch.randn(1)), (torch.randn(5), torch.randn(1)), dynamic=[[0]], verify=True
    )
    assert len({output.name for output in proto.graph.output}) == 7


def test_names_of_inputs_outputs_and_sizes():
    axes = {"features": {0: "batch"}, "scores": {0: "batch"}}
    proto = export(mlp(), torch.randn(1, 4), input_names=["features"], output_names=["scores"], dynamic_axes=axes)
    assert signature([*proto.graph.input, *proto.graph.output]) == {"features": ["batch", 4], "scores": ["batch", 2]}
    assert run(proto, torch.randn(7, 4))[0].shape == (7, 2)


@pytest.mark.parametrize(
    ("shapes", "name"),
    [
        ({"input": {0: Dim("n", max=64)}}, "n"),
        (({0: "n"},), "n"),
        ([(Dim.DYNAMIC, None)], "input_dim0"),
        (((Dim.AUTO, Dim.AUTO),), "input_dim0"),
        ({"input": {-2: 2 * Dim("half"), 1: Dim.STATIC}}, "2*half"),
    ],
)
def test_forms_of_dynamic_shapes(shapes, name):
    proto = check(mlp(), torch.randn(2, 4), torch.randn(6, 4), dynamic_shapes=shapes)
    assert signature(proto.graph.input) == {"input": [name, 4]}


def test_dynamic_shapes_of_nested_and_starred_arguments_and_of_numbers():
    model = Function(lambda parts, n: torch.cat([parts["a"], parts["b"]]) * n)
    first, second = ({"a": torch.randn(2), "b": torch.randn(3)}, 2), ({"a": torch.randn(2), "b": torch.randn(5)}, 7)
    entries = ({"a": None, "b": {0: "n"}}, Dim.DYNAMIC)
    for shapes in (entries, (entries,), {"args": entries}):
        check(model, first, second, dynamic_shapes=shapes, verify=True)


def test_a_dimension_that_stays_static_is_an_error_at_its_line():
    def fixed(x):
        count = math.factorial(x.shape[0])
        return x / count

    finding = refused(fixed, torch.randn(3, 4), "static-dimension", "dimension 0 of x0", dynamic=[[0]])
    assert "factorial" in finding.source_line
    refused(mlp(), torch.randn(3, 4), "static-dimension", "size 4", dynamic=[[1]])
    refused(mlp(), torch.randn(3, 4), "static-dimension", "of output", dynamic_axes={"output": [0]})


def test_an_example_of_size_1_gives_a_file_for_all_sizes():
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    check(model, torch.randn(1, 5, 8), torch.randn(3, 2, 8), torch.randn(2, 1, 8), dynamic=[[0, 1]])

    def step(token, past, mask):
        return torch.cat([past, token]).view(-1, 1) * mask.view(-1, 1)

    check(step, *(tuple(map(torch.randn, sizes)) for sizes in [(1, 4, 5), (3, 4, 7)]), dynamic=[[0], [0], [0]])
    refused(lambda x: x * math.factorial(x.shape[0]), torch.randn(1), "static-dimension", "size 1", dynamic=[[0]])


@pytest.mark.filterwarnings("ignore:Using torch.cross")
def test_a_decomposition_holds_for_every_size_or_is_refused():
    check(lambda x: torch.column_stack([x, x.fliplr()]), torch.randn(6, 2), torch.randn(9, 2), dynamic=[[0]])
    refused(lambda x: torch.cross(x, x + 1), torch.randn(5, 3), "unsupported-operator", "dynamic size", dynamic=[[0]])


def test_a_stated_range_or_a_mere_check_of_a_size_is_no_restriction():
    def checking(x):
        if x.shape[0] > 50:
            raise ValueError("too long")
        return x * 2

    with warnings.catch_warnings():
        warnings.simplefilter("error", trueup_onnx.ExportWarning)
        export(checking, torch.randn(3), dynamic=[[0]], verify=True)
        export(lambda x: x if x.shape[0] > 50 else -x, torch.randn(3), dynamic_shapes=({0: Dim("n", max=50)},))


@pytest.mark.parametrize("as_program", [False, True])
def test_initializers_keep_their_names_and_the_order_of_the_inputs(as_program):
    model, x = Unsorted(), torch.randn(2, 4)
    graph = export(torch.export.export(model, (x,)) if as_program else model, x, keep_initializers_as_inputs=True).graph
    assert [weight.name for weight in graph.initializer] == ["zeta", "inner.weight", "inner.bias", "alpha"]
    assert list(signature(graph.input)) == ["x", "zeta", "inner.weight", "inner.bias", "alpha"]


def test_without_export_params_the_weights_are_inputs():
    model, x = mlp(), torch.randn(2, 4)
    proto = export(model, x, export_params=False, verify=True)
    assert not proto.graph.initializer
    torch.testing.assert_close(run(proto, (x, *model.parameters()))[0], model(x))


def test_weights_without_data():
    model, x = mlp().to("meta"), torch.empty(2, 4, device="meta")
    refused(model, x, "invalid-argument", "holds no data")
    assert len(export(model, x, export_params=False).graph.input) == 5


def test_an_input_gives_way_to_a_weight_of_its_name():
    class Model(nn.Linear):
        def forward(self, weight):
            return super().forward(weight)

    graph = check(Model(2, 2), torch.randn(3, 2)).graph
    assert (graph.input[0].name, graph.initializer[0].name) == ("weight_1", "weight")


def test_an_exported_program_brings_its_example_and_its_dynamic_sizes():
    model = mlp()
    program = torch.export.export(model, (torch.randn(3, 4),), dynamic_shapes=({0: Dim("batch")},))
    for each in (program, program.run_decompositions()):
        result = trueup_onnx.export(each, input_names=["x"], dynamic_axes={"x": {0: "batch"}})
        assert signature(result.model_proto.graph.input) == {"x": ["batch", 4]}
        assert len(result.verification.shapes) == 2
    refused(program, (torch.randn(3, 4), torch.randn(3, 4)), "invalid-argument", "structured")
    refused(program, torch.randn(3, 4), "static-dimension", dynamic=[[1]])


def test_an_exported_program_with_keywords_and_constants():
    x, left, right, a, b = torch.randn(5, 2)
    keywords = {"scale": 3.0, "extra": {"b": b, "a": a}}
    program = torch.export.export(Nested(), (x, Pair(left, right)), keywords)
    assert trueup_onnx.export(program).verification.verified
    assert trueup_onnx.export(program, (x, Pair(a, b)), kwargs=dict(reversed(keywords.items()))).verification.verified


def test_the_model_is_exported_in_evaluation_mode_and_left_as_it_was():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.drop = nn.BatchNorm1d(4), nn.Dropout()
            self.register_buffer("calls", torch.zeros(()))
            self.seen, self.count = [], 0

        def forward(self, x):
            self.calls += 1
            self.seen.append(x.shape)
            self.count += 1
            return self.drop(self.norm(x.mul_(2)))

    model, x = Model(), torch.ones(3, 4, requires_grad=True)
    model.drop.eval()
    before, random_state = {name: x.clone() for name, x in model.state_dict().items()}, torch.get_rng_state()
    assert "BatchNormalization" in op_types(export(model, x, verify=True))
    assert "BatchNormalization" not in op_types(export(model, x, verify=True, training="PRESERVE"))
    torch.testing.assert_close(model.state_dict(), before)
    torch.testing.assert_close((x, torch.get_rng_state()), (torch.ones(3, 4), random_state))
    assert (model.training, model.norm.training, model.drop.training) == (True, True, False)
    assert (model.seen, model.count) == ([], 0)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("opset_version", 8),
        ("opset_version", opsets.highest() + 1),
        ("opset_version", "17"),
        ("training", "FINE_TUNING"),
        ("operator_export_type", torch.onnx.OperatorExportTypes.ONNX_ATEN),
        ("export_modules_as_functions", {nn.Linear}),
        ("autograd_inlining", False),
        ("custom_translation_table", {torch.ops.aten.relu.default: "Relu"}),
        ("custom_opsets", {"": 3}),
        ("input_names", "x"),
        ("input_names", ["0.weight"]),
        ("output_names", ["input"]),
        ("dynamic_axes", {"typo": [0]}),
        ("dynamic_axes", {"input": [2]}),
        ("dynamic_shapes", {"typo": None}),
        ("dynamic_shapes", ({0: 1.5},)),
        ("dynamic_shapes", ({0: Dim("n", min=5)},)),
        ("kwargs", [1]),
        ("rtol", -1),
        ("f", 3),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused_by_name(name, value):
    assert refused(mlp(), torch.randn(3, 4), "invalid-argument", **{name: value}).message.startswith(f"{name}:")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("report", True),
        ("profile", True),
        ("dump_exported_program", True),
        ("input_names", ["input", "0.weight", "learned_1"]),
        ("output_names", ["output", "more"]),
        ("dynamic_axes", {"input": {0: "n"}, "gone": [0]}),
        ("dynamic_axes", {"input": {0: "n"}, "output": {0: "n", 1: "length", 2: "width"}}),
    ],
)
def test_what_cannot_change_the_results_is_ignored_with_a_warning(name, value):
    options = {"dynamic_axes": {"input": {0: "n"}}, name: value}
    with pytest.warns(trueup_onnx.ExportWarning, match=f"ignored-argument: {name}:"):
        graph = check(mlp(), torch.randn(3, 4), torch.randn(5, 4), **options).graph
    assert list(signature([*graph.input, *graph.output])) == ["input", "output"]


def test_names_that_are_left_over_count_python_numbers_too():
    options = {"input_names": ["x", "scale", "y", "return_dict"], "dynamic_axes": {"y": {0: "n"}, "scale": [0]}}
    with pytest.warns(trueup_onnx.ExportWarning, match=r"\['scale', 'return_dict'\]"):
        proto = check(lambda x, scale, y, _: x * scale + y, (torch.randn(1), 0.5, torch.randn(3), False), **options)
    assert signature(proto.graph.input) == {"x": [1], "y": ["n"]}


def test_dynamic_shapes_in_their_other_forms():
    x, collection, more = torch.randn(3, 4), torch.export.ShapesCollection(), torch.export.AdditionalInputs()
    collection[x] = {0: Dim("n")}
    more.add((torch.randn(7, 4),))
    for shapes in (collection, more):
        check(mlp(), x, torch.randn(5, 4), dynamic_shapes=shapes, input_names={"x": x}.keys())
    refused(mlp(), x + 1, "invalid-argument", "not found", dynamic_shapes=collection)
    with pytest.warns(trueup_onnx.ExportWarning, match="dynamic_shapes is given too"):
        check(mlp(), x, torch.randn(5, 4), dynamic_shapes=collection, dynamic_axes={"input": [0]})


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict, collections.UserDict])
def test_a_last_dict_may_hold_keywords_that_only_kwargs_takes(kind):
    class Model(nn.Module):
        def forward(self, x=None, **options):
            return x + options["shift"]

    x, shift = torch.randn(2, 3)
    for args in [(kind(shift=shift, x=x),), (x, kind(shift=shift))]:
        torch.testing.assert_close(run(export(Model(), args), (x, shift)), [x + shift])


def test_a_last_dict_with_other_keys_is_the_value_of_a_required_parameter():
    class Model(nn.Module):
        def forward(self, x, **options):
            return x["x"] - x["y"]

    check(Model(), ({"x": torch.randn(2), "y": torch.randn(2)},))


def test_a_wrong_model_or_example_is_refused():
    with pytest.raises(trueup_onnx.ExportError, match=r"expected an nn\.Module"):
        trueup_onnx.export({"weight": torch.ones(1)}, torch.ones(1))
    refused(mlp(), (), "invalid-argument", "missing a required argument")
    refused(mlp(), torch.randn(3, 5), "capture-failed")
    refused(mlp(), torch.randn(3, 4).to_sparse(), "invalid-argument", "dense")
    refused(lambda x: None, torch.randn(1), "capture-failed", "no tensor")


def test_every_argument_of_torch_onnx_export_is_known():
    theirs, ours = (inspect.signature(function).parameters for function in (torch.onnx.export, trueup_onnx.export))
    assert set(theirs) <= set(ours)
    harmless = {"dynamo": False, "training": torch.onnx.TrainingMode.EVAL, "opset_version": None, "optimize": False}
    check(mlp(), torch.randn(3, 4), operator_export_type=torch.onnx.OperatorExportTypes.ONNX, **harmless)


@torch.library.custom_op("test_export::mystery", mutates_args=())
def mystery(x: torch.Tensor, gain: float) -> torch.Tensor:
    return x * gain


mystery.register_fake(lambda x, gain: torch.empty_like(x))


class Troubled(nn.Module):
    def helper(self, x):
        return mystery(x, 2.0)

    def forward(self, x, end):
        return self.helper(x)[:end]


class Outer(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Troubled()])

    def forward(self, x, end):
        return self.blocks[0](x, end)


def test_all_refusals_come_in_one_run_with_operator_module_and_line(tmp_path):
    with pytest.raises(trueup_onnx.ExportError) as caught:
        export(Outer(), (torch.randn(4), torch.tensor(2)), opset_version=9)
    found = [(x.rule.name, x.name, x.symbol, x.source_line.strip()) for x in caught.value.diagnostics]
    assert found == [
        ("unsupported-operator", "test_export::mystery", "blocks.0", "return mystery(x, 2.0)"),
        ("opset-too-low", "aten::slice.Tensor", "blocks.0", "return self.helper(x)[:end]"),
    ]
    caught.value.save_sarif(tmp_path / "log.sarif")
    results = json.loads((tmp_path / "log.sarif").read_text())["runs"][0]["results"]
    assert [result["ruleId"] for result in results] == ["TX001", "TX003"]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize(
    "option", [{"aten_fallback": True}, {"operator_export_type": torch.onnx.OperatorExportTypes.ONNX_ATEN_FALLBACK}]
)
def test_only_an_operator_without_translation_becomes_an_aten_node(option, opset):
    model = nn.Sequential(nn.LayerNorm(4), Function(lambda x: mystery(x, 2.0)), nn.Linear(4, 4))
    with pytest.warns(trueup_onnx.ExportWarning):
        result = trueup_onnx.export(model, torch.randn(3, 4), opset_version=opset, **option)
    (node,) = [node for node in result.model_proto.graph.node if node.op_type == "ATen"]
    assert onnx.helper.get_node_attr_value(node, "operator") == b"test_export::mystery"
    assert [finding.rule.name for finding in result.diagnostics] == ["aten-fallback", "not-verified"]


def test_diagnose_needs_the_fields_of_its_rule():
    assert diagnose(exporter_rules.capture_failed, reason="{no}").message.endswith(": {no}")
    with pytest.raises(TypeError, match="reason"):
        diagnose(exporter_rules.capture_failed)


def test_stages_are_shown_on_a_terminal_or_when_asked_for(monkeypatch, capsys):
    export(mlp(), torch.randn(3, 4))
    assert capsys.readouterr() == ("", "")
    export(mlp(), torch.randn(3, 4), verbose=True, verify=True)
    stages = [line.partition("] ")[2] for line in capsys.readouterr().err.splitlines()]
    assert stages == ["capturing", "translating", "optimizing", "saving", "verifying"]

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Terminal())
    export(mlp(), torch.randn(3, 4), verbose=False)
    assert not sys.stderr.getvalue()
    export(mlp(), torch.randn(3, 4))
    assert "translating" in sys.stderr.getvalue()


def test_without_the_extra_the_import_says_what_to_install():
    code = "import sys; sys.modules['onnx_ir'] = None; import trueup_onnx"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "needs onnx_ir; install the exporter with: pip install 'trueup[exporter]'" in done.stderr


def test_without_the_extra_the_command_prints_no_traceback():
    code = "import sys; sys.modules['onnx_ir'] = None; sys.argv[0] = 'bin/trueup-onnx'; import trueup_onnx.command.cli"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("error: trueup_onnx needs onnx_ir; install")


def test_an_eager_export_loads_neither_the_deprecated_front_ends_nor_the_peers():
    code = (
        "import sys, torch, trueup_onnx; trueup_onnx.export(torch.nn.Linear(2, 2), torch.ones(1, 2)); "
        "print([x for x in sys.modules if x.startswith('onnxscript') or x.startswith('trueup_onnx') "
        "and ('onnx.torchscript' in x or 'quantized' in x)])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
