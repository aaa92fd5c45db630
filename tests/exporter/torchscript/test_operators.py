"""Operators that only scripted and traced models reach in this form."""

import math

import pytest
import torch
from torch import randn
from torch.nn import functional

from tests.exporter.helpers import Function, check, export, op_types, refused, run
from tests.exporter.test_export_hooks import function
from tests.exporter.torchscript.inputs import rows


def test_sizes_as_tensors_windows_and_comparisons():
    @torch.jit.script
    def model(x):
        turned = torch._reshape_from_tensor(x, torch._shape_as_tensor(x).flip(0))
        pooled = functional.avg_pool2d(x[None], x.shape), functional.max_pool1d(turned, (x.size(0) + 1) // 2)
        same = torch.equal(x, turned), torch.equal(x[:1], x), torch.allclose(x, x.flip(0))
        return turned.clone().fill_diagonal_(2), pooled, same, torch.triu_indices(x.size(0), 3), math.log(x.size(0), 2)

    check(model, *rows(3, 1, 4, 6), dynamic=[[0]])


def test_a_complex_result_has_a_last_dimension_of_2():
    @torch.jit.script
    def model(x):
        return torch.fft.rfft(x)

    x = randn(5, 4)
    proto = export(model, randn(3, 4), dynamic=[[0]], verify=True)
    torch.testing.assert_close(run(proto, x), [torch.view_as_real(model(x))])


@pytest.mark.filterwarnings("ignore")
def test_autograd_functions_in_a_trace():
    class Halves(torch.autograd.Function):
        @staticmethod
        def forward(ctx, scale, x):
            return x.floor() * scale, x.frac()

    elu = function(functional.elu, lambda g, x, alpha: g.op("Elu", x, alpha_f=alpha))
    model = torch.jit.trace(Function(lambda x: Halves.apply(3, elu(x, 2.0))), randn(3, 4))
    assert "Elu" in op_types(check(model, *rows(), dynamic=[[0]], verify=True))


@torch.jit.ignore
def in_python(x):
    return x + 1


def test_a_call_back_into_python_is_refused():
    @torch.jit.script
    def model(x):
        return in_python(x)

    refused(model, randn(3), "unsupported-variant", "calls back into Python")
