"""Models that torchao has quantized: their weights stay integers in the file."""

import onnx
import pytest
import torch
from torch import nn

from tests.exporter.helpers import check, export, op_types

quantization = pytest.importorskip("torchao.quantization")
pytestmark = pytest.mark.filterwarnings("ignore")

CONFIGS = {
    "int8": lambda: quantization.Int8WeightOnlyConfig(),
    "int8 in groups": lambda: quantization.Int8WeightOnlyConfig(granularity=quantization.PerGroup(32)),
    "int8 activations": lambda: quantization.Int8DynamicActivationInt8WeightConfig(),
    "int4": lambda: quantization.IntxWeightOnlyConfig(torch.int4, quantization.PerGroup(32)),
    "int4 with int8 activations": lambda: quantization.Int8DynamicActivationIntxWeightConfig(),
}


def has_integer_weights(proto):
    return {x.data_type for x in proto.graph.initializer if len(x.dims) > 1 and min(x.dims[:2]) > 4} == {
        onnx.TensorProto.INT8
    }


@pytest.mark.parametrize("name", CONFIGS)
def test_quantized_weights(name):
    model = nn.Sequential(nn.Linear(64, 96), nn.ReLU(), nn.Linear(96, 8)).eval()
    quantization.quantize_(model, CONFIGS[name]())
    proto = check(model, torch.randn(2, 3, 64), torch.randn(1, 5, 64), dynamic=[[0, 1]], verify=True, atol=2e-3)
    assert has_integer_weights(proto)
    assert next(x.name for x in proto.graph.initializer) == "0.weight"


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_pt2e(is_dynamic):
    from torchao.quantization.pt2e import quantize_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    model = nn.Sequential(nn.Conv2d(8, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 36, 16)).eval()
    x = torch.randn(4, 8, 8, 8)
    config = x86.get_default_x86_inductor_quantization_config(is_dynamic=is_dynamic)
    prepared = quantize_pt2e.prepare_pt2e(
        torch.export.export(model, (x,)).module(), x86.X86InductorQuantizer().set_global(config)
    )
    prepared(x)
    proto = export(quantize_pt2e.convert_pt2e(prepared), x, verify=True)
    assert {"QuantizeLinear", "DequantizeLinear"} <= set(op_types(proto))
    assert has_integer_weights(proto)


@pytest.mark.parametrize("external_data", [False, True])
def test_int4_weights_take_half_a_byte_from_opset_21(external_data, tmp_path):
    model = nn.Sequential(nn.Linear(64, 95), nn.ReLU()).eval()
    quantization.quantize_(model, CONFIGS["int4"]())
    options = {"opset_version": 21, "verify": True, "f": tmp_path / "m", "external_data": external_data}
    weight = check(model, torch.randn(2, 3, 64), **options).graph.initializer[0]
    assert (weight.name, weight.data_type, len(weight.raw_data)) == ("0.weight", onnx.TensorProto.INT4, 95 * 32)
