"""Files are right in a default ONNX Runtime session too. Verification runs one, so these need only export."""

import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.nn import functional

from tests.exporter.helpers import check, export, op_types

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 4)])
def test_a_transposed_matrix_times_a_vector(shape):
    check(lambda a, v: a.mT @ v, (torch.randn(shape), torch.randn(3)), verify=True)


def rounded(x, scale):
    return torch.fake_quantize_per_tensor_affine(x, scale, 128, 0, 255)


@pytest.mark.parametrize("opset", [10, 20])
def test_what_follows_a_fake_quantizer(opset):
    weight, bias = torch.randn(4, 4, 1) * torch.tensor([30, 0.1, 0.1, 0.1])[:, None, None], torch.randn(4)
    for between in (lambda x: x, lambda x: functional.conv1d(x, weight, bias)):
        function = lambda x: -rounded(between(rounded(x, 0.5)), 0.01)  # noqa: B023, E731
        export(function, torch.randn(2, 4, 9), opset_version=opset, verify=True)


@pytest.mark.parametrize("opset", [10, 13])
@pytest.mark.parametrize("layer", [nn.Conv1d(2, 4, 3), nn.Linear(8, 4)])
def test_quantized_layers_load_and_can_be_fused_where_the_opset_allows(layer, opset):
    model, x = nn.Sequential(quantization.QuantStub(), layer, quantization.DeQuantStub()).eval(), torch.randn(3, 2, 8)
    model.qconfig = quantization.default_qconfig
    model = quantization.prepare(model)
    model(x)
    proto = export(quantization.convert(model), x, opset_version=opset, verify=True)
    assert ("Max" in op_types(proto)) == (opset == 10)
