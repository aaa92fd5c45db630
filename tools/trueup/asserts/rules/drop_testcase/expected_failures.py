"""`expectedFailure` becomes a strict `xfail`.

unittest expects the failure only of the test itself. Under the mark, a failure while the test is set up or torn down
counts too. So after a `setUp` the test applies the mark itself, and with a `tearDown` the class stays.
"""

from __future__ import annotations

import ast

from trueup.asserts.rules.drop_testcase.collection import is_collected_as_plain
from trueup.asserts.rules.drop_testcase.decorators import becomes_a_mark, can_take_fixture
from trueup.asserts.rules.drop_testcase.draft import Draft, Drafts
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import Member, acting_hooks
from trueup.syntax.nodes import Definition, Function

_CLEANUPS = ("addCleanup", "enterContext", "addClassCleanup", "enterClassContext")


def convert_expected_failures(hierarchy: WholeHierarchy, drafts: Drafts) -> None:
    for member in hierarchy.members:
        for owner, decorator, _ in hierarchy.decorators_named(member, ["unittest.expectedFailure"]):
            if not becomes_a_mark(hierarchy, member, owner, decorator):
                continue
            if not hierarchy.is_test_case(member) and is_collected_as_plain(hierarchy, member):
                raise member.declined("is also collected as a plain class, where `expectedFailure` does nothing")
            if _may_run(hierarchy, member, owner, "subTest"):
                raise member.declined("expects a failure in a subtest, which `xfail` does not count", owner)
            hook = _hook_among(hierarchy, member, "tearDown", "tearDownClass", "tearDownModule")
            if hook or _may_run(hierarchy, member, owner, *_CLEANUPS):
                what = f"`{hook}`" if hook else "a cleanup"
                raise member.declined(f"expects a failure, and `xfail` would take one in {what} for it", owner)
            draft = drafts[member.source]
            mark = f"{draft.module('pytest', decorator)}.mark.xfail(strict=True)"
            if hook := _hook_among(hierarchy, member, "setUp", "setUpClass", "setUpModule"):
                if not (
                    isinstance(owner, Function) and _apply_inside(hierarchy, draft, member, owner, decorator, mark)
                ):
                    raise member.declined(f"expects a failure, and `xfail` would take one in `{hook}` for it", owner)
            else:
                draft.replace(decorator, mark)


def _hook_among(hierarchy: WholeHierarchy, member: Member, *names: str) -> str:
    """The name of one of these hooks that runs around a class's tests, or nothing."""
    scopes = [other.scope for other in hierarchy.relatives(member)]
    scopes += [case.source.scope for case in hierarchy.cases_with(member)]
    return next((hook.name for scope in scopes for hook in acting_hooks(scope, *names)), "")


def _may_run(hierarchy: WholeHierarchy, member: Member, owner: Definition, *methods: str) -> bool:
    """Whether a test, the tests of a class, or their hooks may call one of TestCase's methods."""
    relatives = hierarchy.relatives(member)
    uses = [use for use in hierarchy.uses_of(*methods) if use.member in relatives]
    callers = (caller for use in uses for caller in hierarchy.callers(use.method, relatives))
    return any(owner in (member.node, caller) or caller.name.startswith("setUp") for caller in callers)


def _apply_inside(
    hierarchy: WholeHierarchy, draft: Draft, member: Member, test: Function, decorator: ast.expr, mark: str
) -> bool:
    """Apply the mark in the test's first statement, if nothing of the test runs before that."""
    others = {hierarchy.dotted(other, member) for other in test.decorator_list if other is not decorator}
    is_first = all(name.startswith(("unittest.skip", "pytest.mark.")) for name in others)
    if not (is_first and can_take_fixture(hierarchy, member, test, "request")):
        return False
    draft.remove_decorator(decorator)
    draft.add_parameter(test, "request")
    draft.insert_at_top(test, f"request.applymarker({mark})")
    return True
