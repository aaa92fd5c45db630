"""Comments, line breaks, imports and the bytes of the file."""

import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.tools.asserts.helpers import body_of, cases, fix, suite


def convert(scratch, text):
    return fix(scratch, text, "--to", "pytest", run=False)[0]


@cases('''
self.assertEqual(  # opening
    "a"  # first half
    "b",
    # above
    "ab",  # after
    # below
)  # closing
=>
assert (  # opening
    "a"  # first half
    "b"
    # above
    == "ab"  # after
    # below
)  # closing
---
self.assertTrue(
    ready,
    "not ready",  # the message
)
=>
assert ready, (
    "not ready"  # the message
)
---
self.assertEqual(
    compute(),
    [
        1,  # one
        2,
    ],
)
=>
assert compute() == [
    1,  # one
    2,
]
---
self.assertEqual(compute(), [1,
                             2])
=>
assert compute() == [1,
                     2]
---
self.assertEqual(
    render(),
    """
      kept
    """,
)
=>
assert render() == """
      kept
    """
---
self.assertEqual(
    a_rather_long_function_name(with_an_argument, and_another_one),
    another_long_function_name[with_an_argument],
)
=>
assert (
    a_rather_long_function_name(with_an_argument, and_another_one)
    == another_long_function_name[with_an_argument]
)
---
self.assertEqual(
    a_rather_long_function_name(with_an_argument, and_another_one),
    ["first, (", f(1, 2), *rest],
)
=>
assert (
    a_rather_long_function_name(with_an_argument, and_another_one)
    == ["first, (", f(1, 2), *rest]
)
---
self.assertEqual(
    compute(
        1,
    ),
    "text",
)
=>
assert compute(
    1,
) == "text"
---
self.assertTrue(
    a_rather_long_function_name(with_an_argument, and_another_one),
    "the message is too long to share the line",
)
=>
assert a_rather_long_function_name(with_an_argument, and_another_one), (
    "the message is too long to share the line"
)
---
self.assertRaisesRegex(
    KeyError,
    ("first "
     "second"),
    f,
)
=>
with pytest.raises(
    KeyError,
    match=(
        "first "
        "second"
    ),
):
    f()
---
self.assertEqual(a + \\
                 b, c)
=>
assert (
    a + \\
    b
    == c
)
---
self.assertRaises(
    KeyError,  # the type
    int,  # the function
    "é",  # the key
)
=>
with pytest.raises(
    KeyError,  # the type
):
    int(  # the function
        "é",  # the key
    )
''')
def test_layout(scratch, before, after):
    assert body_of(convert(scratch, suite(before))) == after


TOKENS = [
    ["self.assertEqual(", "(", "a", ")", ",", "[", "1", "]", ",", "msg", "=", "'m'", ")"],
    ["self.assertFalse(", "not", "a", "in", "b", ",", "'m'", "'n'", ",", ")"],
    ["self.assertAlmostEqual(", "f(", ")", ",", "1", ",", "places=", "2", ")"],
    ["self.assertRaisesRegex(", "KeyError", ",", "'k$'", ",", "f", ",", "g(", ")", ",", "k=", "1", ")"],
    ["self.assertRaises(", "KeyError", ",", "lambda", ":", "a", ")"],
    ["self.fail(", ")"],
    ["self.assertTrue(", "a", "and", "not", "(", "b", "or", "b", ")", ",", "'m'", ")"],
    ["self.assertEqual(", "a", ",", "True", ")"],
    ["self.assertEqual(", "a", ",", "a", ")"],
    ["self.assertTrue(", "False", ",", "'m'", ")"],
    ["self.assertRaises(", "AttributeError", ",", "setattr", ",", "a", ",", "'real'", ",", "b", ")"],
    ["self.assertRaises(", "Exception", ",", "f", ",", "b", ")"],
]


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(tokens=st.sampled_from(TOKENS), flags=st.sampled_from([(), ("--idiomatic",)]), data=st.data())
def test_comments_survive_anywhere(scratch, tokens, flags, data):
    gaps = [data.draw(st.sampled_from([" ", " ", "\n", f"  # c{n}\n", f"\n# c{n}\n"])) for n in range(len(tokens) - 1)]
    text = suite(
        "".join(token + gap for token, gap in zip(tokens, [*gaps, ""], strict=True)), "a, b, f, g = 1, [], int, int"
    )
    fixed, _ = fix(scratch, text, "--to", "pytest", *flags)
    comments = [
        sorted(word for word in version.split() if word[0] == "c" and word[1:].isdigit()) for version in (text, fixed)
    ]
    assert comments[0] == comments[1]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.replace("    ", "  ").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
        lambda text: text.rstrip("\n").encode(),
    ],
)
def test_files_as_users_save_them(scratch, save):
    text = suite("self.assertIn('é', [\n    'é',\n])\nself.assertRaisesRegex(ValueError, 'é$', int, 'é')")
    expected = save(convert(scratch, text))
    path = scratch.write("test_case.py", save(text))
    assert scratch.run("asserts", "--to", "pytest", "--fix").code == 0
    assert path.read_bytes() == expected


