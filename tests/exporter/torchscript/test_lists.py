"""Lists, of known length and built at run time."""

from typing import Optional

import pytest
import torch
from torch import Tensor

from tests.exporter.helpers import check, export, op_types, refused, run
from tests.exporter.torchscript.inputs import rows, signs


@torch.jit.script
def scaled_rows(x):
    parts: list[Tensor] = []
    for i in range(x.size(0)):
        parts.append(x[i] * i)
    return torch.stack(parts, -1), torch.cat(parts), parts[-1].to(parts[0].dtype), len(parts)


@pytest.mark.parametrize("opset", [13, 14, 20])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_a_list_built_in_a_loop(opset, dtype):
    inputs = [(x * 9).to(dtype) for x in rows()]
    assert "Loop" in op_types(check(scaled_rows, *inputs, dynamic=[[0]], opset_version=opset))


def test_old_opsets_unroll_the_loop_or_name_a_newer_one():
    check(scaled_rows, *signs(), opset_version=9)
    refused(scaled_rows, torch.ones(3, 4), "opset-too-low", match="opset 13", dynamic=[[0]], opset_version=11)


def test_a_list_of_unknown_length_is_returned_as_a_sequence():
    @torch.jit.script
    def model(x):
        return [row[: i + 1] for i, row in enumerate(x)]

    check(model, *rows(), dynamic=[[0]])


def test_lists_of_tuples_and_numbers():
    @torch.jit.script
    def model(x):
        found: list[tuple[Tensor, float, int]] = []
        counts: list[int] = [7]
        for i in range(x.size(0)):
            found.append((x[i] + 1, float(x[i, 0]), i))
            if bool(x[i, 1] > 0):
                counts.append(i)
        best, top = x[0], -1e9
        for row, score, index in found:
            if score > top:
                best, top = row * index, score
        return best, top, torch.tensor(counts), sum(counts), max(counts), 1 in counts, x[torch.tensor(counts[1:])]

    check(model, *rows(3, 1, 6, 5), dynamic=[[0]])


def test_the_methods_of_a_list_of_unknown_length():
    @torch.jit.script
    def model(x, at: int):
        parts = list(x.unbind(0))
        numbers = [i * i for i in range(x.size(0))]
        parts.insert(at, x[0] * 10)
        numbers.insert(at, -5)
        parts[-1] = parts[0] + 1
        numbers[-2] = 77
        parts.extend([x[0], x[-1]])
        popped = parts.pop(1) + parts.pop() + numbers.pop(0)
        parts.reverse()
        return popped, torch.stack(parts + parts[at:] + parts[:-1:2]), torch.tensor(numbers[::-1] + numbers)

    x = torch.randn(5, 4)
    check(model, (x, 1), (x[:2], -1), (x[:3], 9), (x[:1], -9), dynamic=[[0], []])


def test_a_list_of_known_length_is_indexed_at_run_time():
    @torch.jit.script
    def model(x, at: int):
        states = [x, x * 2, x * 3]
        for i in range(at + 3):
            states[i % 3] = states[(i + 1) % 3] + [5, 6, 7][at]
        return states[at], (x, -x)[at % 2], torch.cat(states)

    x = torch.randn(2, 4)
    check(model, (x, 0), (x, 2), (x, -1), (x, -3))


def test_a_list_is_shared_between_names_and_with_callees():
    def push(items: list[Tensor], x: Tensor) -> None:
        if bool(x.sum() > 0):
            items.append(x)

    @torch.jit.script
    def model(x):
        first = [x[0]]
        second = first
        for row in x:
            push(second, row)
        return torch.stack(first)

    check(model, *rows(), dynamic=[[0]])


def test_a_write_to_a_list_that_may_be_another_is_refused():
    @torch.jit.script
    def model(x):
        first, second = [x], [x, x]
        chosen = first if bool(x.sum() > 0) else second
        chosen.append(-x)
        return torch.cat(first)

    refused(model, torch.ones(2), "unsupported-mutation")


def test_splits_of_a_dynamic_dimension():
    @torch.jit.script
    def model(x):
        totals = [part.sum(0) for part in x.split(2)] + [part.mean(0) for part in x.chunk(3)]
        left, right = torch.cat([x, -x]).chunk(2)
        sizes: list[int] = torch.tensor([1, x.size(0) - 1]).tolist()
        return torch.stack(totals), left * right, x.split(sizes)[1]

    check(model, *rows(5, 1, 4, 6, 7), dynamic=[[0]])


def test_shapes_as_lists():
    @torch.jit.script
    def model(x):
        shape = list(x.shape[:-1])
        shape += [2, -1]
        count = 1
        for size in x.size():
            count *= size
        return x.view(shape), count, x.shape == [3, 4], x.new_ones([1] * x.dim() + shape[:1])

    check(model, *rows(), dynamic=[[0]], opset_version=9)


def test_tolist_of_a_dynamic_tensor():
    @torch.jit.script
    def model(x):
        chosen: list[int] = (x[:, 0] > 0).nonzero().flatten().tolist()
        total = torch.zeros(4)
        for index in chosen:
            total += x[index]
        return total

    check(model, *rows(), -torch.ones(2, 4), dynamic=[[0]])


def test_dicts_and_lists_as_arguments():
    @torch.jit.script
    def model(named: dict[str, Tensor], others: list[Tensor], scale: float = 2.0):
        result = {key + "!": value * scale for key, value in named.items()}
        result["rest"] = named.get("absent", others[0]) + others[1]
        if "a" in named:
            result.pop("a!")
        return result

    a, b, c = signs()
    check(model, ({"b": a, "a": b}, [c, a]), ({"b": c, "a": a}, [b, b]))


def test_an_output_that_may_be_none():
    @torch.jit.script
    def model(x) -> Optional[Tensor]:  # noqa: UP045
        return x + 1 if bool(x.sum() > 0) else None

    check(model, *signs())
    assert run(export(model, torch.ones(2)), -torch.ones(2)) == []
    refused(model, torch.ones(2), "opset-too-low", opset_version=14)


def test_a_dict_whose_keys_depend_on_the_data_is_refused():
    @torch.jit.script
    def model(x):
        result = {"x": x}
        if bool(x.sum() > 0):
            result["more"] = x
        return result

    refused(model, torch.ones(2), "unsupported-variant", match="keys of a dict")


def test_a_constant_list_that_grows_at_run_time():
    @torch.jit.script
    def model(x):
        numbers: list[float] = x[:, 0].tolist()
        joined, repeated = [1.0, 2.0] + numbers, [0.5] * x.size(0)  # noqa: RUF005
        joined[2], repeated[0] = 7.0, 3.0
        return torch.tensor(joined), torch.tensor(repeated), torch.cat([x] * x.size(0))

    check(model, *rows(), dynamic=[[0]])


def test_sorting_and_searching_numbers_that_are_known_only_at_run_time():
    @torch.jit.script
    def model(x):
        sizes, numbers = [x.size(0), 3, 7, 3], [float(number) for number in x[:, 0]]
        numbers.sort(reverse=True)
        found = sizes.count(3), sizes.index(3), numbers.index(float(x[0, 0])), sorted(sizes)[1]
        sizes.remove(3)
        return torch.tensor(numbers), torch.tensor(sizes), found

    check(model, *rows(3, 1, 6), dynamic=[[0]])
