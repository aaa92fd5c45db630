"""Eager-mode quantized models, static and dynamic."""

import io

import onnx
import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.ao.nn import intrinsic, quantized
from torch.nn import functional

import trueup_onnx
from tests.exporter.helpers import check, export, op_types, refused, run

PER_TENSOR = quantization.QConfig(
    activation=quantization.MinMaxObserver.with_args(reduce_range=True), weight=quantization.default_weight_observer
)
PER_CHANNEL = PER_TENSOR._replace(weight=quantization.default_per_channel_weight_observer)


def convert(body, example, qconfig=PER_TENSOR):
    model = nn.Sequential(quantization.QuantStub(), body, quantization.DeQuantStub()).eval()
    model.qconfig = qconfig
    quantization.prepare(model, inplace=True)(example)
    return quantization.convert(model, inplace=True)


def check_steps(model, example, *others, **options):
    """Most elements are equal, and none is more than one step off: the two sides may round a tie differently."""
    proto = export(model, example, **options)
    onnx.checker.check_model(proto, full_check=True)
    for x in (example, *others):
        want = model(x)
        step = (model[1](model[0](x)) if isinstance(model, nn.Sequential) else want).q_scale()
        (got,) = run(proto, x)
        torch.testing.assert_close(got, want, rtol=0, atol=1.01 * step)
        assert ((got - want).abs() > step / 2).float().mean() < 0.3
    return proto


LAYERS = {
    "linear": (lambda: nn.Linear(6, 5), (3, 2, 6)),
    "linear without bias": (lambda: nn.Linear(6, 5, bias=False), (3, 6)),
    "linear relu": (lambda: intrinsic.LinearReLU(nn.Linear(6, 5), nn.ReLU()), (3, 6)),
    "conv1d": (lambda: nn.Conv1d(4, 6, 3, stride=2, padding=2, dilation=2, groups=2), (2, 4, 11)),
    "conv1d relu": (lambda: intrinsic.ConvReLU1d(nn.Conv1d(3, 4, 2, padding=1), nn.ReLU()), (2, 3, 9)),
    "conv2d": (lambda: nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), groups=2, bias=False), (2, 4, 7, 6)),
    "conv2d relu": (lambda: intrinsic.ConvReLU2d(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU()), (2, 3, 5, 5)),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("qconfig", [PER_TENSOR, PER_CHANNEL], ids=["per tensor", "per channel"])
def test_linear_and_convolution(name, qconfig):
    layer, shape = LAYERS[name]
    model = convert(layer(), torch.randn(shape), qconfig)
    for opset in (10, 20):
        proto = check_steps(model, torch.randn(shape), torch.randn(5, *shape[1:]), dynamic=[[0]], opset_version=opset)
        assert op_types(proto).count("QuantizeLinear") == 2
    weights = {x.name: x for x in proto.graph.initializer}
    assert weights["1.weight"].data_type == onnx.TensorProto.INT8
    stored = torch.tensor(onnx.numpy_helper.to_array(weights["1.weight"]))
    packed_as_2d = "conv1d" in name
    torch.testing.assert_close(stored.squeeze(2) if packed_as_2d else stored, model[1].weight().int_repr())


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.functional = quantized.FloatFunctional()

    def forward(self, x):
        return self.function(self.functional, x)


OTHERS = {
    "add": lambda: Lambda(lambda f, x: f.add(x, x.transpose(2, 3))),
    "add relu": lambda: Lambda(lambda f, x: f.add_relu(x, x.transpose(2, 3))),
    "mul": lambda: Lambda(lambda f, x: f.mul(x, x.mean((2, 3), keepdim=True))),
    "scalars": lambda: Lambda(lambda f, x: f.mul_scalar(f.add_scalar(x, 3.0), -1 / 6)),
    "cat": lambda: Lambda(lambda f, x: f.cat([x, x[:, :1].relu()], 1)),
    "matmul": lambda: Lambda(lambda f, x: f.matmul(x, x)),
    "views": lambda: Lambda(lambda f, x: x.chunk(2, 1)[1].permute(0, 2, 3, 1).contiguous().view(x.size(0), -1)),
    "interpolate": lambda: Lambda(lambda f, x: functional.interpolate(x, scale_factor=2.0, mode="bilinear")),
    "in place": lambda: nn.Sequential(nn.ReLU6(inplace=True), nn.ReLU(inplace=True), nn.Hardtanh(0, 1, inplace=True)),
    "max pool": lambda: nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.Dropout(), nn.Flatten()),
    "average pool": lambda: nn.AvgPool2d(3),
    "adaptive pool": lambda: nn.AdaptiveAvgPool2d(1),
    "batch norm": lambda: nn.BatchNorm2d(4),
    "batch norm relu": lambda: intrinsic.BNReLU2d(nn.BatchNorm2d(4), nn.ReLU()),
    "layer norm": lambda: nn.LayerNorm(6),
    "group norm": lambda: nn.GroupNorm(2, 4),
    "instance norm": lambda: nn.InstanceNorm2d(4, affine=True),
    "hardswish": nn.Hardswish,
    "hardsigmoid": nn.Hardsigmoid,
    "leaky relu": lambda: nn.LeakyReLU(0.2),
    "elu": lambda: nn.ELU(0.7),
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "transposed": lambda: nn.ConvTranspose2d(4, 2, 3, 2, 1, 1),
    "transposed 1d": lambda: nn.Sequential(nn.Flatten(2), nn.ConvTranspose1d(4, 2, 3, 2, 1)),
    "conv3d": lambda: nn.Sequential(nn.Unflatten(1, (2, 2)), nn.Conv3d(2, 3, 2)),
    "reflection": lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 3, padding=1, padding_mode="reflect")),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_quantized_operators(name):
    model = convert(OTHERS[name](), torch.randn(8, 4, 6, 6))
    check_steps(model, torch.randn(2, 4, 6, 6), torch.randn(3, 4, 6, 6), dynamic=[[0]])


