"""`assertDictContainsSubset` is gone, and has no successor."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.asserts.examples import in_test_case
from trueup.asserts.triggers import on_truth_or_old_name
from trueup.diagnostics import Example, rule
from trueup.engine.checker import Problem, check

if TYPE_CHECKING:
    from trueup.asserts.file_context import FileContext


@rule(
    "TA008",
    "removed-assertion",
    summary="`assertDictContainsSubset` was removed in Python 3.12",
    description=(
        "It raises AttributeError on Python 3.12, and no other method took its place. There is no fix, because every "
        "replacement treats some mappings differently."
    ),
    message="`{method}` was removed in Python 3.12",
    help="write `assertLessEqual(subset.items(), dictionary.items())`",
    examples=[
        Example(
            in_test_case('self.assertDictContainsSubset({"tea": 1}, dict(tea=1, jam=2))'),
            in_test_case('self.assertLessEqual({"tea": 1}.items(), dict(tea=1, jam=2).items())'),
        )
    ],
)
def removed_assertion(*, method: str) -> None: ...


@check(removed_assertion, trigger=on_truth_or_old_name)
def find(file: FileContext) -> Iterator[Problem]:
    from trueup.asserts.assertions import uses_of_methods

    for assertion in uses_of_methods(file, ["assertDictContainsSubset"]):
        if assertion.is_inherited:
            problem = assertion.problem(removed_assertion(method=assertion.method))
            yield problem._replace(span=file.source.span(assertion.attribute))
