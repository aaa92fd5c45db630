"""Verification: what it notices, and what it says."""

import onnx
import pytest
import torch
from torch import nn

import trueup_onnx
from tests.exporter.helpers import Function, export, refused
from trueup_onnx import ExportError, ExportWarning, verify


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> main {text}')


def mismatch(function, args, onnx_model, **options):
    with pytest.raises(ExportError) as caught:
        verify(Function(function), args, onnx_model, **options)
    return "\n".join(finding.message for finding in caught.value.diagnostics)


@pytest.fixture
def register():
    names = []

    def add(name, function):
        names.append(name)
        with pytest.warns(ExportWarning, match="overrides"):
            trueup_onnx.register_symbolic(name, function)

    yield add
    for name in names:
        trueup_onnx.unregister_symbolic(name)


def test_a_model_may_be_a_path_bytes_a_proto_or_a_result(tmp_path):
    model, x = nn.Linear(40, 30), torch.randn(2, 40)
    result = trueup_onnx.export(model, x, tmp_path / "m.onnx", external_data=True, dynamic_axes={"input": [0]})
    for each in (tmp_path / "m.onnx", result, result.model_proto, result.model_proto.SerializeToString()):
        report = verify(model, x, each)
        assert (report.verified, report.shapes) == (True, [[(2, 40)], [(3, 40)]])
        assert report.largest_error < 1e-5


def test_it_names_the_output_the_largest_error_and_its_place():
    proto = export(lambda x: (x + 1, x), torch.zeros(2, 3), output_names=["fine", "off"])
    offset = torch.tensor([[0, 0.25, 0], [0, 0, 0.5]])
    message = mismatch(lambda x: (x + 1, x + offset), torch.zeros(2, 3), proto)
    assert message.startswith("output 1 (off) differs from PyTorch: 2 of 6 values differ")
    assert message.endswith("the largest error is 0.5 at index [1, 2], where ONNX gives 0 and PyTorch 0.5")
    verify(Function(lambda x: (x + 1, x + offset)), torch.zeros(2, 3), proto, atol=0.5)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: x.double(), torch.ones(2), "dtype is torch.float32 in ONNX and torch.float64 in PyTorch"),
        (lambda x: x[None], torch.ones(2), "shape is [2] in ONNX and [1, 2] in PyTorch"),
        (lambda x: (x, x), torch.ones(2), "number of outputs differs from PyTorch: it is 1 in ONNX and 2 in PyTorch"),
        (lambda x: x * torch.nan, torch.ones(2), "PyTorch nan"),
        (lambda x: x / 0, torch.ones(2), "PyTorch inf"),
        (lambda x: x + 1, torch.tensor([2**60]), "largest error is 1 "),
        (lambda x: ~x, torch.tensor([True]), "ONNX gives True"),
        (lambda x: x + 0.1, torch.tensor([-3e38, -3e38, -3e38, 1.0]), "at index [3]"),
        (lambda x: x * (1 + 1e-6), torch.ones(2).double(), "2 of 2 values"),
    ],
)
def test_kinds_of_difference(function, x, expected):
    assert expected in mismatch(function, x, export(lambda x: x, x))


QUANTIZING = "(float[2] x) => (uint8[2] y) <float s = {0.5}, uint8 z = {3}> { y = QuantizeLinear(x, s, z) }"


@pytest.mark.filterwarnings("ignore")
def test_quantized_outputs():
    x, proto = torch.tensor([1.0, 20.0]), parse(QUANTIZING)
    verify(Function(lambda x: torch.quantize_per_tensor(x, 0.5, 3, torch.quint8)), x, proto)
    message = mismatch(lambda x: torch.quantize_per_tensor(x, 0.25, 4, torch.qint8), x, proto)
    assert "its scale is 0.5 in ONNX and 0.25 in PyTorch; its zero point is 3 in ONNX and 4 in PyTorch" in message
    assert "torch.uint8 in ONNX and torch.int8 in PyTorch" in message
    assert "quantized (scale 0.5, zero point 3) in ONNX and not quantized in PyTorch" in mismatch(lambda x: x, x, proto)
    message = mismatch(lambda x: torch.quantize_per_tensor(x, 0.5, 3, torch.quint8), x, export(lambda x: x, x))
    assert "not quantized in ONNX and quantized (scale 0.5, zero point 3) in PyTorch" in message
    assert "largest error is 40" in mismatch(lambda x: torch.quantize_per_tensor(x * 2, 0.5, 3, torch.quint8), x, proto)


def test_a_size_that_only_looks_dynamic_shows_at_the_second_size():
    proto = parse("(float[n] x) => (float[n] y) <float three = {3}> { y = Div(x, three) }")
    assert "on inputs of other sizes (x: [4])" in mismatch(lambda x: x / len(x), torch.rand(3) + 1, proto)


