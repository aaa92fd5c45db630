"""Asking for a value's scalar type, and type promotion."""

import onnx_ir as ir
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from trueup_onnx import Unsupported, Value
from trueup_onnx.aten.graph import Type
from trueup_onnx.translate.dtypes import result_type, scalar_type

DTYPES = [
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int32,
    torch.int64,
    torch.half,
    torch.bfloat16,
    torch.float,
    torch.double,
]


def value(*type):
    return Value(ir.Value(), Type(*type))


@pytest.mark.parametrize(
    ("thing", "dtype"),
    [
        (value(torch.half, (2,)), torch.half),
        (value(torch.int64, (), "scalar"), torch.int64),
        (value(torch.int8, None, "sequence"), torch.int8),
        (value(torch.float, None, "optional"), torch.float),
        ([value(torch.int32, (2,)), None], torch.int32),
        (torch.ones(1, dtype=torch.uint8), torch.uint8),
        (True, torch.bool),
        (1.5, torch.double),
    ],
)
def test_known_types(thing, dtype):
    assert scalar_type(thing) == scalar_type(thing, torch.int16) == dtype


@pytest.mark.parametrize("thing", [None, [], "text", value(), value(None, None, "sequence"), [1, value()]])
def test_an_unknown_type_gives_the_default_or_a_clear_error(thing):
    assert scalar_type(thing, torch.int16) == torch.int16
    with pytest.raises(Unsupported, match="element type"):
        scalar_type(thing)


tensors = st.builds(torch.ones, st.sampled_from([(), (2,)]), dtype=st.sampled_from(DTYPES))


@given(tensors, tensors | st.sampled_from([True, 2, 2.5]))
def test_promotion_follows_pytorch(a, b):
    ours = [value(x.dtype, tuple(x.shape)) if isinstance(x, torch.Tensor) else x for x in (a, b)]
    assert result_type(*ours) == result_type(*reversed(ours)) == torch.result_type(a, b)
