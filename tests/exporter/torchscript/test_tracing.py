"""Eager models that have to be traced: nothing that Python reads from the inputs may be frozen."""

import pytest
import torch
from torch import nn
from torch.ao.nn import quantized
from torch.nn import functional

import trueup_onnx
from tests.exporter.helpers import check, refused
from tests.exporter.torchscript.inputs import rows, signs


class Model(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.layer = nn.Sequential(quantized.Quantize(0.05, 128, torch.quint8), quantized.DeQuantize())
        self.gain = nn.Parameter(torch.tensor(2.0))
        self.register_buffer("count", torch.zeros(()))
        self.function = function

    def forward(self, x):
        return self.function(self, self.layer(x))


def through_a_write(model, x):
    flag = torch.zeros(2)
    flag[1:].copy_(x.sum())
    return x if flag.sum() > 0 else -x


READINGS = {
    "if": lambda model, x: x + 1 if x.sum() > 0 else x - 1,
    "item": lambda model, x: x * x.max().item(),
    "float": lambda model, x: x * float(x[0, 0]),
    "range": lambda model, x: sum(x for _ in range(x.argmax() + 1)),
    "list index": lambda model, x: x * list(range(12))[x.argmax()],
    "tolist": lambda model, x: x * x.tolist()[0][0],
    "empty tolist": lambda model, x: x * len((x > 1e9).nonzero().tolist()),
    "numpy": lambda model, x: torch.from_numpy(x.numpy() * 2),
    "equal": lambda model, x: x if torch.equal(x, x.abs()) else -x,
    "allclose": lambda model, x: x if torch.allclose(x, x.abs()) else -x,
    "in": lambda model, x: x if 0 in x.long() else -x,
    "constructor": lambda model, x: x + torch.tensor([x[0, 0], 1.0, 2.0, 3.0]),
    "number argument": lambda model, x: functional.layer_norm(x, [4], eps=x.abs().max()),
    "length": lambda model, x: x * len(x[x > 0]),
    "size": lambda model, x: x if x.nonzero().size(0) > 3 else -x,
    "iteration": lambda model, x: sum(each for each in x[x > -1e9]),
    "text": lambda model, x: x * float(f"{x.sum():.2f}"),
    "random": lambda model, x: x if torch.rand(()) > 0.5 else -x,
    "write": through_a_write,
}


@pytest.mark.parametrize("name", READINGS)
def test_reading_tensor_data_is_refused(name):
    finding = refused(Model(READINGS[name]), torch.randn(3, 4), "data-dependent-branch")
    assert finding.path == __file__


def test_a_reading_that_pauses_the_tracer_is_refused():
    refused(Model(lambda model, x: x + torch.FloatTensor([x[0, 0]])), torch.randn(3, 4), "capture-failed")


def test_weights_and_static_sizes_may_be_read():
    def function(model, x):
        if model.gain > 1 and x.size(1) == 4:
            x = x * model.gain.item() / int(x.shape[1])
        return {"x": x.view(x.size(0), 2, -1), "rest": (x.data + 1, None, 3)}

    check(Model(function), *rows(), dynamic=[[0]])


def test_a_dynamic_size_as_a_python_number_is_refused():
    model = Model(lambda model, x: x.view(len(x), 2, 2))
    check(model, *signs())
    refused(model, torch.randn(3, 4), "static-dimension", match="len", dynamic=[[0]])


def test_a_branch_on_a_dynamic_size_is_refused_unless_it_only_raises():
    def checking(model, x):
        if x.size(0) > 100:
            raise ValueError("too long")
        return x

    check(Model(checking), *rows(), dynamic=[[0]])
    model = Model(lambda model, x: x if x.size(0) > 1 else -x)
    assert refused(model, torch.randn(3, 4), "static-dimension", dynamic=[[0]]).path == __file__


def test_a_new_tensor_is_written():
    def function(model, x):
        total = torch.tensor([1.0, 2.0, 3.0, 4.0])
        total += x[0]
        x.data.mul_(2)
        return total, x

    check(Model(function), *signs())


def test_the_model_is_left_unchanged():
    def function(model, x):
        model.count += 1
        model.last = x
        return x

    model = Model(function).train()
    trueup_onnx.export(model, (torch.randn(3, 4),))
    assert model.training
    assert model.count == 0
    assert not hasattr(model, "last")


def test_state_that_the_outputs_need_is_refused():
    model = Model(lambda model, x: x * model.count.add_(1))
    refused(model, torch.randn(3, 4), "unsupported-mutation", match="count")
    assert model.count == 0


def test_a_buffer_that_is_replaced_is_refused():
    def function(model, x):
        model.count = model.count + x.sum()
        return x * model.count

    refused(Model(function), torch.randn(3, 4), "unsupported-mutation", match="count")


class Scripted(nn.Module):
    def forward(self, x):
        for _ in range(x.size(0)):
            x = x + 1 if bool(x.sum() > 0) else x * 2
        return x


def test_a_scripted_module_inside_an_eager_one_keeps_its_control_flow():
    check(nn.Sequential(nn.Linear(4, 4), torch.jit.script(Scripted()), nn.Tanh()), *rows(), dynamic=[[0]])
