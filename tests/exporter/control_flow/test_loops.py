"""Loops whose number of iterations follows tensor data or a dynamic size, and the lists that they grow."""

import itertools

import pytest
import torch
from torch import nn

from tests.exporter.control_flow.helpers import by_data, by_size, collector, name, near
from tests.exporter.helpers import check, op_types, refused

pytestmark = pytest.mark.filterwarnings("error::trueup_onnx.ExportWarning")
ON_DATA, on_data = collector()
ON_SIZES, on_sizes = collector()


@on_data
def until_converged(x):
    steps = 0
    while x.abs().max() > 0.5 and steps < 2:
        x, steps = x / 2, steps + 1
    return x * steps


@on_data
def while_true_with_a_return(x):
    while True:
        x = x.abs() * 2
        if x.sum() > 100:
            return x


@on_data
def break_continue_and_else(x):
    for step in range(20):
        x = x + 0.25
        if step % 2:
            continue
        if x.mean() > 3.6:
            break
        x = x * 1.01
    else:
        x = -x
    return x + step


@on_data
def an_early_exit_from_layers(x):
    for act in (torch.exp, torch.abs, torch.square, torch.neg):
        x = act(x)
        if x.mean() > 2:
            break
    return x


@on_data
def a_return_from_nested_loops(x):
    for outer in range(int(x.abs().max()) + 1):
        for inner in itertools.count():
            if x.sum() + outer * inner > 38:
                return x * inner + outer
            if inner > 4:
                break
    return x


@on_data
def a_growing_tensor(x):
    rows = x[:1]
    while rows.abs().sum() < 20:
        rows = torch.cat([rows, rows[-1:] * 1.5 + rows.mean(0)])
    return rows


@on_data
def a_list_as_a_stack(x):
    waiting, total = [x, x * 2], torch.zeros(3, 4)
    while waiting:
        top = waiting.pop()
        total = total + top
        if top.abs().max() > 2:
            waiting.append(top / 2)
    return total


@on_data
def numbers_from_a_tensor(x):
    counts = (x[:, 0].abs() * 2).long().tolist()
    return torch.cat([x[:1].expand(count, 4) for count in counts]), sum(counts)


@pytest.mark.parametrize("function", ON_DATA, ids=name)
def test_a_loop_on_data(function):
    by_data(function)


@on_sizes
def ranges(x):
    total = x[0]
    for index in range(1, len(x), 2):
        total = total * 0.5 + x[index]
    for index in reversed(range(len(x))):
        total = total * 0.9 - x[index]
    for index in range(len(x) - 1, 0, -3):
        total = total + x[index - 1 : index + 1].sum(0)
    return total


@on_sizes
def zip_and_enumerate(x):
    total = torch.zeros(4)
    for number, (row, later) in enumerate(zip(x * 2, x[1:], strict=False), 1):
        total += number * (later - row)
    for weight, row in zip([1.0, 2.0, 4.0], x, strict=False):
        total += weight * row
    return total


@on_sizes
def a_variable_that_starts_as_none(x):
    state = None
    for row in x:
        state = row if state is None else state * 0.5 + row
    return state.tanh()


@on_sizes
def a_sum_that_starts_as_a_number(x):
    total, count = 0, 0.0
    for row in x:
        total = total + row
        if row.sum() > 0:
            count += row.sum()
    return total * x[0], x * count


@on_sizes
def a_best_so_far(x):
    best, total = None, 0
    for row in x:
        if row[0] > 0:
            total = total + row
            if best is None or row.sum() > best.sum():
                best = row
    return x[0] * 0 if best is None else best + total


@on_sizes
def lists_of_tensors(x):
    sums, pairs, as_tuple = [x[0]], [], ()
    for row in x:
        sums.append(sums[-1] + row)
        pairs += [(row, row.sum())]
        as_tuple += (row * 2,)
    firsts = [first * second for first, second in pairs]
    return torch.stack(sums[1:], 1), torch.cat(firsts), torch.vstack(as_tuple) / len(sums)


