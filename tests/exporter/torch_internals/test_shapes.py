"""What the exporter assumes of symbolic sizes, and of the places where it patches PyTorch's reasoning about them."""

import math

import pytest
import sympy
import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false

from tests.exporter.helpers import Function
from trueup_onnx.torch_internals import patches, shapes, tensors


def captured(function):
    """The exported program of a function of one tensor, whose first size is dynamic and 6 in the example."""
    with shapes.zero_and_one_not_special(), patches.allowing_empty_inputs(), patches.without_extras():
        return torch.export.export(
            Function(function), (torch.ones(6, 2),), dynamic_shapes=(({0: torch.export.Dim.AUTO},),)
        )


def inside(function):
    """What a function gives for that tensor and its `ShapeEnv` during the capture."""
    found = []
    captured(lambda x: (found.append(function(x, shapes.environment(x))), x + 1)[1])
    return found[0]


def test_a_size_is_a_symbol_that_may_be_zero():
    size, environment = inside(lambda x, environment: (x.shape[0], environment))
    symbol = shapes.expression(size)
    assert (shapes.hint(size), shapes.example_values(environment)[symbol]) == (6, 6)
    assert shapes.environment(size) is environment
    assert shapes.bounds(environment, symbol) == (0, math.inf)
    assert shapes.known_value(environment, sympy.Eq(symbol, 0)) is None


def test_a_fact_narrows_a_range_and_an_equation_replaces_a_symbol():
    def learn(x, environment):
        symbol, before = shapes.expression(x.shape[0]), shapes.knowledge(environment)
        shapes.add_fact(environment, symbol <= 9)
        assert shapes.knowledge(environment) != before
        assert shapes.facts(environment) == [symbol <= 9]
        assert shapes.bounds(environment, symbol) == (0, 9)
        shapes.assume(x.shape[0] == 6)
        return shapes.replacements(environment)[symbol]

    assert inside(learn) == 6


@pytest.mark.parametrize("value", [6, None])
def test_a_declared_symbol_gives_way_to_an_inputs(value):
    def equate(x, environment):
        symbol = shapes.new_symbol(from_data=value is None)
        assert not shapes.is_declared(environment, symbol)
        shapes.declare(environment, symbol, value)
        size = shapes.as_symint(environment, symbol, value)
        view = tensors.with_sizes(x, [size, 2])
        assert tensors.storage_id(view) == tensors.storage_id(x)
        shapes.add_fact(environment, sympy.Eq(symbol, shapes.expression(x.shape[0])))
        return shapes.expression(view.shape[0]), shapes.original_expression(x.shape[0])

    replaced, original = inside(equate)
    assert replaced == original


@pytest.mark.parametrize(
    "formula", [lambda n: -(n // 4) * 3, lambda n: (3 - n) % 4, lambda n: math.ceil(n / 4), lambda n: round(n / 2)]
)
def test_a_compiled_formula_computes_what_python_does(formula):
    size, result = inside(lambda x, _: (x.shape[0], formula(x.shape[0])))
    function = shapes.as_function(shapes.expression(result))
    assert [function({str(size): n}) for n in range(12)] == [formula(n) for n in range(12)]


def test_a_rewritten_integer_keeps_its_arithmetic_in_the_graph():
    seen = []

    def rewrite(environment, formula, is_recorded):
        seen.append((shapes.is_at_least_one(formula), is_recorded))
        return formula

    with patches.rewriting_integers(rewrite):
        program = captured(lambda x: x.t().clone(memory_format=torch.contiguous_format) * (x.shape[0] // 4))
    assert {(False, True), (True, False)} <= set(seen)
    assert "floordiv" in str(program.graph)


def test_remembered_arithmetic_is_recorded_each_time():
    with patches.remembering_arithmetic():
        program = captured(lambda x: x * (x.shape[0] * 3) + (x.shape[0] * 3))
    torch.testing.assert_close(program.graph_module(torch.ones(4, 2))[0], torch.full((4, 2), 24.0))


def test_an_answered_question_leaves_no_guard():
    asked = []

    def answer(question):
        asked.append(question.is_check)
        return question.hint

    def ask(x, environment):
        with patches.answering(answer):
            shapes.assume(x.shape[0] > 2)
            return bool(x.shape[0] > 7), int(x.shape[0]), shapes.facts(environment)

    assert inside(ask) == (False, 6, [])
    assert asked == [True, False, False]


@pytest.mark.parametrize("is_refuted", [False, True])
def test_a_refutation_comes_before_the_proof(is_refuted):
    with patches.before_proofs(lambda *_: False if is_refuted else None):
        assert inside(lambda x, _: guard_or_false(x.shape[0] % 4 < 4)) is not is_refuted


def test_each_call_is_seen_once_and_its_result_can_be_replaced():
    operators = []

    def wrapper(call):
        operators.append(call.operator)
        result = call.record()
        environment, symbol = shapes.environment(result), shapes.new_symbol(from_data=False)
        shapes.forget_results(environment)
        shapes.declare(environment, symbol, 6)
        call.replace_result(result := tensors.with_sizes(result, [shapes.as_symint(environment, symbol, 6), 2]))
        return result

    def function(x):
        with patches.wrapping_calls(wrapper):
            y = x.square()
        return y * y.shape[0]

    _, square, size, *_ = captured(function).graph.nodes
    assert operators == [torch.ops.aten.square.default]
    assert size.args == (square, 0)


def test_an_equation_is_seen_as_it_is_learnt():
    seen = []
    with patches.observing_equations(lambda _, equation: seen.append(equation.rhs)):
        inside(lambda x, _: shapes.assume(x.shape[0] == 6))
    assert seen == [6]


def test_a_dim_tells_what_it_is_derived_from():
    dim = torch.export.Dim("n")
    assert [*map(shapes.derivation, (dim, 2 * dim + 1, dim.AUTO))] == [("n", 0, 1), ("n", 1, 2), (None, 0, 1)]
    assert isinstance(dim.AUTO, shapes.DimHint)


def test_the_inputs_are_seen_before_the_call():
    seen = []
    with patches.observing_inputs(seen.extend):
        assert inside(lambda x, _: seen[0].shape[0].node is x.shape[0].node)
