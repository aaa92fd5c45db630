"""What users do with the file afterwards: quantize it, and run it with fast kernels."""

import itertools

import onnx
import pytest
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import nn
from torch.nn import functional

import trueup_onnx
from tests.exporter.helpers import Function, check, export, op_types, run


def weights(proto):
    return {weight.name: tuple(weight.dims) for weight in proto.graph.initializer}


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(300, 64)

    def forward(self, x):
        return functional.linear(self.table(x.argmax(-1)), self.table.weight)


class CrossAttention(nn.MultiheadAttention):
    def forward(self, x):
        return super().forward(x, x[:1], x[1:])[0]


class Sliced(nn.Linear):
    def forward(self, x):
        return functional.linear(x, self.weight[64:]) * functional.linear(x.cos(), self.weight[:-64])


class AlsoPooled(nn.Linear):
    def forward(self, x):
        return super().forward(x) + super().forward(x[:, 0])[:, None]


@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        (Sliced(64, 128, bias=False), {"weight": (64, 64), "weight_1": (64, 64)}),
        (AlsoPooled(64, 200), {"weight": (64, 200), "bias": (200,)}),
        (Tied(), {"table.weight": (64, 300)}),
        (
            CrossAttention(64, 2, bias=False),
            dict.fromkeys([*(f"in_proj_weight{x}" for x in ("", "_1", "_2")), "out_proj.weight"], (64, 64)),
        ),
    ],
)
def test_tied_and_packed_weights_are_quantized_too(model, shapes, tmp_path):
    x = torch.randn(2, 5, 64)
    assert list(weights(check(model.eval(), x, f=tmp_path / "float")).items()) == list(shapes.items())
    quantize_dynamic(tmp_path / "float", tmp_path / "integer", reduce_range=True)  # some processors saturate
    quantized, want = onnx.load(tmp_path / "integer"), model(x)
    assert op_types(quantized).count("MatMulInteger") == len(shapes)
    assert (run(quantized, x)[0] - want).norm() < 0.1 * want.norm()


@pytest.mark.parametrize(
    "model",
    [
        nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 64)),
        nn.LSTM(64, 64),
        nn.LSTM(64, 64, 2, bidirectional=True),
    ],
)
def test_the_runtimes_quantizer_finds_the_weights(model, tmp_path):
    trueup_onnx.export(model, torch.randn(2, 5, 64), tmp_path / "float")
    quantize_dynamic(tmp_path / "float", tmp_path / "integer")
    assert (tmp_path / "integer").stat().st_size < 0.35 * (tmp_path / "float").stat().st_size


@pytest.mark.parametrize("opset", [9, 20])
@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_weights_are_merged_under_the_first_name(layer, opset, tmp_path):
    model, x = layer(20, 16, bidirectional=True).eval(), torch.randn(3, 2, 20)
    proto = check(model, x, opset_version=opset, f=tmp_path / "m", external_data=True, verify=True)
    assert list(weights(proto)) == ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0"]


@pytest.mark.parametrize("option", [{"keep_initializers_as_inputs": True}, {"do_constant_folding": False}])
def test_weights_can_stay_as_in_the_state_dict(option):
    model = nn.Sequential(nn.Linear(3, 4), nn.LSTM(4, 5, bidirectional=True)).eval()
    found = weights(check(model, torch.randn(2, 2, 3), **option))
    assert list(found.items()) == [(name, x.shape) for name, x in model.state_dict().items()]


def test_a_transposed_weight_keeps_its_name_and_is_written_in_order(tmp_path):
    trueup_onnx.export(nn.Linear(30, 40), torch.randn(2, 2, 30), tmp_path / "m", external_data=True)
    assert weights(onnx.load(tmp_path / "m")) == {"weight": (30, 40), "bias": (40,)}


def line(length):
    return torch.randn(1, 1, 2, length)


def test_nearest_picks_pytorchs_pixels_for_any_two_sizes():
    def function(x, y):
        return functional.interpolate(x, size=y.shape[2:])

    pairs = [(line(a), line(b)) for a, b in itertools.product(range(1, 50), repeat=2)]
    assert "Resize" in op_types(check(function, (line(5), line(9)), *pairs, dynamic=[[3], [3]]))
    assert op_types(check(function, (line(5), line(9)))) == ["Resize"]
    assert (
        trueup_onnx.export(
            Function(function), (line(5), line(9)), input_names=["x"], dynamic_axes={"x": [3]}
        ).verification.decisions
        == []
    )


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("factor", [0.7, 0.75, 1.1, 1.25, 1.5, 2.2, 2.5, 3])
def test_a_scale_factor_is_right_at_every_size(mode, factor):
    def function(x):
        return functional.interpolate(x, scale_factor=(2, factor), mode=mode)

    lines = [line(length) for length in range(1 if factor > 1 else 2, 100)]
    assert "Resize" in op_types(check(function, line(8), *lines, dynamic=[[3]], atol=1e-4))
    for length in (3, 10):
        check(function, line(length), atol=1e-4)


