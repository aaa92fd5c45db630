from tests.tools.asserts.helpers import body_of, cases, fix, suite

HEAD = "import warnings\n\nimport pytest\n\na, b, items = 1, 2, [1]"


def convert(scratch, text):
    return fix(scratch, text, "--to", "unittest")


@cases("""
assert a == b, "differ" => self.assertEqual(a, b, "differ")
---
assert not a == b => self.assertFalse(a == b)
---
assert a is not None => self.assertIsNotNone(a)
---
assert not isinstance(a, str) => self.assertNotIsInstance(a, str)
---
assert items, 3 => self.assertTrue(items, msg=3)
---
assert 0 < a < b => self.assertTrue(0 < a < b)
---
assert a == pytest.approx(1) => self.assertEqual(a, pytest.approx(1))
---
assert False, items.pop() => self.fail(items.pop())
---
assert (
    a  # this one
    in items
)
=>
self.assertIn(
    a,  # this one
    items,
)
---
pytest.fail("no") => self.fail("no")
---
pytest.skip(reason="later") => self.skipTest("later")
---
pytest.raises(ValueError, int, "x") => self.assertRaises(ValueError, int, "x")
---
with pytest.raises(ValueError, match="base") as caught:
    int("x")
assert caught.value.args
=>
with self.assertRaisesRegex(ValueError, "base") as caught:
    int("x")
self.assertTrue(caught.exception.args)
---
with pytest.warns():
    warnings.warn("careful")
=>
with self.assertWarns(Warning):
    warnings.warn("careful")
""")
def test_converts(scratch, before, after):
    fixed, report = convert(scratch, suite(before, HEAD))
    assert (body_of(fixed), report) == (after, "")
    assert ("import pytest" not in fixed) == ("pytest" in before and "pytest" not in after)


@cases("""
assert a, items[5] => evaluates it even on success
---
def check():
    assert a
=> not directly in a method
---
with pytest.raises(ValueError) as caught:
    int("x")
caught.match("base")
=> `caught.match` has no exact counterpart
---
with pytest.raises(KeyError, match="hint"):
    error = KeyError()
    error.__notes__ = ["hint"]
    raise error
=> notes
---
try:
    pytest.fail("through")
except Exception:
    pass
=> `Failed` is no AssertionError
---
pytest.raises(TypeError, a) => may not be callable
""")
def test_leaves_with_a_reason(scratch, before, after):
    text = suite(before, HEAD)
    fixed, report = convert(scratch, text)
    assert fixed == text
    assert after in report


def test_avoids_an_overridden_method(scratch):
    fixed, _ = convert(scratch, suite("assert 1 == 2", members="def assertEqual(self, a, b): pass"))
    assert body_of(fixed) == "self.assertTrue(1 == 2)"


def test_other_classes_and_functions_are_not_reported(scratch):
    text = "def test_one():\n    assert 1\n\n\nclass TestTwo:\n    def test(self):\n        assert 2\n"
    assert convert(scratch, text) == (text, "")
