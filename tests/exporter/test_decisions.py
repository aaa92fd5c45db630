"""Verification reaches both sides of the file's branches, within a budget, and says which ran."""

import pytest
import torch
from torch import nn

import trueup_onnx
from tests.exporter.helpers import Function
from tests.exporter.test_verify import mismatch, parse
from trueup_onnx import verify

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")
ROWS = {"input_names": ["x"], "dynamic_axes": {"x": [0]}}


def branching(test, constants, then="Neg(x)"):
    """A file that gives `then` if `c` holds, and otherwise `x`."""
    return parse(f"""(float[n] x) => (float[m] y) <int64 zero = {{0}}, {constants}> {{
        s = Shape(x)
        n = Gather(s, zero)
        top = ReduceMax <keepdims = 0> (x)
        c = {test}
        y = If(c) <then_branch = a () => (float[k] t) {{ t = {then} }},
                   else_branch = b () => (float[k] e) {{ e = Identity(x) }}>
    }}""")


@pytest.mark.parametrize(
    ("test", "constant", "python"),
    [
        ("Greater(n, k)", "int64 k = {40000}", lambda x: len(x) > 40000),
        ("Equal(n, k)", "int64 k = {77}", lambda x: len(x) == 77),
        ("Less(n, k)", "int64 k = {1}", lambda x: len(x) < 1),
        ("Greater(top, k)", "float k = {5000}", lambda x: x.max() > 5000),
        ("Less(top, k)", "float k = {-8}", lambda x: x.max() < -8),
        ("Equal(top, k)", "float k = {0}", lambda x: x.max() == 0),
    ],
)
def test_the_other_side_is_reached(test, constant, python):
    x, proto = torch.rand(5) + 1, branching(test, constant)
    (decision,) = verify(Function(lambda x: -x if python(x) else x), x, proto).decisions
    assert (decision.operator, decision.sides, decision.covered) == ("If", {True, False}, True)
    assert "differs" in mismatch(lambda x: x.new_ones(3) if python(x) else x, x, proto)


def test_a_side_is_compared_well_past_its_boundary_and_on_fresh_values():
    proto = branching("GreaterOrEqual(n, k)", "int64 k = {32}", then="Identity(x)")
    assert "shape is [64]" in mismatch(lambda x: x if len(x) < 32 else x[-32:], torch.zeros(8), proto)
    assert "values differ" in mismatch(lambda x: x if len(x) < 32 else x - x.mean(), torch.zeros(8), proto)


def test_a_side_that_fails_in_the_runtime_is_refused():
    proto = branching("Greater(n, k)", "int64 k = {100}, int64[1] pair = {2}", then="Reshape(x, pair)")
    assert "ONNX Runtime rejects" in mismatch(lambda x: x, torch.rand(5), proto)


def test_a_side_beyond_the_budget_is_reported_as_not_run():
    seen = []

    def pairwise(x):
        seen.append(len(x))
        return x + 0 * (x[:, None] * x).sum(0)

    result = verify(Function(pairwise), torch.rand(5), branching("Greater(n, k)", "int64 k = {1000000}"))
    assert [(each.sides, each.covered) for each in result.decisions] == [({False}, False)]
    assert 1000 < max(seen) <= 8192


def nested(x: torch.Tensor):
    if x.size(0) > 100:  # noqa: SIM102
        if bool(x.sum() < 0):
            x = x * 2
    for _ in range(x.size(0)):
        if bool(x.max() > 50):
            x = x / 2
    return x


@pytest.mark.parametrize("opset", [11, 20])
def test_nested_decisions_are_reported_at_their_lines(opset):
    result = trueup_onnx.export(torch.jit.script(nested), torch.rand(3) + 1, opset_version=opset, **ROWS)
    decisions, first = result.verification.decisions, nested.__code__.co_firstlineno
    assert [(x.operator, x.path, x.line - first, x.covered) for x in decisions] == [
        ("If", __file__, 1, True),
        ("If", __file__, 2, True),
        ("Loop", __file__, 4, True),
        ("If", __file__, 5, True),
    ]
    assert 3 in decisions[2].iterations


def test_torch_cond_is_covered():
    model = Function(lambda x: torch.cond(x.sum() > 0, torch.tanh, torch.neg, (x,)))
    assert [x.sides for x in trueup_onnx.export(model, torch.ones(3)).verification.decisions] == [{True, False}]


def endless_for_negative_numbers(x: torch.Tensor):
    if bool(x.sum() > -1e30):
        while bool(x.max() < 10):
            x = x * 2
    return x


def test_values_on_which_the_model_never_ends_are_given_up():
    result = trueup_onnx.export(torch.jit.script(endless_for_negative_numbers), torch.rand(3) + 1)
    assert result.verification.verified


def test_the_users_range_is_kept_to():
    shapes = {"x": {0: torch.export.Dim("n", min=2, max=90)}}
    result = trueup_onnx.export(torch.jit.script(nested), torch.rand(3) + 1, dynamic_shapes=shapes)
    assert all(2 <= size <= 90 for ((size,),) in result.verification.shapes)


class Table(nn.Module):
    """What it computes for a length depends on the longest one that it has seen."""

    def __init__(self):
        super().__init__()
        self.longest = 16

    def forward(self, x):
        self.longest = max(self.longest, len(x))
        return x if self.longest == 16 else -x


def test_each_run_finds_the_model_fresh():
    model = Table()
    assert verify(model, torch.rand(5), branching("Greater(n, k)", "int64 k = {16}")).decisions[0].covered
    assert model.longest == 16
