"""`register_symbolic`: Python functions, and ONNX functions that are embedded."""

import warnings

import onnx
import onnxscript
import pytest
import torch
from onnxscript import opset15 as op

import trueup_onnx
from tests.exporter.helpers import check, export, op_types, refused
from trueup_onnx import ExportWarning, register_symbolic

DOMAIN = onnxscript.values.Opset("example", 2)


@torch.library.custom_op("test_custom::leaky", mutates_args=())
def leaky(x: torch.Tensor, slope: float) -> torch.Tensor:
    return torch.where(x > 0, x, x * slope)


leaky.register_fake(lambda x, slope: torch.empty_like(x))


@onnxscript.script(DOMAIN)
def positive(x):
    return op.Relu(x)


@onnxscript.script(DOMAIN)
def scripted(x, slope: float):
    return positive(x) - positive(-x) * op.CastLike(slope, x)


def function_proto(body, opset=16, signature="<slope> (x)"):
    return onnx.parser.parse_function(
        f'<domain: "example", opset_import: ["": {opset}]> Leaky {signature} => (y) {{{body}}}'
    )


BY_ATTRIBUTE = function_proto("y = LeakyRelu <alpha: float = @slope> (x)")
BY_INPUT = function_proto("y = PRelu(x, slope)", signature="(x, slope)")


@pytest.fixture(autouse=True)
def forget():
    yield
    for name in ("test_custom::leaky", "test_custom::leaky.default", "aten::relu"):
        trueup_onnx.unregister_symbolic(name)


def twice(x):
    return leaky(x, 0.5) + leaky(x, 2)


def test_a_python_function_serves_from_its_opset():
    register_symbolic("test_custom::leaky", lambda g, x, slope: g.op("LeakyRelu", x, alpha=slope), since_opset=12)
    register_symbolic("test_custom::leaky", lambda g, x, slope: g.op("PRelu", x, slope), since_opset=18)
    assert "LeakyRelu" in op_types(check(twice, torch.randn(6), opset_version=17))
    assert "PRelu" in op_types(check(twice, torch.randn(6), opset_version=18))
    refused(twice, torch.randn(6), "opset-too-low", "needs opset 12", opset_version=11)


@pytest.mark.parametrize(
    ("function", "names"), [(BY_ATTRIBUTE, ["Leaky"]), (BY_INPUT, ["Leaky"]), (scripted, ["positive", "scripted"])]
)
def test_an_onnx_function_is_embedded_once(function, names):
    register_symbolic(leaky, function)
    proto = check(twice, torch.randn(6), verify=True)
    assert [each.name for each in proto.functions] == names
    assert op_types(proto).count(names[-1]) == 2


def test_a_function_that_only_a_subgraph_calls_is_embedded():
    register_symbolic("test_custom::leaky", scripted)
    proto = check(lambda x: torch.cond(x.sum() < 0, twice, torch.neg, (x,)), -torch.rand(3), torch.rand(3))
    assert {entry.domain: entry.version for entry in proto.opset_import} == {"": 20, "example": 2}


def test_functions_get_an_ir_version_that_has_them():
    register_symbolic("test_custom::leaky", function_proto("y = LeakyRelu <alpha: float = @slope> (x)", opset=9))
    assert check(twice, torch.randn(6), opset_version=9).ir_version == 8


@pytest.mark.parametrize(
    ("function", "rule", "match"),
    [
        (function_proto("y = Gelu(x)", opset=20), "opset-too-low", "needs opset 20"),
        (function_proto("y = Softmax(x)", opset=11), "unsupported-variant", "Softmax differs"),
        (function_proto("y = Relu(x)", signature="(x)"), "unsupported-variant", "argument `slope`"),
        (lambda g, x, slope: 1 / 0, "symbolic-failed", "ZeroDivisionError"),
        (lambda g, x, slope: None, "symbolic-failed", "returned None"),
    ],
)
def test_a_function_that_does_not_fit_is_refused(function, rule, match):
    register_symbolic("test_custom::leaky", function)
    refused(twice, torch.randn(6), rule, match, opset_version=18)


def test_a_translation_table_serves_one_export():
    check(twice, torch.randn(6), custom_translation_table={torch.ops.test_custom.leaky.default: scripted})
    refused(twice, torch.randn(6), "unsupported-operator")


def test_a_translation_table_takes_plain_functions_of_onnx_scripts_operators():
    def add(self, other, alpha: float = 1.0):
        if alpha != 1.0:
            other = op.Mul(other, op.CastLike(alpha, other))
        return op.Sum(other, self)

    def softmax(x, dim):
        top, _ = op.TopK(x, op.Constant(value_ints=[1]), axis=dim)
        powers = op.Cast(op.Exp(x - top), to=x.dtype)
        return powers / op.ReduceSum(powers, [dim % len(x.shape)])

    table = {
        torch.ops.aten.add.Tensor: add,
        torch.ops.aten.softmax.int: softmax,
        torch.ops.test_custom.leaky.default: lambda x, slope: positive(x) - slope * positive(-x),
    }
    inputs = torch.randn(2, 3), torch.randn(4, 3)
    proto = check(
        lambda x: twice(x).add(x, alpha=3).softmax(-1), *inputs, dynamic=[[0]], custom_translation_table=table
    )
    assert {"Sum", "TopK", "Relu"} <= set(op_types(proto))


def test_a_plain_function_is_refused_where_its_operator_has_changed():
    table = {torch.ops.aten.relu.default: lambda x: op.ReduceMax(x, axes=[0])}
    refused(torch.relu, torch.randn(1), "unsupported-variant", "written for opset 15", custom_translation_table=table)


def test_an_operator_of_another_domain():
    register_symbolic("test_custom::leaky", lambda g, x, slope: g.op("vendor::Leaky", x, slope=slope))
    with pytest.warns(ExportWarning, match="not verified"):
        proto = export(twice, torch.randn(6), custom_opsets={"vendor": 3, "unused": 1}, verify=True)
    assert {entry.domain: entry.version for entry in proto.opset_import} == {"": 20, "vendor": 3}


def test_a_warning_comes_once_at_registration_and_not_at_each_use():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ExportWarning)
        register_symbolic("aten::relu", positive)
        assert [(warning.filename, str(warning.message)) for warning in caught] == [
            (__file__, "this overrides the built-in translation of aten::relu")
        ]
        for _ in range(2):
            check(lambda x: x.relu() - (-x).relu(), torch.randn(6))
    assert sum(warning.category is ExportWarning for warning in caught) == 1
    with pytest.warns(ExportWarning, match="replaces"):
        register_symbolic("aten::relu", positive)


@pytest.mark.parametrize(
    ("name", "function"), [("leaky", positive), ("a::b c", positive), (3, positive), ("a::b", "Relu")]
)
def test_a_wrong_registration_is_refused(name, function):
    with pytest.raises(trueup_onnx.ExportError, match="expected"):
        register_symbolic(name, function)
