import textwrap

import pytest

from tests.tools.asserts.helpers import body_of, cases, fix, suite

HEAD = """
import contextlib
import warnings

a, b, items, table = 1, 2, [1], {}


def boom():
    raise KeyError("boom")


def warn():
    warnings.warn("careful")


class Box:
    size = 1

    @property
    def lid(self):
        raise ValueError("stuck")
"""


def convert(scratch, text, *flags):
    return fix(scratch, text, "--to", "pytest", *flags)


@cases("""
self.assertEqual(a, b, "differ") => assert a == b, "differ"
---
self.assertEqual(a if b else b, a < b, None) => assert (a if b else b) == (a < b)
---
self.assertIn(container=items, member=a) => assert a in items
---
self.assertFalse(a == b) => assert not (a == b)
---
self.assertFalse(a in items) => assert a not in items
---
self.assertFalse(x for x in ()) => assert not (x for x in ())
---
self.assertIsNotNone(lambda: 0) => assert (lambda: 0) is not None
---
self.assertNotIsInstance(a, str, f"{a!r} of {b}") => assert not isinstance(a, str), f"{a!r} of {b}"
---
self.assertEqual(Box.size, 1, Box.size) => assert Box.size == 1, Box.size
---
if a: self.assertLess(a, b); self.assertGreater(a, b) => if a: assert a < b; assert a > b
---
self.assertAlmostEqual(a, 1.04, 1) => assert round(abs(a - 1.04), 1) == 0
---
self.assertNotAlmostEqual(a, b, delta=0.5) => assert abs(a - b) > 0.5 and not a == b
---
self.assertAlmostEqual(items.pop(), 1.0) => assert round(abs(items.pop() - 1.0), 7) == 0
---
self.assertAlmostEqual(Box.size, items.pop())
=>
size = Box.size
expected = items.pop()
assert size == expected or round(abs(size - expected), 7) == 0
---
from decimal import Decimal
self.assertAlmostEqual(Decimal("0.5"), 0.5)
=>
from decimal import Decimal
actual = Decimal("0.5")
assert actual == 0.5 or round(abs(actual - 0.5), 7) == 0
---
def sizes():
    return [a]
self.assertListEqual(sizes(), [1])
=>
def sizes():
    return [a]
assert sizes() == [1]
---
self.assertRegex(str(a), r"\\d") => assert re.search(r"\\d", str(a))
---
for pattern in ["", "a"]:
    self.assertRegex("a", pattern)
=>
for pattern in ["", "a"]:
    assert pattern and re.search(pattern, "a")
---
self.assertListEqual(items, [1]) => assert isinstance(items, list) and items == [1]
---
self.assertDictEqual(dict(a=1), {"a": 1}) => assert dict(a=1) == {"a": 1}
---
self.assertSetEqual(set(items), {1}) => assert set(items) == {1}
---
self.assertSequenceEqual(sorted(items), [1]) => assert sorted(items) == [1]
---
self.assertCountEqual([1, "a"], ("a", 1)) => assert collections.Counter([1, "a"]) == collections.Counter(("a", 1))
---
self.fail(items) => pytest.fail(str(items))
---
try:
    self.fail("inside")
except Exception:
    pass
=>
try:
    raise AssertionError("inside")
except Exception:
    pass
---
self.skipTest("later") => self.skipTest("later")
---
eq = self.assertEqual
eq(a, 1)
eq(b, 1)
=>
assert a == 1
assert b == 1
---
with self.assertRaises(KeyError) as caught:
    boom()
self.assertEqual(caught.exception.args, ("boom",))
with self.assertRaises(ValueError) as caught:
    int("x")
print(f"{caught.exception}")
=>
with pytest.raises(KeyError) as caught:
    boom()
assert caught.value.args == ("boom",)
with pytest.raises(ValueError) as caught:
    int("x")
print(f"{caught.value}")
---
self.assertRaisesRegex(ValueError, "base", int, "x", base=10)  # why
=>
with pytest.raises(ValueError, match="base"):
    int("x", base=10)  # why
---
self.assertRaises(KeyError, lambda: table[a])
=>
with pytest.raises(KeyError):
    table[a]
---
self.assertRaises(TypeError, a)
=>
with pytest.raises(TypeError):
    a()
---
self.assertRaises(KeyError, print, boom()) => pytest.raises(KeyError, print, boom())
---
self.assertRaises(ValueError, int, Box().lid) => pytest.raises(ValueError, int, Box().lid)
---
self.assertRaises(AttributeError, Box.missing, 1) => pytest.raises(AttributeError, Box.missing, 1)
---
self.assertRaisesRegex(KeyError, "boom", print, boom())
=>
argument = boom()
with pytest.raises(KeyError, match="boom"):
    print(argument)
---
with self.assertRaisesRegex(KeyError, ""):
    boom()
=>
with pytest.raises(KeyError):
    boom()
---
with self.assertRaisesRegex(KeyError, "m'$"):
    boom()
=>
with pytest.raises(KeyError) as excinfo:
    boom()
assert re.search("m'$", str(excinfo.value))
---
with self.assertRaisesRegex(KeyError, "hint"):
    error = KeyError()
    error.__notes__ = ["hint"]
    raise error
=>
with pytest.raises(KeyError) as excinfo:
    error = KeyError()
    error.__notes__ = ["hint"]
    raise error
assert re.search("hint", str(excinfo.value))
---
self.assertWarnsRegex(UserWarning, "care", warn)
=>
with pytest.warns(UserWarning, match="care"):
    warn()
""")
def test_converts(scratch, before, after):
    fixed, report = convert(scratch, suite(before, HEAD))
    assert (body_of(fixed), report) == (after, "")


