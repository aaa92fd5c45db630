"""Inline values: accepting rewrites the literal, and nothing else."""

import ast
import io
import random
import shutil
import subprocess
import sys
import tokenize

import pytest

from tests.tools.engine.test_writing import SAVED_AS

ONE = 'def test_one(expect):\n    expect.inline("new", """old""")  # why\n'
ACCEPTED = ONE.replace('"""old"""', '"""new"""')
UNITTEST = "import unittest\nfrom trueup.expect import ExpectMixin\nclass TestA(ExpectMixin, unittest.TestCase):\n"


def source(project, name="test_a.py"):
    return (project.root / name).read_text(encoding="utf-8")


def test_a_stale_literal_fails_with_a_diff_until_it_is_accepted(project):
    project.write(ONE)
    assert project.pytest() == 1
    assert "the inline value at test_a.py:2 is stale" in project.output
    assert "no final newline" not in project.output
    assert project.command() == 1
    assert "test_a.py:2:1: TE001" in project.output
    assert source(project) == ONE
    assert project.command("--accept") == 1
    assert "changed test_a.py:2\nInline values: 1 changed." in project.output
    assert (source(project), project.files()) == (ACCEPTED, {})
    assert project.command() == 0
    assert "Inline values: 1 up to date." in project.output


def random_text(generator):
    pieces = [
        *"a é\t\n\n\r\\\"'#{}\0\f\x1b\x85\xa0\u2028\ufeff\ud83d\ude00😀",
        '"""',
        "'''",
        "\\\n",
        " \n",
        "\\x",
        "\r\n",
    ]
    return "".join(generator.choices(pieces, k=generator.randrange(8)))


def without_literals(text):
    tree = ast.parse(text)
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and ast.unparse(call.func) == "expect.inline":
            call.args[1:], call.keywords = [], []
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    return ast.dump(tree), [token.string for token in tokens if token.type == tokenize.COMMENT]


@pytest.mark.parametrize("seed", range(2))
def test_any_text_reads_back_equal_and_survives_formatters(project, seed):
    generator = random.Random(seed)
    literals = ['""', '""""""', "'''x'''", 'r"""\\d"""', "r'''x'''", '"""\\\na\nb"""', '("a"\n "b")', "u'é'"]
    calls = [
        "expect.inline(VALUES[{0}], {1})  # after {0}",
        "'é😀'; expect.inline(VALUES[{0}], expected={1}); 1",
        "expect.inline(  # before\n        VALUES[{0}],\n        {1},  # after\n    )",
        "(expect\n     .inline(VALUES[{0}], {1}))",
    ]
    values = [random_text(generator) for _ in range(400)]
    lines = [generator.choice(calls).format(index, generator.choice(literals)) for index in range(len(values))]
    project.write(f"VALUES = {values!a}", "values.py")
    before = "from values import VALUES\ndef test_all(expect):\n" + "".join(f"    {line}\n" for line in lines)
    (project.root / "test_a.py").write_text(before, encoding="utf-8")
    project.accept()
    after = source(project)
    assert without_literals(after) == without_literals(before)
    assert [line for line in after.split("\n") if line != line.rstrip()] == []
    assert project.pytest() == 0
    subprocess.run([sys.executable, "-m", "ruff", "format", "--isolated", "--no-cache", "test_a.py"], check=True)
    assert project.pytest() == 0


@pytest.mark.parametrize(
    ("value", "old", "new"),
    [
        (r'"a\nb\n"', '""', '"""\\\na\nb\n"""'),
        (r'"\\d"', "r''''''", "r'''\\d'''"),
        ("'say \"hi\"'", '""""""', '"""say "hi\\""""'),
        ("[1, 2]", '""', '"""[1, 2]  # list"""'),
        ("range(2)", '""', '"""range(0, 2)"""'),
        ("{'a': 1}", '""', '"""\\\n{\n  "a": 1,\n}"""'),
    ],
)
def test_the_form_of_a_literal(project, value, old, new):
    project.write(f"def test_one(expect): expect.inline({value}, {old})")
    project.accept()
    assert source(project) == f"def test_one(expect): expect.inline({value}, {new})"


