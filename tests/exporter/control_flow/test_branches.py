"""Branches on tensor data and on dynamic sizes, in each of Python's forms."""

import collections
import contextlib
import dataclasses
import linecache
import math

import pytest
import torch
from torch import nn

from tests.exporter.control_flow.helpers import by_data, by_size, collector, name, near
from tests.exporter.helpers import Function, check, export, op_types, refused

pytestmark = pytest.mark.filterwarnings("error::trueup_onnx.ExportWarning")
ON_DATA, on_data = collector()
ON_SIZES, on_sizes = collector()
Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Box:
    value: torch.Tensor
    scale: float = 1.0


@on_data
def elif_chain(x):
    level = x.mean()
    if level < -2:
        y = x * 2
    elif level < 0:
        y = x + 1
    elif 0 < level < 2:
        y = x.exp()
    else:
        y = -x
    return y


@on_data
def boolean_operators(x):
    y = x + 1 if x.max() > 0 and x.min() > 2 else x - 1
    if not (x > 0).any() or (x.sum() > 30 and not x.isnan().any()):
        y = y * 3
    return y, x.sum().relu() or x.min()


@on_data
def early_returns(x):
    if x.sum() > 0:
        if x.mean() > 2:
            return x * 5
        x = x + 1
    y = x.sin()
    if y.mean() < -0.5:
        return y
    return y + x


@on_data
def numbers_and_flags(x):
    scale, shift, is_large = 1.5, 0, False
    if x.mean() > 0.5:
        scale, shift, is_large = 0.25, 2, bool(x.mean() > 2)
    assert isinstance(shift, int)
    return x * scale + shift + (10 if is_large is True else 0)


@on_data
def a_number_that_must_be_constant(x):
    dim = 0 if x.sum() > 0 else 1
    return x.softmax(dim)


@on_data
def none_or_a_tensor(x):
    mask = None
    if x.sum() < 0:
        mask = x > -2
    y = x * 2
    return y if mask is None else y * mask


@on_data
def strings_and_functions(x):
    mode, act = ("sum", torch.relu) if x.sum() > 0 else ("mean", torch.tanh)
    return getattr(act(x), mode)(0)


@on_data
def other_ranks_and_types_on_the_way(x):
    y = x.double().flatten() if x.sum() > 0 else x
    return y.sum().float()


@on_data
def other_sizes(x):
    y = x[:2] if x.sum() > 0 else torch.cat([x, x])
    return y.t() @ y / len(y), y


@on_data
def a_size_that_is_broadcast_on_one_side(x):
    y = x.mean(0, keepdim=True) if x.sum() > 0 else x * 2
    return x + y, y.expand_as(x), y.sum(0) / y.shape[0]


@on_data
def containers(x):
    if x.sum() > 0:
        found = {"pair": Pair(x, [x + 1, 2.0]), "box": Box(x * 2)}
    else:
        found = {"pair": Pair(-x, [x * x, 3.0]), "box": Box(x, 0.5)}
    return found["pair"].low + found["pair"].high[0] * found["pair"].high[1] + found["box"].value * found["box"].scale


@on_data
def python_functions_that_compare(x):
    rows = sorted([x[0].sum(), -x[1].sum(), x[2].mean()])
    return rows[0] + 2 * max(x[0, 0], -x[0, 1], key=lambda each: each) + any(each > 2 for each in x[:, 0])


@on_data
def within_with_and_try(x):
    log = []
    with torch.no_grad(), contextlib.nullcontext(2) as factor:
        try:
            if x.sum() > 0:
                return x * factor
        finally:
            log.append(x.cos())
    return log[0]


@on_data
def an_exception_as_a_jump(x):
    def positive(y):
        if y.sum() < 0:
            raise ValueError
        return y.sqrt()

    try:
        y = positive(x)
    except ValueError:
        y = -x
    else:
        y = y + 1
    return y


@on_data
def a_test_in_a_try(x):
    try:
        is_positive = bool((x > 0).all())
    except:  # noqa: E722
        is_positive = True
    return x + 1 if is_positive else x * 4


