"""`--idiomatic`: the forms that people write, under which a passing test stays passing."""

import shutil
import subprocess
import textwrap
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tools.asserts.helpers import body_of, cases, fix, load, suite, verdict

HEAD = """
import contextlib
import datetime
import decimal
import unittest.mock

a, b, items, table = 1, 2, [1], {"k": None}


def same(value):
    return value
"""
FORMS = """
self.assertAlmostEqual(same(0.1 + 0.2), 0.3) => assert same(0.1 + 0.2) == pytest.approx(0.3, abs=5e-8)
---
self.assertAlmostEqual(0.3, same(0.306), places=2) => assert same(0.306) == pytest.approx(0.3, abs=0.005)
---
self.assertNotAlmostEqual(a, b, delta=0.5) => assert a != pytest.approx(b, abs=0.5)
---
self.assertNotAlmostEqual(same(0.005), 0, 2) => assert round(abs(same(0.005)), 2) != 0
---
self.assertAlmostEqual(same([[1]]), [[1]]) => assert same([[1]]) == [[1]]
---
day = datetime.timedelta(1)
self.assertAlmostEqual(day, day * 2, delta=datetime.timedelta(2))
=>
day = datetime.timedelta(1)
assert abs(day - day * 2) <= datetime.timedelta(2)
---
self.assertAlmostEqual(a, decimal.Decimal(1), 2)
=>
assert a == pytest.approx(decimal.Decimal(1), abs=decimal.Decimal("0.005"))
---
self.assertEqual(a and b - 1, True)
=>
assert a
assert b - 1
---
self.assertListEqual(same(items), [1]) => assert same(items) == [1]
---
self.assertSequenceEqual(same((1,)), [1]) => assert list(same((1,))) == [1]
---
self.assertSetEqual(same({1}), {1}) => assert set(same({1})) == {1}
---
self.assertEqual(table["k"], None) => assert table["k"] is None
---
self.assertNotEqual(None, a) => assert a is not None
---
self.assertEqual(a - 1, False) => assert not a - 1
---
self.assertEqual(callable(a), False) => assert callable(a) is False
---
self.assertEqual(type(a), int) => assert type(a) is int
---
self.assertFalse(a == b) => assert a != b
---
self.assertEqual(a, a) => assert operator.eq(a, a)
---
self.assertIn(1, (1,), 7) => assert 1 in (1,), "7"
---
self.assertNotIn(
    "a",
    "b",
)
=>
assert not operator.contains("b", "a")
---
self.assertEqual(unittest.mock.ANY, False) => assert operator.eq(unittest.mock.ANY, False)
---
self.assertIsNot(items, []) => assert operator.is_not(items, [])
---
self.assertRaises(TypeError, range, 0, "a") => pytest.raises(TypeError, range, 0, "a")
---
self.assertRaisesRegex(ValueError, "null", open, "\\0") => pytest.raises(ValueError, open, "\\0").match("null")
---
self.assertIn("k", table.keys())
=>
keys = table.keys()
assert "k" in keys
---
try:
    table.pop(a)
except KeyError as error:  # always
    self.assertEqual(error.args, (1,))
    self.assertTrue(a, f"{error}")
=>
try:
    table.pop(a)
except KeyError as caught:  # always
    error = caught
    assert error.args == (1,)
    assert a, f"{error}"
---
self.assertTrue(0 < a < same(b)) => assert 0 < a < same(b)
---
self.assertTrue(a and not (b < a or table["k"]), "why")
=>
assert a, "why"
assert not (b < a), "why"
assert not table["k"], "why"
---
self.assertTrue(False, "never") => pytest.fail("never")
---
self.assertTrue(a, f"{items[0]:3} in {', '.join(table)}") => assert a, f"{items[0]:3} in {', '.join(table)}"
---
self.assertRegex(str(items), str(a)) => assert re.search(str(a), str(items))
---
self.assertRaisesRegex(KeyError, "1$", table.pop, same(a))
=>
with pytest.raises(KeyError, match="1$"):
    table.pop(same(a))
---
self.assertRaises(AttributeError, setattr, a, "real", b)
=>
with pytest.raises(AttributeError):
    a.real = b
---
self.assertRaises(TypeError, lambda: a < items)
=>
with pytest.raises(TypeError):
    _ = a < items
---
with contextlib.nullcontext():
    self.assertRaises(TypeError, len, a)
=>
with contextlib.nullcontext(), pytest.raises(TypeError):
    len(a)
---
with self.assertRaises(KeyError, msg="found\\nsomething"):
    table.pop(a)
=>
# Otherwise: found something
with pytest.raises(KeyError):
    table.pop(a)
---
with self.assertRaises(KeyError, msg="found %r" % a):
    table.pop(a)
=>
# Otherwise: found %r
with pytest.raises(KeyError):
    table.pop(a)
---
try:
    table.pop(a)
except KeyError as error:
    self.assertIn("1", str(error))
=>
try:
    table.pop(a)
except KeyError as error:
    message = str(error)
    assert "1" in message
"""