def test_the_second_size_is_one_that_the_model_takes():
    result = trueup_onnx.export(Function(lambda x: x.view(-1, 4)), torch.randn(8), dynamic_axes={"args_0": [0]})
    assert result.verification.shapes == [[(8,)], [(16,)]]


def test_an_invalid_model_and_wrong_arguments_are_errors(tmp_path):
    x = torch.ones(2)
    assert "the ONNX checker rejects" in mismatch(lambda x: x, x, parse("(float[2] x) => (float[2] y) { y = Neg(q) }"))
    assert "inputs are ['x']" in mismatch(lambda x, y: x, (x, x), parse("(float[2] x) => (float[2] y) { y = Neg(x) }"))
    assert "not an ONNX model" in mismatch(lambda x: x, x, b"\xff\xff")
    assert "No such file" in mismatch(lambda x: x, x, tmp_path / "absent.onnx")


def test_a_missing_kernel_is_said_and_the_file_is_written(tmp_path):
    with pytest.warns(ExportWarning, match="was not verified: ONNX Runtime"):
        result = trueup_onnx.export(
            nn.Conv1d(2, 2, 1).bfloat16(), torch.ones(1, 2, 3).bfloat16(), tmp_path / "m", opset_version=22
        )
    assert not result.verification.verified
    onnx.checker.check_model(tmp_path / "m")


def in_bfloat16(x):
    with torch.autocast("cpu"):
        y = (x @ x.T).tanh()
        return y + 1 if y.sum() > 0 else y - torch.ones_like(y)


def test_bfloat16_is_compared_through_a_copy_in_float32(register):
    with pytest.warns(ExportWarning, match="lacks a kernel.*a copy that computes in float32.* agrees with PyTorch"):
        export(in_bfloat16, torch.randn(3, 4), dynamic=[[0]], verify=True)
    register("aten::tanh", lambda g, x: g.op("Sigmoid", x))
    refused(in_bfloat16, torch.randn(3, 4), "output-mismatch", verify=True)


def test_bfloat16s_own_rounding_is_no_mismatch():
    layers = [nn.TransformerEncoderLayer(32, 2, 32) for _ in range(4)]
    for layer in layers:
        nn.init.normal_(layer.self_attn.in_proj_weight)  # sharp attention magnifies every error
    with pytest.warns(ExportWarning, match="lacks a kernel"):
        export(nn.Sequential(nn.Embedding(9, 32), *layers).bfloat16(), torch.randint(9, (20, 2)), verify=True)


def test_a_column_of_indices_among_floats_keeps_its_values():
    seen = set()

    def function(rows):
        if type(rows) is torch.Tensor:
            seen.update(rows[:, 0].tolist())
        return rows * 2

    rows = torch.cat([torch.tensor([[0.0], [1], [1]]), torch.rand(3, 4) * 50], 1)
    verify(Function(function), rows, export(lambda x: x * 2, rows))
    assert seen == {0, 1}


@pytest.mark.parametrize("pick", [lambda x: x[x[:, 0, 0] > 0], lambda x: x if len(x) else x + 1], ids=["data", "size"])
def test_no_empty_batch_is_made_up_for_a_recurrent_layer_since_the_runtime_would_abort(pick):
    model = nn.Sequential(Function(pick), nn.GRU(4, 3, batch_first=True))
    result = trueup_onnx.export(model, torch.rand(2, 3, 4), dynamic_shapes=[{0: torch.export.Dim("n", max=8)}])
    assert result.verification.verified


def test_no_empty_batch_is_made_up_for_einsum_either():
    model = Function(lambda x: torch.einsum("bij,bkj->bik", *[x if len(x) else x + 1] * 2))
    result = trueup_onnx.export(model, torch.rand(2, 3, 4), dynamic_shapes=[{0: torch.export.Dim("n", max=8)}])
    assert result.verification.verified


def test_the_search_does_not_grow_an_empty_input_to_the_open_end_of_a_slice():
    model = Function(lambda x: x + 1 if torch.equal(x[:2] * 0, x[2:] * 0) else x)
    assert trueup_onnx.export(model, torch.randn(5, 4), dynamic_shapes=[{0: "n"}]).verification.verified


def test_the_search_keeps_a_loop_over_python_numbers_short():
    lengths = []

    def largest(x):
        if type(x) is torch.Tensor:
            lengths.append(len(x))
        return x * max(x.tolist()) if len(x) < 10**6 else x

    assert trueup_onnx.export(Function(largest), torch.randn(5), dynamic_shapes=[{0: "n"}]).verification.verified
    assert 5 < max(lengths) <= 4096


