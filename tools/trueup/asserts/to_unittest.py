"""`--to unittest`: inside TestCase classes, `assert` statements and calls of pytest become methods."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from trueup.analysis.scopes import Scope
from trueup.asserts import rules
from trueup.asserts.catchers import Notice, notice, require_unread_message
from trueup.asserts.classes import Family, class_of_self
from trueup.asserts.draft import Draft
from trueup.asserts.expectations import (
    convert_with_variable,
    for_warnings,
    message_may_differ,
    require_same_warnings,
    require_uncaught,
)
from trueup.asserts.frames import require_unobserved_frames
from trueup.asserts.places import Place, Stays, arguments_of, place_at, position, references
from trueup.asserts.pytest_rewriting import require_faithful_rewriting
from trueup.asserts.sharpen import Sharper, sharper, without_not
from trueup.asserts.suite import Suite
from trueup.asserts.values import is_none
from trueup.editing.edits import Repair
from trueup.engine.checker import Problem
from trueup.syntax.nodes import Function

_HELPERS = ("raises", "warns", "fail", "skip")


def pytest_style(suite: Suite) -> Iterator[tuple[ast.AST, Problem]]:
    """Each statement or call to convert, with its finding."""
    source = suite.source
    for match in re.finditer(r"assert\b", source.text):
        place = place_at(source, match.start())
        is_statement = isinstance(place.node, ast.Assert) and source.span(place.node)[0] == match.start()
        if is_statement and (family := _test_case_around(suite, place)):
            yield place.node, _problem(suite, place, family, "assert")
    if "pytest" in source.text:
        aliases = re.findall(rf"(?:{'|'.join(_HELPERS)})\s+as\s+(\w+)", source.text)
        for use in (use for word in {*_HELPERS, *aliases} for use in references(source, word)):
            if use.call and (helper := _helper(suite, use.parent)) and (family := _test_case_around(suite, use)):
                yield use.call, _problem(suite, use.parent, family, f"pytest.{helper}")


def _helper(suite: Suite, place: Place) -> str:
    assert isinstance(place.node, ast.Call)
    module, _, name = (suite.names.qualified(place.node.func, place.scope) or "").partition(".")
    return name if module == "pytest" and name in _HELPERS else ""


def _test_case_around(suite: Suite, place: Place) -> Family | None:
    scope: Scope | None = place.scope
    while scope and not isinstance(scope.node, ast.ClassDef):
        scope = scope.parent
    if not scope or scope is place.scope:
        return None
    family = suite.classes.family(scope)
    return family if family.looks_like_test_case else None


def _problem(suite: Suite, place: Place, family: Family, construct: str) -> Problem:
    def repair() -> Repair:
        converter = _Converter(suite, place, family)
        if isinstance(place.node, ast.Assert):
            return converter.assertion(place.node)
        assert isinstance(place.node, ast.Call)
        helper = construct.removeprefix("pytest.")
        return converter.outcome(place.node, helper) if helper in ("fail", "skip") else converter.expectation(helper)

    return suite.problem(rules.pytest_style(construct=construct), place, construct, repair)


class _Converter:
    def __init__(self, suite: Suite, place: Place, family: Family) -> None:
        self._suite = suite
        self._place = place
        self._family = family
        method = place.scope.node
        names = (
            [argument.arg for argument in [*method.args.posonlyargs, *method.args.args]]
            if isinstance(method, Function)
            else []
        )
        if not names or not class_of_self(names[0], place.scope):
            raise Stays("it is not directly in a method that has `self`")
        self._self = names[0]
        family.require_unchanged("failureException")
        suite.require_no_introspection(place)
        require_unread_message(suite, place)

    def _call(self, draft: Draft, method: str, *holes: str) -> Repair:
        self._family.require(method)
        return draft.repair(f"Use `{method}`", f"{self._self}.{method}({', '.join(holes)})")

    def assertion(self, statement: ast.Assert) -> Repair:
        draft = Draft(self._suite, self._place, statement)
        test, message = statement.test, statement.msg
        if isinstance(test, ast.Constant) and not test.value:
            return self._call(draft, "fail", *([draft.keep(message)] if message else []))
        # A chain that must hold has all its links evaluated whenever the test passes.
        is_plain_chain = isinstance(test, ast.Compare) and all(map(draft.values.is_inert, test.comparators[1:]))
        parts = [test.left, *test.comparators] if isinstance(test, ast.Compare) and is_plain_chain else [test]
        require_faithful_rewriting(self._suite, self._place, parts)
        if message and not draft.values.is_inert(message, evaluated=[test]):
            raise Stays("the message may raise or have an effect, and a method evaluates it even on success")
        better = sharper(test, True, draft.values)
        try:
            self._family.require(*([better.method] if better else []))
        except Stays:
            better = None
        if not better:
            test, holds = without_not(test, True)
            better = Sharper("assertTrue" if holds else "assertFalse", [test])
        holes = [draft.keep(operand) for operand in better.operands]
        if message:  # by keyword where it would look like a value to compare with
            is_plain = len(holes) > 1 or draft.values.type_of(message) == "str"
            holes.append(draft.keep(message) if is_plain else f"msg={draft.keep(message)}")
        return self._call(draft, better.method, *holes)

    def outcome(self, call: ast.Call, helper: str) -> Repair:
        draft = Draft(self._suite, self._place, call)
        for option in {keyword.arg for keyword in call.keywords} & {"pytrace", "allow_module_level"}:
            raise Stays(f"unittest has no counterpart to `{option}`")
        reason = arguments_of(call, ("reason",), 0).get("reason")
        if reason and draft.values.type_of(reason) not in ("", "str"):
            raise Stays(f"`pytest.{helper}` raises TypeError for a reason that is no string")
        if helper == "fail":
            require_uncaught(self._suite, self._place)
            return self._call(draft, "fail", *([draft.keep(reason)] if reason else []))
        if notice(self._suite, self._place, "SkipTest") is not Notice.NOTHING:
            raise Stays("code around it may treat `SkipTest` differently from pytest's `Skipped`")
        return self._call(draft, "skipTest", draft.keep(reason) if reason else '""')

    def expectation(self, helper: str) -> Repair:
        place = self._place
        if not isinstance(place.path[-2], ast.withitem):
            return self._of_call(helper)

        def convert(other: Place) -> Repair:
            if _helper(self._suite, other) != helper:
                raise Stays("its variable is also bound to another kind of context object")
            return self._of_block(other, helper)

        return convert_with_variable(
            self._suite, place, ("value", "exception") if helper == "raises" else None, convert
        )

    def _of_block(self, place: Place, helper: str) -> Repair:
        call, statement = place.node, place.path[-3]
        assert isinstance(call, ast.Call)
        if not isinstance(statement, ast.With) or len(call.args) > 1:
            raise Stays("it is not used as pytest documents it")
        draft = Draft(self._suite, place, call)
        first = "expected_exception" if helper == "raises" else "expected_warning"
        if any(keyword.arg == "check" for keyword in call.keywords):
            raise Stays("`assertRaises` has no counterpart to `check`")
        arguments = arguments_of(call, (first, "match"), int(helper == "raises"))
        kinds, pattern = arguments.get(first), None if is_none(arguments.get("match")) else arguments.get("match")
        if kinds and (is_none(kinds) or (isinstance(kinds, ast.Subscript) and "Group" in ast.unparse(kinds))):
            raise Stays("unittest does not accept its first argument")
        if kinds and pattern and position(pattern) < position(kinds) and not draft.values.is_inert(kinds):
            raise Stays("its keyword arguments would be evaluated in another order")
        require_uncaught(self._suite, place)
        if helper == "warns":
            require_same_warnings(self._suite, place, [*statement.body])
        elif kinds and pattern and message_may_differ(self._suite, place, kinds):
            raise Stays("`match=` also searches the exception's notes, and `assertRaisesRegex` does not")
        if helper == "raises":
            is_bound = getattr(place.path[-2], "optional_vars", None) is not None
            require_unobserved_frames(self._suite, place, is_bound=is_bound)
        holes = [draft.keep(kinds) if kinds else draft.builtin("Warning"), *([draft.keep(pattern)] if pattern else [])]
        repair = self._call(draft, f"assert{helper.title()}{'Regex' * bool(pattern)}", *holes)
        return for_warnings(self._suite, place, repair) if helper == "warns" else repair

    def _of_call(self, helper: str) -> Repair:
        call = self._place.node
        assert isinstance(call, ast.Call)
        if not isinstance(self._place.path[-2], ast.Expr) or len(call.args) < 2:
            raise Stays("its result is used, and unittest's is another")
        draft = Draft(self._suite, self._place, call)
        if isinstance(call.args[0], ast.Starred) or not draft.values.is_callable(call.args[1]):
            raise Stays("its second argument may not be callable, which only pytest rejects")
        require_uncaught(self._suite, self._place)
        if helper == "warns":
            require_same_warnings(self._suite, self._place, [*call.args[1:]])
        else:
            require_unobserved_frames(self._suite, self._place, is_bound=False)
        parts: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        repair = self._call(draft, f"assert{helper.title()}", *map(draft.keep, sorted(parts, key=position)))
        return for_warnings(self._suite, self._place, repair) if helper == "warns" else repair
