"""Dynamic sizes during a capture: their formulas, and the tests on them that no line of Python spells out."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from trueup_onnx.capture.sizes import static
from trueup_onnx.capture.sizes.audit import Audit
from trueup_onnx.capture.sizes.formulas import formulas_of
from trueup_onnx.capture.sizes.inputs import InputSizes
from trueup_onnx.capture.sizes.repeats import Repeats
from trueup_onnx.errors import Source
from trueup_onnx.inputs.example import Example
from trueup_onnx.torch_internals import patches, shapes, tensors
from trueup_onnx.torch_internals.shapes import Expression, ShapeEnv


@contextlib.contextmanager
def reasoning(
    example: Example, here: Callable[[], Source], refuse: Callable[[str, str], Any], is_conditional: Callable[[], bool]
) -> Iterator[None]:
    """Keep PyTorch's reasoning about sizes quick, and true for all of them. It must surround every trace.

    Args:
        example: The inputs, with what the user has said of their sizes.
        here: Gives the line of the model that is running.
        refuse: Ends the export at that line, with a reason and advice.
        is_conditional: Whether that line runs for only some inputs.
    """
    inputs = InputSizes(example, is_conditional)
    audit = Audit(inputs, refuse)
    with (
        shapes.zero_and_one_not_special(),
        patches.allowing_empty_inputs(),
        patches.not_dividing_by_zero(),
        patches.without_extras(),
        patches.broadcasting_to_views(),
        patches.observing_inputs(inputs.declare),
        patches.observing_equations(lambda environment, equation: static.note_equation(environment, equation, here())),
        patches.rewriting_integers(functools.partial(_rewritten, audit)),
        patches.remembering_arithmetic(),
        patches.before_proofs(audit.settle),
        patches.answering(audit.answer),
        patches.wrapping_calls(Repeats(audit.call).call),
        patches.patched(tensors.FakeTensor, "contiguous", _contiguous),
    ):
        yield


def _rewritten(audit: Audit, environment: ShapeEnv, formula: Expression, is_recorded: bool) -> Expression:
    # PyTorch works out strides with max(1, n). Those of an empty tensor do not matter, and n alone is much simpler.
    if shapes.is_at_least_one(formula) and (audit.is_inside_operator or not is_recorded):
        return formula.args[1]
    return formulas_of(environment).shortened(formula)


def _contiguous(x: torch.Tensor, memory_format: torch.memory_format = torch.contiguous_format) -> Any:
    """The method tests the strides before it calls the operator, and each such test would be a decision."""
    if memory_format == torch.contiguous_format and tensors.is_known_contiguous(x):
        return x
    return torch.ops.aten.contiguous(x, memory_format=memory_format)
