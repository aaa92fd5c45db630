"""Eager models that hold scripted or traced modules keep every path, of their own code and of the scripted one."""

import contextlib
import io
from typing import NamedTuple, Optional

import numpy as np
import pytest
import torch
from torch import Tensor, nn

import trueup_onnx
from tests.exporter.helpers import Function, check, export, op_types, refused
from tests.exporter.torchscript.inputs import rows, signs


class Outer(nn.Module):
    def __init__(self, inner, function=lambda inner, x: inner(x)):
        super().__init__()
        self.before = nn.Linear(4, 4)
        self.inner = inner if isinstance(inner, torch.jit.ScriptModule) else torch.jit.script(inner)
        self.function = function

    def forward(self, x):
        return self.function(self.inner, self.before(x))


def check_rows(model):
    return check(model, *rows(), *signs(), dynamic=[[0]])


class Pair(NamedTuple):
    rows: Tensor
    extras: dict[str, Tensor]
    count: int


class Methods(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.gain = 1.0
        self.register_buffer("memory", torch.zeros(4))

    def forward(self, x):
        for _ in range(x.size(0)):
            x = self.linear(x) if bool(x.sum() > 0) else x * self.gain + 1
        return x

    @torch.jit.export
    def positive(self, x, least: float = 0.0) -> Pair:
        kept = x[x[:, 0] > least]
        return Pair(kept, {"twice": kept * 2}, kept.size(0))

    @torch.jit.export
    def maybe(self, x) -> Optional[Tensor]:  # noqa: UP045
        return x.exp() if bool(x.sum() > 0) else None

    @torch.jit.export
    def halve(self, x):
        return x.mul_(0.5)

    @torch.jit.export
    def column(self, x):
        return x[:, :1]

    @torch.jit.export
    def score(self, x):
        return x.sum(1, keepdim=True).squeeze()

    @torch.jit.export
    def remember(self, x):
        self.memory.copy_(x[0])

    @torch.jit.export
    def recall(self, x):
        return x + self.memory

    @torch.jit.export
    def parts(self, x):
        return x.split(2)


def in_a_loop(inner, x):
    for _ in range(len(x)):
        x = inner(x).tanh()
    return x


def with_sizes_from_data(inner, x):
    found = inner.positive(x, least=x.mean().item())
    return found.rows + found.extras["twice"] if found.count > 1 else x * len(found.rows)


def with_an_optional(inner, x):
    found = inner.maybe(x)
    return -x if found is None else found


def with_a_write(inner, x):
    y = inner.halve(x[:, 1:]) if x.sum() > 0 else x[:, 1:]
    return x, y


def with_an_assignment(inner, x):
    inner.gain = 2.0 if x[0, 0] > 0 else -1.0
    return inner(x) * inner.gain


def with_a_buffer(inner, x):
    inner.remember(x)
    y = inner.recall(x) * inner.memory
    inner.memory.fill_(3)
    return inner.recall(y)


PROGRAMS = {
    "alone": lambda inner, x: inner(x),
    "size": lambda inner, x: inner(x) if len(x) > 2 else -x,
    "data": lambda inner, x: inner(x) if x.sum() > 0 else inner(-x) + 1,
    "its parts": lambda inner, x: inner.linear(x) @ inner.linear.weight,
    "squeeze": lambda inner, x: inner.score(x) * 2,
    "loop": in_a_loop,
    "sizes from data": with_sizes_from_data,
    "optional": with_an_optional,
    "write": with_a_write,
    "assignment": with_an_assignment,
    "buffer": with_a_buffer,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_path_is_kept(name):
    check_rows(Outer(Methods(), PROGRAMS[name]))


@pytest.mark.parametrize("how", ["trace", "load", "freeze"])
def test_other_kinds_of_module(how):
    inner = torch.jit.trace(nn.Sequential(nn.Linear(4, 4), nn.ReLU()).eval(), torch.randn(2, 4))
    if how == "load":
        inner = torch.jit.load(io.BytesIO(inner.save_to_buffer()))
    elif how == "freeze":
        with torch.jit.optimized_execution(True):
            inner = torch.jit.freeze(inner)
    assert "If" in op_types(check_rows(Outer(inner, PROGRAMS["size"])))


def test_weights_keep_their_names_and_are_stored_once():
    model = Outer(Methods(), lambda inner, x: inner(inner(x)))
    proto = export(model, torch.randn(3, 4), keep_initializers_as_inputs=True)
    assert [x.name for x in proto.graph.initializer][:4] == [name for name, _ in model.named_parameters()]


def test_a_module_that_is_held_twice():
    inner = torch.jit.script(nn.Linear(4, 4))
    check_rows(nn.Sequential(inner, nn.Tanh(), inner))


def test_a_write_that_would_show_through_a_returned_view_is_refused():
    check_rows(Outer(Methods(), lambda inner, x: inner.column(x).relu_()))
    refused(Outer(Methods(), lambda inner, x: inner.column(x).relu_() + x), torch.randn(3, 4), "unsupported-mutation")


def test_a_list_of_unknown_length_is_refused():
    model = Outer(Methods(), lambda inner, x: inner.parts(x)[-1])
    check(model, *signs())
    assert refused(model, torch.randn(3, 4), "unsupported-variant", match="list", dynamic=[[0]]).path == __file__


class Stateful(nn.Module):
    last: Optional[Tensor]  # noqa: UP045

    def __init__(self):
        super().__init__()
        self.last, self.calls = None, 0
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x):
        self.last = x.sin()
        self.calls += 1
        self.total += 1
        return x * 2

    @torch.jit.export
    def late(self, x):
        return x if self.calls < 100 else -x

    @torch.jit.export
    def scaled(self, x):
        return x if bool(self.total < 100) else -x


def test_state_is_followed_within_a_call_and_left_as_it_was():
    model = Outer(Stateful(), lambda inner, x: inner(x) + inner.last)
    assert trueup_onnx.export(model, (torch.randn(3, 4),)).verification.verified
    assert (model.inner.last, model.inner.calls, model.inner.total) == (None, 0, 0)


@pytest.mark.parametrize(
    "function",
    [
        lambda inner, x: inner(inner.late(x)),
        lambda inner, x: inner.late(inner(x)),
        lambda inner, x: inner(inner.scaled(x)),
        lambda inner, x: inner(x if inner.calls < 100 else -x),
    ],
)
def test_state_from_an_earlier_call_is_refused(function):
    refused(Outer(Stateful(), function), torch.randn(3, 4), "unsupported-mutation", match="calls|total")


class Partly(nn.Module):
    def forward(self, x):
        return x + 1, torch.linalg.eigvalsh(x.t() @ x)


def test_only_a_result_that_is_needed_is_refused():
    check_rows(Outer(Partly(), lambda inner, x: inner(x)[0]))
    finding = refused(Outer(Partly()), torch.randn(3, 4), "unsupported-operator")
    assert (finding.path, finding.region[0]) == (__file__, Partly.forward.__code__.co_firstlineno + 1)


@torch.jit.script
class Doubler:
    def __init__(self, x: Tensor):
        self.x = x

    def doubled(self):
        return self.x * 2


class Helpers(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.randn(2, 4))

    def forward(self, x, gain: float, dtype: torch.dtype):
        return Doubler(x.to(dtype) * gain + self.table[0])

    @torch.jit.export
    def row(self):
        return self.table[0]

    @torch.jit.export
    def checked(self, x):
        if bool(x.sum() > 0):
            raise ValueError("too large")
        return x

    @torch.jit.export
    def factored(self, x):
        return torch.linalg.cholesky(x[:1, :1])

    @torch.jit.export
    def safe(self, x):
        return x.sin()


@pytest.mark.parametrize(
    "function",
    [
        lambda inner, x: inner(x, np.float32(2), torch.float64).doubled(),
        lambda inner, x: torch.jit.wait(torch.jit.fork(inner.safe, x)),
        lambda inner, x: x * float(inner.table.detach().cpu()[1].numpy().max()),
        lambda inner, x: x + inner.row(),
    ],
)
def test_other_ways_to_use_a_module(function):
    check_rows(Outer(Helpers(), function))


def test_scripted_code_that_is_no_submodule():
    module = torch.jit.script(Methods())
    unit = torch.jit.CompilationUnit("def shift(x): return x + 1 if bool(x.sum() > 0) else x\n")
    check_rows(Function(lambda x: module(x) if len(x) > 2 else x))
    check_rows(Function(lambda x: unit.shift(x)))


def test_state_outside_the_model_is_refused():
    module = torch.jit.script(Methods())

    def function(x):
        y = module(x)
        module.gain = 2.0
        return y

    refused(Function(function), torch.randn(3, 4), "unsupported-mutation", match="gain")
    assert module.gain == 1


def test_state_that_only_some_calls_assign_is_refused():
    def function(inner, x, restores=False):
        if x.sum() > 1000:
            inner.gain = 2.0
            x = inner(x)
            if restores:
                inner.gain = 1.0
        return inner(x)

    refused(Outer(Methods(), function), torch.randn(3, 4), "unsupported-mutation", match="inner.gain")
    check_rows(Outer(Methods(), lambda inner, x: function(inner, x, restores=True)))


def test_a_write_to_state_that_a_method_returns_is_refused():
    model = Outer(Helpers(), lambda inner, x: inner.row().add_(x[0]))
    refused(model, torch.randn(3, 4), "unsupported-mutation")


def test_an_error_that_python_handles_is_refused():
    def trying(name):
        def function(inner, x):
            try:
                return getattr(inner, name)(x)
            except Exception:
                return -x

        return Outer(Helpers(), function)

    check_rows(trying("safe"))
    for name in ("checked", "factored"):
        refused(trying(name), torch.randn(3, 4), "data-dependent-branch", match=f"the error that {name} raises")


class Remembering(nn.Module):
    first: Optional[Tensor]  # noqa: UP045

    def __init__(self, keeps_contents):
        super().__init__()
        self.first, self.keeps_contents = None, keeps_contents

    def forward(self, x):
        first = self.first
        if first is None:
            first = x[0].sin() if self.keeps_contents else torch.ones_like(x[0])
            self.first = first
        return x + first


@pytest.mark.parametrize("make", [Outer, torch.jit.script])
def test_an_input_that_is_kept_is_no_cache(make):
    check(make(Remembering(keeps_contents=False)), *rows(), dynamic=[[0]])
    refused(make(Remembering(keeps_contents=True)), torch.randn(3, 4), "unsupported-mutation", match="first")


def test_a_weight_that_is_given_other_data():
    def function(inner, x):
        inner.weight.data = inner.weight.data.clamp(-0.1, 0.1)
        return inner(x)

    check_rows(Outer(nn.Linear(4, 4), function))


def test_a_parameter_that_python_replaces_is_put_back():
    def function(inner, x):
        inner.bias = nn.Parameter(torch.ones(4))
        return inner(x)

    model = Outer(nn.Linear(4, 4), function)
    before = model.inner.bias
    with contextlib.suppress(trueup_onnx.ExportError):
        trueup_onnx.export(model, (torch.randn(3, 4),))
    assert model.inner.bias is before
