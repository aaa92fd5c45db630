"""What one side of a branch, or one iteration of a loop, does to objects and tensors that outlive it."""

import functools
import gc
import itertools
import types

import pytest
import torch
from torch import nn

from tests.exporter.control_flow import helpers
from tests.exporter.control_flow.helpers import by_data, by_size, collector, name, near
from tests.exporter.helpers import Function, export, op_types, refused

pytestmark = pytest.mark.filterwarnings("error::trueup_onnx.ExportWarning")
CASES, case = collector()
SETTINGS = {"scale": 1.0}
offset = 0


class Slotted:
    __slots__ = ("value",)
    shared = 1


@case
def attributes_and_items(x):
    box, slotted, items, table = types.SimpleNamespace(value=x), Slotted(), [x, x], {"a": 1}
    slotted.value = x
    if x.sum() > 0:
        box.value, slotted.value, items[1], table["a"] = x * 2, x * 3, x * 5, 7
    return box.value + slotted.value + items[1] * table["a"]


@case
def keys_and_members_on_one_side(x):
    table, seen = {}, set()
    if x.sum() > 0:
        table["extra"] = x * 2
        seen.add("positive")
    return table.get("extra", x) + len(seen)


@case
def a_list_with_two_names(x):
    items = [x]
    alias = items
    if x.sum() > 0:
        alias.append(x * 2)
    return sum(items)


@case
def a_list_that_is_shared_on_one_side(x):
    first = [x]
    second = first if x.sum() > 0 else [x * 2]
    second[0] = second[0] + 1
    return first[0] * second[0]


@case
def a_closure(x):
    total = x

    def add(value):
        nonlocal total
        total = total + value

    def read():
        return total

    if x.sum() > 0:
        add(x * 2)
    return read()


def set_globals(scale, shift):
    global offset
    SETTINGS["scale"], offset, Slotted.shared = scale, shift, scale + shift


@case
def global_state(x):
    set_globals(1.0, 0)
    if x.sum() > 0:
        set_globals(2.0, 3)
    return x * SETTINGS["scale"] + offset + Slotted.shared


@case
def an_iterator(x):
    factors = iter([2, 3, 5])
    if x.sum() > 0:
        x = x * next(factors)
    return x * next(factors)


@case
def a_cached_function(x):
    @functools.cache
    def table(size):
        return torch.arange(size) * 2.0

    y = x + table(4) if x.sum() > 0 else x
    return y * table(4)


@case
def writes_on_one_side(x):
    y = x.clone()
    row, column = y[0], y.t()[1]
    if x.sum() > 0:
        row.mul_(2)
    else:
        y[:, 1:3] = 7
        y.view(-1)[5] += 1
    return y, row + 1, column


@case
def writes_through_other_views(x):
    y = x.clone()
    if x.sum() > 0:
        y.chunk(2, 1)[1].zero_()
        y.diagonal().add_(1)
        y.permute(1, 0).narrow(0, 1, 2).neg_()
    return y


@case
def a_tensor_that_is_shared_on_one_side(x):
    base = x.clone()
    y = base if x.sum() > 0 else base * 2
    y += 1
    return base * y


@case
def a_view_that_is_shared_on_one_side(x):
    base = x.clone()
    row = base[0] if x.sum() > 0 else base[1] + 0
    base.mul_(3)
    return row


@case
def a_counter_tensor(x):
    count = torch.tensor(0)
    if x.sum() > 0:
        count += 1
    return x * 2 if count else x


@case
def a_number_read_before_and_after_a_write(x):
    level = x.mean()
    before = level.item()
    while level.item() < 2:
        level += 1
    return x * before + level


@case
def a_tensors_own_shape(x):
    y = x.clone()
    if x.sum() > 0:
        y.unsqueeze_(0)
    return y.sum(0).sum() + y.ndim


@case
def an_attribute_of_a_python_module_and_a_buffer(x):
    helpers.factor, counts = 1, bytearray(1)
    if x.sum() > 0:
        helpers.factor, counts[0] = 2, 5
    return x * helpers.factor + counts[0]