def convert(scratch, text, *flags, run=True):
    return fix(scratch, text, "--to", "pytest", "--idiomatic", *flags, run=run)


@cases(FORMS)
def test_converts(scratch, before, after):
    fixed, report = convert(scratch, suite(before, HEAD))
    assert (body_of(fixed), report) == (after, "")


@pytest.mark.skipif(not shutil.which("ruff"), reason="needs ruff")
def test_ruff_has_nothing_new_to_say(scratch):
    bodies = (textwrap.indent(case.partition("=>")[0].strip(), "    ") for case in FORMS.split("\n---\n"))
    tests = "\n".join(f"def test_{index}(self):\n{body}" for index, body in enumerate(bodies))
    assert "noqa" not in convert(scratch, suite("pass", HEAD, tests), run=False)[0]
    command = "ruff check --isolated --no-cache --extend-select PT,E7 --ignore I001,PT011,PT012,PT030 test_case.py"
    done = subprocess.run(command.split(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_approx_on_what_may_be_no_number_is_unsafe(scratch):
    text = suite("self.assertAlmostEqual(same(a), same(b))", HEAD)
    assert "approx" not in convert(scratch, text)[0]
    assert "approx" in convert(scratch, text, "--unsafe-fixes")[0]


@pytest.mark.parametrize(("tolerance", "stays"), [("0.5", False), ("None", True)])
def test_a_tolerance_that_the_class_sets(scratch, tolerance, stays):
    text = suite("self.assertAlmostEqual(a, 1.25, delta=self.tolerance)", HEAD, f"tolerance = {tolerance}")
    assert (convert(scratch, text)[0] == text) == stays


def test_a_message_with_an_effect_stays_and_one_that_may_have_is_unsafe(scratch):
    text = suite("self.assertTrue(a, items.pop())\nself.assertTrue(a, same(b))", HEAD)
    assert convert(scratch, text)[0] == text
    assert body_of(convert(scratch, text, "--unsafe-fixes")[0]) == "self.assertTrue(a, items.pop())\nassert a, same(b)"


@pytest.mark.parametrize(
    ("members", "code"),
    [
        ("def __eq__(self, other): return None == other", "self.assertEqual(Odd(), None)"),
        ("def __eq__(self, other): return True", "self.assertEqual(Odd(), False)"),
        ("def __eq__(self, other): return False\n    __ne__ = __eq__", "self.assertFalse(Odd() == 1)"),
        (
            "def __sub__(self, other): return self\n    def __abs__(self): return 0",
            "self.assertAlmostEqual(Odd(), Odd())",
        ),
    ],
)
def test_objects_with_their_own_operators_keep_passing(scratch, members, code):
    assert convert(scratch, suite(code, f"class Odd:\n    {members}"))[1] == ""


def test_a_wildcard_matters_only_to_the_tests_that_name_it(scratch):
    wildcard = "class Anything:\n    def __eq__(self, other): return True"
    other = "def test_other(self):\n    self.assertEqual(Anything(), None)"
    fixed = convert(scratch, suite("self.assertEqual(print(), None)", wildcard, other))[0]
    assert "operator.eq(Anything(), None)" in fixed
    assert body_of(fixed) == "assert print() is None"


def test_a_test_case_from_a_factory_is_converted(scratch):
    text = "import unittest\ndef make():\n" + textwrap.indent(suite("self.assertRaises(TypeError, len, 1)"), "    ")
    assert "pytest.raises" in convert(scratch, text)[0]


NUMBERS = st.sampled_from(
    [0, 1, 0.005, 0.05, 5e-8, 1e-9, 0.5, 1e9, 1e9 + 1, float("inf"), float("nan"), 1j, Fraction(1, 3)]
)
OPERANDS = NUMBERS | st.sampled_from([None, True, False, "", "a", [], [1], (1,), {1}, frozenset([1]), {}, Decimal(1)])
CALLS = [
    *(f"assert{no}AlmostEqual(a, b{bound})" for no in ("", "Not") for bound in ("", ", 1", ", 2", ", delta=0.5")),
    *(f"assertAlmostEqual(a, b / 1{bound})" for bound in ("", ", 0", ", 1", ", 2", ", delta=0.5")),
    *(f"assert{no}Equal(a, {constant})" for no in ("", "Not") for constant in (None, True, False)),
    *(f"assert{kind}Equal(a, b)" for kind in ("List", "Tuple", "Dict", "Set", "Sequence", "MultiLine")),
    *("assertFalse(a == b)", "assertFalse(a != b)", "assertFalse(a or b)", "assertRaises(TypeError, abs, a + b)"),
]


def test_a_passing_assertion_passes_whatever_its_operands(scratch):
    members = "\n".join(f"def check_{index}(self, a, b):\n    self.{call}" for index, call in enumerate(CALLS))
    text = suite("pass", members=members)
    fixed, report = convert(scratch, text)
    assert report == ""
    before, after = load(text).Case(), load(fixed).Case()

    @settings(max_examples=500)
    @given(st.tuples(OPERANDS, OPERANDS) | OPERANDS.map(lambda operand: (operand, operand)))
    def compare(pair):
        for index, call in enumerate(CALLS):
            if verdict(getattr(before, f"check_{index}"), *pair) == "passed":
                assert (call, verdict(getattr(after, f"check_{index}"), *pair)) == (call, "passed")

    compare()


def test_a_lambda_with_parameters_is_not_called_in_place(scratch):
    text = suite("self.assertRaises(ValueError, lambda text: int(text), 'x')")
    fixed, _ = fix(scratch, text, "--to", "pytest", "--idiomatic")
    assert body_of(fixed) == "pytest.raises(ValueError, lambda text: int(text), 'x')"


@pytest.mark.parametrize(
    "message",
    ["list(it)", "f'{sorted(it)}'", "' '.join(map(str, it))", "[x for x in it]", "[*it]", "2 in it", "max(it)"],
)
def test_a_message_that_uses_up_an_iterator_stays(scratch, message):
    text = suite(f"it = iter(items)\nself.assertTrue(a, msg={message})\nassert not list(it)", HEAD)
    assert convert(scratch, text, "--unsafe-fixes")[0] == text


@pytest.mark.parametrize("message", ["sorted(items)", "' '.join(str(x) for x in same(table).keys())", "max(a, b)"])
def test_a_message_may_go_through_a_collection(scratch, message):
    text = suite(f"self.assertTrue(a, {message})", HEAD)
    assert body_of(convert(scratch, text, "--unsafe-fixes")[0]) == f"assert a, {message}"


@pytest.mark.parametrize(
    ("earlier", "stays"),
    [
        ("kinds = [type(row) for row in rows]", False),
        ("size = len(rows)", False),
        ("if not a: list(rows)", True),
        ("list(rows)\nrows = iter(items)", True),
    ],
)
def test_a_message_may_go_through_what_was_read_before(scratch, earlier, stays):
    text = suite(f"rows = same(items)\n{earlier}\nself.assertTrue(a, list(rows))", HEAD)
    assert (convert(scratch, text)[0] == text) == stays


def test_the_type_of_none_gets_a_variable(scratch):
    text = suite("self.assertIsInstance(unittest.mock.Mock(__class__=type(None)), type(None))", HEAD)
    assert body_of(convert(scratch, text)[0]).startswith("none_type = type(None)\nassert isinstance(")
