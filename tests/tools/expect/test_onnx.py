"""The canonical text of ONNX models, and the description of a change to one."""

import types

import numpy as np
import onnx
import onnx.parser
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from trueup.expect.diff.unified import changes
from trueup.expect.files import fileformat
from trueup.expect.serialize.values import serialize

SOURCE = """
<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
net (float[batch,1,4,4] x, bool flag) => (float[batch,1,4,4] y)
<float[1,1,1,1] w = {0.5}, float[1] b = {0.1}, float[batch,1,4,4] c2> {
    c1 = Conv<pads = [0, 0, 0, 0]>(x, w, b)
    c2 = Conv<pads = [0, 0, 0, 0], strides = [1, 1]>(c1, w)
    left, right = Split<axis = 2, num_outputs = 2>(c2)
    chosen = If<
        then_branch = yes () => (float[] t) { t = Sub(left, right) },
        else_branch = no () => (float[] e) { e = LeakyRelu<alpha = 0.1>(right) }
    >(flag)
    y = local.Scale<by = 2.0>(chosen)
}
<domain: "local", opset_import: ["" : 18]>
Scale<by>(v) => (r) {
    k = Constant<value_float: float = @by>()
    r = Mul(v, k)
}
"""


def parse(old="", new=""):
    assert old in SOURCE
    return onnx.parser.parse_model(SOURCE.replace(old, new) if old else SOURCE)


def text(model):
    return fileformat.encode(serialize(model))


def bodies(body):
    yield body
    for node in body.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from bodies(attribute.g)


def rename(body, new_names):
    for each in bodies(body):
        lists = [names for node in each.node for names in (node.input, node.output)]
        if isinstance(each, onnx.FunctionProto):
            lists += [each.input, each.output]
        else:
            for named in (*each.input, *each.output, *each.value_info, *each.initializer):
                named.name = new_names.get(named.name, named.name)
        for names in lists:
            names[:] = [new_names.get(name, name) for name in names]


@st.composite
def models(draw):
    """The sample with more nodes and weights, wired at random."""
    model = parse()
    values = ["x", "w", "c1", "left", "right", "chosen"]
    for index in range(draw(st.integers(0, 3))):
        weight = np.arange(draw(st.sampled_from([1, 40])), dtype=draw(st.sampled_from(["f2", "f4", "i8"])))
        model.graph.initializer.append(numpy_helper.from_array(weight, f"weight{index}"))
        values.append(f"weight{index}")
        inputs = [*draw(st.lists(st.sampled_from(values), max_size=2)), f"weight{index}"]
        model.graph.node.append(helper.make_node(draw(st.sampled_from(["Sum", "Max"])), inputs, [f"made{index}"]))
        model.graph.output.append(helper.make_empty_tensor_value_info(f"out{index}"))
        model.graph.node.append(helper.make_node("Identity", [f"made{index}"], [f"out{index}"]))
        values.append(f"made{index}")
    return model


INTERNAL = ["w", "b", "c1", "c2", "left", "right", "chosen", "t", "e", "v", "k", "r"]
INTERNAL += [f"{kind}{index}" for kind in ("weight", "made") for index in range(3)]
fresh_names = st.lists(st.text("ab1#$. ", min_size=1), min_size=len(INTERNAL), max_size=len(INTERNAL), unique=True)


@given(models(), st.permutations(INTERNAL) | fresh_names)
def test_renaming_internal_values_leaves_the_text_alone(model, new_names):
    before = text(model)
    for body in (model.graph, *model.functions):
        rename(body, dict(zip(INTERNAL, new_names, strict=True)))
    assert text(model) == before


def fields(message):
    """Yield every field that is set, at any depth, but for those that only name or describe."""
    for field, value in message.ListFields():
        if field.name == "ir_version" or field.full_name in ("onnx.GraphProto.name", "onnx.AttributeProto.type"):
            continue
        if field.full_name == "onnx.TensorProto.dims" or field.name == "data_type":
            continue  # these cannot change without the data
        yield message, field.name
        if field.message_type:
            for child in value if hasattr(value, "append") else [value]:
                yield from fields(child)


def mutate(message, name, how):
    value = getattr(message, name)
    if hasattr(value, "append"):
        if how == "swap" and name not in ("attribute", "opset_import"):
            value.reverse()
        elif how == "drop" and name != "float_data":
            del value[-1]
        elif isinstance(value[0], int | float):
            value[0] += 1
        elif name == "input" and isinstance(value[0], str):
            value[0] = "x"
    elif isinstance(value, bytes):
        setattr(message, name, value[:-1] + bytes([value[-1] ^ 1]))
    elif isinstance(value, int | float | str):
        setattr(message, name, value + ("z" if isinstance(value, str) else 1))
    else:
        message.ClearField(name)