@pytest.mark.parametrize("style", ["crlf", "bom", "latin-1", "tabs", "no final newline"])
def test_a_file_keeps_the_way_it_was_saved(project, style):
    template = 'def test_one(expect):\n    expect.inline("a\\n\\u20ac", {})  # Ink\n'
    (project.root / "test_a.py").write_bytes(SAVED_AS[style](template.format('""')))
    project.accept()
    literal = '"""\\\na\n\\u20ac"""' if style == "latin-1" else '"""\\\na\n€"""'
    assert (project.root / "test_a.py").read_bytes() == SAVED_AS[style](template.format(literal))


@pytest.mark.parametrize(
    "rest",
    [
        "    assert False",
        "    pytest.skip()",
        "    request.addfinalizer(lambda: 1 / 0)",
        "test_one = pytest.mark.xfail(test_one)",
        "def test_two(): raise KeyboardInterrupt",
    ],
)
def test_only_a_test_that_passed_gets_its_literal_rewritten(project, rest):
    text = f"import pytest\n{ONE.replace('(expect)', '(expect, request)')}{rest}\n"
    project.write(text)
    project.pytest("--expect-accept")
    assert source(project) == text


def test_a_crash_rewrites_nothing_and_a_filtered_run_only_what_ran(project):
    text = ONE + ONE.replace("one", "two") + "def test_crash(expect): import os; os._exit(0)"
    project.write(text)
    assert (project.command("--accept"), source(project)) == (2, text)
    project.accept("-k", "one")
    assert source(project) == text.replace("old", "new", 1)


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_source_that_is_edited_during_the_run_is_left_alone(project, when):
    # After the edit, the line of each call holds the other call, which looks the same.
    edit = "def test_edit():\n    time.sleep(0.05); p = pathlib.Path(__file__); p.write_text('#\\n' + p.read_text())\n"
    calls = 'def test_one(expect):\n    expect.inline("a", "")\n    expect.inline("b", "")\n'
    text = "import pathlib, time\n" + (edit + calls if when == "before" else calls + edit)
    project.write(text)
    assert project.pytest("--expect-accept") == 1
    assert "changed while the tests ran" in project.output
    assert source(project) == "#\n" + text


@pytest.mark.parametrize("arguments", [[], ["--", "-p", "xdist", "-n", "2"]], ids=["", "xdist"])
def test_a_literal_with_two_values_stays_and_the_others_are_written(project, arguments):
    text = (
        'import pytest\n@pytest.mark.parametrize("word", ["kept", "b"])\n'
        'def test_words(expect, word): expect.inline(word, "kept")\n'
        'def test_loop(expect):\n    for n in (1, 2): expect.inline(n, "")\n'
        '@pytest.mark.parametrize("n", range(4))\ndef test_same(expect, n): expect.inline("\\udc80", "same")\n'
    )
    project.write(text + ONE)
    assert project.command("--accept", *arguments) == 1
    assert project.output.count("TE004") == 2
    assert source(project) == text.replace('"same"', '"""\\udc80"""') + ACCEPTED


@pytest.mark.parametrize("value", ["1", "None", "[0.5]", "{}"])
def test_a_value_is_told_from_the_text_that_spells_it(project, value):
    project.write(f"X = {value}\ndef test_one(expect): expect.inline(X, '', atol=0.1)")
    project.accept()
    project.edit(f"X = {value}", f"X = '{value}'")
    assert project.pytest() == 1
    project.accept()
    project.edit(f"X = '{value}'", f"X = {value}")
    assert project.pytest() == 1


CASES = 'import pytest\n@pytest.mark.parametrize("word", ["b", "kept"])\ndef test_words(expect, word):\n'


