"""What is assumed of the objects behind scripted models."""

from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.ao.nn.quantized import dynamic

from trueup_onnx.torch_internals import torchscript as jit

pytestmark = pytest.mark.filterwarnings("ignore")


def doubled(x: torch.Tensor):
    return x * 2


def negating(module, args: tuple[torch.Tensor], result: torch.Tensor):
    return -result


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.steps, self.layer = nn.Parameter(torch.ones(2)), 3, dynamic.Linear(2, 2)
        self.register_buffer("shift", torch.zeros(2))

    def forward(self, x):
        return doubled(self.layer(x)) * self.gain + self.shift + self.steps


def test_scripted_models_are_told_from_eager_ones():
    models = torch.jit.script(doubled), torch.jit.script(Model()), torch.jit.trace(nn.ReLU(), torch.ones(1)), Model()
    assert list(map(jit.is_torchscript, models)) == [True, True, True, False]


def test_a_modules_parts_can_be_read():
    model = torch.jit.script(Model())
    handle = jit.compiled(model)
    assert jit.is_module(handle)
    assert [name for name, _ in jit.own_tensors(handle)] == ["gain", "shift"]
    assert jit.data_attributes(model)["steps"] == 3
    assert "gain" not in jit.data_attributes(model)
    assert [x.name for x in jit.method(handle, "forward").schema.arguments] == ["self", "x"]
    assert jit.method(handle, "absent") is None


def test_packed_weights_are_found():
    ((_, layer),) = jit.children(jit.compiled(torch.jit.script(Model())))
    ((suffix, packed),) = jit.packed_parameters(jit.children(layer)[0][1])
    assert (suffix, jit.class_name(packed).rpartition(".")[2]) == ("", "LinearPackedParamsBase")


def test_hooks_are_scripted_with_their_module():
    model = nn.ReLU()
    model.register_forward_hook(negating)
    before, (after,) = jit.forward_hooks(torch.jit.script(model))
    assert (before, type(after)) == ([], torch.jit.ScriptFunction)


def test_calls_can_be_inlined():
    graph = torch.jit.script(Model()).graph.copy()
    assert graph.findAllNodes("prim::CallFunction")
    jit.inline_calls(graph)
    assert not graph.findAllNodes("prim::CallFunction")


def test_overloads_on_numbers_can_be_called():
    functions = {schema.overload_name: function for schema, function, _ in jit.overloads("aten::add")}
    assert functions["int"](2, 3) == 5
    assert all(torch.Tag.nondeterministic_seeded in tags for _, _, tags in jit.overloads("aten::rand_like"))


def test_views_share_memory():
    x = torch.ones(3)
    assert (jit.share_memory(x, x[3:]), jit.share_memory(x, x.clone())) == (True, False)


def test_code_with_no_python_or_native_form_is_told_apart():
    packed = next(jit.packed_parameters(jit.compiled(torch.jit.script(Model()).layer._packed_params)))[1]
    unit = torch.jit.CompilationUnit("def same(x): return x\n")
    codes = torch.jit.script(nn.ReLU()).forward, unit.same, torch.jit.script(doubled), packed.unpack
    assert list(map(jit.needs_interpreter, codes)) == [True, True, False, False]


@torch.jit.script
class Holder:
    def __init__(self, x: torch.Tensor):
        self.x = x


def test_a_scripted_class_leads_to_its_python_class():
    def hold(x):
        return Holder(x)

    assert jit.python_class(torch.jit.script(hold).schema.returns[0].type) is Holder


def test_the_overload_for_some_arguments_is_found():
    assert jit.chosen_overload("aten::add", (torch.ones(1), torch.ones(1)), {}) == "aten::add.Tensor"
    assert jit.chosen_overload("aten::relu", (torch.ones(1),), {}) == "aten::relu"


class Pair(NamedTuple):
    first: tuple[int, int]
    second: torch.Tensor


def test_the_fields_of_a_named_tuple_are_found():
    def pair(x):
        return Pair((1, 2), x)

    type = torch.jit.script(pair).schema.returns[0].type
    assert (jit.field_names(type), jit.field_names(type.elements()[0])) == (["first", "second"], [])


def test_a_quantized_layer_can_be_exported_with_buffers_for_its_packed_weights():
    layer = dynamic.Linear(2, 2)
    buffers = jit.buffers_for_packed_weights(layer)
    buffers["weight"] = torch.ones(2)
    layer.forward = lambda x: x * buffers["weight"]
    program = torch.export.export(nn.Sequential(layer), (torch.ones(2),), strict=False)
    assert program.graph_signature.buffers == ("0.weight",)
    assert callable(layer.weight)
