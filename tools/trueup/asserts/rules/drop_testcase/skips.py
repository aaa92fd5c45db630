"""Skips: the decorators, `self.skipTest` and `raise SkipTest`."""

from __future__ import annotations

import ast
import re

from trueup.analysis.scopes import Binding
from trueup.asserts.assertions import arguments_of
from trueup.asserts.rules.drop_testcase.collection import is_collected_as_plain, tests_of
from trueup.asserts.rules.drop_testcase.decorators import becomes_a_mark
from trueup.asserts.rules.drop_testcase.draft import Draft, Drafts
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import Member, acting_hooks
from trueup.syntax.nodes import Definition, Function, contains, identifier, last_name, position

_SKIPS = ("unittest.skip", "unittest.skipIf", "unittest.skipUnless")
# `except SkipTest`, `assertRaises(SkipTest)`, `suppress(SkipTest)`
_HANDLES_SKIPS = re.compile(r"(?:except\b|[rR]aises\(|suppress\().*\bSkipTest\b")
_CATCHES = re.compile(r"except\b.*\b(?:Exception|SkipTest)\b")


def convert_skips(hierarchy: WholeHierarchy, drafts: Drafts) -> None:
    marked: set[Definition] = set()
    for member in hierarchy.members:
        for owner, decorator, name in hierarchy.decorators_named(member, _SKIPS):
            if becomes_a_mark(hierarchy, member, owner, decorator):
                marked.add(owner)
                _convert_decorator(hierarchy, drafts[member.source], member, owner, decorator, name)
        if "SkipTest" in member.text:
            _convert_raises(hierarchy, drafts[member.source], member)
    for case in hierarchy.test_cases if marked else ():
        _require_same_hooks(hierarchy, case, marked)
    for use in hierarchy.inherited_uses_of("skipTest"):
        _require_before_tear_down(hierarchy, use.member, use.method, use.node)
        draft, call, statement = drafts[use.member.source], use.call, use.statement
        if call and not _may_be_caught(hierarchy, use.member, use.method, use.node):
            draft.replace_callee(call, f"{draft.module('pytest', call)}.skip")
            draft.make_text(arguments_of(call, ["reason"], 1)["reason"])
        elif call and statement and position(statement) == position(call) and not call.keywords:
            draft.replace_callee(call, f"raise {draft.module('unittest', call)}.SkipTest")
        else:
            raise use.declined("may catch its own `skipTest`, and `pytest.skip` raises no `Exception`")


def _require_before_tear_down(hierarchy: WholeHierarchy, member: Member, method: Function, skip: ast.AST) -> None:
    if any(caller.name == "tearDown" for caller in hierarchy.callers(method, hierarchy.relatives(member))):
        raise member.declined("skips in `tearDown`, when pytest has already counted the test", skip)


def _convert_decorator(
    hierarchy: WholeHierarchy, draft: Draft, member: Member, owner: Definition, decorator: ast.expr, name: str
) -> None:
    if isinstance(owner, Function):
        if hierarchy.uses_of(owner.name):
            raise member.declined(f"calls the skipped test `{owner.name}`, and a mark would not skip that call", owner)
    elif not hierarchy.is_test_case(member) and is_collected_as_plain(hierarchy, member):
        raise member.declined("is also collected as a plain class, whose tests unittest's skip does not stop")
    if isinstance(decorator, ast.Call):
        from trueup.asserts.rules.drop_testcase.skip_marks import convert_skip

        convert_skip(draft, decorator, name.removeprefix("unittest."))
    else:
        draft.replace(decorator, f"{draft.module('pytest', decorator)}.mark.skip")


