"""Find what is pytest style inside TestCase classes, and write the method for each."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from trueup.analysis.references import Place, place_at, references
from trueup.asserts.assertions import arguments_of
from trueup.asserts.file_context import FileContext
from trueup.asserts.methods import MethodCall, specific_method, without_not
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.safety.context_objects import convert_with_variable
from trueup.asserts.safety.expectations import (
    for_warnings,
    may_be_group,
    require_same_outcome,
    require_uncaught,
)
from trueup.asserts.safety.handlers import how_caught, require_unread_message
from trueup.asserts.safety.overrides import Hierarchy, class_of_self
from trueup.asserts.safety.pytest_rewriting import require_faithful_rewriting
from trueup.asserts.safety.side_effects import is_inert, require_same_order
from trueup.editing.edits import Declined, Repair
from trueup.syntax.nodes import Function, is_none, parameters, position

_HELPERS = ("raises", "warns", "fail", "skip")


def constructs(file: FileContext) -> Iterator[tuple[Place, str, Hierarchy]]:
    """Each statement or call to convert, with what it is and the class around it."""
    source = file.source
    for match in re.finditer(r"assert\b", source.text):
        place = place_at(source, match.start())
        is_statement = isinstance(place.node, ast.Assert) and source.span(place.node)[0] == match.start()
        if is_statement and (hierarchy := _test_case_around(file, place)):
            yield place, "assert", hierarchy
    if "pytest" in source.text:
        aliases = re.findall(rf"(?:{'|'.join(_HELPERS)})\s+as\s+(\w+)", source.text)
        for use in (use for word in {*_HELPERS, *aliases} for use in references(source, word)):
            if use.call and (helper := _helper(file, use.parent)) and (hierarchy := _test_case_around(file, use)):
                yield use.parent, f"pytest.{helper}", hierarchy


def _helper(file: FileContext, place: Place) -> str:
    assert isinstance(place.node, ast.Call)
    module, _, name = (file.names.qualified(place.node.func, place.scope) or "").partition(".")
    return name if module == "pytest" and name in _HELPERS else ""


def _test_case_around(file: FileContext, place: Place) -> Hierarchy | None:
    scope = place.scope.enclosing_class
    if not scope or scope is place.scope:
        return None
    hierarchy = file.hierarchies.of_class(scope)
    return hierarchy if hierarchy.looks_like_test_case else None


def convert(file: FileContext, place: Place, construct: str, hierarchy: Hierarchy) -> Repair:
    converter = _MethodWriter(file, place, hierarchy)
    if isinstance(place.node, ast.Assert):
        return converter.assertion(place.node)
    assert isinstance(place.node, ast.Call)
    helper = construct.removeprefix("pytest.")
    return converter.outcome(place.node, helper) if helper in ("fail", "skip") else converter.expectation(helper)


class _MethodWriter:
    def __init__(self, file: FileContext, place: Place, hierarchy: Hierarchy) -> None:
        self._file = file
        self._place = place
        self._hierarchy = hierarchy
        method = place.scope.node
        names = [parameter.arg for parameter in parameters(method.args)] if isinstance(method, Function) else []
        if not names or not class_of_self(names[0], place.scope):
            raise Declined("it is not directly in a method that has `self`")
        self._self = names[0]
        hierarchy.require_unchanged("failureException")
        file.require_no_introspection(place)
        require_unread_message(file, place)

    def _call(self, rewrite: Rewrite, method: str, *holes: str) -> Repair:
        self._hierarchy.require_standard(method)
        return rewrite.repair(f"Use `{method}`", f"{self._self}.{method}({', '.join(holes)})")

    def assertion(self, statement: ast.Assert) -> Repair:
        rewrite = Rewrite(self._file, self._place, statement)
        test, message = statement.test, statement.msg
        if isinstance(test, ast.Constant) and not test.value:
            return self._call(rewrite, "fail", *([rewrite.keep(message)] if message else []))
        # A chain that must hold has all its links evaluated whenever the test passes.
        is_plain_chain = isinstance(test, ast.Compare) and all(
            is_inert(rewrite.values, part) for part in test.comparators[1:]
        )
        parts = [test.left, *test.comparators] if isinstance(test, ast.Compare) and is_plain_chain else [test]
        require_faithful_rewriting(rewrite.values, parts)
        if message and not is_inert(rewrite.values, message, evaluated=[test]):
            raise Declined("the message may raise or have an effect, and a method evaluates it even on success")
        better = specific_method(test, True, rewrite.values.builtin)
        try:
            self._hierarchy.require_standard(*([better.method] if better else []))
        except Declined:
            better = None
        if not better:
            test, holds = without_not(test, True)
            better = MethodCall("assertTrue" if holds else "assertFalse", [test])
        holes = [rewrite.keep(operand) for operand in better.operands]
        if message:  # by keyword where it would look like a value to compare with
            is_plain = len(holes) > 1 or rewrite.values.type_of(message) == "str"
            holes.append(rewrite.keep(message) if is_plain else f"msg={rewrite.keep(message)}")
        return self._call(rewrite, better.method, *holes)

    def outcome(self, call: ast.Call, helper: str) -> Repair:
        rewrite = Rewrite(self._file, self._place, call)
        for option in {keyword.arg for keyword in call.keywords} & {"pytrace", "allow_module_level"}:
            raise Declined(f"unittest has no counterpart to `{option}`")
        reason = arguments_of(call, ("reason",), 0).get("reason")
        if reason and rewrite.values.type_of(reason) not in ("", "str"):
            raise Declined(f"`pytest.{helper}` raises TypeError for a reason that is no string")
        if helper == "fail":
            require_uncaught(self._file, self._place)
            return self._call(rewrite, "fail", *([rewrite.keep(reason)] if reason else []))
        if how_caught(self._file, self._place, "SkipTest"):
            raise Declined("code around it may treat `SkipTest` differently from pytest's `Skipped`")
        return self._call(rewrite, "skipTest", rewrite.keep(reason) if reason else '""')

    def expectation(self, helper: str) -> Repair:
        place = self._place
        if not isinstance(place.path[-2], ast.withitem):
            return self._of_call(helper)

        def convert_one(other: Place) -> Repair:
            if _helper(self._file, other) != helper:
                raise Declined("its variable is also bound to another kind of context object")
            return self._of_block(other, helper)

        return convert_with_variable(
            self._file, place, ("value", "exception") if helper == "raises" else None, convert_one
        )

    def _of_block(self, place: Place, helper: str) -> Repair:
        call, statement = place.node, place.path[-3]
        assert isinstance(call, ast.Call)
        if not isinstance(statement, ast.With) or len(call.args) > 1:
            raise Declined("it is not used as pytest documents it")
        rewrite = Rewrite(self._file, place, call)
        first = "expected_exception" if helper == "raises" else "expected_warning"
        if any(keyword.arg == "check" for keyword in call.keywords):
            raise Declined("`assertRaises` has no counterpart to `check`")
        arguments = arguments_of(call, (first, "match"), int(helper == "raises"))
        kinds, pattern = arguments.get(first), None if is_none(arguments.get("match")) else arguments.get("match")
        if kinds and (is_none(kinds) or (isinstance(kinds, ast.Subscript) and "Group" in ast.unparse(kinds))):
            raise Declined("unittest does not accept its first argument")
        require_same_order(rewrite.values, list(arguments.values()))
        require_same_outcome(self._file, place, helper, [*statement.body])
        if (
            helper == "raises"
            and kinds
            and pattern
            and (self._file.adds_notes or may_be_group(self._file, place, kinds))
        ):
            raise Declined("`match=` also searches the exception's notes, and `assertRaisesRegex` does not")
        holes = [
            rewrite.keep(kinds) if kinds else rewrite.builtin("Warning"),
            *([rewrite.keep(pattern)] if pattern else []),
        ]
        repair = self._call(rewrite, f"assert{helper.title()}{'Regex' * bool(pattern)}", *holes)
        return for_warnings(self._file, place, repair) if helper == "warns" else repair

    def _of_call(self, helper: str) -> Repair:
        call = self._place.node
        assert isinstance(call, ast.Call)
        if not isinstance(self._place.path[-2], ast.Expr) or len(call.args) < 2:
            raise Declined("its result is used, and unittest's is another")
        rewrite = Rewrite(self._file, self._place, call)
        if isinstance(call.args[0], ast.Starred) or not rewrite.values.is_callable(call.args[1]):
            raise Declined("its second argument may not be callable, which only pytest rejects")
        require_same_outcome(self._file, self._place, helper, [*call.args[1:]])
        parts: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        repair = self._call(rewrite, f"assert{helper.title()}", *map(rewrite.keep, sorted(parts, key=position)))
        return for_warnings(self._file, self._place, repair) if helper == "warns" else repair
