"""Dynamic sizes: the tests that operators make on them, and arithmetic on them. Each file must hold for every size."""

import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn, randn
from torch.export import Dim
from torch.nn import functional as F

from tests.exporter.helpers import Function, check, export, flatten, op_types, refused, run

pytestmark = pytest.mark.filterwarnings("error::trueup_onnx.ExportWarning")


def check_where_it_runs(function, example, sizes):
    """Compare at each number of rows that PyTorch takes. Returns the ONNX model."""
    proto = export(function, randn(example, 4), dynamic=[[0]])
    for size in sizes:
        try:
            want = flatten(function((x := randn(size, 4)).clone()))
        except (RuntimeError, ValueError, IndexError, ZeroDivisionError):
            continue
        torch.testing.assert_close(
            run(proto, (x,)), want, rtol=1e-3, atol=1e-4, equal_nan=True, msg=lambda text, n=size: f"{n} rows: {text}"
        )
    return proto


def halves(x):
    first, second = x.chunk(2)
    return first.sum(0) - second.mean(0), second


def thirds(x):
    first, _, last = torch.cat([x, x + 1, x * 2]).split(x.shape[0])
    return first * last


def written(x):
    y = torch.zeros(x.shape[0] + 1, 4)
    y[1:] = x
    y[y[:, 0] > 0] = y[y[:, 0] > 0] * 2
    return y


def squeezed_in_place(x):
    return x.sum(1).squeeze_(0) * 2


FLAT = {
    "halves": halves,
    "thirds": thirds,
    "first chunk": lambda x: x.chunk(3)[0] * 2,
    "last part": lambda x: x.split(3)[-1] * 2,
    "even chunks": lambda x: torch.stack(x.repeat(2, 1).chunk(2)),
    "min and max": lambda x: x[: min(x.shape[0], 3)].sum(0) * max(1, x.shape[0] - 2) / max(x.shape[0], 1),
    "round": lambda x: x[: round(x.shape[0] / 2)] * round(x.shape[0] / 4, 0),
    "slices": lambda x: [torch.ones(y.shape[0]) for y in (x[:3], x[-3:], x[2:-2], x[1::3], x[x.shape[0] - 4 :])],
    "pooling": lambda x: torch.ones(F.max_pool1d(x.T, 2, 3, 1, ceil_mode=True).shape),
    "diagonal": lambda x: torch.ones(x.diagonal(1).shape),
    "broadcast of a slice": lambda x: torch.ones((x[:2] + x[-1:].expand(2, 4)).shape),
    "writes": written,
}
BRANCHING = {
    "parts": lambda x: torch.cat([part.softmax(0) for part in x.split(4)]),
    "chunks": lambda x: torch.cat([part - part.sum(0) for part in torch.chunk(x, 4)]),
    "count of chunks": lambda x: x * len(x.chunk(4)),
    "unbind": lambda x: torch.stack([row.cumsum(0) for row in x.unbind()], 1),
    "squeeze": lambda x: x.squeeze().softmax(0),
    "squeeze a formula": lambda x: x[::3].squeeze(0).sum(-1),
    "squeeze in place": squeezed_in_place,
    "empty": lambda x: x.new_ones(4) if x.shape[0] == 0 else x.sum(0),
    "one row after an operator": lambda x: F.group_norm(x[..., None], 2).contiguous() * (2 if x.shape[0] == 1 else 3),
}


@pytest.mark.parametrize("example", [1, 6])
@pytest.mark.parametrize("name", FLAT | BRANCHING)
def test_the_file_holds_for_every_size(name, example):
    function = (FLAT | BRANCHING)[name]
    proto = check_where_it_runs(function, 2 if name == "halves" and example == 1 else example, range(10))
    assert name in BRANCHING or not {"If", "Loop"} & set(op_types(proto))