def test_a_random_output_does_not_excuse_the_others(register):
    register("aten::tanh", lambda g, x: g.op("Sigmoid", x))
    finding = refused(lambda x: (torch.rand_like(x), x.tanh()), torch.randn(3), "output-mismatch", verify=True)
    assert finding.message.startswith("output 1")


class Block(nn.Module):
    def forward(self, x):
        halves = x.chunk(2, 1)
        return torch.tanh(halves[0]) * x.shape[0]


def test_a_mismatch_names_the_first_operator_that_differs_and_spares_the_old_file(register, tmp_path):
    register("aten::tanh", lambda g, x: g.op("Sigmoid", x))
    model = nn.Sequential(nn.Linear(4, 4), nn.Sequential(Block()), nn.Linear(2, 2))
    (tmp_path / "m.onnx").write_bytes(b"old")
    finding = refused(model, torch.randn(3, 4), "first-difference", verify=True, dynamic=[[0]], f=tmp_path / "m.onnx")
    assert (finding.name, finding.symbol, finding.path) == ("aten::tanh", "1.0", __file__)
    assert "torch.tanh" in finding.source_line
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"m.onnx": b"old"}


def test_a_difference_inside_a_branch_is_laid_at_the_branch(register):
    register("aten::tanh", lambda g, x: g.op("Sigmoid", x))
    finding = refused(
        lambda x: torch.cond(x.sum() > 0, torch.tanh, torch.neg, (x,)), torch.ones(3), "first-difference", verify=True
    )
    assert finding.name == "higher_order::cond"


def test_an_example_of_one_sign_hides_nothing():
    assert "on other values" in mismatch(torch.abs, torch.rand(4), export(lambda x: x, torch.ones(4)))


def test_an_example_of_zeros_hides_nothing():
    assert "on other values than the example's" in mismatch(torch.sin, torch.zeros(4), export(torch.tan, torch.ones(4)))


@pytest.mark.parametrize(
    "pick",
    [
        lambda x: x.topk(30).indices,
        lambda x: x.argsort(descending=True),
        lambda x: torch.stack([x.kthvalue(70)[1], x.mode()[1]]),
    ],
)
def test_a_tie_is_no_mismatch(pick):
    def function(x):
        return torch.arange(200.0)[pick(x.round())].cumsum(0)

    assert trueup_onnx.export(Function(function), torch.randn(200)).verification.verified


def test_a_near_tie_in_the_example_is_said_and_is_no_mismatch():
    x = 1 + torch.arange(1, 201) * 2e-7
    proto = export(lambda x: (x * 7 / 3 * 3).topk(150).indices, x)
    with pytest.warns(ExportWarning, match="on the example, where rounding"):
        verify(Function(lambda x: (x / 1.3 + 5).topk(150).indices), x, proto)


def test_a_tie_does_not_excuse_another_order():
    x = torch.randn(200).round()
    assert "differ" in mismatch(lambda x: x.topk(30).indices, x, export(lambda x: x.topk(30, largest=False)[1], x))


def test_one_near_tie_does_not_excuse_another_order():
    x = torch.randn(200)
    x[0], x[-1] = 9.1, 9.100001
    assert "differ" in mismatch(lambda x: x.topk(99).indices, x, export(lambda x: x.topk(99, largest=False)[1], x))


def test_rounding_that_made_up_values_magnify_is_no_mismatch():
    proto = export(lambda x: (x * 1e7 / 3).sin(), torch.zeros(50))
    assert verify(Function(lambda x: (x / 3 * 1e7).sin()), torch.zeros(50), proto).shapes == [[(50,)]]


def test_the_largest_error_is_found_in_a_large_output():
    x, offset = torch.rand(500, 600), torch.zeros(500, 600)
    offset[3, 4], offset[400, 7], offset[499, 599] = 1, 3, 2
    message = mismatch(lambda x: x + offset, x, export(lambda x: x, x))
    assert "3 of 300,000 values differ" in message
    assert "the largest error is 3 at index [400, 7]" in message


def test_a_file_that_only_the_runtimes_optimizer_gets_wrong_is_a_mismatch():
    proto = parse("""(float[3] x) => (float[3] y) <float coarse = {0.5}, float fine = {0.05}, uint8 z = {128}> {
        a = QuantizeLinear(x, coarse, z)
        b = DequantizeLinear(a, coarse, z)
        c = QuantizeLinear(b, fine, z)
        d = DequantizeLinear(c, fine, z)
        y = Neg(d)
    }""")
    quantize, x = torch.fake_quantize_per_tensor_affine, torch.tensor([0.2, 1.3, -0.7])
    message = mismatch(lambda x: -quantize(quantize(x, 0.5, 128, 0, 255), 0.05, 128, 0, 255), x, proto)
    assert "in a default ONNX Runtime session" in message