@on_data
def match_and_walrus(x):
    match int(x.mean()):
        case 0:
            y = x + 7
        case 1 | 3:
            y = x * 2
        case _:
            y = -x
    return y * peak if (peak := y.max()) > 2 else y


@on_data
def a_generator(x):
    def parts():
        yield x
        if x.sum() > 0:
            yield x * 2

    return sum(parts())


@on_data
def picked_from_a_list_and_a_dict(x):
    choice = (x.mean() > 0).long() + (x.mean() > 2).long()
    return [torch.sin, torch.cos, torch.tanh][choice](x) * {0: 2.0, 1: 3.0, 2: 5.0}[choice.item()]


@on_data
def filtered_comprehensions(x):
    kept = [row for row in (x, -x, x - 2, x + 9) if row.sum() > 0]
    named = {key: value if value.sum() > 0 else -value for key, value in {"a": x}.items()}
    return torch.cat(kept), named["a"] * len(kept)


@on_data
def numbers_from_tensors_are_python_numbers(x):
    flag, total = (x.sum() > 0).item(), x.sum().item()
    return x + (flag is True) + 2 * isinstance(total, float) + 4 * math.isnan(total) + 8 * torch.equal(x, x.abs())


@on_data
def errors_of_python_and_of_empty_tensors_that_are_handled(x):
    try:
        share = 1 / (x > 0).sum().item()
    except ZeroDivisionError:
        share = -1.0
    try:
        peak = x[x > 2].max()
    except RuntimeError:
        peak = x.mean()
    if x.sum() > 0:
        extra = x * 2
    try:
        return extra * share + peak
    except NameError:
        return x * share + peak


@pytest.mark.parametrize("function", ON_DATA, ids=name)
def test_a_branch_on_data(function):
    by_data(function)


@on_sizes
def a_threshold(x):
    return x if len(x) < 4 else x[-4:]


@on_sizes
def nested_tests_of_one_size(x):
    count = x.shape[0]
    if count > 2:
        x = x[1:] if count % 2 else x * 2
        if count > 1:
            x = x + 1
    elif count == 1:
        x = x.expand(6, 4)
    return x.sum(0) / x.shape[0]


@on_sizes
def a_side_that_needs_other_sizes(x):
    if x.shape[0] >= 8:
        return nn.functional.avg_pool1d(x.t(), 8).sum(1)
    return x.sum(0)


@on_sizes
def a_test_of_a_shape(x):
    return x * 2 if x.shape == (2, 4) or x.shape[0] in (5, 7) or len(x) in {1, 8} else x


@on_sizes
def a_size_from_data(x):
    kept = x[x[:, 0] > 0.5]
    return kept.amax(0) if kept.numel() else x.new_zeros(4)


@on_sizes
def a_shape_error_that_is_handled(x):
    try:
        return x.view(-1, 8).sum(1)
    except RuntimeError:
        return x.sum(1)


@on_sizes
def a_broadcast_that_may_fail(x):
    try:
        return x + torch.ones(5, 4)
    except RuntimeError:
        return x * 0


@on_sizes
def an_index_that_may_be_out_of_range(x):
    try:
        return x[4]
    except IndexError:
        return x[0] * 2


@pytest.mark.parametrize("function", ON_SIZES, ids=name)
def test_a_branch_on_a_size(function):
    by_size(function)


def test_an_empty_input():
    by_size(lambda x: x.mean(0) if len(x) else x.new_zeros(4), (2, 0))


def test_no_if_where_none_is_needed():
    def ranged(x):
        return x * 2 if x.shape[0] > 1 else x

    def same(x):
        if x.sum() > 0 and x.shape[0] > 4:
            print("large")
            return x.relu() + 1
        return x.relu() + 1

    def checked(x):
        if x.shape[0] > 50 or not x.sum() < 1e6:
            raise ValueError("too large")
        if x.max() < 100:
            y = x * 2
        else:
            raise ValueError(f"{x.shape} is out of range")
        return y

    shapes = [{0: torch.export.Dim("rows", min=2)}]
    assert op_types(check(ranged, *near(1), dynamic_shapes={"args": tuple(shapes)})) == ["Mul"]
    assert op_types(by_size(same)) == ["Relu", "Add"]
    assert op_types(by_size(checked)) == ["Mul"]


