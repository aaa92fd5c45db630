"""`assertEquals` becomes `assertEqual`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.asserts.examples import in_test_case
from trueup.asserts.methods import ALIASES
from trueup.asserts.triggers import on_truth_or_old_name
from trueup.diagnostics import Example, rule
from trueup.editing.edits import Declined, Repair
from trueup.engine.checker import Problem, check
from trueup.syntax.documents import Edit

if TYPE_CHECKING:
    from trueup.asserts.assertions import Assertion
    from trueup.asserts.file_context import FileContext

_RECORDS_WARNINGS = r"assertWarns|\.warns\(|catch_warnings"


@rule(
    "TA002",
    "removed-alias",
    summary="an assertion goes by a name that Python 3.12 removed",
    description="`assertEquals`, `failUnless`, `assertRegexpMatches` and the like raise AttributeError on Python 3.12.",
    message="`{alias}` was removed in Python 3.12; its name is `{method}`",
    examples=[Example(in_test_case("self.assertEquals(1 + 2, 3)"), in_test_case("self.assertEqual(1 + 2, 3)"), True)],
)
def removed_alias(*, alias: str, method: str) -> None: ...


@check(removed_alias, trigger=on_truth_or_old_name)
def find(file: FileContext) -> Iterator[Problem]:
    from trueup.asserts.assertions import uses_of_methods

    for assertion in uses_of_methods(file, ALIASES):
        if assertion.is_inherited:
            problem = assertion.problem(removed_alias(alias=assertion.written, method=assertion.method), _repair)
            yield problem._replace(span=file.source.span(assertion.attribute))


def _repair(assertion: Assertion) -> Repair:
    file, alias, method = assertion.file, assertion.written, assertion.method
    if not assertion.hierarchy:
        raise Declined("the class of `self` is not known, and may define the name")
    assertion.hierarchy.require_unchanged(alias, method)  # the alias does not go through an override
    if "Deprecat" in file.source.text and file.search_function(_RECORDS_WARNINGS, assertion.place):
        raise Declined("the test may expect the alias's DeprecationWarning")
    end = file.source.span(assertion.attribute)[1]
    return Repair(f"Use `{method}`", (Edit(end - len(alias), end, method),))