@case
def the_same_tensor_on_one_side(x):
    y = x * 2 if x.sum() > 0 else x
    return y + 1 if y is x else y


@case
def a_list_read_before_a_write(x):
    kept = x[x > -2].clone()
    values = kept.tolist()
    kept += 1
    return x * sum(values)


@pytest.mark.parametrize("function", CASES, ids=name)
def test_side_effects(function):
    by_data(function)


def test_a_write_to_a_tensor_that_a_list_holds_is_refused():
    def running(x):
        total, totals = torch.zeros(4), []
        for row in x:
            total += row
            totals.append(total)
        return torch.stack(totals)

    assert "total += row" in refused(running, *near(1), "unsupported-mutation", dynamic=[[0]]).source_line


def test_a_table_that_grows_on_demand_is_left_as_it_was():
    class Positions(nn.Module):
        def __init__(self):
            super().__init__()
            self.length = 4
            self.register_buffer("table", torch.arange(4.0).sin(), persistent=False)

        def forward(self, x):
            if len(x) > self.length:
                self.length = len(x)
                self.register_buffer("table", torch.arange(len(x)).float().sin(), persistent=False)
            return x + self.table[: len(x), None]

    model = Positions()
    by_size(model, (3, 2))
    assert (model.length, len(model.table)) == (4, 4)
    by_size(model)


def test_notes_that_nothing_reads_do_not_multiply_the_paths():
    class Noting(nn.Module):
        last = None

        def forward(self, x):
            if x.mean() > 0.5:
                self.last, self.why = x, "large"
                x = x - 0.4
            return x

    assert op_types(by_data(nn.Sequential(*(Noting() for _ in range(12))))).count("If") == 12


def test_a_hook_that_collects():
    class Collecting(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.seen = Function(torch.sin), []
            self.inner.register_forward_hook(lambda module, args, result: self.seen.append(result))

        def forward(self, x):
            self.seen.clear()
            self.inner(x)
            if x.sum() > 0:
                self.inner(x * 2)
            return torch.stack(self.seen).sum(0)

    by_data(Collecting())


def test_state_that_only_the_other_side_carries_to_the_next_call_is_refused():
    class Counting(nn.Module):
        def __init__(self, count):
            super().__init__()
            self.count = count

        def forward(self, x):
            if x.sum() < 0:
                self.count += 1
            return x * self.count

    refused(Counting(nn.Buffer(torch.ones(()))), *near(1), "unsupported-mutation", "count")


class Tables(nn.Module):
    def __init__(self):
        super().__init__()
        self.by_length, self.by_shape = {}, {}

    def forward(self, x):
        if len(x) not in self.by_length:
            self.by_length[len(x)] = torch.arange(len(x))[:, None]
        scale = self.by_shape.get((x.shape, x.dtype))
        if scale is None:
            scale = self.by_shape[x.shape, x.dtype] = torch.ones_like(x) / len(x)
        return (x + self.by_length[len(x)]) * scale


@pytest.mark.parametrize("earlier", [(), (3, 5)])
def test_a_cache_that_is_keyed_by_size(earlier):
    model = Tables()
    for count in earlier:
        model(torch.ones(count, 4))
    cache = model.by_length
    export(model, torch.ones(3, 4), dynamic=[[0]])
    assert model.by_length is cache
    assert tuple(cache) == earlier
    by_size(model)


def test_a_dynamic_key_is_found_by_its_value():
    def look_up(table):
        return table.get(3, 0)

    def function(x):
        table = {2: 5}
        table[len(x)] = 1
        return x + look_up(table) + len(table) + sum(table)

    by_size(function)


def test_what_the_garbage_collector_calls_is_not_undone_with_a_path():
    profiler = types.ModuleType("profiler")
    profiler.calls, profiler.tickets = 0, itertools.count()
    exec("def count(phase, details):\n    global calls\n    calls += 1\n    next(tickets)", vars(profiler))

    def model(x):
        if x.sum() > 0:
            gc.collect(0)
            x = x * 2
        return x + 1

    gc.callbacks.append(profiler.count)
    try:
        by_data(model)
    finally:
        gc.callbacks.remove(profiler.count)
    assert profiler.calls == next(profiler.tickets)
