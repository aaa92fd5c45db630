"""What unittest's assertion methods take, and which of them call one another."""

from __future__ import annotations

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

WITHOUT_COUNTERPART = {
    "assertLogs": "pytest's `caplog` is a fixture, and it leaves the logger's handlers in place",
    "assertNoLogs": "pytest's `caplog` is a fixture, and it leaves the logger's handlers in place",
}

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

METHODS = frozenset({*PARAMETERS, *EXPECTATIONS, *WITHOUT_COUNTERPART, *ALIASES, "assertDictContainsSubset"})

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


def rests_on(method: str) -> tuple[str, ...]:
    """The attributes of a TestCase that decide what a method does, beginning with its own name."""
    return (method, *_CALLS.get(method, ()), *(() if method in _RAISE_BY_THEMSELVES else ("fail",)))
