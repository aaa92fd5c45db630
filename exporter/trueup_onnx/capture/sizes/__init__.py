"""Dynamic sizes during a capture: their formulas, and the tests on them that no line of Python spells out."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from trueup_onnx.capture.sizes import methods
from trueup_onnx.capture.sizes.audit import Audit
from trueup_onnx.capture.sizes.formulas import formulas_of
from trueup_onnx.capture.sizes.inputs import InputSizes
from trueup_onnx.capture.sizes.symbols import Symbols, enlargements, why_static
from trueup_onnx.inputs.example import Example
from trueup_onnx.torch_internals import patches, shapes
from trueup_onnx.torch_internals.tensors import FakeTensor

__all__ = ["Symbols", "enlargements", "reasoning", "why_static"]


@contextlib.contextmanager
def reasoning(example: Example) -> Iterator[None]:
    """Keep PyTorch's reasoning about sizes quick, and true for all of them. It must surround every trace."""
    inputs = InputSizes(example)
    audit = Audit(inputs)

    def rewrite(environment: shapes.ShapeEnv, formula: shapes.Expression, is_recorded: bool) -> shapes.Expression:
        if (audit.is_inside_operator or not is_recorded) and shapes.is_at_least_one(formula):
            return formula.args[1]  # only strides are worked out like this, and those of an empty tensor do not matter
        return formulas_of(environment).shortened(formula)

    with (
        patches.patched(FakeTensor, "contiguous", methods.contiguous),
        patches.allowing_empty_inputs(),
        patches.observing_inputs(inputs.declare),
        shapes.zero_and_one_not_special(),
        patches.without_extras(),
        patches.refuting(lambda environment, test, outcome: formulas_of(environment).may_be(test, outcome)),
        patches.rewriting_integers(rewrite),
        patches.answering(audit.answer),
        patches.wrapping_calls(audit.call),
    ):
        yield