@pytest.mark.parametrize("opset", [17, 18])
@pytest.mark.parametrize("mode", ["nearest-exact", "bilinear", "bicubic"])
def test_exact_and_antialiased_resizing(mode, opset):
    def function(x, y):
        return functional.interpolate(x, size=(3, y.shape[3]), mode=mode, antialias=mode != "nearest-exact")

    spoilt = line(30).index_fill(3, torch.tensor([4]), torch.nan).index_fill(3, torch.tensor([20]), torch.inf)
    pairs = [(line(a), line(b)) for a, b in itertools.product(range(2, 16), repeat=2)]
    pairs += [(spoilt, line(length)) for length in (7, 30, 41)]
    proto = check(function, (line(5), line(9)), *pairs, dynamic=[[3], [3]], opset_version=opset)
    assert ("Resize" in op_types(proto)) == (opset == 18 or mode == "nearest-exact")


def test_a_simple_factor_needs_no_other_node():
    function = lambda x: functional.interpolate(x, scale_factor=1.5, mode="bilinear")  # noqa: E731
    assert op_types(check(function, line(7), dynamic=[[2, 3]])) == ["Resize"]


MASKS = {
    "none": lambda: None,
    "bool": lambda: torch.tensor([[1, 0, 1, 1, 0], [0] * 5, [1] * 5]).bool(),
    "float": lambda: torch.tensor([[0, 1, -torch.inf, 0, 2], [-torch.inf] * 5, [-3.4e38] * 5]),
    "lowest": lambda: torch.tensor([0.0, 1, 0])[:, None].expand(3, 5) * torch.finfo().min,
    "padding": lambda: torch.tensor([[1, 1, 1, 0, 0], [0] * 5]).bool()[:, None, None],
}


@pytest.mark.parametrize("opset", [20, 23, 24])
@pytest.mark.parametrize("mask", MASKS)
def test_attention(mask, opset):
    def function(q, k, v, *masks):
        return functional.scaled_dot_product_attention(q, k, v, *masks, is_causal=not masks, enable_gqa=True)

    args = torch.randn(2, 4, 3, 8), torch.randn(2, 2, 5, 8), torch.randn(2, 2, 5, 6), MASKS[mask]()
    proto = check(function, args[: 3 if mask == "none" else 4], opset_version=opset, verify=True)
    assert ("Attention" in op_types(proto)) == (opset >= 23)


def rms(x):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


def rotary(x, tables=lambda angles: torch.cat([angles, angles], -1), rotate=lambda a, b: (-b, a)):
    angles = tables(torch.arange(x.shape[2])[None, :, None] * torch.tensor([1, 0.1, 0.01, 0.001]))
    rotated = torch.cat(rotate(x[..., :4], x[..., 4:]), -1)
    return x * (angles.cos() * 1.5)[:, None] + rotated * angles.sin()[:, None]


def neighbours(x, tables=lambda angles: angles.repeat_interleave(2, -1), join=torch.stack):
    angles = tables(torch.arange(x.shape[2])[:, None] * torch.tensor([1, 0.1, 0.01, 0.001]))
    return x * angles.cos() + join([-x[..., 1::2], x[..., ::2]], -1).flatten(3) * angles.sin()


def halves(x, split=lambda x: x.chunk(2, -1), second=lambda a, b, cos, sin: b * cos + a * sin):
    angles = torch.arange(x.shape[2])[:, None] * torch.tensor([1, 0.1, 0.01, 0.001])
    (a, b), cos, sin = split(x), angles.cos(), angles.sin()
    return torch.cat([a * cos - b * sin, second(a, b, cos, sin)], -1)


def attend(x, hidden=0.0, dim=-1):
    mask = torch.zeros_like(x[:, :1, :, :1]).masked_fill(x[:, :1, :, :1] > 0, hidden)
    return (x @ x.cos().mT / 3 + mask).softmax(dim) @ x