@cases("""
self.assertTrue(a, boom()) => evaluates it only on failure
---
self.assertTrue(a, f"{table[a]}") => evaluates it only on failure
---
self.assertTrue(a, "%d" % items) => evaluates it only on failure
---
pair = divmod(1, 2)
self.assertTrue(a, "got %s" % pair)
=> evaluates it only on failure
---
self.assertTrue(a, "{} {}".format(a)) => evaluates it only on failure
---
self.assertTrue(a, Box.missing) => evaluates it only on failure
---
if not a:
    note = "unbound"
self.assertTrue(a, note)
=> evaluates it only on failure
---
self.assertEqual(second=items.pop(), first=len(items)) => another order
---
self.assertEqual(*items) => unpacked
---
self.assertEqual(a) => do not fit
---
self.assertEqual(id(Box()), id(Box())) => intermediate object
---
self.assertIs(a, 1) => SyntaxWarning
---
self.assertTrue((a, b)) => always true
---
self.assertIsNone(c := a) => assignment expression
---
(lambda: self.assertEqual(a, b))() => body of a lambda
---
result = self.assertEqual(a, b) => larger expression
---
list(map(self.assertTrue, items)) => used as a value
---
self.assertEqual(list(locals()), ["self"]) => locals()
---
count = 0
def bump():
    nonlocal count
    count += 1
    return 0
self.assertEqual(count, bump())
=> may rebind `count`
---
abs = None
self.assertAlmostEqual(a, b)
=> `abs`, which is shadowed
---
re = None
self.assertRegex("a", "a")
=> module `re`
---
self.assertAlmostEqual(a, b, places=table.get(a)) => may be None
---
self.assertSetEqual(items, {1}) => may not be a set
---
self.assertSequenceEqual(iter(items), [1]) => other iterables
---
self.assertCountEqual([[1]], [1]) => neither hashed nor sorted
---
with self.assertLogs():
    pass
=> caplog
---
with self.assertRaises(KeyError, msg="why"):
    pass
=> no place for its `msg`
---
with self.assertRaises(KeyError) as caught:
    boom()
print(caught)
=> passed on
---
with self.assertRaises(KeyError) as self.caught:
    boom()
=> stored where other code
---
with self.assertRaises(KeyError) as caught:
    boom()
assert caught.exception.__traceback__ is None
=> traceback
---
context = self.assertRaises(KeyError) => not entered here
---
with self.assertRaises((KeyError, (OSError, TypeError))):
    boom()
=> nested tuple
---
with contextlib.suppress(Exception):
    self.assertRaises(KeyError, int)
=> `Failed` is no AssertionError
---
def check():
    self.assertRaises(KeyError, int)
try:
    check()
except AssertionError:
    pass
=> `Failed` is no AssertionError
---
@contextlib.contextmanager
def forgiving():
    try:
        yield
    except AssertionError:
        pass
with forgiving(), self.assertRaises(KeyError):
    pass
=> `Failed` is no AssertionError
---
with contextlib.ExitStack() as stack:
    stack.enter_context(contextlib.suppress(AssertionError))
    self.assertRaises(KeyError, int)
=> `Failed` is no AssertionError
---
def checks():
    self.assertRaises(KeyError, int)
    yield
later = checks()
with contextlib.suppress(AssertionError):
    next(later)
=> `Failed` is no AssertionError
---
pattern = "("
self.assertRaisesRegex(KeyError, pattern, boom)
=> not a valid regular expression
---
try:
    self.assertEqual(a, b)
except AssertionError as error:
    assert "1 != 2" in str(error)
=> may read its message
---
with self.assertWarns(UserWarning):
    boom()
=> an exception may pass through it
---
warnings.simplefilter("error")
self.assertWarns(UserWarning, warn)
=> treats the other warnings differently
---
with self.assertWarns(UserWarning), self.assertWarns(DeprecationWarning):
    warn()
=> nested with another check
---
with self.assertWarns(UserWarning) as caught:
    warn()
print(caught.warning)
=> no exact counterpart
""")
def test_leaves_with_a_reason(scratch, before, after):
    text = suite(before, HEAD)
    fixed, report = convert(scratch, text, "--unsafe-fixes")
    assert fixed == text
    assert after in report