@pytest.mark.parametrize(
    ("start", "arguments"),
    [
        ("", ["-k", "not kept"]),
        ("", ["test_a.py::test_words[b]"]),
        ("", ["-k", "not kept", "-p", "xdist", "-n", "1"]),
        ("  assert word == 'b'\n", []),
        ("  if word != 'b': pytest.exit('stop')\n", []),
    ],
)
def test_a_literal_stays_if_a_case_that_may_need_it_did_not_pass(project, start, arguments):
    project.write(text := f"{CASES}{start}  expect.inline(word, 'kept')")
    assert project.pytest("--expect-accept", *arguments) != 0
    assert "may need its text" in project.output
    assert source(project) == text


def test_a_literal_stays_when_only_the_case_that_failed_is_run_again(project):
    project.write(text := f"{CASES}  expect.inline(word, 'kept')")
    project.pytest()
    assert "--accept -- test_a.py::test_words\n" in project.output + "\n"
    project.pytest("--expect-accept", "--lf")
    assert source(project) == text


HELPER = "def check(expect, word): expect.inline(word, 'kept')\n"
CALLERS = "def test_changed(expect): check(expect, 'b')\ndef test_other(expect): check(expect, 'kept')\n"
BASE = "class Base:\n  def test_word(self, expect): expect.inline(self.word, 'kept')\n"
HEIRS = "class TestChanged(Base): word = 'b'\nclass TestOther(Base): word = 'kept'\n"
PARENT = BASE.replace("Base:", "TestChanged:\n  word = 'b'") + "class TestOther(TestChanged): word = 'kept'\n"
CALLED = (
    "def test_changed(expect, word='b'): expect.inline(word, 'kept')\n"
    "def test_other(expect): test_changed(expect, 'kept')\n"
)
GENERATED = (
    "def make(word): return lambda expect: expect.inline(word, 'kept')\n"
    "test_changed, test_other = make('b'), make('kept')\n"
)


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize(
    "text",
    [HELPER + CALLERS, BASE + HEIRS, PARENT, CALLED, GENERATED],
    ids=["helper", "base", "parent", "called", "generated"],
)
def test_a_filtered_run_leaves_a_literal_that_other_tests_share(project, text, by_id):
    project.write(text)
    chosen = "TestChanged" if "class" in text else "test_changed"
    arguments = [f"test_a.py::{chosen}"] if by_id else ["-k", chosen]
    assert project.pytest("--expect-accept", *arguments) == 1
    assert "may need its text" in project.output
    assert source(project) == text
    project.pytest(*arguments)
    assert "--accept -- test_a.py\n" in project.output
    project.write(text.replace("'kept'", "'old'", 1).replace("'kept'", "'b'"))
    project.accept("test_a.py")
    assert '"""b"""' in source(project)


def test_a_literal_in_another_module_needs_the_whole_run(project):
    project.write(HELPER, "helpers.py")
    for name in ("test_a.py", "test_b.py"):
        project.write("from helpers import check\ndef test_one(expect): check(expect, 'b')\ndef test_no(): 1 / 0", name)
    project.pytest("test_a.py")
    assert "run: trueup expect --accept\n" in project.output
    project.command("--accept", "--", "test_a.py", "-p", "xdist", "-n", "1")
    assert source(project, "helpers.py") == HELPER
    project.command("--accept")
    assert '"""b"""' in source(project, "helpers.py")


def test_methods_of_one_name_are_accepted_apart(project):
    method = "  @mock.patch('os.sep', '/')\n  def test_a(self): self.assertExpectedInline('new', 'old')\n"
    text = f"from unittest import mock\n{UNITTEST}{method}class TestB(ExpectMixin, unittest.TestCase):\n{method}"
    project.write(text)
    project.accept("test_a.py::TestA::test_a")
    assert source(project) == text.replace("'old'", '"""new"""', 1)


def test_a_literal_without_its_type_says_so(project):
    project.write('def test_one(expect): expect.inline(2, """2""")')
    assert project.pytest() == 1
    assert "write its type after it" in project.output


