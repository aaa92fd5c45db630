"""The symbolic functions that carry real models: shapes, slices, products, convolutions, norms, attention and RNNs."""

import itertools

import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.exporter.helpers import OPSETS, Function, check, export, op_types, refused
from trueup_onnx import ExportWarning

randn = torch.randn
every_opset = pytest.mark.parametrize("opset", OPSETS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Each(nn.ModuleList):
    """Applies each layer to the same inputs, with weights far enough from their defaults to matter."""

    def __init__(self, *layers):
        super().__init__(layers)
        for name, tensor in self.state_dict().items():
            if tensor.is_floating_point():
                tensor.uniform_(0.5 if name.endswith("var") else -0.7, 0.9)
        self.eval()

    def forward(self, *inputs):
        return [layer(*inputs) for layer in self]


@every_opset
def test_views(opset):
    def views(x):
        a, b, c = x.shape
        return (
            [x.view(a, b, 2, 2), x.reshape(b, a, c), x.view(a, -1), x.view(-1, c), x.view(a * b, 2, -1)],
            [x.flatten(), x.flatten(1), x.flatten(0, 1), x.unflatten(-1, (2, -1)), x.view_as(x.transpose(0, 1))],
            [x.permute(2, 0, -2), x.mT, x[0].t(), x.unsqueeze(-1), x[:, :, :1].squeeze(2), x.squeeze(-1)],
            [
                x[..., :1].expand(2, -1, b, 3),
                x[0, 0].expand_as(x),
                x[0, 0, 0].view(1, 1).squeeze(),
                x[..., :0].view(0, 3),
            ],
        )

    check(views, randn(2, 3, 4), randn(5, 1, 4), dynamic=[[0, 1]], opset_version=opset)


def test_an_empty_batch_keeps_its_sizes():
    check(lambda x: (x.view(*x.shape[:2], 2, 2), x.flatten(1)), randn(2, 3, 4), randn(0, 5, 4), dynamic=[[0, 1]])


def test_squeezing_a_dynamic_dimension():
    sizes = randn(3, 1), randn(5, 1), randn(1, 1)
    for opset in (11, *OPSETS[1:]):
        check(lambda x: (x.squeeze(), x.squeeze(0)), *sizes, dynamic=[[0]], opset_version=opset, verify=True)
    refused(lambda x: x.squeeze(), sizes[0], "opset-too-low", "needs opset 11", dynamic=[[0]], opset_version=9)
    check(lambda x: x.squeeze() + 1, *sizes, dynamic=[[0]])
    check(lambda x: x.squeeze(0), randn(1, 3), randn(2, 3), dynamic=[[0]])


@every_opset
def test_slices_and_joins(opset):
    def pieces(x):
        return (
            [x[1:], x[:, -3:-1], x[:, ::2], x[:, 5:99], x[-1], x[:, -2], x.narrow(1, -3, 2)],
            [*x.split(4, 1), *x.split([1, 5], -1), *x.chunk(4, 1), *x.unbind(1)],
            [torch.cat([x, x.long(), torch.tensor([])], -1), torch.stack([x, x.double()], -1)],
        )

    check(pieces, randn(3, 6), randn(5, 6), dynamic=[[0]], opset_version=opset)


@pytest.mark.parametrize("opset", [10, 20])
def test_tensor_indices_stay_dynamic(opset):
    def window(x, start, end):
        first, second = x.chunk(2)
        return x[start:end], x[:, start], x[start::2], x.select(0, start), x[: x.shape[0] // 2], first, second

    inputs = [
        (randn(n, 4), torch.tensor(a), torch.tensor(b, dtype=torch.int32)) for n, a, b in [(6, 1, 3), (9, -2, 99)]
    ]
    check(window, *inputs, dynamic=[[0]], opset_version=opset)


def test_opset_9_selects_with_a_tensor_and_refuses_to_slice_with_one():
    check(lambda x, i: x[:, i], (randn(2, 4), torch.tensor(1)), (randn(2, 4), torch.tensor(-1)), opset_version=9)
    refused(lambda x, i: x[i:], (randn(4), torch.tensor(1)), "opset-too-low", "needs opset 10", opset_version=9)


@every_opset
def test_arithmetic_on_sizes_follows_python(opset):
    def sizes(x):
        n = x.shape[0]
        numbers = [(n - 9) // 2, (n - 9) % 4, n // -3, n**2, n / 2, torch.sym_max(n, 4), torch.sym_min(n, 4), -n]
        return [x.sum() + number for number in numbers]

    check(sizes, randn(3), randn(12), dynamic=[[0]], opset_version=opset)


@every_opset
def test_casts(opset):
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.half, torch.double]
    proto = check(
        lambda x: [x.to(dtype) for dtype in dtypes] + [x.long().type_as(x), x.float()],
        torch.rand(5) * 99,
        opset_version=opset,
    )
    assert set(op_types(proto)) == {"Cast", "Identity"}


@every_opset
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_products(opset, dtype):
    def products(x, w, b):
        return (
            [F.linear(x, w, b), F.linear(x[0], w, b), F.linear(x[0, 0], w), x @ w.T, x @ w[0], x.bmm(x.mT)],
            [torch.addmm(b, x[0], w.T), torch.addmm(b, x[0], w.T, beta=2, alpha=3), x[..., :0] @ w.T[:0]],
        )

    check(products, tuple((randn(size) * 3).to(dtype) for size in [(2, 3, 4), (5, 4), 5]), opset_version=opset)


def test_a_beta_of_zero_hides_nan():
    check(lambda b, x: torch.addmm(b, x, x, beta=0), (torch.full((2,), torch.nan), randn(2, 2)))


@every_opset
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_convolutions(opset):
    model = Each(
        nn.Conv2d(4, 6, (3, 2), stride=2, padding=(1, 0), groups=2),
        nn.Conv2d(4, 2, (2, 4), padding="same", dilation=(3, 1), bias=False),
        nn.Conv2d(4, 2, 3, padding="valid"),
        nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
        nn.ConvTranspose2d(4, 2, 3, padding=(0, 2), output_padding=1, dilation=2),
        nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 3, stride=2)),
        nn.Sequential(Function(lambda x: x[0]), nn.Conv2d(4, 2, 3)),
        nn.Sequential(Function(lambda x: x[:, None]), nn.Conv3d(1, 2, 2)),
    )
    check(model, randn(2, 4, 7, 8), randn(1, 4, 9, 6), dynamic=[[0, 2, 3]], opset_version=opset)


