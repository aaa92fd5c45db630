"""Rewrites within unittest style: `assertTrue(a in b)` to `assertIn(a, b)`, and removed aliases to their names."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from trueup.asserts import rules
from trueup.asserts.catchers import require_unread_message
from trueup.asserts.classes import Family
from trueup.asserts.draft import Draft
from trueup.asserts.methods import ALIASES
from trueup.asserts.places import Place, Stays, identifier, references
from trueup.asserts.suite import Assertion, Suite
from trueup.asserts.values import Values, is_literal, is_none
from trueup.editing.edits import Repair
from trueup.engine.checker import Problem
from trueup.syntax.source import Edit

# For each operator: the method that asserts it, and the one that asserts its exact negation, if there is one.
_METHODS: dict[type[ast.cmpop], tuple[str, str | None]] = {
    ast.Eq: ("assertEqual", None),
    ast.NotEq: ("assertNotEqual", None),
    ast.Lt: ("assertLess", None),
    ast.LtE: ("assertLessEqual", None),
    ast.Gt: ("assertGreater", None),
    ast.GtE: ("assertGreaterEqual", None),
    ast.In: ("assertIn", "assertNotIn"),
    ast.NotIn: ("assertNotIn", "assertIn"),
    ast.Is: ("assertIs", "assertIsNot"),
    ast.IsNot: ("assertIsNot", "assertIs"),
}
# `expected`, `want_rows` and `total_expected`, but not `expected_message`
_EXPECTED = re.compile(
    r"(?!.*(?:msg|message|reason))(?:\w+_)?(?:exp|expect(?:ed)?|desired|want(?:ed)?)(?:_\w+|\d)?", re.I
)
# `isfile`, `has_key`, `startswith`, `allclose`: calls whose result is meant to be tested for truth
_PREDICATE = re.compile(
    r"_?(?:is|has|can|all|any|bool|check)\w*|\w*(?:with|equal|close|match|search|exists|contains)\w*"
)
_MEASURES = ("len", "type", "shape", "dtype", "size", "ndim", "count", "status_code")


class Sharper(NamedTuple):
    method: str
    operands: list[ast.expr]


def without_not(test: ast.expr, holds: bool) -> tuple[ast.expr, bool]:
    """A test without its leading `not`s, and whether what is left must be true."""
    while isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test, holds = test.operand, not holds
    return test, holds


def sharper(test: ast.expr, holds: bool, values: Values) -> Sharper | None:
    """The method that checks exactly that a test is true, or false, and shows its operands."""
    test, holds = without_not(test, holds)
    match test:
        case ast.Compare(left, [operator], [right]) if method := _METHODS[type(operator)][not holds]:
            if isinstance(operator, ast.Is | ast.IsNot) and (is_none(left) or is_none(right)):
                return Sharper(f"{method}None", [left if is_none(right) else right])
            return Sharper(method, [left, right])
        case ast.Call(function, [value, kind], []) if values.builtin(function) == "isinstance":
            if not isinstance(value, ast.Starred) and not isinstance(kind, ast.Starred):
                return Sharper("assertIsInstance" if holds else "assertNotIsInstance", [value, kind])
    return None


def vague_assertion(suite: Suite, assertion: Assertion) -> Problem | None:
    try:
        arguments = assertion.arguments()
    except Stays:
        return None
    place = assertion.place
    better = sharper(arguments["expr"], assertion.method == "assertTrue", Values(suite, place))
    if not better or _implements(place, better.method):
        return None

    def repair() -> Repair:
        assertion.trusted().require(better.method)
        require_unread_message(suite, place)
        suite.require_no_introspection(place)
        if any(isinstance(node, ast.JoinedStr) for node in place.path):
            raise Stays("it is inside an f-string")
        draft = Draft(suite, place, assertion.call)
        if "msg" in arguments and not draft.values.changes_nothing(arguments["msg"]):
            raise Stays("the message would be evaluated before the comparison, and may change its operands")
        holes = [draft.keep(operand) for operand in [*better.operands, *assertion.call.args[1:]]]
        holes += [draft.keep(keyword) for keyword in assertion.call.keywords if keyword.arg == "msg"]
        method = f"{ast.unparse(assertion.receiver)}.{better.method}"
        return draft.repair(f"Use `{better.method}`", f"{method}({', '.join(holes)})")

    message = rules.vague_assertion(method=assertion.written, better=better.method)
    return suite.problem(message, place, assertion.written, repair)


def _implements(place: Place, method: str) -> bool:
    """Whether the call is how a class defines the better method itself."""
    return any(isinstance(node, ast.FunctionDef) and node.name == method for node in place.path)


def removed_alias(suite: Suite, place: Place, family: Family | None) -> Problem | None:
    attribute = place.node
    assert isinstance(attribute, ast.Attribute)
    alias, method = attribute.attr, ALIASES[attribute.attr]
    if family.defines(alias) if family else identifier(attribute.value) != "self":
        return None

    def repair() -> Repair:
        if not family:
            raise Stays("the class of `self` is not known, and may define the name")
        family.require_unchanged(alias, method)  # the alias does not go through an override
        if (
            suite.in_function(re.compile(r"assertWarns|\.warns\(|catch_warnings"), place)
            and "Deprecat" in suite.source.text
        ):
            raise Stays("the test may expect the alias's DeprecationWarning")
        end = suite.source.span(attribute)[1]
        return Repair(f"Use `{method}`", (Edit(end - len(alias), end, method),))

    return suite.problem(rules.removed_alias(alias=alias, method=method), place, alias, repair)


def mistakes(suite: Suite, assertion: Assertion) -> Iterator[Problem]:
    """The findings on a call of `assertTrue` or `assertFalse` that does not check what it seems to."""
    place, method = assertion.place, assertion.written
    values = Values(suite, place)
    match assertion.call:
        case ast.Call(_, [actual, second], []) if _looks_compared(suite, place, actual, second):
            value = " ".join(suite.source.segment(second).split())
            message = rules.value_as_message(method=method, value=value[:37] + "..." if value[40:] else value)
            yield suite.problem(message, place, method)
        case ast.Call(_, [test, *_]) | ast.Call(_, [], [ast.keyword("expr", test), *_]) if (
            assertion.method == "assertTrue"
        ):
            kinds = {_always_true_kind(values, origin, origin is test) for origin in values.origins(test)}
            if len(kinds) == 1 and (kind := kinds.pop()):
                advice = "wrap it in `all(...)` or `any(...)`" if kind in ("a generator", "an iterator") else ""
                yield suite.problem(rules.always_true(method=method, kind=kind), place, method)._replace(help=advice)


def _always_true_kind(values: Values, test: ast.expr, is_written_out: bool) -> str:
    match test:
        case ast.GeneratorExp():
            return "a generator"
        case ast.Call(function) if values.builtin(function) in ("map", "filter", "zip"):
            return "an iterator"
        case ast.Lambda() if is_written_out:
            return "a function"
        case ast.Tuple([first, *_]) if is_written_out and not isinstance(first, ast.Starred):
            return "a tuple"
        case ast.Constant(str(text)) if is_written_out and text:
            return "a string"
    return ""


def _looks_compared(suite: Suite, place: Place, actual: ast.expr, second: ast.expr) -> bool:
    if isinstance(actual, ast.Compare | ast.BoolOp | ast.Starred) or without_not(actual, True)[0] is not actual:
        return False
    if isinstance(second, ast.List | ast.Tuple | ast.Set):
        return all(map(is_literal, second.elts))
    if isinstance(second, ast.Dict):
        return all(map(is_literal, second.values))
    if is_literal(second):
        return not is_none(second) and not isinstance(getattr(second, "value", 0), str)
    measure, other = (identifier(node.func if isinstance(node, ast.Call) else node) for node in (actual, second))
    is_alike = other == measure or (measure in ("type", "dtype") and isinstance(second, ast.Attribute))
    if measure in _MEASURES and is_alike and not isinstance(actual, ast.Name):
        return True
    if isinstance(actual, ast.Call) and _PREDICATE.fullmatch(measure):
        return False
    if any(identifier(node) == other for node in ast.walk(actual)):  # the message shows an input of the check
        return False
    return bool(_EXPECTED.fullmatch(other)) or _is_unused_constant(suite, place, second)


def _is_unused_constant(suite: Suite, place: Place, node: ast.expr) -> bool:
    """Whether a variable holds a number or a collection that the function uses for nothing but this message."""
    if not isinstance(node, ast.Name) or not place.outermost_function or place.scope.owner(node.id) is not place.scope:
        return False
    value = Values(suite, place).origins(node)[0]
    is_data = isinstance(value, ast.List | ast.Tuple | ast.Set | ast.Dict) or (
        is_literal(value) and not isinstance(getattr(value, "value", 0), str | None)
    )
    uses = references(suite.source, node.id, suite.source.span(place.outermost_function))
    return is_data and len(list(islice(uses, 3))) == 2