FORMULAS = {
    "rms": (rms, "RMSNormalization", True),
    "rms with a weight": (lambda x: torch.arange(8.0) * rms(x), "RMSNormalization", True),
    "rms as a quotient": (lambda x: x / ((x * x).mean(3, keepdim=True) + 0.1).sqrt(), "RMSNormalization", True),
    "rms of another tensor": (lambda x: -x / ((x * x).mean(3, keepdim=True) + 0.1).sqrt(), "RMSNormalization", False),
    "rms along rows": (lambda x: x / ((x * x).mean(2, keepdim=True) + 0.1).sqrt(), "RMSNormalization", False),
    "rotary": (rotary, "RotaryEmbedding", True),
    "rotary with unequal halves": (lambda x: rotary(x, lambda a: torch.cat([a, 2 * a], -1)), "RotaryEmbedding", False),
    "rotary the other way": (lambda x: rotary(x, rotate=lambda a, b: (b, -a)), "RotaryEmbedding", False),
    "neighbours": (neighbours, "RotaryEmbedding", True),
    "neighbours with tables for halves": (lambda x: neighbours(x, lambda a: a.repeat(1, 2)), "RotaryEmbedding", False),
    "neighbours that end in halves": (lambda x: neighbours(x, join=torch.cat), "RotaryEmbedding", False),
    "halves": (halves, "RotaryEmbedding", True),
    "halves in the other order": (lambda x: halves(x, lambda x: x.chunk(2, -1)[::-1]), "RotaryEmbedding", True),
    "halves from neighbours": (lambda x: halves(x, lambda x: (x[..., ::2], x[..., 1::2])), "RotaryEmbedding", True),
    "halves, not turned": (lambda x: halves(x, second=lambda a, b, c, s: a * c + b * s), "RotaryEmbedding", False),
    "attention": (lambda x: (x @ x.mT).softmax(-1) @ x, "Attention", True),
    "attention with rows of the lowest number": (lambda x: attend(x, torch.finfo().min), "Attention", True),
    "attention with rows of -inf": (lambda x: attend(x, -torch.inf), "Attention", True),
    "attention over queries": (lambda x: attend(x, dim=-2), "Attention", False),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas_become_operators_from_opset_23(name):
    function, operator, is_fused = FORMULAS[name]
    inputs = torch.randn(2, 3, 5, 8), torch.randn(3, 3, 1, 8)
    proto = check(function, *inputs, dynamic=[[0, 2]], opset_version=23, verify=True)
    assert (operator in op_types(proto)) == is_fused


@pytest.mark.filterwarnings("ignore:.*lacks a kernel")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("is_spelt_out", [False, True])
def test_attention_of_16_bits_is_one_operator_too(is_spelt_out, dtype):
    def function(x, mask):
        if not is_spelt_out:
            return functional.scaled_dot_product_attention(x, x, x, mask)
        return (x @ x.mT * 0.3 + mask).softmax(-1, dtype=torch.float32).to(dtype) @ x

    mask = torch.full([5, 5], torch.finfo(dtype).min, dtype=dtype).triu(1)
    found = op_types(export(function, (torch.randn(2, 3, 5, 8).to(dtype), mask), opset_version=23, verify=True))
    assert ("Attention" in found, "Softmax" in found) == (True, False)


def test_a_weight_joins_its_normalization():
    assert op_types(check(lambda x: rms(x) * torch.arange(8.0), torch.randn(2, 8), opset_version=23)) == [
        "RMSNormalization"
    ]


@pytest.mark.parametrize("opset", [10, 20])
@pytest.mark.parametrize("grid", [(0.02, 3, -128, 127, torch.int8), (0.02, 60, 0, 127, torch.uint8), None])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_operators_of_pt2e(grid, opset, axis):
    import torch.ao.quantization.fx._decomposed

    library = torch.ops.quantized_decomposed
    weight = torch.randint(-127, 128, (64, 64), dtype=torch.int8), torch.rand(64) / 100, torch.zeros(64).long()

    def rounded(x):
        return library.dequantize_per_tensor(library.quantize_per_tensor(x, *grid), *grid) if grid else x

    def function(x):
        return rounded(rounded(x) @ library.dequantize_per_channel(*weight, axis, -128, 127, torch.int8) / 8)

    proto = check(function, torch.randn(8, 64) * 2, opset_version=opset, verify=True, atol=0.021)
    assert not grid or {"QuantizeLinear", "DequantizeLinear"} <= set(op_types(proto))


def test_the_quantizer_can_be_kept_off_attention_and_computed_weights(tmp_path):
    convolution = nn.utils.parametrizations.weight_norm(nn.Conv1d(5, 5, 1))
    model = nn.Sequential(convolution, nn.TransformerEncoderLayer(64, 2, 64, batch_first=True)).eval()
    x = torch.randn(2, 5, 64)
    trueup_onnx.export(model, x, tmp_path / "model.onnx", opset_version=23)
    quantize_dynamic(tmp_path / "model.onnx", tmp_path / "small.onnx", op_types_to_quantize=["MatMul", "Gather"])
    small = onnx.load(tmp_path / "small.onnx")
    assert {"Attention", "MatMulInteger"} <= set(op_types(small))
    torch.testing.assert_close(run(small, (x,))[0], model(x), rtol=0, atol=0.3)


def test_a_weight_whose_slices_overlap_is_stored_whole():
    model = Sliced(64, 192, bias=False)
    assert weights(check(model, torch.randn(2, 5, 64))) == {"weight": (192, 64)}
