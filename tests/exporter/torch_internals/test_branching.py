"""What the capture of branches assumes of the tracer and of its facts about sizes, and the flag that models read."""

import contextlib

import pytest
import sympy
import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from trueup_onnx.torch_internals.facts import Facts
from trueup_onnx.torch_internals.onnx_flag import in_onnx_export
from trueup_onnx.torch_internals.tape import Tape, python_original, untraced

pytestmark = pytest.mark.filterwarnings("ignore")


def while_tracing(function):
    """Call `function(tape, x)` inside `torch.export`, with a dynamic length of 5, and return its result."""
    results = []

    class Model(torch.nn.Module):
        def forward(self, x):
            results.append(function(Tape(), x))
            return x + 1

    torch.export.export(Model(), (torch.ones(5),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}], strict=False)
    return results[0]


def test_the_tape_shows_what_ran_and_can_be_wound_back():
    def record(tape, x):
        before = tape.last()
        begin = tape.mark("begin")
        with untraced():
            x.cos()
        sine = x.sin()
        ran = [str(node.target) for node in tape.since(begin)]
        is_its_node = tape.operand(sine) is tape.last()
        tape.erase(begin)
        return tape.is_recording(), ran, is_its_node, tape.since(before)

    assert while_tracing(record) == (True, ["aten.sin.default"], True, [])


def test_a_tensor_can_be_bound_to_another_node_and_back():
    def rebind(tape, x):
        sine = x.sin()
        own, restore, other = tape.operand(sine), tape.save(), tape.operand(x.cos())
        tape.bind(other, sine)
        moved = tape.operand(sine) is other
        restore()
        return moved, tape.operand(sine) is own

    assert while_tracing(rebind) == (True, True)


def test_a_fact_decides_later_tests_until_it_is_taken_back():
    facts = Facts(ShapeEnv())
    number = facts.new_number(int, 0, 100).node.expr
    restore = facts.save()
    facts.add(number > 10, narrow=True)
    assert (facts.value(number > 5), facts.bounds(number)) == (sympy.true, (11, 100))
    restore()
    assert (facts.value(number > 5), facts.bounds(number)) == (None, (0, 100))


def test_questions_about_a_size_can_be_answered_and_its_hint_moved():
    def ask(tape, x):
        facts, size, questions = Facts(tape.environment), x.shape[0], []
        with contextlib.ExitStack() as stack:
            stack.enter_context(facts.intercepting(lambda question, *_: questions.append(question) or True))
            stack.callback(facts.save())
            answer = bool(size > 1000)
            facts.move({size.node.expr: 7})
            return answer, questions, (size * 2).node.hint

    assert while_tracing(ask) == (True, ["guard_bool"], 14)


def double(x: torch.Tensor):
    return x * 2


def test_a_scripted_function_remembers_its_source():
    assert python_original(torch.jit.script(double)) is double


def test_the_flag_is_the_one_that_models_read():
    with in_onnx_export():
        assert torch.onnx.is_in_onnx_export()
    assert not torch.onnx.is_in_onnx_export()