@on_sizes
def items_of_different_sizes(x):
    return torch.cat([x[: index + 1] for index in range(len(x))], dim=0)


@on_sizes
def comprehensions(x):
    kept = [row * value for row in x for value in (1, 2) if row[0] * value > -9]
    return (
        torch.stack(kept),
        sum(row.max() for row in x),
        max(row.min() for row in x),
        x * all(row[0] > -1 for row in x),
    )


@on_sizes
def lists_of_numbers(x):
    values = [value * 2 for value in x[:, 0].tolist()]
    places = []
    for place, value in enumerate(values):
        if value > -9:
            places.append(place)
    return torch.tensor(values), torch.tensor(places) + len(places)


@on_sizes
def a_list_that_a_helper_grows(x):
    def grow(items, rows):
        for row in rows:
            items.append(row + 1)

    found = {"rows": []}
    rows = found["rows"]
    grow(rows, x)
    return torch.stack(found["rows"]) * len(rows)


@on_sizes
def a_list_as_the_result(x):
    return [row * 2 for row in x]


@on_sizes
def nested_loops_that_write(x):
    table = x.new_zeros(len(x), len(x))
    for i in range(len(x)):
        for j in range(i + 1):
            table[i, j] = x[i] @ x[j] + table[i - 1, j]
    return table


@on_sizes
def state_in_containers(x):
    state = {"hidden": [x[0], x[0] * 2], "steps": 0}
    for row in x:
        first, second = state["hidden"]
        state = {"hidden": [second + row, first * 0.5], "steps": state["steps"] + 1}
    return state["hidden"][0] / state["steps"]


@on_sizes
def a_while_on_a_size(x):
    while x.shape[0] > 1:
        half = x.shape[0] // 2
        x = x[:half] + x[half : 2 * half]
    return x


@on_sizes
def unpacking(x):
    first, second = x[:2] if len(x) > 1 else x.expand(2, 4)
    return first * second


@pytest.mark.parametrize("function", ON_SIZES, ids=name)
def test_a_loop_on_a_size(function):
    by_size(function)


def test_no_iteration():
    by_size(zip_and_enumerate, (3, 0))
    by_size(lambda x: torch.tensor([row.sum().item() for row in x]) * any(row[0] > 0 for row in x), (3, 0))


def test_a_long_range_that_may_end_early_is_not_unrolled():
    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.scores = nn.Embedding.from_pretrained(torch.eye(9).roll(-1, 1))

        def forward(self, tokens):
            for _ in range(200):
                following = self.scores(tokens[-1:]).argmax(-1)
                tokens = torch.cat([tokens, following])
                if following.item() == 0:
                    break
            return tokens

    proto = check(Decoder(), *map(torch.tensor, ([5, 3], [2, 2, 8], [1])), dynamic=[[0]])
    assert (op_types(proto).count("Loop"), op_types(proto).count("If")) == (1, 0)


def test_a_recurrent_cell():
    class Steps(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = nn.LSTMCell(4, 3)

        def forward(self, x):
            state, outputs = None, []
            for row in x:
                state = self.cell(row, state)
                outputs.append(state[0])
            return torch.stack(outputs)

    by_size(Steps(), verify=True)


def test_a_loop_whose_types_keep_changing_is_refused_at_its_line():
    def deeper(x):
        while x.sum() < 100:
            x = torch.stack([x, x])
        return x.sum()

    assert "while" in refused(deeper, *near(1), "data-dependent-branch", "keep changing").source_line


def test_a_list_that_grows_while_a_loop_goes_through_it():
    def extended(items):
        total = 0
        for number, item in enumerate(items):
            total = total + item
            if number < 2 and item.sum() > 0:
                items.append(item - 2)
        return total

    by_data(lambda x: extended([x]))
    refused(lambda x: extended(list(x)), *near(1), "data-dependent-branch", "goes through it", dynamic=[[0]])