def test_the_mixin_can_ignore_comments_and_empty_lines(project):
    text = UNITTEST + (
        "  def test_a(self):\n"
        "    self.assertExpectedInline('a\\n # x\\n \\nb', '# y\\na\\nb', 0, True, True)\n"
        "    self.assertExpectedInline('# x\\nnew', {}, ignore_comments=True)\n"
        "    self.assertExpectedInline('\\n# new', {}, ignore_empty_lines=True)\n"
    )
    project.write(text.format("'old'", "'# old'"))
    project.accept()
    assert source(project) == text.format('"""new"""', '"""# new"""')


def test_one_case_can_fill_an_empty_literal(project):
    project.write(f"{CASES}  expect.inline(word, '')")
    project.accept("-k", "kept")
    assert '"""kept"""' in source(project)


def test_cases_share_a_literal_within_tolerance(project):
    project.write(f"{CASES}  expect.inline(len(word) / 100, '7.0  # float', atol=0.1)")
    project.accept()
    assert "0.01  # float" in source(project)
    assert project.pytest() == 0


def test_a_case_that_is_expected_to_fail_shares_a_literal_in_peace(project):
    project.write("""
        import pytest
        @pytest.mark.parametrize("word", ["right", pytest.param("wrong", marks=pytest.mark.xfail)])
        def test_words(expect, word): expect.inline(word, "")
    """)
    project.accept()
    assert '"""right"""' in source(project)
    assert project.command() == 0


def test_a_literal_is_followed_through_helpers(project):
    project.write("def check(expect, n, *, text): expect.inline(n * 2, text)", "helpers.py")
    text = "from helpers import check\ndef test_one(expect):\n  check(expect, 1, text={})\n  check(expect, 2, text={})"
    project.write(text.format('""', '""'))
    project.accept()
    assert source(project) == text.format('"""2  # int"""', '"""4  # int"""')


@pytest.mark.parametrize(
    "call",
    [
        "self.check(expect, {})",
        "Base.check(self, expect, {})",
        "super().check(expect, {})",
        "self.static(expect, {})",
        "Base.of_class(expect, {})",
        "Base.check(Base(), expect, {})",
    ],
)
def test_an_input_that_equals_the_expected_text_is_not_taken_for_it(project, call):
    text = (
        "class Base:\n"
        "  def check(self, e, given, want, loud=False): e.inline(given + '!', want)\n"
        "  @staticmethod\n  def static(e, given, want): e.inline(given + '!', want)\n"
        "  @classmethod\n  def of_class(cls, e, given, want): e.inline(given + '!', want)\n"
        f"class TestA(Base):\n  def test_a(self, expect): {call}"
    )
    project.write(text.format('"a", "a"'))
    project.accept()
    assert source(project) == text.format('"a", """a!"""')


@pytest.mark.parametrize(
    "body",
    [
        'text = "old"; expect.inline("new", text)',
        'expect.inline("new", "old".strip())',
        'import functools; functools.partial(lambda e, a, b: e.inline(a + "!", b), expect)("a", "a")',
        'expect.inline("new", f"{expect}")',
        'expect.inline("new", "o"  # why\n "ld")',
        '(lambda text: expect.inline(text.upper(), text))("the input too")',
        'eval(\'expect.inline("new", "old")\')',
    ],
)
def test_what_is_no_plain_literal_fails_and_says_why(project, body):
    project.write(text := f"def test_one(expect): {body}")
    assert project.pytest("--expect-accept") == 1
    assert "It cannot be accepted, because" in project.output
    assert source(project) == text


def test_text_that_is_no_literal_can_still_match(project):
    project.write("def test_one(expect):\n  for n in range(3): expect.inline(str(n), str(n))")
    assert project.pytest("--expect-accept") == project.pytest() == 0