def test_what_stays_is_still_sharpened(scratch):
    fixed, _ = convert(scratch, suite("self.assertTrue(a in items, table[a])", HEAD))
    assert body_of(fixed) == "self.assertIn(a, items, table[a])"


@pytest.mark.parametrize("name", ["'check'", "'CHECK'.lower()"])
def test_a_method_that_is_fetched_by_name_may_be_called_under_a_handler(scratch, name):
    body = f"with contextlib.suppress(AssertionError):\n    getattr(self, {name})()"
    fixed, _ = convert(scratch, suite(body, HEAD, "def check(self):\n    self.fail()"))
    assert "raise AssertionError()" in fixed


def test_a_coroutine_that_is_handed_on_may_be_awaited_under_a_handler(scratch):
    body = """
    async def check():
        self.fail()
    async def main():
        return await asyncio.gather(check(), return_exceptions=True)
    assert isinstance(asyncio.run(main())[0], AssertionError)
    """
    assert "raise AssertionError()" in convert(scratch, suite(body, "import asyncio"))[0]


@pytest.mark.parametrize(
    ("style", "body"),
    [
        ("pytest", "with self.assertWarns(UserWarning):\n    int('x')"),
        ("pytest", "self.assertWarns(UserWarning, int, 'x')"),
        ("pytest", "import warnings\nself.assertWarns(UserWarning, warnings.warn, 1)"),
        ("unittest", "with pytest.warns(UserWarning):\n    int('x')"),
    ],
)
def test_checking_for_a_warning_that_an_exception_may_forestall_is_unsafe(scratch, style, body):
    text = suite(body, "import pytest")
    fixed, report = fix(scratch, text, "--to", style)
    assert fixed == text
    assert "an exception that comes before the warning" in report
    assert fix(scratch, text, "--to", style, "--unsafe-fixes", run=False)[1] == ""


def test_counting_unknown_elements_is_unsafe(scratch):
    text = suite("self.assertCountEqual(table.keys(), [1])", HEAD)
    assert convert(scratch, text)[0] == text
    fixed, _ = convert(scratch, text, "--unsafe-fixes")
    assert body_of(fixed) == "assert collections.Counter(list(table.keys())) == collections.Counter([1])"


def test_a_decorator_may_be_an_object_that_was_made_earlier(scratch):
    head = "@contextlib.contextmanager\ndef known():\n    with contextlib.suppress(AssertionError):\n        yield\n"
    text = suite("self.fail()", f"import contextlib\n{head}bug = known()").replace(
        "    def test", "    @bug\n    def test"
    )
    assert body_of(convert(scratch, text)[0]) == "raise AssertionError()"


