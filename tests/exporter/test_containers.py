"""Inputs and results that are no plain real tensors."""

import threading
import types
from collections import OrderedDict

import numpy as np
import pytest
import torch
import transformers
from torch import randn

import trueup_onnx
from tests.exporter.helpers import Function, export, refused, run


class Result(OrderedDict):
    pass


class Batch(dict):
    def total(self):
        return self["left"] + self["right"] * self["scale"]


class Pair(tuple):
    pass


def test_subclasses_of_dict_and_tuple_go_in_and_out():
    def function(batch):
        return Result(total=batch.total(), both=Pair([batch["left"], -batch["right"]]), scale=batch["scale"])

    proto = export(function, Batch(left=randn(3), scale=2, right=randn(3)), dynamic_shapes=({0: "n"},), verify=True)
    assert [x.name for x in proto.graph.input] == ["args_0_left", "args_0_right"]
    assert [x.name for x in proto.graph.output] == ["total", "both_0", "both_1", "scale"]
    assert [x.tolist() for x in run(proto, (torch.ones(1), torch.ones(1)))] == [[3], [1], [-1], 2]


@pytest.mark.parametrize("is_program", [False, True])
def test_complex_tensors_go_in_and_out_with_a_last_dimension_of_2(is_program):
    def function(z, x):
        return (z * x).conj(), z.abs()

    model, example = Function(function), (randn(2, 3, dtype=torch.complex64).conj(), randn(3))
    if is_program:
        length = torch.export.Dim("n")
        model = torch.export.export(model, example, dynamic_shapes=(({1: length}, {0: length}),))
    proto = export(model, example, dynamic=[[-1], [0]], verify=True)
    z, x = randn(2, 5, dtype=torch.complex64), randn(5)
    want = [torch.view_as_real((z * x).conj().resolve_conj()), z.abs()]
    torch.testing.assert_close(run(proto, (torch.view_as_real(z), x)), want)


def test_a_tokenizers_batch_goes_in_and_out():
    def scale(batch, x):
        return transformers.BatchEncoding({"scaled": batch.input_ids * x})

    result = trueup_onnx.export(
        Function(scale), (transformers.BatchEncoding({"input_ids": torch.arange(3)}), torch.ones(3))
    )
    assert result.verification.verified
    assert [x.name for x in result.model.graph.outputs] == ["scaled"]


def test_an_object_that_cannot_be_copied_is_refused():
    locked = types.SimpleNamespace(x=torch.ones(2), lock=threading.Lock())
    refused(lambda given: given.x, locked, "invalid-argument", "cannot be copied")


def test_any_value_without_tensors_is_a_constant():
    def apply(settings, x, dtype, part, activation, shift, y):
        return (activation(x[part]) * settings.gain + shift + y).to(dtype), np.float64(2)

    x, y, settings = randn(4), randn(2), types.SimpleNamespace(gain=3)
    args = settings, x, torch.float64, slice(2), torch.relu, np.float32(0.5), y
    proto = export(apply, args, input_names=["x", "y"], verify=True)
    torch.testing.assert_close(run(proto, (x, y))[0], apply(*args)[0])


def test_a_counter_in_an_argument_without_tensors_is_refused():
    def count(x, state):
        state.step += 1
        return x * state.step

    state = types.SimpleNamespace(step=0)
    refused(count, (randn(2), state), "invalid-argument", "SimpleNamespace.step")
    assert state.step == 0