def test_an_operator_whose_number_of_results_would_be_fixed_is_refused():
    for function in (lambda x: torch.ops.aten.split(x, 2)[-1], lambda x: torch.ops.aten.squeeze(x).sum(0)):
        assert (
            "torch.ops.aten"
            in refused(function, randn(5, 4), "capture-failed", "dynamic size", dynamic=[[0]]).source_line
        )


@pytest.mark.parametrize(
    ("dim", "function"),
    [
        (Dim("n", min=2), lambda x: x.squeeze() * 2),
        (Dim("n", min=5, max=8), lambda x: torch.stack([part.sum(0) for part in x.split(4)])),
        (Dim("n", max=20), lambda x: x if x.shape[0] < 32 else -x),
        (2 * Dim("half"), lambda x: torch.stack(x.chunk(2)) if x.shape[0] % 2 == 0 else -x),
    ],
)
def test_what_a_dim_decides_is_no_branch(dim, function):
    proto = check(function, randn(6, 4), randn(8, 4), dynamic_shapes=({0: dim},), verify=True)
    assert not {"If", "Loop"} & set(op_types(proto))


@pytest.mark.parametrize("rows", [1, 2])
def test_a_write_that_shows_whether_a_reshape_copied_is_refused(rows):
    def writing(x):
        y = x + 1
        y.t().contiguous().add_(1)
        return y

    assert "contiguous()" in refused(writing, randn(rows, 3), "unsupported-mutation", dynamic=[[0]]).source_line
    check(writing, randn(rows, 3))
    check(writing, randn(2, 3), randn(4, 3), dynamic_shapes=({0: Dim("n", min=2)},))
    check(lambda x: (x + 1).t().contiguous().add_(1), randn(rows, 3), randn(1, 3), randn(4, 3), dynamic=[[0]])


def test_the_line_that_fixes_a_size_is_named():
    layer = nn.Linear(4, 2)
    assert "layer(x)" in refused(lambda x: layer(x), randn(3, 4), "static-dimension", dynamic=[[1]]).source_line


class SamePadding(nn.Conv2d):
    def forward(self, x):
        rows, columns = (max((math.ceil(size / 2) - 1) * 2 + 3 - size, 0) for size in x.shape[2:])
        return super().forward(F.pad(x, (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)))


def test_the_formulas_of_sizes_do_not_grow_with_the_depth():
    model = nn.Sequential(*(SamePadding(1, 1, 3, 2) for _ in range(6)))
    proto = check(model, randn(1, 1, 200, 150), randn(1, 1, 1, 77), randn(1, 1, 129, 64), dynamic=[[2, 3]])
    sizes = [size for value in proto.graph.value_info for size in value.type.tensor_type.shape.dim]
    assert max(len(size.dim_param) for size in sizes) < 80


STEPS = [
    lambda x: x.repeat(2, 1)[1:],
    lambda x: x[:5],
    lambda x: x[-3:],
    lambda x: x[::2],
    lambda x: x[: x.shape[0] // 2 + 1],
    lambda x: F.pad(x, (0, 0, 0, -x.shape[0] % 4)),
    lambda x: F.avg_pool1d(x.T, 3, 2, 1, ceil_mode=True).T,
    lambda x: F.interpolate(x.T[None], scale_factor=1.5)[0].T,
    lambda x: F.pad(x, (0, 0, 1, 0)).unfold(0, 2, 3).sum(-1),
    lambda x: x.chunk(3)[-1],
    lambda x: x + x[:1],
    lambda x: x.T.contiguous().view(4, -1).T,
    lambda x: x * torch.arange(x.shape[0])[:, None],
]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(STEPS), min_size=2, max_size=5))
def test_a_chain_of_resizing_steps_knows_its_size(steps):
    def chain(x):
        *_, y = itertools.accumulate(steps, lambda y, step: step(y), initial=x)
        return y, torch.ones(y.shape[0])

    check_where_it_runs(Function(chain), 400, [*range(1, 14), 33])