@pytest.mark.skipif(sys.version_info < (3, 11), reason="code has no columns")
def test_two_calls_on_one_line(project):
    project.write('def test_one(expect): expect.inline("1", ""); expect.inline("2", "")')
    project.accept()
    assert source(project) == 'def test_one(expect): expect.inline("1", """1"""); expect.inline("2", """2""")'


def test_a_review_asks_about_each_literal(project, monkeypatch):
    project.write(ONE + ONE.replace("one", "two"))
    monkeypatch.setattr("sys.stdin", io.StringIO("n\ny\n"))
    assert project.command("--review") == 1
    assert "test_a.py:4 is stale" in project.output
    assert "-old\n+new\n" in project.output
    assert source(project) == ONE + ACCEPTED.replace("one", "two")


def test_cached_bytecode_misleads_neither_a_copied_project_nor_the_next_run(project, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")
    monkeypatch.delenv("PYTHONPYCACHEPREFIX", raising=False)
    project.write(ONE, "first/test_a.py")
    assert project.command("--", "first") == 1
    shutil.copytree(project.root / "first", project.root / "copy")
    assert project.command("--accept", "--", "copy") == 1
    assert (source(project, "first/test_a.py"), source(project, "copy/test_a.py")) == (ONE, ACCEPTED)
    assert list((project.root / "copy/__pycache__").iterdir()) == []


def unittest_run(monkeypatch, *, accept):
    monkeypatch.setenv("EXPECTTEST_ACCEPT", "1" if accept else "")
    return subprocess.run([sys.executable, "-m", "unittest"], capture_output=True, text=True)


def test_under_unittest_only_passing_tests_are_written(project, monkeypatch):
    text = UNITTEST + (
        "  def test_a(self): self.assertExpectedInline('a\\nb', {})\n"
        "  def test_b(self): self.assertExpectedInline(['b'], {})\n"
        "  def test_c(self): self.assertExpectedRaisesInline(KeyError, dict().pop, {}, 'c')\n"
        "  def test_fails(self): self.assertExpectedInline('new', ''); self.fail()\n"
        "  def test_one(self): self.shared(1)\n"
        "  def test_two(self): self.shared(2)\n"
        "  def shared(self, n): self.assertExpectedInline(n, '')\n"
    )
    project.write(text.format("''", "''", "''"))
    assert "FAILED (failures=2)" in unittest_run(monkeypatch, accept=True).stderr
    assert source(project) == text.format('"""\\\na\nb"""', '"""[\'b\']"""', '"""\'c\'"""')


def test_the_mixin_takes_a_string_enum_as_its_text(project):
    body = "  def test_a(self): self.assertExpectedInline(enum.Enum('E', {'A': 'a'}, type=str).A, 'a')"
    project.write(f"import enum\n{UNITTEST}{body}")
    assert project.pytest() == 0


def test_ctrl_c_under_unittest_rewrites_nothing(project, monkeypatch):
    text = (
        UNITTEST + "  def test_a(self): self.assertExpectedInline(1, '')\n  def test_b(self): raise KeyboardInterrupt"
    )
    project.write(text)
    unittest_run(monkeypatch, accept=True)
    assert source(project) == text


def test_literals_that_expecttest_wrote_pass_unchanged(project, monkeypatch):
    values = ["one", "a\nb\n", 'ends in "', "back\\slash\n", "space \nat the end", "\n\n"]
    head = "import expecttest\nclass TestA(expecttest.TestCase):\n"
    body = "  def check(self, a, text): self.assertExpectedInline(a, text, skip=1)\n"
    # They run from the bottom up, since expecttest can lose track of the lines that it has moved.
    body += "".join(f'  def test_{9 - n}(self):\n    self.check({value!r}, """""")\n' for n, value in enumerate(values))
    project.write(head + body)
    assert unittest_run(monkeypatch, accept=True).returncode == 0
    ours = source(project).replace(head, UNITTEST)
    (project.root / "test_a.py").write_text(ours)
    assert unittest_run(monkeypatch, accept=False).returncode == 0
    project.accept()
    assert source(project) == ours
