"""What unittest's assertion methods take, which of them call one another, and which one checks what."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from trueup.syntax.nodes import is_none

_PAIR = ("first", "second", "msg")

PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["assertTrue", "assertFalse"], ("expr", "msg")),
    **dict.fromkeys(["assertEqual", "assertNotEqual", "assertCountEqual", "assertMultiLineEqual"], _PAIR),
    **dict.fromkeys(["assertLess", "assertLessEqual", "assertGreater", "assertGreaterEqual"], ("a", "b", "msg")),
    **dict.fromkeys(["assertIs", "assertIsNot"], ("expr1", "expr2", "msg")),
    **dict.fromkeys(["assertIsNone", "assertIsNotNone"], ("obj", "msg")),
    **dict.fromkeys(["assertIn", "assertNotIn"], ("member", "container", "msg")),
    **dict.fromkeys(["assertIsInstance", "assertNotIsInstance"], ("obj", "cls", "msg")),
    **dict.fromkeys(["assertIsSubclass", "assertNotIsSubclass"], ("cls", "superclass", "msg")),
    **dict.fromkeys(["assertHasAttr", "assertNotHasAttr"], ("obj", "name", "msg")),
    **dict.fromkeys(["assertStartsWith", "assertNotStartsWith"], ("s", "prefix", "msg")),
    **dict.fromkeys(["assertEndsWith", "assertNotEndsWith"], ("s", "suffix", "msg")),
    **dict.fromkeys(["assertAlmostEqual", "assertNotAlmostEqual"], ("first", "second", "places", "msg", "delta")),
    "assertRegex": ("text", "expected_regex", "msg"),
    "assertNotRegex": ("text", "unexpected_regex", "msg"),
    "assertSequenceEqual": ("seq1", "seq2", "msg", "seq_type"),
    "assertListEqual": ("list1", "list2", "msg"),
    "assertTupleEqual": ("tuple1", "tuple2", "msg"),
    "assertSetEqual": ("set1", "set2", "msg"),
    "assertDictEqual": ("d1", "d2", "msg"),
    "fail": ("msg",),
}
OPTIONAL = frozenset({"msg", "places", "delta", "seq_type"})

EXPECTATIONS = ("assertRaises", "assertRaisesRegex", "assertWarns", "assertWarnsRegex")

ALIASES = {
    "assert_": "assertTrue",
    "assertEquals": "assertEqual",
    "assertNotEquals": "assertNotEqual",
    "assertAlmostEquals": "assertAlmostEqual",
    "assertNotAlmostEquals": "assertNotAlmostEqual",
    "assertRegexpMatches": "assertRegex",
    "assertNotRegexpMatches": "assertNotRegex",
    "assertRaisesRegexp": "assertRaisesRegex",
    "failIf": "assertFalse",
    "failIfEqual": "assertNotEqual",
    "failIfAlmostEqual": "assertNotAlmostEqual",
    "failUnless": "assertTrue",
    "failUnlessEqual": "assertEqual",
    "failUnlessAlmostEqual": "assertAlmostEqual",
    "failUnlessRaises": "assertRaises",
}

IN_EVERY_VERSION = frozenset(
    name for name in (*PARAMETERS, *EXPECTATIONS, "skipTest") if not name.endswith(("Subclass", "HasAttr", "sWith"))
)
"""The methods that TestCase has in every supported Python."""

_RAISE_BY_THEMSELVES = frozenset(
    {
        *("assertTrue", "assertFalse", "assertNotEqual", "assertAlmostEqual", "assertNotAlmostEqual"),
        *("assertRegex", "assertNotRegex", "fail", "skipTest", *EXPECTATIONS),
    }
)
_CALLS = {
    "assertEqual": (
        *("assertDictEqual", "assertListEqual", "assertTupleEqual", "assertSetEqual", "assertMultiLineEqual"),
        *("assertSequenceEqual", "_baseAssertEqual", "_getAssertEqualityFunc", "_type_equality_funcs"),
    ),
    "assertListEqual": ("assertSequenceEqual",),
    "assertTupleEqual": ("assertSequenceEqual",),
    "assertDictEqual": ("assertIsInstance",),
    "assertMultiLineEqual": ("assertIsInstance",),
}
# For each operator: the method that asserts it, and the one that asserts its exact negation, if there is one.
_BY_OPERATOR: dict[type[ast.cmpop], tuple[str, str | None]] = {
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


def spellings(*methods: str) -> list[str]:
    """The names of some methods, with their removed aliases."""
    return [*methods, *(alias for alias, method in ALIASES.items() if method in methods)]


def rests_on(method: str) -> tuple[str, ...]:
    """The attributes of a TestCase that decide what a method does, beginning with its own name."""
    return (method, *_CALLS.get(method, ()), *(() if method in _RAISE_BY_THEMSELVES else ("fail",)))


class MethodCall(NamedTuple):
    method: str
    operands: list[ast.expr]


def without_not(test: ast.expr, holds: bool) -> tuple[ast.expr, bool]:
    """A test without its leading `not`s, and whether what is left must be true."""
    while isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test, holds = test.operand, not holds
    return test, holds


def specific_method(test: ast.expr, holds: bool, builtin: Callable[[ast.expr], str]) -> MethodCall | None:
    """The method that checks exactly that a test is true, or false, and shows its operands."""
    test, holds = without_not(test, holds)
    match test:
        case ast.Compare(left, [operator], [right]) if method := _BY_OPERATOR[type(operator)][not holds]:
            if isinstance(operator, ast.Is | ast.IsNot) and (is_none(left) or is_none(right)):
                return MethodCall(f"{method}None", [left if is_none(right) else right])
            return MethodCall(method, [left, right])
        case ast.Call(function, [value, kind], []) if builtin(function) == "isinstance":
            if not isinstance(value, ast.Starred) and not isinstance(kind, ast.Starred):
                return MethodCall("assertIsInstance" if holds else "assertNotIsInstance", [value, kind])
    return None