@settings(max_examples=25)
@given(models(), st.sampled_from(["swap", "drop", "alter"]))
def test_any_other_mutation_changes_the_text(model, how):
    before = text(model)
    for index in range(len(list(fields(model)))):
        mutant = onnx.ModelProto()
        mutant.CopyFrom(model)
        message, name = list(fields(mutant))[index]
        mutate(message, name, how)
        assert mutant == model or text(mutant) != before, (message, name)


def test_the_text_has_a_line_for_each_node(expect):
    expect(parse())


def test_a_model_of_one_operator_takes_at_most_8_lines():
    inputs = [helper.make_tensor_value_info(f"input_{i}", TensorProto.FLOAT, [1, 3, 224, 224]) for i in range(9)]
    weights = [numpy_helper.from_array(np.ones(99, np.float32), f"w{i}") for i in range(9)]
    node = helper.make_node("Sum", [each.name for each in inputs + weights], ["y"])
    graph = helper.make_graph([node], "g", inputs, [helper.make_empty_tensor_value_info("y")], weights)
    assert len(text(helper.make_model(graph)).splitlines()) <= 8


def test_the_producer_and_the_storage_do_not_show():
    model = parse()
    model.producer_name, model.producer_version, model.ir_version, model.graph.name = "other", "9", 9, "main"
    model.graph.node[0].name = model.graph.node[0].doc_string = "/layer/Conv"
    model.graph.node[0].metadata_props.add(key="stack_trace", value="/home/me/model.py")
    model.graph.node[1].attribute.reverse()
    model.opset_import.reverse()
    for weight in model.graph.initializer:
        weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight), weight.name))
    assert text(model) == text(parse())


def test_generated_names_of_inputs_and_dimensions_do_not_show():
    first, second = parse("batch", "s77"), parse("batch", "unk__3")
    rename(first.graph, {"x": "onnx::Conv_0", "y": "17"})
    rename(second.graph, {"x": "input.1", "y": "/net/Mul_output_0"})
    assert text(first) == text(second) != text(parse())


def test_other_forms_of_a_model_are_accepted():
    assert text(types.SimpleNamespace(model_proto=parse())) == text(parse())
    onnx_ir = pytest.importorskip("onnx_ir")
    assert "Conv#2(Conv#1, $Conv#1.1)" in text(onnx_ir.from_proto(parse()))
    assert "Conv#2(Conv#1, $Conv#1.1)" in text(parse().graph)


def test_weights_that_are_not_loaded_are_refused():
    model = parse()
    model.graph.initializer[0].data_location = TensorProto.EXTERNAL
    with pytest.raises(ValueError, match="another file"):
        text(model)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[0, 0, 0, 0], strides", "[1, 1, 0, 0], strides", ["Conv #2: pads [0,0,0,0] -> [1,1,0,0]"]),
        (", strides = [1, 1]", "", ["Conv #2: strides [1,1] -> unset"]),
        ("alpha = 0.1", "alpha = 0.2", ["LeakyRelu #1 in If#1.else_branch: alpha 0.1 -> 0.2"]),
        (
            "Mul(v, k)",
            "Mul(k, v)",
            ["function local::Scale: Mul #1: inputs (input#1, Constant#1) -> (Constant#1, input#1)"],
        ),
        ("{0.1}", "{0.2}", ["initializer $Conv#1.2: float[1]{0.1} -> float[1]{0.2}"]),
        ('"" : 18, ', '"" : 19, ', ["opset ai.onnx: 18 -> 19"]),
        ("bool flag", "bool[1] flag", ["input flag: bool[] -> bool[1]"]),
        ("float[batch,1,4,4] x, bool flag", "bool flag, float[batch,1,4,4] x", ["input order: (x, flag) -> (flag, x)"]),
        ("float[batch,1,4,4] c2", "double[1] c2", ["Conv #2: type float[batch,1,4,4] -> double[1]"]),
        ("c1 = Conv", "c0 = Conv<group = 2>(x, x) c1 = Conv", ["Conv #1: added"]),
    ],
)
def test_a_change_is_told_in_the_graphs_terms(old, new, said):
    assert changes(text(parse()), text(parse(old, new))) == said


@given(st.data())
def test_a_damaged_file_is_still_compared(data):
    good = text(parse())
    start = data.draw(st.integers(30, len(good) - 2))
    damaged = good[:start] + data.draw(st.text('("=, \n#:', max_size=4)) + good[start + data.draw(st.integers(0, 30)) :]
    assert all("\n" not in change for change in changes(damaged, good))
