"""`self.fail`."""

from __future__ import annotations

import ast

from trueup.asserts.assertions import Assertion
from trueup.asserts.methods import without_not
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.rules.to_pytest.registry import converts
from trueup.asserts.safety.handlers import how_caught
from trueup.editing.edits import Declined, Repair
from trueup.syntax.nodes import last_name


@converts("fail")
def _fail(assertion: Assertion) -> Repair:
    rewrite = Rewrite(assertion.file, assertion.place, assertion.statement)
    message = assertion.arguments().get("msg")
    if not assertion.require_standard().has_test_case:
        raise Declined("no TestCase is seen to inherit it, so `fail` may mean something else")
    if how_caught(assertion.file, assertion.place):
        title = "Raise AssertionError, since pytest's `Failed` would be caught differently"
    elif not message and assertion.file.is_idiomatic:
        title = "Raise AssertionError, since `pytest.fail` is meant to be given a reason"
    else:
        reason = rewrite.keep_as_text(message) if message else ""
        return rewrite.repair("Use `pytest.fail`", f"{rewrite.module('pytest')}.fail({reason})")
    match assertion.place.path[-3]:
        case ast.If(test) if assertion.file.is_idiomatic and _only_checks_types(test):
            raise Declined(
                "linters would take `raise AssertionError` for a TypeError here; assert the condition instead"
            )
    return rewrite.repair(
        title, f"raise {rewrite.builtin('AssertionError')}({rewrite.keep(message) if message else ''})"
    )


def _only_checks_types(test: ast.expr) -> bool:
    test = without_not(test, True)[0]
    if isinstance(test, ast.BoolOp):
        return all(map(_only_checks_types, test.values))
    return isinstance(test, ast.Call) and last_name(test) in ("isinstance", "issubclass", "callable")
