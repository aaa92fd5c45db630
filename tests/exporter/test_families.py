"""The graph that each family of symbolic functions writes, as an expect file, and that it computes the same."""

import pkgutil

import pytest
import torch
import torch.onnx.ops
from torch import nn
from torch.ao.nn import quantized
from torch.nn import functional as F

from tests.exporter.helpers import check, export
from trueup_onnx import symbolics

aten = torch.ops.aten


def counting(*shape):
    """Values that no random generator or version of PyTorch changes, without ties or zeros."""
    return (torch.arange(torch.Size(shape).numel()) * 37 % 101 / 50 - 1.01).reshape(shape)


class Negation(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 0 - x

    @staticmethod
    def symbolic(g, x):
        return g.op("Neg", x)


MATRIX, IMAGE, SEQUENCE, INDEX = counting(3, 4), counting(1, 4, 4, 4), counting(2, 3, 4), torch.tensor([2, 0])
KERNEL = counting(4, 4, 3, 3)
PROJECTIONS = counting(12, 4), counting(12), counting(4, 4), counting(4)
FAMILIES = {
    "activations": (lambda x: (F.gelu(x), F.silu(x), x.softmax(1)), MATRIX),
    "adaptive_pooling": (lambda x: (F.adaptive_avg_pool2d(x, 1), F.adaptive_max_pool2d(x, 2)), IMAGE),
    "arithmetic": (lambda x, n: (torch.add(x, x, alpha=2), n / 2, n // -3), MATRIX, INDEX),
    "attention": (lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True), IMAGE),
    "authored": (Negation.apply, MATRIX),
    "casts": (lambda x: (x.half(), x.bool(), x.float()), MATRIX),
    "comparisons": (lambda x: (torch.where(x >= 0, x, 0.5), x.clamp(-0.5, 0.5)), MATRIX),
    "complex_numbers": (lambda x: (torch.complex(x, x.neg()) * torch.complex(x, x)).imag, MATRIX),
    "contractions": (lambda x: torch.einsum("bij,bkj->bik", x, x), SEQUENCE),
    "convolution": (lambda x, w: (F.conv2d(x, w, padding="same"), F.conv_transpose2d(x, w, stride=2)), IMAGE, KERNEL),
    "creation": (lambda x: (torch.full_like(x, 2), x.new_ones(x.shape[0]), torch.arange(x.shape[0])), MATRIX),
    "cumulative": (lambda x: x.cumsum(1), MATRIX),
    "elementary": (lambda x: (x.acos(), x.abs().rsqrt()), MATRIX),
    "fake_quantization": (lambda x: torch.fake_quantize_per_tensor_affine(x, 0.125, 128, 0, 255), MATRIX),
    "fourier": (lambda x: torch.view_as_real(torch.fft.rfft(x)), MATRIX),
    "fused_transformer": (lambda x, *w: aten._native_multi_head_attention(x, x, x, 4, 2, *w), SEQUENCE, *PROJECTIONS),
    "higher_order": (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), MATRIX),
    "indexing": (lambda x, index: (x[:, index], x[x > 0]), MATRIX, INDEX),
    "linear": (lambda x, w, b: (F.linear(x, w, b), x @ w), MATRIX, counting(4, 4), counting(4)),
    "logic": (lambda x, n: ((x > 0) ^ ~(x > 0.5), n & 3), MATRIX, INDEX),
    "losses": (lambda x: F.mse_loss(x, x.neg()), MATRIX),
    "matrices": (torch.linalg.det, counting(3, 3)),
    "normalization": (lambda x, w: (F.layer_norm(x, [4], w, w), F.rms_norm(x, [4], w)), MATRIX, counting(4)),
    "onnx_nodes": (lambda x: torch.onnx.ops.symbolic("Elu", [x], dtype=x.dtype, shape=x.shape), MATRIX),
    "overflow": (lambda x, n: x * (n[0].item() * 3), MATRIX, INDEX),
    "packing": (lambda x, n: nn.utils.rnn.pack_padded_sequence(x, n + 1, True)[:2], SEQUENCE, INDEX),
    "padding": (lambda x: (F.pad(x, [1, -1], value=2), F.pad(x, [1, 2], "reflect")), SEQUENCE),
    "patches": (lambda x: F.pixel_shuffle(x, 2), IMAGE),
    "pooling": (lambda x: (F.max_pool2d(x, 2), F.avg_pool2d(x, 3, 2, 1, divisor_override=5)), IMAGE),
    "python": (lambda x: x / (x.shape[0] + 1), MATRIX),
    "rearranging": (lambda x: (x.flip(1), x.repeat(2, 1), x.tril()), MATRIX),
    "recurrent": (lambda x, h, *w: torch.gru_cell(x, h, *w), MATRIX, counting(3, 2), counting(6, 4), counting(6, 2)),
    "reductions": (lambda x: (x.sum(1), x.mean()), MATRIX),
    "resampling": (lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), IMAGE),
    "rounding": (lambda x: (x.round(), x.trunc()), MATRIX),
    "sampling": (torch.randn_like, MATRIX),
    "scattering": (lambda x, index: x.index_fill(1, index, 7), MATRIX, INDEX),
    "sequences": (lambda x: torch.stack([-row for row in x]), MATRIX),
    "slicing": (lambda x: torch.cat([x[:, 1::2], *x.split(2, 1)]), MATRIX),
    "sorting": (lambda x: x.topk(2), MATRIX),
    "special": (torch.erf, MATRIX),
    "strides": (lambda x: x.as_strided([2, 2], [1, 2]), MATRIX),
    "views": (lambda x: x.flatten(1).t().unsqueeze(0), SEQUENCE),
    "windows": (lambda x: torch.bartlett_window(x.shape[0]), MATRIX),
}
DYNAMIC = {"creation", "python", "sequences", "windows"}
# These need torchvision and torchao, and are tested in vision/.
ELSEWHERE = {"detection", "quantization"}


def test_every_family_has_a_case():
    assert {module.name for module in pkgutil.iter_modules(symbolics.__path__)} == {
        *FAMILIES,
        *ELSEWHERE,
        "quantized",
        "helpers",
    }


@pytest.mark.parametrize("family", FAMILIES)
def test_graph(family, expect):
    function, *args = FAMILIES[family]
    build = export if family in ("onnx_nodes", "sampling") else check
    expect(build(function, tuple(args), dynamic=[[0]] if family in DYNAMIC else None))


@pytest.mark.filterwarnings("ignore")
def test_quantized(expect):
    layer = quantized.Linear(4, 3)
    layer.set_weight_bias(torch.quantize_per_tensor(MATRIX, 1 / 64, 0, torch.qint8), counting(3))
    layer.scale, layer.zero_point = 1 / 16, 64
    model = nn.Sequential(quantized.Quantize(1 / 32, 64, torch.quint8), layer, quantized.DeQuantize())
    expect(check(model, counting(2, 4), atol=1 / 15))


@pytest.mark.filterwarnings("ignore")
def test_a_scripted_loop(expect):
    @torch.jit.script
    def model(x):
        pair = x, x
        for _ in range(x.size(0)):
            pair = pair[1], pair[0] + pair[1]
        return pair

    expect(check(model, MATRIX, counting(5, 4), dynamic=[[0]]))
