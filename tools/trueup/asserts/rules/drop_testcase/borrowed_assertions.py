"""What cannot become an `assert` is taken from a plain TestCase, as in `TestCase().assertCountEqual(a, b)`.

pytest has nothing like `assertCountEqual`, and a statement cannot be passed on as `self.assertIn` can.
"""

from __future__ import annotations

import ast

from trueup.asserts.methods import PARAMETERS, rests_on
from trueup.asserts.rules.drop_testcase.draft import Drafts
from trueup.asserts.rules.drop_testcase.hierarchy import TEST_CASES, WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import can_be_borrowed


def borrow_assertions(hierarchy: WholeHierarchy, drafts: Drafts) -> None:
    for use in hierarchy.inherited_uses_of(*PARAMETERS):
        relatives = hierarchy.relatives(use.member)
        is_changed = any(other.defines(name) for other in relatives for name in rests_on(use.name))
        if is_changed or use.through != "self" or not can_be_borrowed(use.node, use.member.parents[use.node]):
            raise use.declined(f"uses TestCase's `{use.name}`")
        draft, scope = drafts[use.member.source], use.member.scope.child(use.method)
        name = ast.copy_location(ast.Name("TestCase"), use.node)
        is_imported = hierarchy.names.resolve_one(name, scope) in TEST_CASES
        test_case = "TestCase" if is_imported else f"{draft.module('unittest', use.node)}.TestCase"
        if use.call:
            draft.replace_callee(use.call, f"{test_case}().{use.name}")
        else:
            draft.rename(use.node, f"{ast.unparse(use.node.value)}.{use.name}", f"{test_case}().{use.name}")
