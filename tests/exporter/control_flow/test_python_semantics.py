"""Where a stand-in for a tensor, a number or an iterator could behave unlike the real thing."""

import contextvars
import functools
import itertools
import sysconfig
import types

import pytest
import torch
from torch import nn

from tests.exporter.control_flow.helpers import by_data, by_size, collector, name, near
from tests.exporter.helpers import check, export, op_types, refused, run

CASES, case = collector()
SCALE = contextvars.ContextVar("scale", default=1)


def halved_if_large(x):
    return x / 2 if x.sum() > 0 else x


def are_same(first, second):
    return first is second


def is_int(number):
    return type(number) is int


def rows(x):
    return x.shape[0]


@case
def identity_in_a_helper(x):
    return x + are_same(halved_if_large(x), x)


@case
def identity_in_the_caller(x):
    return x + 1 if halved_if_large(x) is x else x


@case
def identity_through_a_hash(x):
    return x + (halved_if_large(x) in {x})


@case
def identity_in_a_generator(x):
    y = x / 2 if x.sum() > 0 else x
    return x + sum(each is y for each in [x])


@case
def type_in_a_helper(x):
    return x + is_int(x.shape[0]) + 2 * is_int(x.argmax().item())


@case
def type_of_what_a_helper_returns(x):
    return x + (type(rows(x)) is int)


@case
def class_of_a_split(x):
    return x + isinstance(x.split(2), tuple) + 2 * isinstance(x.split(2), list)


@case
def a_test_on_a_size_matched_against_true(x):
    match x.shape[0] > 3:
        case True:
            return -x
    return x


@case
def a_size_from_data_that_equals_another(x):
    return x + 1 if len(x[x[:, 0] > 0]) == len(x) else x


@case
def an_attribute_of_a_tensor(x):
    y = x + 1
    y.scale = 1
    if x.sum() > 0:
        y.scale = 2
    return y * y.scale


@case
def a_context_variable(x):
    SCALE.set(1)
    if x.sum() > 0:
        SCALE.set(2)
    return x * SCALE.get()


@case
def any_stops_early(x):
    return x + any(x[index].sum() < 1e6 for index in range(2 * len(x)))


@case
def a_generator_runs_when_it_is_asked(x):
    y = x.clone()
    doubled = (y[index] * 2 for index in range(len(y)))
    y += 1
    return sum(doubled)


@case
def the_first_that_fits(x):
    return next((row for row in x if row[0] > 0), x[0] * 0) * next((n for n in (2, 4) if n >= len(x)), 7)


@case
def a_handled_unpacking(x):
    try:
        _, second = x.split(3)
    except ValueError:
        return x
    return second


@case
def min_and_max_keep_the_first_beside_nan(x):
    root = x[0, 0].sqrt()
    return x * max(0.5, root), x * min(root, 0.5), max(x[0, 1], root), max(row[0].sqrt() for row in x)


@case
def a_number_or_a_tensor_as_output(x):
    total = 0.0
    if x.sum() > 0:
        total = x.sum().double()
    return x, total


@case
def kept_indices(x):
    keep = [index for index in range(len(x)) if x[index, 0] > 0]
    return x[keep], torch.LongTensor(keep)


@case
def a_test_inside_a_check_is_no_fact(x):
    assert sorted([len(x), 4])[0] <= 4
    assert bool(len(x) > 2) + 1 > 0
    return x + (len(x) > 4) + (2 if len(x) > 2 else 0)


@case
def a_float_that_differs_from_itself(x):
    root = x[0, 0].sqrt().item()
    return -x if root != root else x


@case
def two_tests_compared(x):
    return -x if (len(x) > 4) != (x.sum().item() > 0) else x


@case
def one_of_two_tests(x):
    return -x if (len(x) > 4) ^ (x.sum().item() > 0) ^ True else x


@case
def none_until_the_first_iteration(x):
    total = None
    for index in range(len(x)):
        total = total + x[index] if index > 0 else x[index]
    return total * 2


@case
def an_index_that_the_loops_range_allows(x):
    for _ in range(len(x) - 2):
        x = x + x[2]
    return x