def _require_same_hooks(hierarchy: WholeHierarchy, case: Member, marked: set[Definition]) -> None:
    """A mark skips a test before its class and module are set up, and unittest's decorator after that.

    A failure of those hooks must still be reported, so some test that is never skipped has to run them. A hook that
    asserts is meant to fail now and then, and with it every test.
    """
    order, tests = hierarchy.order(case), [test for _, test in tests_of(hierarchy, case).values()]
    is_class_marked = any(member.node in marked for member in order)
    if not tests or not (is_class_marked or marked.intersection(tests)):
        return
    class_hooks = [hook for member in order for hook in acting_hooks(member.scope, "setUpClass", "tearDownClass")]
    is_hidden = marked.issuperset(tests) or any(contains(hook, ast.Assert) for hook in class_hooks)
    hooks = class_hooks if is_hidden and marked.intersection(tests) else []  # a skipped class never ran its own
    if not _has_unskipped_test(case):
        hooks += acting_hooks(case.source.scope, "setUpModule", "tearDownModule")
    if hooks:
        raise case.declined(f"runs `{hooks[0].name}` for skipped tests, and a mark could hide its failure", hooks[0])


def _has_unskipped_test(case: Member) -> bool:
    """Whether the class's module has one."""

    def may_skip(node: Definition) -> bool:
        return any("skip" in last_name(decorator).lower() for decorator in node.decorator_list)

    classes = (node for node in case.source.tree.body if isinstance(node, ast.ClassDef) and not may_skip(node))
    methods = (node for cls in classes for node in cls.body if isinstance(node, Function))
    return any(method.name.startswith("test") and not may_skip(method) for method in methods)


def _convert_raises(hierarchy: WholeHierarchy, draft: Draft, member: Member) -> None:
    """pytest understands `raise SkipTest(...)` too, so one that could be caught just stays."""
    for method in member.methods:
        for statement in member.scope.child(method).statements:
            match statement:
                case ast.Raise(ast.Call(function, [reason], []) as call, None) if not isinstance(reason, ast.Starred):
                    if hierarchy.dotted(call, member) != "unittest.SkipTest":
                        continue
                    _require_before_tear_down(hierarchy, member, method, statement)
                    start, end = draft.source.span(statement)[0], draft.source.span(function)[1]
                    is_plain = "(" not in draft.source.text[start:end]
                    if is_plain and not _may_be_caught(hierarchy, member, method, statement):
                        draft.replace_callee(call, f"{draft.module('pytest', call)}.skip", statement)
                        draft.make_text(reason)


def _may_be_caught(hierarchy: WholeHierarchy, member: Member, method: Function, node: ast.AST) -> bool:
    """Whether a handler around a skip, or around a call that leads to it, would catch unittest's and miss pytest's."""
    relatives = hierarchy.relatives(member)
    if any(_HANDLES_SKIPS.search(other.text) for other in relatives):
        return True
    calls = hierarchy.uses_of(*{caller.name for caller in hierarchy.callers(method, relatives)})
    calls = [use for use in calls if use.member in relatives]
    if not all(use.call for use in calls):
        return True  # a method that is handed on may be called under any handler
    for owner, inner in [(member, node), *((use.member, use.node) for use in calls)]:
        for outer in owner.ancestors(inner):
            if isinstance(outer, Function | ast.Lambda) and outer not in owner.methods:
                return True  # and so may an inner function
            if isinstance(outer, ast.Try) and inner in outer.body:
                kinds = (part for handler in outer.handlers if handler.type for part in ast.walk(handler.type))
                if any(identifier(part) == "Exception" for part in kinds):
                    return True
            wrappers = [item.context_expr for item in getattr(outer, "items", ())] + getattr(
                outer, "decorator_list", []
            )
            if any(_catches_exceptions(hierarchy, owner, wrapper) for wrapper in wrappers):
                return True
            inner = outer
    return False


def _catches_exceptions(hierarchy: WholeHierarchy, member: Member, wrapper: ast.expr) -> bool:
    """Whether a context manager or decorator is given `Exception`, or is the project's and catches that."""
    if any(identifier(part) == "Exception" for part in ast.walk(wrapper)):
        return True
    callee = getattr(wrapper, "func", wrapper)
    targets = list(hierarchy.names.resolve(callee, member.scope))
    for other in hierarchy.relatives(member):  # `self.transaction()`
        targets += other.scope.bindings.get(identifier(callee), ())
    return any(isinstance(one, Binding) and _CATCHES.search(hierarchy.code_reached_from(one)) for one in targets)
