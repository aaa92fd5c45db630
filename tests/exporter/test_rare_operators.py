"""Operators and uses of them that PyTorch's OpInfo samples lack."""

import onnx
import pytest
import torch
from torch import nn, randn
from torch.nn import functional as F
from torch.utils import _pytree as pytree

import trueup_onnx
from tests.exporter.helpers import check, export, op_types, refused

ROWS = randn(5, 4), randn(1, 4), randn(2, 4), randn(8, 4)


@pytest.mark.parametrize(
    ("shape", "dim"), [((4,), 0), ((4,), -1), ((3, 4), 0), ((3, 4), 1), ((2, 3, 4), 1), ((3, 4), -2)]
)
def test_weight_norm(shape, dim):
    direction = randn(shape)
    magnitude = torch.rand_like(torch.norm_except_dim(direction, 2, dim))
    check(lambda v, g: (torch._weight_norm(v, g, dim), torch.norm_except_dim(v, 2, dim)), (direction, magnitude))


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("name", ["hann", "hamming", "blackman", "bartlett", "kaiser"])
def test_a_window_of_a_dynamic_length(name, periodic):
    check(lambda x: getattr(torch, f"{name}_window")(x.shape[0], periodic), *ROWS, dynamic=[[0]])


SIZED = {
    "frequencies": lambda x: (torch.fft.fftfreq(x.shape[0], 0.5), torch.fft.rfftfreq(x.shape[0])),
    "linspace": lambda x: (torch.linspace(-1, x.shape[0], x.shape[0]), torch.logspace(0, 1, x.shape[0])),
    "linspace from data": lambda x: torch.linspace(x.min(), x.max(), (x > 0).sum()),
    "window from data": lambda x: torch.hann_window((x > 0).sum()),
    "repeat by a size": lambda x: (x.repeat_interleave(x.shape[0], 1), x.repeat_interleave(x.shape[0])),
    "repeat by counts": lambda x: x.repeat_interleave((x[:, 0].abs() * 2).long(), 0),
    "repeat by one count": lambda x: x.repeat_interleave(torch.tensor([2]), 0),
    "repeat indices": lambda x: torch.repeat_interleave((x[:, 0].abs() * 2).long()),
    "affine_grid": lambda x: F.affine_grid(x[:, None, :3].repeat(1, 2, 1), [x.shape[0], 1, x.shape[0] + 1, 3], False),
    "sizes as tensors": lambda x: (
        torch._reshape_from_tensor(x, torch._shape_as_tensor(x).flip(0)),
        torch.as_tensor(x.shape),
        torch.as_tensor(len(x) / 2),
        x.new_tensor([len(x), 1]),
    ),
    "positions": lambda x: (torch._dim_arange(x, 0), torch.tril_indices(len(x), 4), torch.triu_indices(4, len(x), 1)),
    "combinations": lambda x: (torch.combinations(x[:, 0]), torch.combinations(x[:, 0], 3, with_replacement=True)),
    "narrow by a tensor": lambda x: (x.narrow(0, (n := x[:, 0].argmax()), len(x) - n), x.narrow(0, 0, n + 1)),
    "narrow from a tensor": lambda x: (x.narrow(0, x[:, 0].argmax(), 1), x.narrow(1, -1 - x[0, :2].argmax() * 2, 1)),
    "fill the diagonal": lambda x: (x @ x.T).fill_diagonal_(0),
    "whole windows": lambda x: (
        F.avg_pool2d(x[None], x.shape),
        F.max_pool1d(x.T, len(x)),
        F.max_pool2d(x[None], (len(x), 2)),
    ),
    "half windows": lambda x: (F.avg_pool1d(x.T, (len(x) + 1) // 2, 1), F.max_pool1d(x.T, 1, len(x))),
    "padding from a size": lambda x: F.conv1d(x.T[None], torch.ones(2, 4, 2), padding=len(x)),
    "output padding from a size": lambda x: F.conv_transpose2d(
        x[None], torch.ones(1, 2, 3, 3), torch.ones(2), 2, 1, (len(x) % 2, 1)
    ),
    "conv_tbc": lambda x: torch.conv_tbc(x.view(-1, 2, 2), torch.arange(18.0).view(3, 2, 3), torch.ones(3), 1),
    "byte mask": lambda x: (x[(x > 0).byte()], x[(x[:, 0] > 0).byte(), 1:], torch.where((x > 0).byte(), x, -x)),
    "write by a byte mask": lambda x: ((y := x + 1).__setitem__((x[:, 0] > 0).byte(), torch.arange(4.0)), y)[1],
}


@pytest.mark.filterwarnings("ignore:.*uint8")
@pytest.mark.parametrize("name", SIZED)
def test_with_dynamic_sizes(name):
    check(SIZED[name], *ROWS, dynamic=[[0]])


COMPLEX = {
    "functions": lambda z: (z.log(), z.sqrt(), z.sgn(), z.reciprocal(), z.square(), torch.linalg.norm(z, dim=1)),
    "products": lambda z: (z @ z.mH, F.linear(z, z, z[:, 0]), torch.outer(z[0], z[:, 0])),
    "choices": lambda z: (torch.where(z.real > 0, z, 1j), z.masked_fill(z.imag > 0, 2), z == z.flip(0), z != 0),
    "moves": lambda z: (z.T.cumsum(0).tril(), z.chunk(2, 1), z.gather(1, z.real.argsort(1)), z.unfold(1, 2, 1)),
    "writes": lambda z: torch.zeros_like(z).index_put_((torch.tensor([0]),), z[-1:]),
    "more functions": lambda z: (z.sin(), z.cos(), 1 - z, z**0.5, z**-2, z ** torch.arange(4), z.isnan()),
    "conversions": lambda z: (z.to("cpu"), z.to("cpu", torch.cdouble), z.real.to(z), z.imag.type_as(z.cdouble())),
    "shapes of others": lambda z: (z[0].expand_as(z), z.real.T.reshape_as(z), z.tile(2).swapaxes(0, 1)),
    "repeats": lambda z: (z.repeat_interleave(2, 1), z.broadcast_to(2, -1, 4)),
    "fills": lambda z: (torch.ones_like(z), torch.full_like(z.real, 2j, dtype=z.dtype), z.clone().fill_(z[0, 1])),
    "convolution": lambda z: F.conv1d(z.T[None], z[0].expand(2, 4)[..., None], z[0, :2], padding=1),
    "branch": lambda z: z * 2j if z.real.sum() > 0 else z.conj() + 1,
}


@pytest.mark.parametrize("name", COMPLEX)
def test_complex_tensors(name):
    def function(x):
        results = pytree.tree_leaves(COMPLEX[name](torch.complex(x, x.flip(1))))
        return [torch.view_as_real(y) if y.is_complex() else y for y in results]

    check(function, *ROWS, -ROWS[0], dynamic=[[0]])


def test_an_untranslatable_operator_on_constants_is_computed():
    def smoothed(x):
        design = torch.arange(-2.0, 2.0)[:, None] ** torch.arange(3.0)
        return x @ torch.linalg.pinv(design).T, x * torch.linalg.eigvals(design @ design.T).abs().max()

    check(smoothed, *ROWS, dynamic=[[0]])
    refused(lambda x: x + torch.linalg.svdvals(torch.rand(4, 4)), ROWS[0], "unsupported-operator")


def test_one_on_weights_is_computed_unless_they_can_be_replaced():
    model = nn.utils.parametrizations.orthogonal(nn.Linear(4, 4), orthogonal_map="matrix_exp")
    check(model, ROWS[0])
    refused(model, ROWS[0], "unsupported-operator", keep_initializers_as_inputs=True)


@pytest.mark.parametrize("antialias", [False, True])
def test_bytes_are_not_interpolated_since_pytorch_rounds_them_in_fixed_point(antialias):
    image = torch.randint(256, (1, 3, 5, 5), dtype=torch.uint8)
    refused(lambda x: F.interpolate(x, 3, mode="bilinear", antialias=antialias), image, "unsupported-variant", "floats")


def test_an_aten_node_takes_text():
    with pytest.warns(trueup_onnx.ExportWarning, match="ATen"):
        proto = export(lambda x: torch.linalg.qr(x, "complete"), ROWS[0], aten_fallback=True)
    onnx.checker.check_model(proto)
    assert "ATen" in op_types(proto)
    assert 's: "complete"' in str(proto)


aten = torch.ops.aten
TARGETS, WEIGHTS = torch.tensor([0, 3, 1, 3, 2]), torch.tensor([0.5, 1, 2, 3])
# Of the decompositions that PyTorch writes in Python and that we rely on, these have no OpInfo to check them.
# That of multilabel_margin_loss is wrong for padded targets, and is not used.
DECOMPOSED = {
    "_addmm_activation": lambda x: [aten._addmm_activation(x[0], x, x[:4], beta=2, use_gelu=flag) for flag in (0, 1)],
    "_euclidean_dist": lambda x: aten._euclidean_dist(x, x + 1),
    "_batch_norm_with_update_functional": lambda x: aten._batch_norm_with_update_functional(
        x, *[WEIGHTS] * 4, 0.1, 1e-5
    )[:3],
    "_native_batch_norm_legit_functional": lambda x: aten._native_batch_norm_legit_functional(
        x, *[WEIGHTS] * 4, True, 0.1, 1e-5
    ),
    "multilabel_margin_loss_forward": lambda x: aten.multilabel_margin_loss_forward(
        x, TARGETS[:, None] - torch.arange(4).clamp(max=1), 1
    ),
    "nll_loss_forward": lambda x: [aten.nll_loss_forward(x, TARGETS, WEIGHTS, mode, 3) for mode in range(3)],
    "nll_loss2d_forward": lambda x: aten.nll_loss2d_forward(x[..., None, None], TARGETS[:, None, None], WEIGHTS, 1, 3),
}


@pytest.mark.parametrize("name", DECOMPOSED)
def test_a_decomposition_agrees_with_its_operator(name):
    check(DECOMPOSED[name], ROWS[0])


def test_overlapping_rows_of_a_transposed_tensor():
    def pairs(x):
        y = x.t()
        return y.as_strided((3, 2, y.shape[1]), (y.stride(0), y.stride(0), y.stride(1)))

    check(pairs, *ROWS, dynamic=[[0]])


def test_a_write_between_bounds_that_are_tensors():
    def paste(x, box):
        canvas = torch.zeros(9, 4)
        canvas[box[0] : box[1], 1:] = x[: box[1] - box[0], 1:]
        return canvas

    check(paste, (ROWS[0], torch.tensor([2, 5])), (ROWS[3], torch.tensor([0, 1])), dynamic=[[0], []])