@functools.cache
def positions(count):
    return torch.arange(count)[:, None]


@case
def sizes_as_keys(x):
    quotient, remainder = divmod(len(x), 2)
    return x + positions(len(x)) + quotient * remainder + (len(x) in {1, 3}) + (x.shape in {(2, 4)})


@case
def an_endless_count(x):
    for step in itertools.count(1):
        x = x / 2
        if x.norm() < 1:
            return x * step
    return None


@pytest.mark.parametrize("function", CASES, ids=name)
def test_the_file_computes_what_python_does(function):
    by_size(function, (3, 1, 1, 2, 2, 5, 5, 9))


def twice(x):
    doubled = map(torch.relu, x)
    return sum(doubled) + sum(doubled)


def endless(x):
    return sum(row * factor for row, factor in zip(x, itertools.cycle([2, 3])))


def rounding(x):
    try:
        return x + int(x.sum())
    except ValueError:
        return x


@pytest.mark.parametrize(("function", "reason"), [(twice, "several goes"), (endless, "more than"), (rounding, "NaN")])
def test_what_cannot_be_followed_is_refused_at_its_line(function, reason):
    finding = refused(function, *near(1), "data-dependent-branch", reason, dynamic=[[0]])
    assert finding.region[0] == function.__code__.co_firstlineno + (1 if function is endless else 2)


LIBRARY = """
scale, options = 1, {"shift": 0}

def configure(value):
    global scale
    scale = options["shift"] = value

def apply(x):
    return x * scale + options["shift"]
"""


def test_the_globals_of_an_installed_library():
    library = types.ModuleType("library")
    library.__file__ = f"{sysconfig.get_path('purelib')}/library.py"
    exec(compile(LIBRARY, library.__file__, "exec"), vars(library))
    configure, apply = library.configure, library.apply

    def function(x):
        configure(1)
        if x.sum() > 0:
            configure(2)
        return apply(x)

    export(function, *near(1))
    assert type(library.scale) is type(library.options["shift"]) is int
    by_data(function)


class Counting(nn.Module):
    def __init__(self, is_read):
        super().__init__()
        self.count, self.is_read = 1, is_read

    def forward(self, x):
        if x.sum() < -1e9:
            self.count += 1
        return x * self.count if self.is_read else x * 2


def test_a_counter_that_only_the_other_side_advances():
    model = Counting(is_read=True)
    assert "x.sum() <" in refused(model, *near(1), "unsupported-mutation", "`count`").source_line
    assert model.count == 1
    by_data(Counting(is_read=False))


def test_an_int_that_outgrows_64_bits_fails_the_run_and_does_not_wrap():
    def checksum(x):
        number = 1
        for _ in x:
            number = number * 1000 + 7
        return x + number % 11

    proto = by_size(checksum, (3, 1, 6))
    with pytest.raises(Exception, match="out of data bounds"):
        run(proto, torch.ones(7, 4))


def test_arithmetic_on_sizes_is_not_checked_for_overflow():
    assert "Less" not in op_types(by_size(lambda x: x * (x.shape[0] * x.numel() + x.shape[0] ** 2)))


def test_a_path_for_compilers_that_fails_gives_way_to_the_eager_one():
    def function(x):
        if torch.compiler.is_compiling():
            raise ValueError("pass a mask")
        return halved_if_large(x)

    by_data(function)


def test_sizes_that_meet_on_one_side_only_may_be_broadcast():
    def function(x, y):
        return x + y if x.sum() > 0 else x

    inputs = [(torch.ones(a, 2), torch.ones(b, 2)) for a, b in [(3, 3), (1, 4), (4, 1)]]
    check(function, *inputs, (-torch.ones(2, 2), torch.ones(5, 2)), dynamic=[[0], [0]])


class EarlyExit(Exception):
    pass


def test_an_exception_that_carries_a_tensor():
    def layer(x):
        if x.sum() > 0:
            raise EarlyExit(x * 2)
        return x + 1

    def function(x):
        try:
            return layer(x)
        except EarlyExit as early:
            return early.args[0]

    by_data(function)
