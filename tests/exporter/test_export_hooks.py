"""What models and libraries do for `torch.onnx.export`: `symbolic` methods, registrations and `torch.onnx.ops`."""

import random

import numpy as np
import onnx
import pytest
import torch
import torch.onnx.ops
from torch import randn
from torch.onnx import symbolic_helper, symbolic_opset9

import trueup_onnx
from tests.exporter.helpers import check, export, op_types, refused, run


def function(forward, symbolic):
    methods = {"forward": staticmethod(lambda ctx, *args: forward(*args)), "symbolic": staticmethod(symbolic)}
    return type("Custom", (torch.autograd.Function,), methods).apply


def attributes(proto, op_type):
    (node,) = (node for node in proto.graph.node if node.op_type == op_type)
    return {x.name: onnx.helper.get_attribute_value(x) for x in node.attribute}


def test_a_function_that_leaves_pytorch():
    ceil = function(lambda x: torch.from_numpy(np.ceil(x.numpy())), lambda g, x: g.op("Ceil", x))
    proto = check(lambda x: ceil(x * 3) + x, randn(3, 2), randn(5, 2), dynamic=[{0: "n"}], verify=True)
    assert [size.dim_param or size.dim_value for size in proto.graph.output[0].type.tensor_type.shape.dim] == ["n", 2]


@pytest.mark.parametrize("opset", [11, 20])
def test_typed_attributes_constants_several_outputs_and_the_helpers(opset):
    @symbolic_helper.parse_args("v", "i", "f")
    def symbolic(g, x, count, slope):
        assert symbolic_helper._get_tensor_sizes(x) == [None, 4]
        assert x.type().scalarType() == "Float"
        rectified = g.op("LeakyRelu", x, alpha_f=slope)
        values, places = g.op("TopK", rectified, g.op("Constant", value_t=torch.tensor([count])), axis_i=1, outputs=2)
        return symbolic_helper._unsqueeze_helper(g, values, [0]), g.op("Cast", places, to_i=onnx.TensorProto.INT32)

    def forward(x, count, slope):
        values, places = torch.nn.functional.leaky_relu(x, slope).topk(count, 1)
        return values[None], places.int()

    best = function(forward, symbolic)
    check(lambda x: best(x, 2, 1), randn(3, 4), randn(1, 4), dynamic=[[0]], opset_version=opset, verify=True)


def test_the_helpers_take_our_values_for_their_own():
    def symbolic(g, x):
        dtype = torch.onnx.JitScalarType.from_value(x).dtype()
        count = symbolic_helper._size_helper(g, x, g.op("Constant", value_t=torch.tensor(0)))
        shape = g.op("Constant", value_t=torch.tensor([-1]))
        assert symbolic_helper._maybe_get_const(shape, "is") == [-1]
        flat = symbolic_helper._reshape_helper(g, x, shape)
        return g.op("Mul", flat, g.op("CastLike", count, g.op("Constant", value_t=torch.zeros((), dtype=dtype))))

    check(function(lambda x: x.flatten() * len(x), symbolic), randn(3, 2), randn(5, 2), dynamic=[[0]])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_registration_for_an_aten_operator_is_the_last_resort():
    names = "aten::matrix_exp", "aten::tanh"
    for name in names:
        torch.onnx.register_custom_op_symbolic(name, lambda g, x: g.op("Exp", x), 11)
    try:
        assert op_types(check(lambda x: torch.matrix_exp(x).tanh(), randn(1, 1))) == ["Exp", "Tanh"]
    finally:
        for name in names:
            torch.onnx.unregister_custom_op_symbolic(name, 11)


@pytest.mark.parametrize("two", [torch.tensor(2), torch.tensor(2.0).double()])
def test_operands_are_converted_to_one_type(two):
    def symbolic(g, x):
        scaled = g.op("Mul", g.op("Constant", value_t=two), x)
        return g.op("Sub", scaled, g.op("Cast", g.op("Less", x, two), to_i=onnx.TensorProto.INT64))

    check(function(lambda x: 2 * x - (x < 2).long(), symbolic), randn(9) * 3)


def test_inputs_that_are_left_out_and_attributes_from_arrays():
    def symbolic(g, x):
        assert x.debugName()
        low = symbolic_opset9.unused(g)
        assert symbolic_helper._is_none(low)
        return g.op("Transpose", g.op("Clip", x, low, torch.tensor(1)), perm_i=np.array([1, 0]))

    check(function(lambda x: x.clamp(max=1).T, symbolic), randn(3, 4) * 3)


def test_a_plugin_without_a_domain_is_refused_with_advice():
    refused(function(torch.clone, lambda g, x: g.op("DCNv2", x)), randn(2), "unsupported-variant", "vendor::DCNv2")


