"""Eager models with quantized layers keep every path of their Python code."""

import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.ao.nn import quantized
from torch.ao.quantization import quantize_fx
from torch.nn.utils import rnn

import trueup_onnx
from tests.exporter.helpers import Function, check, op_types, refused
from tests.exporter.torchscript.inputs import rows, signs


def linear(scale):
    """Its weights and scales are powers of two, so that no result is near a tie."""
    layer = quantized.Linear(4, 4)
    layer.set_weight_bias(torch.quantize_per_tensor(torch.randint(-1, 2, (4, 4)).float(), 1.0, 0, torch.qint8), None)
    layer.scale, layer.zero_point = scale, 128
    return layer


class Model(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.quantize = quantized.Quantize(1 / 8, 64, torch.quint8)
        self.first, self.second, self.finer = linear(1 / 8), linear(1 / 8), linear(1 / 16)
        self.register_buffer("count", torch.zeros(()))
        self.function = function

    def forward(self, x):
        return self.function(self, x, self.quantize(x))


def in_a_loop(model, x, q):
    q = model.first(q)
    for _ in range(len(x)):
        q = model.second(q).relu()
    return q.dequantize()


def in_a_list(model, x, q):
    return torch.cat([model.first(q[index : index + 1]) for index in range(len(x))]).relu().dequantize()


def through_a_view(model, x, q):
    if x.sum() > 0:
        q[:, :2].relu_()
    return q.dequantize()


def by_its_grid(model, x, q):
    assert q.is_quantized
    assert q.dtype == torch.quint8
    return (q.int_repr().float() - q.q_zero_point()) * q.q_scale() + model.first.weight().dequantize()[0]


PROGRAMS = {
    "size": lambda model, x, q: (model.first(q) if len(x) > 2 else model.second(q)).relu().dequantize(),
    "data": lambda model, x, q: (model.first(q) if x.sum() > 0 else model.second(q)).relu().dequantize(),
    "quantized data": lambda model, x, q: x * q.max().item() if q[0, 0] > 0 else -x,
    "other scales": lambda model, x, q: (model.finer(q) if x.sum() > 0 else q).clamp(0.19, 1.3).dequantize(),
    "quantized on one path": lambda model, x, q: (model.first(q) if x.sum() > 0 else x).dequantize(),
    "loop": in_a_loop,
    "list": in_a_list,
    "write": through_a_view,
    "grid": by_its_grid,
    "joined list": lambda model, x, q: torch.ops.quantized.cat(
        [model.first(row[None]) for row in q], 0, 1 / 16, 128
    ).dequantize(),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_path_is_kept(name):
    check(Model(PROGRAMS[name]), *rows(), *signs(), dynamic=[[0]])


def test_a_size_after_a_convolution_is_tested():
    class Cropping(nn.Module):
        def __init__(self):
            super().__init__()
            self.quantize, self.conv = quantized.Quantize(1 / 8, 64, torch.quint8), quantized.Conv1d(2, 2, 3, stride=2)

        def forward(self, x):
            y = self.conv(self.quantize(x))
            return (y[..., :4] if y.size(2) > 4 else y.transpose(1, 2)).dequantize()

    check(Cropping(), *(torch.randn(1, 2, length) for length in (7, 9, 11, 30)), dynamic=[[2]])


def test_a_quantized_recurrent_layer_in_a_branch():
    class Skipping(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(4, 4)

        def forward(self, x):
            return self.lstm(x[:, None])[0][:, 0] if len(x) > 2 else x

    assert "If" in op_types(check(quantization.quantize_dynamic(Skipping()), *rows(), dynamic=[[0]]))


class Layers(nn.Module):
    def __init__(self, function, **layers):
        super().__init__()
        self.layers, self.function = nn.ModuleDict(layers), function

    def forward(self, *args):
        return self.function(*self.layers.values(), *args)


def dynamically(function, **layers):
    return quantization.quantize_dynamic(Layers(function, **layers))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("scripted", [False, True])
def test_a_quantized_recurrent_layer_on_a_packed_batch(kind, scripted):
    class Packing(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = kind(4, 3, 2, bidirectional=True)

        def forward(self, x, lengths):
            output, state = self.layer(rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
            return rnn.pad_packed_sequence(output)[0], state

    model = quantization.quantize_dynamic(Packing())
    batches = [(torch.randn(max(x) + 1, len(x), 4), torch.tensor(x)) for x in ([2, 4, 1], [3], [5, 2, 6, 1])]
    check(torch.jit.script(model) if scripted else model, *batches, dynamic=[[0, 1], [0]])


def test_a_quantized_decoder_takes_the_state_of_an_encoder():
    def function(encoder, decoder, x):
        return decoder(x[:1, None], encoder(x[:, None])[1])

    check(dynamically(function, encoder=nn.LSTM(4, 4), decoder=nn.LSTM(4, 4)), *rows(), dynamic=[[0]])


def test_a_default_session_loads_a_quantized_layer_in_a_branch():
    model = dynamically(lambda layer, x: layer(layer(x).sin()) if x.sum() > 0 else layer(x), layer=nn.Linear(4, 4))
    assert trueup_onnx.export(model, (torch.randn(2, 3, 4),)).verification.verified


@pytest.mark.parametrize(
    "function",
    [
        lambda layer, x: x if isinstance(layer.weight, torch.Tensor) else layer(x),
        lambda layer, x: layer(x) * layer.in_features if isinstance(layer, quantized.dynamic.Linear) else x,
        lambda layer, x: layer(x) if type(layer) is quantized.dynamic.Linear else x,
        lambda layer, x: layer(x) + layer.weight().dequantize()[0] * layer.bias(),
    ],
)
def test_a_dynamically_quantized_layer_is_inspected(function):
    check(dynamically(function, layer=nn.Linear(4, 4)), *rows(), dynamic=[[0]])


def test_a_dynamically_quantized_layer_with_a_forward_of_its_own():
    model = dynamically(lambda layer, x: layer(x), layer=nn.Linear(4, 4))
    forward = model.layers.layer.forward
    model.layers.layer.forward = lambda x: forward(x) * 2
    check(model, *rows(), dynamic=[[0]])


@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
def test_autocast_leaves_a_dynamically_quantized_layer_alone(dtype):
    model = quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 4)), dtype=dtype)
    with torch.autocast("cpu"):
        check(model, *rows(), dynamic=[[0]])


def test_a_scripted_layer_takes_a_quantized_tensor():
    model = Model(PROGRAMS["data"])
    model.first = torch.jit.script(model.first)
    check(model, *rows(), *signs(), dynamic=[[0]])


def test_an_assignment_between_scales_is_refused():
    def function(model, x, q):
        q[:1] = model.finer(q)[:1]
        return q.dequantize()

    refused(Model(function), torch.randn(3, 4), "capture-failed", match="another scale")


@pytest.mark.parametrize("version", [0, 1], ids=["plain", "fused"])
def test_a_model_in_training_for_quantization_needs_its_observers_off(version):
    model = Layers(
        lambda stub, layer, x: layer(stub(x)) if x.sum() > 0 else x,
        stub=quantization.QuantStub(),
        layer=nn.Linear(4, 4),
    )
    model.qconfig = quantization.get_default_qat_qconfig(version=version)
    model = quantization.prepare_qat(model)
    model(torch.randn(9, 4) + 1)
    refused(model, torch.randn(3, 4), "capture-failed", match="disable_observer")
    check(model.apply(quantization.disable_observer), *rows(), *signs(), dynamic=[[0]])
    assert "QuantizeLinear" not in op_types(check(model.apply(quantization.disable_fake_quant), *signs()))


def test_quantized_operators_without_a_quantized_layer():
    def function(x):
        return torch.quantize_per_tensor(x, 1 / 8, 64, torch.quint8).dequantize() if x.sum() > 0 else x

    check(Function(function), *rows(), *signs(), dynamic=[[0]])


@pytest.mark.parametrize("convert", [quantize_fx.convert_fx, quantize_fx.convert_to_reference_fx])
def test_graph_mode_with_a_functional_layer(convert):
    class Functional(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.randn(4, 4))

        def forward(self, x):
            return nn.functional.linear(x, self.weight)

    x = torch.randn(9, 4)
    prepared = quantize_fx.prepare_fx(Functional().eval(), quantization.get_default_qconfig_mapping(), (x,))
    prepared(x)
    assert trueup_onnx.export(convert(prepared), (x,), dynamic_axes={"x": [0]}).verification.verified


def test_graph_mode_keeps_its_scales_in_buffers():
    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(4, 4)

        def forward(self, x):
            return self.linear(x) + x

    x = torch.randn(9, 4)
    prepared = quantize_fx.prepare_fx(Residual().eval(), quantization.get_default_qconfig_mapping(), (x,))
    prepared(x)
    assert trueup_onnx.export(quantize_fx.convert_fx(prepared), (x,), dynamic_axes={"x": [0]}).verification.verified


def test_a_scale_from_the_data_is_refused():
    model = Model(lambda model, x, q: torch.quantize_per_tensor(x, x.abs().max(), torch.tensor(0), q.dtype))
    assert refused(model, torch.randn(3, 4), "unsupported-variant", match="scale or zero point").path == __file__


def test_a_scale_that_each_call_changes_is_refused():
    def function(model, x, q):
        model.quantize.scale.mul_(2)
        return q.dequantize()

    with pytest.raises(trueup_onnx.ExportError):
        trueup_onnx.export(Model(function), (torch.randn(3, 4),), verify=False)


def test_the_model_is_left_unchanged():
    def function(model, x, q):
        model.count += 1
        model.last = q
        return model.first(q).dequantize()

    model = Model(function).train()
    before = [dict(vars(module)) for module in model.modules()]
    trueup_onnx.export(model, (torch.randn(3, 4),))
    assert [vars(module) for module in model.modules()] == before
    assert model.count == 0


def test_state_that_the_outputs_need_is_refused():
    model = Model(lambda model, x, q: q.dequantize() * model.count.add_(1))
    refused(model, torch.randn(3, 4), "unsupported-mutation", match="count")
    assert model.count == 0