@pytest.mark.parametrize(
    ("name", "table"), [("pyproject.toml", "[tool.ruff]"), ("pyproject.toml", "[tool.black]"), ("ruff.toml", "")]
)
def test_the_formatters_line_length_is_kept_to(scratch, name, table):
    scratch.write(name, f"{table}\nline-length = 40\n".encode())
    fixed = convert(scratch, suite("self.assertEqual(\n    the_first_operand, the_second_operand\n)"))
    assert body_of(fixed) == "assert (\n    the_first_operand\n    == the_second_operand\n)"


def test_syntax_newer_than_the_interpreter(scratch):
    before = 'def first[T](x: T): ...\nself.assertEqual(t"{a}é", f"{b["k"]}")\nself.assertTrue(a, f"{b["k"]}")'
    after = 'def first[T](x: T): ...\nassert t"{a}é" == f"{b["k"]}"\nself.assertTrue(a, f"{b["k"]}")'
    assert body_of(convert(scratch, suite(before))) == after


def test_imports_go_where_a_sorter_puts_them(scratch):
    fixed = convert(scratch, suite("self.fail()\nself.assertRegex('a', 'a')\nself.assertCountEqual([1], [1])"))
    assert fixed.startswith("import collections\nimport re\nimport unittest\n\nimport pytest\n\n")


def test_an_import_under_another_name_is_used(scratch):
    assert body_of(convert(scratch, suite("self.fail()", "import pytest as pt"))) == "pt.fail()"


def test_deep_nesting_is_no_obstacle(scratch):
    operand = "[" * 90 + "]" * 90
    assert body_of(convert(scratch, suite(f"self.assertTrue({operand})"))) == f"assert {operand}"


def test_a_statement_too_deep_for_libcst_stays(scratch):
    text = suite("self.assertEqual(  # why\n    " + " + ".join("a" * 200) + ", b)")
    assert "nested more than 100 levels deep" in fix(scratch, text, "--to", "pytest", run=False)[1]


def test_a_clean_file_does_not_load_libcst(scratch):
    scratch.write("test_case.py", suite("self.assertFalse(1 == 2)\nself.assertTrue(all([]))"))
    code = "import sys; from trueup.cli import main; sys.exit(main(['asserts']) or 'libcst' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@cases("""
this = self

this.assertTrue(1)
=>
assert 1
---
this = self  # for the inner class
this.assertTrue(1)
=>
# for the inner class
assert 1
---
this = self
this.assertTrue(this.id())
=>
this = self
assert this.id()
---
this = self
self.assertTrue(1)
=>
this = self
assert 1
""")
def test_an_alias_of_self_goes_with_its_last_use(scratch, before, after):
    assert body_of(convert(scratch, suite(before))) == after


@pytest.mark.parametrize(
    ("code", "stays"),
    [
        ("is_skipped = row[0] == 'skip'", False),
        ("print(row['skip'], 'skip')", False),
        ("def f(a: 'skip'): ...", True),
        ("def f() -> 'list[skip]': ...", True),
        ("Alias = Optional['skip']", True),
        ("__all__ = ['skip']", True),
        ("'''>>> skip'''", True),
        ("patch(f'{__name__}.skip')", True),
        ("getattr(module, 'skip')", True),
        ("for name in ['skip']: globals()[name]", True),
        ("exec('skip(1)')", True),
    ],
)
def test_an_import_stays_for_a_string_only_if_that_can_name_it(scratch, code, stays):
    test = "class TestIt(TestCase):\n    @skip('no')\n    def test(self): ...\n"
    text = f"from unittest import TestCase, skip\n{code}\n{test}"
    fixed, _ = fix(scratch, text, "--to", "pytest", "--drop-testcase", run=False)
    assert "mark.skip" in fixed
    assert ("import skip" in fixed) == stays