def test_a_function_that_only_shares_a_helpers_name_is_not_the_helper(scratch):
    text = suite("self.load(json.load)", "import json", "def load(self, _):\n    self.fail()")
    assert "pytest.fail()" in convert(scratch, text)[0]


def test_a_decorator_that_tells_exceptions_apart(scratch):
    text = suite("self.fail('no')", "import pytest")
    text = text.replace("    def test", "    @pytest.mark.xfail(raises=AssertionError)\n    def test")
    assert body_of(convert(scratch, text)[0]) == "raise AssertionError('no')"


DECORATOR = """
def forgive(wrapped, *args):
    try:
        return wrapped(*args)
    except AssertionError:
        pass

class Base:
    def __init__(self, **values):
        self.values = values

    def switch_on(self):
        try:
            print(self.values)
        except Exception as error:
            self.problem = error

    def call_stored(self, *args):
        {stored}

    def __call__(self, wrapped):
        self.wrapped = wrapped
        def run(*args):
            self.switch_on()
            {run}
        return run

class decorate(Base): ...
"""


@pytest.mark.parametrize(
    ("run", "stored", "catches"),
    [
        ("return wrapped(*args)", "pass", False),
        ("return forgive(wrapped, *args)", "pass", True),
        ("with contextlib.suppress(AssertionError): wrapped(*args)", "pass", True),
        ("self.call_stored(*args)", "with contextlib.suppress(AssertionError): self.wrapped(*args)", True),
    ],
)
def test_a_decorator_counts_only_if_it_catches_around_the_test(scratch, run, stored, catches):
    text = suite("self.fail()", "import contextlib" + DECORATOR.format(run=run, stored=stored))
    fixed, _ = convert(scratch, text.replace("    def test(", "    @decorate(debug=True)\n    def test("))
    assert body_of(fixed) == ("raise AssertionError()" if catches else "pytest.fail()")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", '[tool.pytest.ini_options]\n  python_files = ["tests.py"]'),
        ("pyproject.toml", '[tool]\npytest.ini_options = { python_files = "a#.py tests.py" }'),
        ("pyproject.toml", '[tool.pytest]\n"python_files" = [\n"a[0].py",\n"tests.py"\n]'),
        ("pytest.toml", '[pytest]\npython_files = ["tests.py"]'),
        ("pytest.ini", "\ufeff[pytest]\r\nlog_format = %(name)s\r\npython_files =\r\n  a.py\r\n\r\n  tests.py"),
        ("setup.cfg", "[tool:pytest]\npython_files: tests.py"),
    ],
)
def test_a_module_that_pytest_does_not_collect_needs_python_files(scratch, name, text):
    scratch.write("tests.py", suite("self.assertEqual(1, 1)"))
    assert "add `tests.py` to its setting `python_files`" in scratch.run("asserts", "--to", "pytest").out
    scratch.write(name, text.encode())
    assert scratch.run("asserts", "--to", "pytest", "--fix").code == 0


BLOCK = "with self.assertRaises(KeyError) as caught:\n    boom()\n"


def test_blocks_that_reuse_a_variable_are_fixed_one_by_one(scratch):
    fixed, _ = convert(scratch, suite(f"{BLOCK}print(caught)\n{BLOCK}print(caught.exception)", HEAD))
    assert (fixed.count("assertRaises"), fixed.count("caught.value")) == (1, 1)


@pytest.mark.parametrize("header", ["if not a:", "for _ in items * 2:\n    caught.exception.args"])
def test_blocks_that_reach_the_same_use_are_fixed_together(scratch, header):
    body = f"{BLOCK}{header}\n{textwrap.indent(BLOCK, '    ')}caught.exception.args"
    assert convert(scratch, suite(body, HEAD))[1] == ""
    text = suite(body.replace("(KeyError)", "(KeyError, msg='why')", 1), HEAD)
    assert convert(scratch, text)[0] == text


def test_awaits_and_yields(scratch):
    before = "self.assertEqual(await a, (yield))\nself.assertRaises(KeyError, int, await b)"
    fixed, _ = fix(scratch, suite(before).replace("def test", "async def test"), "--to", "pytest", run=False)
    assert "assert await a == (yield)\n        pytest.raises(KeyError, int, await b)\n" in fixed
