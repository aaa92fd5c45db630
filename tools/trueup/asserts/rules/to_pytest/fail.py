"""`self.fail`."""

from __future__ import annotations

from trueup.asserts.assertions import Assertion
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.rules.to_pytest.registry import converts
from trueup.asserts.safety.handlers import how_caught
from trueup.editing.edits import Declined, Repair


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
    return rewrite.repair(
        title, f"raise {rewrite.builtin('AssertionError')}({rewrite.keep(message) if message else ''})"
    )
