"""What is evaluated, and when, before and after a rewrite."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.tools.asserts.helpers import body_of, cases, fix, suite, verdicts

HEAD = """
low, x, high, items, nothing, count = 1, 0, None, [1], None, 0

def bump():
    global count
    count += 1
    return count
"""


@cases("""
self.assertTrue(0 <= x < 10)
=>
assert 0 <= x < 10
---
self.assertTrue(low < x < high)
=>
assert low < x and x < high
---
self.assertTrue(low < bump() < 1 / 0)
=>
value = bump()
assert low < value and value < 1 / 0
---
self.assertEqual(str(count), str(bump() - 1))
=>
assert str(count) == str(bump() - 1)
---
self.assertEqual(max(bump(), *items), 1)
=>
assert max(bump(), *items) == 1
---
self.assertEqual(len(items), items[0], f"{len(items)}, {items[0]}")
=>
assert len(items) == items[0], f"{len(items)}, {items[0]}"
---
self.assertRaises(TypeError, x.real, bump())
=>
argument = bump()
with pytest.raises(TypeError):
    x.real(argument)
---
self.assertRaises(RuntimeError, lambda: super().missing)
=>
with pytest.raises(RuntimeError):
    (lambda: super().missing)()
---
self.assertRaises(NameError, lambda: eval("self"))
=>
with pytest.raises(NameError):
    (lambda: eval("self"))()
""")
def test_converts(scratch, before, after):
    assert body_of(fix(scratch, suite(before, HEAD), "--to", "pytest")[0]) == after


@pytest.mark.parametrize(
    ("code", "style", "reason"),
    [
        ("self.assertFalse(low < x < high)", "pytest", "chained comparison"),
        ("self.assertEqual(bool(None is not nothing != nothing.a), False)", "pytest", "chained comparison"),
        ("assert not low < x < high", "unittest", "chained comparison"),
        ("self.assertEqual(max(0, *items, items.pop() - 1), 1)", "pytest", "unpacks"),
        ("self.assertEqual(max(count, -bump()), 0)", "pytest", "rebind `count`"),
        ("self.assertTrue(nothing is None or nothing.a, nothing.a)", "pytest", "the message may raise"),
        ("self.assertEqual(items[0], items.pop(), items[0])", "pytest", "the message may raise"),
        ("with self.assertRaises(ValueError) as c:\n    int('')\nprint(f'{c.exception = }')", "pytest", "quotes"),
        ("import pytest\npytest.fail('no', pytrace=False)", "unittest", "`pytrace`"),
    ],
)
def test_stays(scratch, code, style, reason):
    text = suite(code, HEAD)
    fixed, report = fix(scratch, text, "--to", style)
    assert fixed == text
    assert reason in report


ATOMS = st.sampled_from(["low", "x", "high", "0", "2", "count", "bump()", "items.pop()", "len(items)", "nothing.a"])
FORMS = ["({} < {} <= {})", "({} == {} != {})", "({} and {} or {})", "max({}, *items, {}, {})", "({} + {} * {})"]
EXPRESSIONS = st.recursive(
    ATOMS, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner), max_leaves=6
)
CALLS = ["assertTrue({})", "assertFalse({})", "assertEqual({}, {})", "assertIn({}, [{}], {})", "assertTrue({}, msg={})"]


@settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.builds(str.format, st.sampled_from(CALLS), EXPRESSIONS, EXPRESSIONS, EXPRESSIONS))
def test_operands_with_effects_keep_their_verdict_and_their_effects(scratch, call):
    text = suite(f"self.{call}\nraise [KeyError, OSError, EOFError][(count + 2 * len(items)) % 3]", HEAD)
    assert verdicts(fix(scratch, text, "--to", "pytest", run=False)[0]) == verdicts(text)
