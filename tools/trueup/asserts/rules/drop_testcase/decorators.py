"""Which decorators work on a plain class, and which parameters of a test pytest would take for fixtures."""

from __future__ import annotations

import ast
import re

from trueup.analysis.decorators import WITHOUT_EFFECTS, is_patch, is_test_mark
from trueup.analysis.names import External
from trueup.analysis.scopes import Binding
from trueup.asserts.rules.drop_testcase.collection import tests_of
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import HOOKS, TEST_CASE_NAMES, Member, acting_hooks
from trueup.syntax.nodes import Definition, Function, brief, defaults_of, has_decorator, identifier, keyword_value

_EXPAND = "parameterized.parameterized.expand"
# These give a test its arguments, and hide them from pytest.
_SUPPLY_ARGUMENTS = ("hypothesis.given", _EXPAND)
_INNER_FUNCTION = re.compile(r"\n\s+def |\blambda\b")
_NEED_NO_TEST_CASE = re.compile(
    r"hypothesis\.\w+|parameterized\.parameterized\.expand|freezegun\.freeze_time|responses\.activate"
    r"|pytest\.fixture|typing\.override"
)
# A method call that only a TestCase answers, or one of unittest's ways to flag a test.
_NEEDS_TEST_CASE = re.compile(
    rf"""[."'](?:{"|".join(sorted(TEST_CASE_NAMES - {"run", "debug", "id"}))})\b|\.id\(\)|expectedFailure|TestCase"""
)


def require_known_decorators(hierarchy: WholeHierarchy) -> None:
    for member in hierarchy.members:
        for decorator in member.node.decorator_list:
            name = hierarchy.dotted(decorator, member)
            if not (is_test_mark(name) or is_patch(name) or name == "typing.final"):
                raise member.declined(f"has the decorator {_shown(decorator)}, which may need a TestCase", decorator)
        for owner in (member.node, *member.methods):
            for decorator in owner.decorator_list:
                if hierarchy.dotted(decorator, member) == "pytest.mark.parametrize":
                    raise member.declined("has a `parametrize` mark, which does nothing in a TestCase", decorator)
                if isinstance(owner, Function):
                    _require_harmless(hierarchy, member, owner, decorator)
    for case in hierarchy.test_cases:
        for member, test in tests_of(hierarchy, case).values():
            _require_no_fixtures(hierarchy, case, member, test)


def _shown(decorator: ast.expr) -> str:
    return brief(decorator.func if isinstance(decorator, ast.Call) else decorator)


def _is_known(name: str) -> bool:
    return name in WITHOUT_EFFECTS or is_test_mark(name) or is_patch(name) or bool(_NEED_NO_TEST_CASE.fullmatch(name))


def _require_harmless(hierarchy: WholeHierarchy, member: Member, method: Function, decorator: ast.expr) -> None:
    name = hierarchy.dotted(decorator, member)
    if _is_known(name) or identifier(decorator) in ("setter", "deleter"):
        return
    target = hierarchy.names.resolve_one(decorator.func if isinstance(decorator, ast.Call) else decorator, member.scope)
    if isinstance(target, Binding) and isinstance(target.statement, ast.stmt):
        text = hierarchy.code_reached_from(target)
        is_harmless, may_skip = not _NEEDS_TEST_CASE.search(text), "skip" in text.lower()
    else:  # CPython's own decorators are skips
        is_harmless = may_skip = isinstance(target, External) and target.name.startswith("test.support.")
    is_run_by_unittest = method.name.startswith("test") or method.name in HOOKS
    if not is_harmless and (is_run_by_unittest or isinstance(target, Binding)):
        raise member.declined(f"has the decorator {_shown(decorator)}, which may need a TestCase", decorator)
    # In a plain class, unittest's skip takes effect only when the test is called.
    has_hooks = any(acting_hooks(other.scope, "setUp", "tearDown") for other in hierarchy.relatives(member))
    if may_skip and has_hooks and method.name.startswith("test"):
        raise member.declined(f"is skipped by {_shown(decorator)}, and would run `setUp` all the same", decorator)


def becomes_a_mark(hierarchy: WholeHierarchy, member: Member, owner: Definition, mark: ast.expr) -> bool:
    """Whether one of unittest's decorators does. Below a wrapper that copies no attributes it stays as it is.

    There a mark would be lost, while unittest's skip raises when the test is called, in a plain class too.
    """
    index = owner.decorator_list.index(mark)
    for position, decorator in enumerate(owner.decorator_list):
        name = hierarchy.dotted(decorator, member)
        if name in ("builtins.staticmethod", "builtins.classmethod") or (name == _EXPAND and position > index):
            raise member.declined(f"has {_shown(mark)} with {_shown(decorator)}, which cannot take a mark", mark)
        if position < index and not _is_known(name):
            target = hierarchy.names.resolve_one(getattr(decorator, "func", decorator), member.scope)
            text = hierarchy.code_reached_from(target) if isinstance(target, Binding) else ""
            if _INNER_FUNCTION.search(text) and not re.search(r"\b(?:wraps|update_wrapper)\(", text):
                return False
    return True


def _mocks_from(hierarchy: WholeHierarchy, member: Member, decorators: list[ast.expr]) -> int:
    """How many positional arguments the `patch` decorators among these pass."""
    count = 0
    for decorator in decorators:
        name = hierarchy.dotted(decorator, member)
        if isinstance(decorator, ast.Call) and is_patch(name) and name.endswith((".patch", ".object")):
            index = 2 if name.endswith(".object") else 1
            new = keyword_value(decorator, "new") or next(iter(decorator.args[index:]), None)
            count += new is None or identifier(new) == "DEFAULT"
    return count


def _mocks_for(hierarchy: WholeHierarchy, case: Member, member: Member, test: Function) -> int:
    subclasses = [subclass for subclass in hierarchy.order(case) if member in hierarchy.order(subclass)]
    from_classes = sum(_mocks_from(hierarchy, subclass, subclass.node.decorator_list) for subclass in subclasses)
    return _mocks_from(hierarchy, member, test.decorator_list) + from_classes


def _required(test: Function) -> list[str]:
    defaults = defaults_of(test.args)
    every = [*test.args.posonlyargs, *test.args.args, *test.args.kwonlyargs]
    return [one.arg for one in every if one.arg not in defaults][0 if has_decorator(test, "staticmethod") else 1 :]


def _require_no_fixtures(hierarchy: WholeHierarchy, case: Member, member: Member, test: Function) -> None:
    if not (required := _required(test)):
        return
    names = {hierarchy.dotted(decorator, member) for decorator in test.decorator_list}
    if names.isdisjoint(_SUPPLY_ARGUMENTS) and (unfilled := required[_mocks_for(hierarchy, case, member, test) :]):
        raise member.declined(
            f"has `{test.name}`, whose parameter `{unfilled[0]}` pytest would take for a fixture", test
        )


def can_take_fixture(hierarchy: WholeHierarchy, member: Member, method: Function, fixture: str) -> bool:
    """Whether a method is a test that only pytest calls, and in which a new parameter would get its fixture."""
    if not method.name.startswith("test") or hierarchy.uses_of(method.name) or method.args.posonlyargs:
        return False
    if re.search(rf"(?<![\w.]){fixture}\b(?!=)", member.source.segment(method)):
        return False
    names = [hierarchy.dotted(decorator, member) for decorator in method.decorator_list]
    mocks = {_mocks_for(hierarchy, case, member, method) for case in hierarchy.cases_with(member)}
    return all(is_test_mark(name) or is_patch(name) for name in names) and mocks <= {len(_required(method))}
