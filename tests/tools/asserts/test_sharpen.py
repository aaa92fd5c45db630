import pytest

from tests.tools.asserts.helpers import body_of, cases, fix, suite

NAMES = "a, b, items = 1, 2, [1]"


@cases("""
self.assertTrue(a == b) => self.assertEqual(a, b)
---
self.assertTrue(a != b, "same") => self.assertNotEqual(a, b, "same")
---
self.assertTrue(a <= b, msg=f"{a}") => self.assertLessEqual(a, b, msg=f"{a}")
---
self.assertTrue(expr=a > b) => self.assertGreater(a, b)
---
self.assertTrue(not a in items) => self.assertNotIn(a, items)
---
self.assertFalse(a not in items) => self.assertIn(a, items)
---
self.assertFalse(a is None) => self.assertIsNotNone(a)
---
self.assertTrue(None is a) => self.assertIsNone(a)
---
self.assertFalse(isinstance(a, (str, bytes))) => self.assertNotIsInstance(a, (str, bytes))
---
self.assertTrue((c := a) is b) => self.assertIs((c := a), b)
---
self.assertTrue((a or b) in items) => self.assertIn(a or b, items)
---
[self.assertTrue(x in items) for x in (1, 2)] => [self.assertIn(x, items) for x in (1, 2)]
---
self.assertTrue(
    a  # the member
    in items,  # the container
    "missing",
)
=>
self.assertIn(
    a,  # the member
    items,  # the container
    "missing",
)
""")
def test_sharpens(scratch, before, after):
    fixed, report = fix(scratch, suite(before, NAMES))
    assert (body_of(fixed), report) == (after, "")


@pytest.mark.parametrize(
    "line",
    [
        "self.assertFalse(a == b)",
        "self.assertFalse(a < b)",
        "self.assertTrue(not a >= b)",
        "self.assertTrue(0 < a < b)",
        "self.assertTrue(a in items and b)",
        "self.assertTrue(items, 'empty')",
        "self.assertTrue(a, (a, b))",
        "self.assertTrue(all(items), items)",
        "self.assertTrue(*[a == b])",
        "isinstance = max; self.assertTrue(isinstance(a, b))",
        "assert a == b",
        "self.assertTrue(same(a, expected), expected)",
        "self.assertTrue(a, expected_message)",
        "log = []; run(log); self.assertTrue(a, log)",
    ],
)
def test_has_nothing_to_say(scratch, line):
    assert fix(scratch, suite(line, NAMES)) == (suite(line, NAMES), "")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (suite("self.assertTrue(1 in items, items.pop())", NAMES), "evaluated before the comparison"),
        (suite("self.assertTrue(1 == '1')", members="def assertEqual(self, a, b): pass"), "overrides `assertEqual`"),
        (suite("self.assertTrue([1] == [2])", members="def assertListEqual(*_, msg): pass"), "`assertListEqual`"),
        (suite("self.assertTrue(1 in [])", members="def fail(self, msg): pass"), "overrides `fail`"),
        (suite("self.addTypeEqualityFunc(int, print)\nself.assertTrue(1 == 2)"), "addTypeEqualityFunc"),
        (suite("self.assertIn = print\nself.assertTrue(1 in [])"), "replaces `assertIn`"),
        (
            suite("with self.assertRaisesRegex(AssertionError, 'False is not'):\n    self.assertTrue(1 in [])"),
            "may read its message",
        ),
    ],
)
def test_leaves_with_a_reason(scratch, text, reason):
    fixed, report = fix(scratch, text)
    assert fixed == text
    assert reason in report


def test_renames_removed_aliases(scratch):
    before = "self.assertEquals(1, 1)\ncheck = self.failIfEqual\nself.failUnless(1 in [1])\nnumpy.testing.assert_(1)"
    after = "self.assertEqual(1, 1)\ncheck = self.assertNotEqual\nself.assertIn(1, [1])\nnumpy.testing.assert_(1)"
    fixed, report = fix(scratch, suite(before), run=False)
    assert (body_of(fixed), report) == (after, "")


def test_an_alias_that_the_class_defines_is_its_own(scratch):
    text = suite("self.assertEquals(1, 2)", members="def assertEquals(self, a, b): pass")
    assert fix(scratch, text) == (text, "")


@pytest.mark.parametrize(
    ("code", "rule"),
    [
        ("self.assertTrue(len(items), 3)", "value-as-message"),
        ("self.assertTrue(a, True)", "value-as-message"),
        ("self.assertTrue(items, [1, 2])", "value-as-message"),
        ("self.assertTrue(len(a), len(b))", "value-as-message"),
        ("self.assertTrue(a, expected)", "value-as-message"),
        ("self.assertTrue(sorted(items), self.expected_order)", "value-as-message"),
        ("order = [2, 1]\nself.assertTrue(sorted(items), order)", "value-as-message"),
        ("self.assertTrue(n > 5 for n in items)", "always-true"),
        ("self.assertTrue((n > 5 for n in items), 'small')", "always-true"),
        ("checks = map(callable, items)\nself.assertTrue(checks)", "always-true"),
        ("self.assertTrue((a, b))", "always-true"),
        ("self.assertTrue('a' 'in items')", "always-true"),
        ("self.assertDictContainsSubset({}, {})", "removed-assertion"),
    ],
)
@pytest.mark.parametrize("flags", [(), ("--to", "pytest")])
def test_reports_what_checks_nothing_or_is_gone(scratch, code, rule, flags):
    text = suite(code, NAMES)
    fixed, report = fix(scratch, text, *flags)
    assert fixed == text
    assert rule in report