@pytest.mark.parametrize(("opset", "dtype"), [*((opset, torch.float32) for opset in OPSETS), (20, torch.float64)])
def test_normalization(opset, dtype):
    model = Each(
        nn.LayerNorm(5),
        nn.LayerNorm([4, 5], elementwise_affine=False),
        nn.RMSNorm(5),
        nn.RMSNorm([4, 5], eps=0.1, elementwise_affine=False),
        nn.GroupNorm(2, 4),
        nn.InstanceNorm1d(4, affine=True),
        nn.InstanceNorm1d(4, track_running_stats=True),
        nn.BatchNorm1d(4),
        nn.BatchNorm1d(4, affine=False, track_running_stats=False),
        Function(lambda x: torch.native_layer_norm(x, [4, 5], None, None, 1e-3)),
    ).to(dtype)
    close = {"rtol": 1e-9, "atol": 1e-10} if dtype == torch.float64 else {}
    check(model, randn(2, 4, 5, dtype=dtype), randn(3, 4, 5, dtype=dtype), dynamic=[[0]], opset_version=opset, **close)


def test_normalization_in_half_precision_does_not_overflow():
    model = Each(nn.LayerNorm(8), nn.RMSNorm(8), nn.GroupNorm(2, 4)).half()
    for opset in OPSETS[:2]:
        check(model, (randn(2, 4, 8) * 1000).half(), opset_version=opset, rtol=1e-2, atol=1e-2)


def test_layer_norm_is_one_node_unless_eps_would_lose_precision():
    proto = export(nn.LayerNorm(4), randn(2, 4), aten_fallback=True)
    assert [(node.op_type, len(node.output)) for node in proto.graph.node] == [("LayerNormalization", 1)]
    proto = check(nn.LayerNorm(4, eps=1e-60).double(), randn(2, 4).double() * 1e-30, rtol=1e-9, atol=1e-9)
    assert "LayerNormalization" not in op_types(proto)


@every_opset
def test_attention(opset):
    def attend(q, k, v, mask):
        sdpa = F.scaled_dot_product_attention
        bias = torch.zeros_like(mask, dtype=q.dtype).masked_fill(~mask, -torch.inf) + 0.5
        return (
            [sdpa(q, k, v), sdpa(q, k, v, is_causal=True, scale=0.3), sdpa(q, k, v, mask), sdpa(q, k, v, bias)],
            sdpa(q, k[:, :2], v[:, :2], enable_gqa=True),
        )

    def inputs(queries, keys):
        mask = torch.rand(queries, keys) > 0.4
        mask[1] = False  # a query that may attend to nothing gives zeros
        return randn(2, 4, queries, 8), randn(2, 4, keys, 8), randn(2, 4, keys, 6), mask

    check(attend, inputs(3, 5), inputs(6, 2), dynamic=[[2], [2], [2], [0, 1]], opset_version=opset)


def test_a_transformer_encoder_with_a_padding_mask():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)
    mask = torch.tensor([[False] * 4, [False, False, True, True]])
    axes = {name: {0: "batch", 1: "length"} for name in ["src", "src_key_padding_mask"]}
    export(model, randn(2, 4, 8), kwargs={"src_key_padding_mask": mask}, dynamic_axes=axes, verify=True)
    assert torch.backends.mha.get_fastpath_enabled()


