"""pytest has nothing like `assertCountEqual`. Where `sorted` or `Counter` cannot do its job, a plain TestCase does."""

from __future__ import annotations

import ast

from trueup.asserts.rules.drop_testcase.draft import Drafts
from trueup.asserts.rules.drop_testcase.hierarchy import TEST_CASES, WholeHierarchy


def convert_count_equal(hierarchy: WholeHierarchy, drafts: Drafts) -> None:
    for use in hierarchy.inherited_uses_of("assertCountEqual"):
        if use.through != "self" or any(other.defines("fail") for other in hierarchy.relatives(use.member)):
            raise use.declined("uses TestCase's `assertCountEqual` in a way that has no counterpart")
        draft, scope = drafts[use.member.source], use.member.scope.child(use.method)
        is_imported = (
            hierarchy.names.resolve_one(ast.copy_location(ast.Name("TestCase"), use.node), scope) in TEST_CASES
        )
        test_case = "TestCase" if is_imported else f"{draft.module('unittest', use.node)}.TestCase"
        if use.call:
            draft.replace_callee(use.call, f"{test_case}().assertCountEqual")
        else:
            draft.replace(use.node.value, f"{test_case}()")