def test_a_placeholder_does_not_decide_the_sizes():
    nonzero = function(lambda x: torch.zeros(1, random.randint(1, 9)).long(), lambda g, x: g.op("NonZero", x))
    proto = export(lambda x: torch.ones(nonzero(x).shape[1]), randn(4))
    assert run(proto, (torch.tensor([1.0, 0, 2, 0]),))[0].tolist() == [1, 1]


@pytest.mark.parametrize("forward", [lambda x, n: x * n, lambda x, n: torch.zeros(len(x), 2)])
def test_a_node_of_another_domain(forward):
    def symbolic(g, x, scale):
        return g.op("vendor::Scale", x, scale_f=scale, modes_s=["a", "b"], sizes_i=(1, True)).setType(x.type())

    proto = export(lambda x: function(forward, symbolic)(x, 2).sum(1), randn(3, 2), dynamic=[{0: "n"}])
    assert attributes(proto, "Scale") == {"scale": 2.0, "modes": [b"a", b"b"], "sizes": [1, 1]}
    assert proto.graph.output[0].type.tensor_type.shape.dim[0].dim_value == 0


def test_a_fault_in_the_method_is_refused_at_the_call():
    softmax = function(torch.clone, lambda g, x: g.op("Softmax", x, axis=1))
    assert "softmax(x)" in refused(lambda x: softmax(x), randn(3, 2), "symbolic-failed", "axis_i").source_line


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_function_that_was_registered_with_torch_onnx():
    triple = torch.library.custom_op("hooks::triple", lambda x: x * 3, mutates_args=(), schema="(Tensor x) -> Tensor")
    triple.register_fake(torch.empty_like)
    torch.onnx.register_custom_op_symbolic("hooks::triple", lambda g, x: g.op("Sum", x, x, x), 11)
    try:
        assert op_types(check(triple, randn(3), verify=True)) == ["Sum"]
        refused(triple, randn(3), "unsupported-operator", opset_version=10)
    finally:
        torch.onnx.unregister_custom_op_symbolic("hooks::triple", 11)


def test_a_named_node_of_another_domain_with_two_outputs():
    def named(x):
        options = {"dtypes": [x.dtype, torch.int64], "shapes": [x.shape, [2]], "version": 3}
        return torch.onnx.ops.symbolic_multi_out("vendor::Pair", [x, None, x], {"sizes": [1], "mode": "a"}, **options)

    proto = export(named, randn(3))
    assert attributes(proto, "Pair") == {"sizes": [1], "mode": b"a"}
    assert {entry.domain: entry.version for entry in proto.opset_import}["vendor"] == 3


@pytest.mark.parametrize(
    ("options", "has_past"), [({}, True), ({"is_causal": True, "scale": 0.5}, False), ({"is_causal": True}, True)]
)
def test_attention(options, has_past):
    def attend(query, key, past):
        return torch.onnx.ops.attention(query, key, -key, None, *[past if has_past else None] * 2, **options)

    example = randn(2, 4, 3, 8), randn(2, 2, 3, 8), randn(2, 2, 5, 8)
    assert op_types(check(lambda *x: attend(*x)[:3], example, opset_version=23)).count("Attention") == 1
    refused(attend, example, "opset-too-low", "23")


def test_rotary_embedding():
    example = randn(2, 3, 4, 8), randn(9, 4), randn(9, 4), torch.randint(9, (2, 4))
    check(lambda *x: torch.onnx.ops.rotary_embedding(*x, interleaved=True), example, opset_version=23)


def test_a_forward_that_disagrees_is_refused_with_a_way_to_export():
    negative = function(torch.zeros_like, lambda g, x: g.op("Neg", x))
    assert "verify=False" in refused(negative, randn(3), "output-mismatch", verify=True).help
    assert op_types(export(negative, randn(3))) == ["Neg"]


def test_a_node_that_the_model_names_is_written_but_cannot_be_compared():
    def named(x):
        notes = {"origin": "model"}
        return x + 1, torch.onnx.ops.symbolic(
            "Elu", [x], {"alpha": 2.0}, dtype=x.dtype, shape=x.shape, metadata_props=notes
        )

    with pytest.warns(trueup_onnx.ExportWarning, match="output 1"):
        proto = export(named, randn(3), dynamic=[[0]], verify=True)
    x = randn(5)
    torch.testing.assert_close(run(proto, (x,))[1], torch.nn.functional.elu(x, 2))
    assert any(entry.value == "model" for node in proto.graph.node for entry in node.metadata_props)


def test_a_function_that_writes_to_its_argument():
    class Clipped(torch.autograd.Function):
        @staticmethod
        def forward(ctx, y):
            ctx.mark_dirty(y)
            return y.relu_(), None

        @staticmethod
        def symbolic(g, y):
            return g.op("Relu", y)

    def model(x):
        y = x * 2
        Clipped.apply(y)
        return y

    check(model, randn(3, 4))
    hidden = function(lambda y: y.relu_() + 1, lambda g, y: g.op("Relu", y))
    refused(lambda x: hidden(x * 2), randn(3, 4), "capture-failed", "does not return")