@every_opset
def test_recurrent_layers_are_onnx_operators_for_any_length(opset):
    model = Each(
        nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True, dropout=0.5),
        nn.GRU(3, 4, 2, bias=False),
        nn.GRU(3, 4, bidirectional=True),
        nn.RNN(3, 4, nonlinearity="relu", bidirectional=True),
        nn.RNN(3, 4),
    )
    found = op_types(check(model, randn(2, 5, 3), randn(4, 1, 3), dynamic=[[0, 1]], opset_version=opset))
    assert [found.count(name) for name in ("LSTM", "GRU", "RNN")] == [2, 3, 2]


@every_opset
def test_recurrent_layers_that_onnx_or_its_runtime_lack_are_scanned(opset):
    model = Each(nn.LSTM(3, 4, 2, proj_size=2, bidirectional=True), nn.GRU(3, 4, bias=False), nn.RNN(3, 4)).double()
    check(model, randn(2, 5, 3).double(), randn(4, 2, 3).double(), dynamic=[[0, 1]], opset_version=opset)


def test_a_recurrent_layer_with_a_given_state_and_no_batch():
    first, second = [(randn(length, 3), (randn(2, 4), randn(2, 4))) for length in (5, 2)]
    check(nn.LSTM(3, 4, 2), first, second, dynamic_axes={"input": [0]})


def windows(dimensions):
    for kernel, stride, padding, ceil in itertools.product([1, 2, 3, 4], [1, 2, 3], [0, 1, 2], [False, True]):
        if padding <= kernel // 2:
            yield [kernel] + [2] * (dimensions - 1), [stride] * dimensions, [padding] + [1] * (dimensions - 1), ceil


@pytest.mark.parametrize(("dimensions", "opset"), [(1, 9), (1, 19), (1, 22), (2, 10), (2, 20), (3, 9), (3, OPSETS[-1])])
def test_every_variant_of_average_pooling(dimensions, opset):
    pool = getattr(F, f"avg_pool{dimensions}d")
    options = [(True,), (False,), *([(True, 3), (False, -2)] if dimensions > 1 else [])]

    def pools(x):
        return [pool(x, *window, *option) for window in windows(dimensions) for option in options]

    check(pools, randn(1, 2, *[7, 4, 5][:dimensions]), opset_version=opset)


def test_pooling_with_ceil_mode_for_any_size():
    def pools(x):
        return [
            (
                F.avg_pool1d(x, *window),
                F.avg_pool1d(x, *window, count_include_pad=False),
                F.max_pool1d(x, *window[:3], 1, True),
            )
            for window in [(2, 3, 0, True), (3, 2, 1, True), (2, 2, 1, True)]
        ]

    check(pools, *(randn(2, length) for length in range(9, 3, -1)), dynamic=[[1]], opset_version=9)


@pytest.mark.parametrize("opset", [10, 20])
def test_max_pooling_and_its_indices(opset):
    def pools(x):
        return [
            F.max_pool2d(x, kernel, stride, padding, dilation, ceil, return_indices=True)
            for (kernel, stride, padding, ceil), dilation in zip(windows(2), itertools.cycle([1, 2, 3]))
        ] + [F.max_pool2d(x[0], 2), F.max_pool3d(x, 2, 1)]

    check(pools, randn(2, 2, 11, 8), opset_version=opset)


@every_opset
def test_adaptive_pooling(opset):
    def pools(x):
        averages = [F.adaptive_avg_pool2d(x, size) for size in (1, (3, 2), (4, 9))]
        return averages, F.adaptive_avg_pool1d(x[0], 3), F.adaptive_max_pool2d(x, (4, 3), return_indices=True)

    check(pools, randn(2, 2, 6, 8), opset_version=opset)
    if opset >= 20:
        check(pools, randn(2, 2, 6, 8), randn(1, 2, 7, 5), dynamic=[[0, 2, 3]], opset_version=opset)


def test_dropout_stays_only_in_training_mode():
    assert op_types(export(nn.Dropout(), randn(3))) == ["Identity"]
    with pytest.warns(ExportWarning, match="random"):
        proto = export(nn.Dropout(), randn(3), training="PRESERVE", verify=True)
    onnx.checker.check_model(proto)
    assert op_types(proto) == ["Dropout", "Cast", "Mul"]


@pytest.mark.parametrize("layer", [nn.LayerNorm(4, eps=1e-50), nn.RMSNorm(4, eps=1e-50)], ids=["layer", "rms"])
def test_eps_survives_the_runtimes_optimizer(layer):
    x = torch.randn(2, 4).double() * 1e-25
    session = onnxruntime.InferenceSession(export(layer.double(), x, input_names=["x"]).SerializeToString())
    torch.testing.assert_close(torch.from_numpy(session.run(None, {"x": x.numpy()})[0]), layer(x))