def test_submodules_picked_by_data():
    class Router(nn.Module):
        def __init__(self):
            super().__init__()
            self.experts = nn.ModuleList(nn.Linear(4, 4) for _ in range(5))

        def forward(self, x):
            expert = self.experts[x.mean().round().long().clamp(-2, 2)]
            return expert(x) + self.experts[int(x.mean() > 0)](x)

    by_data(Router())


def test_methods_keep_super_and_private_names_and_get_their_code_back():
    class Gated(nn.Linear):
        __factor = 3

        def forward(self, x):
            if x.sum() > 0:
                return super().forward(x) * self.__factor
            return x

    code = Gated.forward.__code__
    by_data(Gated(4, 4))
    assert Gated.forward.__code__ is code


SOURCE = """\
def gate(x):
    if x.sum() > 0:
        x = x * 2
    while x.abs().max() > 1:
        x = x / 2
    return x
"""


def test_a_model_from_a_notebook(monkeypatch):
    namespace = {"__name__": "__main__"}
    monkeypatch.setitem(linecache.cache, "<cell-1>", (len(SOURCE), None, SOURCE.splitlines(True), "<cell-1>"))
    exec(compile(SOURCE, "<cell-1>", "exec"), namespace)
    by_data(namespace["gate"])


@pytest.mark.parametrize("is_edited", [False, True])
def test_without_its_source_a_branch_is_exported_and_a_loop_refused(is_edited, tmp_path):
    path = tmp_path / "model.py"
    branch = SOURCE.replace("while", "if")
    if is_edited:
        path.write_text(branch.replace("* 2", "* 3"))
    for source in (branch, SOURCE):
        exec(compile(source, str(path), "exec"), namespace := {"__name__": "model"})
        if source is branch:
            by_data(namespace["gate"])
        else:
            assert refused(namespace["gate"], *near(1), "data-dependent-branch", "source").path == str(path)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_scripted_helper():
    @torch.jit.script
    def helper(x: torch.Tensor) -> torch.Tensor:
        for _ in range(x.size(0)):
            x = x * 0.5 if torch.jit.is_scripting() else x
        return x if x.size(0) > 2 else -x

    by_size(lambda x: helper(x).tanh())


def test_the_file_grows_with_the_code_and_not_with_the_paths():
    def layer(x):
        mask = x > 0 if x.sum() > 0 else None
        return x + 0.1 if mask is None else x * mask - 0.2

    assert op_types(by_data(nn.Sequential(*(Function(layer) for _ in range(12))))).count("If") == 12


def test_older_opsets():
    by_data(early_returns, opset_version=9)
    by_size(nested_tests_of_one_size, opset_version=11)
    refused(other_sizes, *near(1), "opset-too-low", "different shapes", opset_version=10)


def test_results_of_different_types_are_refused_at_the_test():
    def either(x):
        if x.sum() > 0:
            return x
        return None

    finding = refused(either, *near(1), "data-dependent-branch", "None")
    assert "x.sum() > 0" in finding.source_line


def test_a_side_that_cannot_be_captured_is_refused_at_its_line(capfd):
    def outside(x):
        if x.sum() < 0:
            return torch.from_numpy(x.numpy() * 2)
        return x

    def swallowing(x):
        try:
            return torch.from_numpy(x.numpy() * 2)
        except Exception:
            return x

    for function in (outside, swallowing):
        assert "numpy()" in refused(function, *near(1), "data-dependent-branch").source_line
    assert capfd.readouterr() == ("", "")


def test_a_handler_for_an_operator_that_fails_on_some_data_is_refused():
    def retrying(x):
        try:
            return torch.linalg.inv(x @ x.t())
        except torch.linalg.LinAlgError:
            return torch.eye(3)

    def looking_up(x):
        with contextlib.suppress(IndexError):
            return x[x[:, 0].long()]
        return x

    assert "inv" in refused(retrying, *near(1), "data-dependent-branch", "handles").source_line
    refused(looking_up, *near(1), "data-dependent-branch", "handles")
    export(lambda x: x[x[:, 0].long()], *near(1))
