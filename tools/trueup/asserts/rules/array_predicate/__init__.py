"""Assertions on tensor and array predicates become the helpers that say which elements differ."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from trueup.asserts.examples import with_torch
from trueup.diagnostics import Example, rule
from trueup.engine.checker import Context, Problem, check

if TYPE_CHECKING:
    from trueup.asserts.file_context import FileContext


@rule(
    "TA006",
    "array-predicate",
    summary="an assertion on `torch.equal`, `allclose` or `array_equal` does not say which elements differ",
    description=(
        "The helpers of `torch.testing` and `numpy.testing` report how many elements differ, where, and by how much. "
        "Their defaults are not those of the predicates, so the fix spells out tolerances, NaN, dtypes and "
        "broadcasting. It is unsafe because sparse, meta, quantized and masked operands can still be judged "
        "differently. `--strict-dtype` writes shorter forms that also compare dtypes."
    ),
    message="`{predicate}` does not say which elements differ",
    examples=[
        Example(
            with_torch("assert torch.equal(a, b)"),
            with_torch("torch.testing.assert_close(a, b, rtol=0, atol=0, check_dtype=False)"),
            True,
            "--unsafe-fixes",
        )
    ],
)
def array_predicate(*, predicate: str) -> None: ...


def _trigger(text: str, _: Context) -> bool:
    if "assert" not in text or ("torch" not in text and "numpy" not in text):
        return False
    # `equal(`, `array_equal(` or `equal as`, but not `assert_equal(`
    return "allclose" in text or bool(re.search(r"equal(?:(?<!\wequal)|(?<=\barray_equal))\s*(?:[()#\\]|as\b)", text))


@check(array_predicate, trigger=_trigger)
def find(file: FileContext) -> Iterator[Problem]:
    from trueup.asserts.predicates import asserted, predicates

    for predicate in predicates(file, near_asserts=True):
        if assertion := asserted(file, predicate):
            from trueup.asserts.rules.array_predicate.convert import convert

            problem = file.problem(array_predicate(predicate=predicate.name), assertion.place, predicate.name)
            yield problem.with_repair(partial(convert, file, predicate, assertion))
