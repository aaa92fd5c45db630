"""What is assumed of autocast, and of the conversion of a module."""

import torch

from trueup_onnx.torch_internals import operators
from trueup_onnx.torch_internals.constants import dropping_unread_constants
from trueup_onnx.torch_internals.conversion import converting_by_assignment, rebind


def test_autocast_rules_are_kernels_by_device():
    aten = torch.ops.aten
    assert operators.has_autocast_rule(aten.linear.default, "cpu")
    assert operators.has_autocast_rule(aten.softmax.int, "cuda")
    assert not operators.has_autocast_rule(aten.add.Tensor, "cpu")


def test_a_capture_records_given_operands_and_real_results():
    class Model(torch.nn.Module):
        def forward(self, x):
            return x @ x

    with torch.autocast("cpu"):
        x, product, _ = torch.export.export(Model(), (torch.ones(2, 2),), strict=False).graph.nodes
    assert product.args == (x, x)
    assert (x.meta["val"].dtype, product.meta["val"].dtype) == (torch.float32, torch.bfloat16)


def test_conversions_go_through_apply():
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(2))
    weight = model[0].weight
    with converting_by_assignment():
        model.double()
    assert (weight.dtype, model[0].weight.dtype) == (torch.float32, torch.float64)
    assert model[0].running_mean.dtype == torch.float64


def test_the_tracer_follows_a_tensor_that_is_rebound():
    class Model(torch.nn.Module):
        def forward(self, x):
            y = x + 1
            rebind(y, x * 5)
            return y + 1

    assert torch.export.export(Model(), (torch.ones(1),), strict=False).module()(torch.ones(1)) == 6


def test_a_constant_that_nothing_reads_is_dropped():
    table = torch.ones(1)

    class Model(torch.nn.Module):
        def forward(self, x):
            table.detach()
            return x + table

    with dropping_unread_constants():
        assert torch.export.export(Model(), (torch.ones(1),), strict=False).module()(torch.ones(1)) == 2