def test_a_quantized_output_is_verified_with_its_grid():
    model = convert(nn.Sequential(nn.Linear(4, 3), nn.ReLU()), torch.randn(9, 4))[:2]
    result = trueup_onnx.export(model, (torch.randn(2, 4),))
    assert result.verification.verified
    assert result.model_proto.graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8


@pytest.mark.parametrize("how", ["script", "trace", "freeze"])
def test_a_quantized_model_from_a_torchscript_file(how):
    x = torch.randn(2, 3, 8)
    model = convert(nn.Sequential(nn.Conv1d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(24, 5)), x, PER_CHANNEL)
    scripted = torch.jit.script(model) if how == "script" else torch.jit.trace(model, x)
    file = io.BytesIO()
    torch.jit.save(scripted, file)
    file.seek(0)
    with torch.jit.optimized_execution(True):  # or freezing inlines nothing, and gives a module that cannot run
        loaded = torch.jit.freeze(scripted) if how == "freeze" else torch.jit.load(file)
    proto = check(loaded, x, torch.randn(4, 3, 8), dynamic=[[0]], atol=1.01 * model[1][3].scale)
    if how != "freeze":
        assert [x.name for x in proto.graph.initializer][:4] == ["1.0.weight", "1.0.bias", "1.3.weight", "1.3.bias"]


def test_opset_9_is_refused():
    model = convert(nn.Linear(4, 3), torch.randn(9, 4))
    refused(model, torch.randn(2, 4), "opset-too-low", match="opset 10", opset_version=9)


def test_a_scale_that_depends_on_the_data_is_refused():
    @torch.jit.script
    def model(x):
        return torch.quantize_per_tensor(x, float(x.abs().max()) / 100, 128, torch.quint8).dequantize()

    refused(model, torch.randn(4), "unsupported-variant", match="scale or zero point")


@pytest.mark.parametrize(
    "qconfig",
    [
        quantization.default_dynamic_qconfig,
        quantization.per_channel_dynamic_qconfig,
        quantization.float16_dynamic_qconfig,
    ],
    ids=["per tensor", "per channel", "float16"],
)
def test_dynamic_linear(qconfig):
    model = quantization.quantize_dynamic(nn.Sequential(nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 3)), {"": qconfig})
    inputs = torch.randn(3, 6), torch.rand(2, 6) * 50, -torch.rand(1, 6), torch.zeros(2, 6), torch.randn(2, 6) * 1e-3
    layers = list(model)
    proto = check(model, *inputs, dynamic=[[0]])
    assert [weight.name for weight in proto.graph.initializer] == ["0.weight", "0.bias", "2.weight", "2.bias"]
    assert list(model) == layers
    check(model, *inputs, dynamic=[[0]], opset_version=11)
    check(torch.jit.script(model), *inputs, dynamic=[[0]])


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
def test_dynamic_recurrent_layers(layer, dtype):
    model = nn.Sequential(layer(5, 4, 2, batch_first=True, bidirectional=True))
    model = quantization.quantize_dynamic(model, dtype=dtype)
    check(model, torch.randn(2, 3, 5), torch.randn(3, 6, 5), dynamic=[[0, 1]])


@pytest.mark.parametrize("layer", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_dynamic_cells(layer):
    check(
        quantization.quantize_dynamic(nn.Sequential(layer(5, 4))), torch.randn(2, 5), torch.randn(3, 5), dynamic=[[0]]
    )


@pytest.mark.parametrize("layer", [nn.Embedding, nn.EmbeddingBag])
def test_embeddings(layer):
    model = quantization.quantize_dynamic(
        nn.Sequential(layer(9, 4)), {"": quantization.float_qparams_weight_only_qconfig}
    )
    check(model, torch.randint(9, (2, 3)), torch.randint(9, (4, 3)), dynamic=[[0]])
