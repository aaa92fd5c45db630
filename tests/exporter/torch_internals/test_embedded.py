"""What is assumed of `torch.export`, for a model that holds scripted or quantized layers."""

import contextlib
import io

import pytest
import torch
from torch import nn
from torch._dispatch.python import enable_python_dispatcher
from torch._export.verifier import SpecViolationError

from trueup_onnx.torch_internals import embedded
from trueup_onnx.torch_internals.tensors import FakeTensor, version

pytestmark = pytest.mark.filterwarnings("ignore")


class Holding(nn.Module):
    def __init__(self, function, **modules):
        super().__init__()
        self.function = function
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, x):
        return self.function(self, x)


def export(model, around=contextlib.nullcontext):
    with embedded.exporting(model, around):
        return torch.export.export(model, (torch.ones(2),), strict=False)


@pytest.mark.parametrize("make", [lambda model: model, torch.fx.symbolic_trace], ids=["eager", "graph module"])
def test_the_context_surrounds_the_call_and_its_hooks(make):
    model, events = make(nn.Sequential(nn.Linear(2, 2))), []
    model.register_forward_hook(lambda *_: events.append("hook"))

    @contextlib.contextmanager
    def around():
        events.append(type(next(model.parameters())))
        yield
        events.append("end")

    export(model, around)
    assert events == [FakeTensor, "hook", "end"]
    assert "_call_impl" not in vars(model)


def test_a_module_that_is_held_twice_gets_no_proxy():
    layer, seen = nn.Linear(2, 2), []
    model = Holding(lambda model, x: seen.append(model.first is layer) or model.first(x), first=layer, second=layer)
    torch.export.export(model, (torch.ones(2),), strict=False)
    export(model)
    assert seen == [False, True]


def test_the_parameters_of_a_loaded_module_pass():
    loaded = torch.jit.load(io.BytesIO(torch.jit.script(nn.Linear(2, 2)).save_to_buffer()))
    model = Holding(lambda model, x: x + model.loaded.bias, loaded=loaded)
    with pytest.raises(SpecViolationError):
        torch.export.export(model, (torch.ones(2),), strict=False)
    assert list(export(model).state_dict) == ["loaded.weight", "loaded.bias"]


def test_real_kernels_run_inside_a_capture_and_leave_no_trace():
    seen = []

    def function(model, x):
        with enable_python_dispatcher(), embedded.with_real_kernels():
            image = torch.quantize_per_tensor(torch.ones(1, 1, 1, 1), 0.5, 0, torch.quint8)
            seen.append(nn.functional.interpolate(image, scale_factor=2).int_repr().flatten().tolist())
        return x

    assert [node.op for node in export(Holding(function)).graph.nodes] == ["placeholder", "output"]
    assert seen == [[2, 2, 2, 2]]


def test_a_write_through_a_view_changes_the_version_of_a_fake_tensor():
    versions = []

    def function(model, x):
        y = x * 2
        versions.append(version(y))
        y[0].add_(1)
        versions.append(version(y))
        return y

    export(Holding(function))
    assert versions[0] < versions[1]
