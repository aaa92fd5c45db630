"""Python's own functions and methods on lists whose length is known only at run time."""

import functools
import itertools
import math

import pytest
import torch
import torch.nn.functional as F

from tests.exporter.control_flow.helpers import by_size, collector, name
from tests.exporter.helpers import run

CASES, case = collector()


@case
def slices_outside_any_loop(x):
    numbers = x[:, 0].tolist()
    return torch.tensor(numbers[-3:] + numbers[:1] + numbers[::-2])


@case
def searching(x):
    tokens = x.argmax(1).tolist()
    return x[: tokens.index(2)] if 2 in tokens else x, tokens.count(1)


@case
def a_handled_index(x):
    try:
        return x * x[:, 0].tolist()[4] + [row for row in x if row[0] > 0][-3]
    except IndexError:
        return x


@case
def the_sum_of_no_tensors_is_a_number(x):
    return (x[:, :1] + sum([row for row in x if row[0] > 0.5])).sum()


@case
def reversing(x):
    path = [row.argmax().item() for row in x]
    path.reverse()
    return torch.tensor([path])


@case
def sorting(x):
    ranked = [(row.argmax().item(), index) for index, row in enumerate(x)]
    ranked.sort(reverse=True)
    return x[[index for _, index in ranked[:3]]], torch.stack(sorted(x, key=torch.argmin, reverse=True))


@case
def the_best_by_a_key(x):
    return max(x, key=torch.argmax), min(range(len(x)), key=lambda index: x[index, 0].item())


@case
def indices_for_reading_and_writing(x):
    keep = [index for index in range(len(x)) if x[index, 0] > 0]
    y = x.clone()
    y[keep] = 0
    return y, x[keep, :2], x.t()[:, keep], x.new_tensor(keep), torch.Tensor(keep)


def add_parts(parts, x):
    parts += x.split(2)


@case
def extending_a_plain_list(x):
    parts, scores = [x[:1]], [x.sum()]
    add_parts(parts, x)
    scores.extend(x[x > 0])
    return torch.cat(parts), torch.stack(scores)


@case
def repeating(x):
    return torch.cat([x[:1], -x[:1]] * len(x))


@case
def pairs_as_a_tensor(x):
    spans, start = [], None
    for index, is_on in enumerate((x[:, 0] > 0).tolist()):
        if is_on and start is None:
            start = index
        elif not is_on and start is not None:
            spans.append((start, index))
            start = None
    return torch.tensor(spans, dtype=torch.long).reshape(-1, 2)


@case
def unzipping(x):
    rows, sums = zip(*[(row * 2, row.sum()) for row in x])  # noqa: B905
    return torch.stack(rows), torch.stack(sums)


@case
def collapsing_repeats(x):
    groups = itertools.groupby(x.argmax(1).tolist())
    return torch.tensor([token + 10 * len(list(group)) for token, group in groups])


@case
def a_product_of_ranges(x):
    return torch.stack([x[i] - x[j] for i, j in itertools.product(range(len(x)), range(0, len(x), 2))])


@case
def folding(x):
    kept = filter(lambda row: row[0] >= x[0, 0], x)
    return functools.reduce(torch.maximum, kept), torch.stack(list(itertools.accumulate(x)))


@case
def padding_to_the_longest(x):
    return torch.nn.utils.rnn.pad_sequence([row[row > 0] for row in x], padding_value=-1)


@case
def a_length_in_a_comprehension(x):
    count = (x[:, 0] > 0).sum().item()
    return torch.cat([part.softmax(0) for part in x.split([count, len(x) - count]) if len(part)])


@case
def powers_of_two(x):
    by_bits, by_logarithm = 1 << (len(x) - 1).bit_length(), 2 ** math.ceil(math.log2(len(x)))
    return F.pad(x, (0, 0, by_logarithm - len(x), by_bits - len(x))), len(x) >> 1


@pytest.mark.parametrize("function", CASES, ids=name)
def test_the_file_computes_what_python_does(function):
    by_size(function, (3, 1, 2, 5, 9, 9))


def test_sorting_a_nan_fails_the_run():
    proto = by_size(lambda x: torch.tensor(sorted(x[:, 0].tolist())))
    with pytest.raises(Exception, match="out of data bounds"):
        run(proto, torch.full((3, 4), math.nan))
