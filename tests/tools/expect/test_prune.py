"""Which files are orphans, and above all which are not."""

import pytest

SUITE = """
import pytest, unittest
from trueup.expect import ExpectMixin

def test_first(expect): expect("first")

@pytest.mark.parametrize("n", [1, 2, 3])
def test_numbers(expect, n): expect(n)

class TestGroup:
    def test_member(self, expect): expect("member")
    def test_other(self, expect): expect("other")

class TestOld(ExpectMixin, unittest.TestCase):
    def test_plain(self): self.assertExpected("plain")
    def test_sub(self): self.assertExpected("sub", "name")

def test_last(expect): expect("last"); expect("extra", "extra")
"""


@pytest.fixture
def files(project):
    project.write(SUITE)
    return project.accept()


@pytest.mark.parametrize(
    ("old", "new", "orphans"),
    [
        ('def test_first(expect): expect("first")', "", ["test_a--test_first.expect"]),
        ('def test_first(expect): expect("first")', "def test_first(): pass", ["test_a--test_first.expect"]),
        ('; expect("extra", "extra")', "", ["test_a--test_last-extra.expect"]),
        ("[1, 2, 3]", "[1, 2]", ["test_a--test_numbers[3].expect"]),
        ("[1, 2, 3]", "range(1, 3)", ["test_a--test_numbers[3].expect"]),
        ('def test_other(self, expect): expect("other")', "", ["test_a--TestGroup.test_other"]),
        ("class TestGroup", "class Helper", ["test_a--TestGroup.test_member", "test_a--TestGroup.test_other"]),
        ('def test_plain(self): self.assertExpected("plain")', "", ["TestOld.test_plain.expect"]),
        ('self.assertExpected("sub", "name")', "pass", ["TestOld.test_sub-name.expect"]),
    ],
)
def test_a_file_is_deleted_when_its_test_is_gone_or_passes_without_it(project, files, old, new, orphans):
    project.edit(old, new)
    assert [name.partition("~")[0] for name in sorted(files.keys() - project.prune().keys())] == orphans


def test_the_files_of_a_deleted_module_are_deleted(project, files):
    (project.root / "test_a.py").unlink()
    assert project.prune() == {}


def test_accepting_deletes_nothing(project, files):
    project.write("def test_nothing(): pass")
    assert project.accept() == files


@pytest.mark.parametrize(
    "arguments",
    [
        ["-k", "first"],
        ["-m", "absent"],
        ["--deselect", "test_a.py::test_numbers[2]", "--deselect", "test_a.py::TestOld"],
        ["test_a.py::test_numbers[1]"],
        ["test_a.py::TestOld::test_plain"],
        ["test_b.py"],
        ["--ignore", "test_a.py"],
        ["--ignore-glob", "*_a.py"],
        ["--collect-only"],
        ["--setup-only"],
        ["--setup-plan"],
        ["-o", "addopts=-k first"],
        ["-o", "python_files=test_b.py"],
        ["-o", "python_functions=test_f"],
        ["-o", "python_classes=None"],
        ["-p", "no:unittest"],
        ["--doctest-modules", "-o", "python_files=test_b.py"],
    ],
    ids=" ".join,
)
def test_a_filtered_run_deletes_nothing(project, files, arguments):
    project.write("def test_b(): pass", "test_b.py")
    assert project.prune(*arguments) == files


@pytest.mark.parametrize("flag", ["--lf", "--sw"])
def test_a_run_of_the_last_failures_deletes_nothing(project, files, flag):
    project.write("def test_b(): assert False", "test_b.py")
    project.edit("expect(n)", "assert n != 2; expect(n)")
    project.pytest(flag)
    project.write(SUITE)
    assert project.prune(flag) == files


@pytest.mark.parametrize(
    ("statement", "arguments"),
    [
        ("assert False", []),
        ("assert False", ["-x"]),
        ("pytest.skip()", []),
        ("pytest.xfail()", []),
        ("pytest.exit('enough', returncode=0)", []),
        ("raise KeyboardInterrupt", []),
        ("raise SystemExit(0)", []),
    ],
)
def test_a_test_that_stops_before_its_expectation_loses_nothing(project, files, statement, arguments):
    project.edit('expect("first")', statement)
    project.edit('self.assertExpected("sub", "name")', statement)
    assert project.prune(*arguments) == files


def test_a_run_that_stopped_early_deletes_not_even_an_orphan(project, files):
    project.edit('def test_first(expect): expect("first")', "def test_renamed(): assert False")
    assert project.prune("-x") == files
    assert "stopped early" in project.output


@pytest.mark.parametrize("statement", ["assert False", "pytest.skip()"])
def test_a_subtest_that_does_not_pass_loses_nothing(project, files, statement):
    project.edit('(expect): expect("first")', f"(expect, subtests):\n  with subtests.test(): {statement}")
    project.edit(' self.assertExpected("sub", "name")', f"\n        with self.subTest(1): {statement}")
    assert project.prune() == files


@pytest.mark.parametrize(
    "source",
    [
        "import absent",
        "def broken(:",
        "import pytest\npytest.importorskip('absent')",
        "import unittest\nraise unittest.SkipTest",
        "__test__ = False\n" + SUITE,
        SUITE + "pytestmark = pytest.mark.skip",
    ],
    ids=["import error", "syntax error", "importorskip", "SkipTest", "switched off", "skipped"],
)
@pytest.mark.parametrize("arguments", [[], ["--continue-on-collection-errors"]], ids=["", "continued"])
def test_a_module_that_does_not_run_loses_nothing(project, files, source, arguments):
    project.write(source)
    project.write("def test_b(): pass", "test_b.py")
    assert project.prune(*arguments) == files


@pytest.mark.parametrize(
    "conftest",
    [
        "collect_ignore = ['test_a.py']",
        "def pytest_collection_modifyitems(items): del items[1:]",
        "def pytest_runtestloop(): return True",
        "def pytest_runtest_setup(item): item.session.shouldstop = 'enough'",
    ],
)
def test_a_conftest_that_leaves_tests_out_deletes_nothing(project, files, conftest):
    project.write(conftest, "conftest.py")
    assert project.prune() == files


ELSEWHERE = {
    "function": "if GPU:\n  def test_gpu(expect): expect(1)",
    "method": "class TestA:\n  if GPU:\n    def test_gpu(self, expect): expect(1)\n  def test_b(self): pass",
    "class": "if GPU:\n  class TestA:\n    def test_gpu(self, expect): expect(1)",
    "mixin class": "if GPU:\n  class TestA(Base):\n    def test_gpu(self): self.assertExpected(1)",
    "inherited": "class Tests:\n  def test_gpu(self, expect): expect(1)\nif GPU:\n  class TestA(Tests): pass",
    "inherited method": (
        "class Tests:\n  if GPU:\n    def test_gpu(self, expect): expect(1)\n"
        "class TestA(Tests):\n  def test_b(self): pass"
    ),
    "base class": (
        "class Tests:\n  def test_gpu(self, expect): expect(1)\n"
        "class TestA(Tests if GPU else object):\n  def test_b(self): pass"
    ),
    "import": "if GPU:\n  from shared import test_shared",
    "star import": "if GPU:\n  from shared import *",
    "plain star import": "from shared import *",
    "decorated class": (
        "def add(cls):\n  if GPU: cls.test_gpu = lambda s: s.assertExpected(1)\n  return cls\n"
        "@add\nclass TestA(Base):\n  def test_b(self): pass"
    ),
    "deleted": "def test_gpu(expect): expect(1)\nif not GPU: del test_gpu",
    "attached": "class TestA(Base):\n  def test_b(self): pass\nif GPU: TestA.test_gpu = lambda s: s.assertExpected(1)",
    "setattr": (
        "class TestA(Base):\n  def test_b(self): pass\n"
        "for d in DEVICES[1:]: setattr(TestA, f'test_{d}', lambda s: s.assertExpected(1))"
    ),
    "generated classes": (
        "class Ops:\n  def test_op(self): self.assertExpected(1)\n"
        "for d in DEVICES: globals()[f'Test{d}'] = type(f'Test{d}', (Ops, Base), {'__module__': __name__})"
    ),
    "computed parameters": "@mark('d', DEVICES)\ndef test_d(expect, d): expect(d)",
    "appended parameters": "L = ['cpu']\nif GPU: L.append('gpu')\n@mark('d', L)\ndef test_d(expect, d): expect(d)",
    "chosen parameter": "@mark('d', ['gpu' if GPU else 'cpu'])\ndef test_d(expect, d): expect(d)",
    "named parameter": "D = DEVICES[-1]\n@mark('d', [D])\ndef test_d(expect, d): expect(d)",
    "repeated parameter": "D = DEVICES[-1]\n@mark('d, n', [('cpu', 1), (D, 2)])\ndef test_d(expect, d, n): expect(d)",
    "repeated import": "from shared import PLACE\n@mark('d', ['cpu', max(PLACE)])\ndef test_d(expect, d): expect(d)",
    "chosen class": "from shared import Kind\n@mark('d', [Kind])\ndef test_d(expect, d): expect(1)",
    "printed parameter": "from shared import PLACE\n@mark('d', [PLACE], ids=str)\ndef test_d(expect, d): expect(1)",
    "computed ids": "@mark('d', [1], ids=DEVICES[-1:])\ndef test_d(expect, d): expect(d)",
    "no parameters": "@mark('d', DEVICES[1:])\ndef test_d(expect, d): expect(d)",
    "two definitions": (
        "if GPU:\n  @mark('d', [1, 2])\n  def test_d(expect, d): expect(d)\n"
        "else:\n  @mark('d', [1])\n  def test_d(expect, d): expect(d)"
    ),
    "fixture parameters": "@pytest.fixture(params=DEVICES)\ndef d(request): pass\ndef test_d(expect, d): expect(d)",
    "generated parameters": (
        "def pytest_generate_tests(metafunc): metafunc.parametrize('d', DEVICES)\ndef test_d(expect, d): expect(d)"
    ),
}


@pytest.mark.parametrize("case", ELSEWHERE)
def test_a_test_that_exists_only_on_another_machine_loses_nothing(project, monkeypatch, case):
    project.write(
        "import os\nKind, PLACE = int, ['cpu']\n"
        "if 'GPU' in os.environ:\n  Kind, PLACE = float, ['gpu']\n  def test_shared(expect): expect(1)",
        "shared.py",
    )
    project.write(
        "import os, pytest, unittest\nfrom trueup.expect import ExpectMixin\n"
        "class Base(ExpectMixin, unittest.TestCase): pass\n"
        "GPU = 'GPU' in os.environ\nDEVICES = ['cpu', 'gpu'][: 1 + GPU]\n"
        + ELSEWHERE[case].replace("@mark", "@pytest.mark.parametrize")
    )
    monkeypatch.setenv("GPU", "1")
    files = project.accept()
    monkeypatch.delenv("GPU")
    project.pytest("--expect-accept")
    assert files.keys() <= project.prune().keys()
    assert "kept expect/" in project.output
    assert files.keys() <= project.prune("--ignore=test_a.py").keys()


@pytest.mark.parametrize(
    "source",
    [
        "CASES = ['a', 'b']\n@pytest.mark.parametrize('v', CASES)\ndef test_v(expect, v): expect(v)",
        "@pytest.fixture(params=['a', 'b'])\ndef v(request): return request.param\ndef test_v(expect, v): expect(v)",
        "@pytest.mark.parametrize('v, f', [(-1, len), *()])\ndef test_w(v, f): pass\n"
        "@pytest.mark.parametrize('v', ['a', 'b'])\nclass TestV:\n  def test_v(self, expect, v): expect(v)",
        "def a(): pass\n@pytest.mark.parametrize('v', [a, 'b'])\ndef test_v(expect, v): expect(1)",
        "@pytest.mark.parametrize('v', ['a', 'b'], ids=str)\ndef test_v(expect, v): expect(v)",
    ],
    ids=["constant", "fixture", "class", "function", "printed"],
)
def test_a_parameter_struck_from_a_list_loses_its_file(project, source):
    project.write("import pytest\n" + source)
    assert len(project.accept()) == 2
    project.edit(", 'b'", "")
    assert len(project.prune("-k", "nothing")) == 2
    assert ["[a]" in name for name in project.prune()] == [True]


def test_files_that_are_not_ours_are_never_touched(project, files):
    others = ["expect/notes.txt", "expect/a.expect.bak", "expect/deep/b.expect", "c.expect", "ops/expect/login.expect"]
    for name in others:
        project.write("text", name)
    project.write("#!/usr/bin/expect", "expect/script.expect")
    project.write("text", "expect/stray.expect")
    project.prune("--expect-accept")
    assert all((project.root / name).exists() for name in [*others, "expect/script.expect"])
    assert not project.path("stray.expect").exists()


def test_files_that_tests_read_by_other_means_are_kept(project):
    project.write(
        """
        import unittest
        class TestTorch(unittest.TestCase):
            def assertExpected(self, text): pass
            def test_x(self): self.assertExpected("x")
        def test_reads(): open("expect/data.expect").close()
        """
    )
    project.write("x", "expect/TestTorch.test_x.expect")
    project.write("x", "expect/data.expect")
    assert len(project.prune()) == 2


@pytest.mark.parametrize("place", ["test_a.py", "helpers/golden.py"])
@pytest.mark.parametrize("name", ['name + ".expect"', 'f"{name}.expect"', '"%s.expect" % name'])
def test_files_whose_names_a_helper_builds_are_kept(project, place, name):
    helper = f'import pathlib\ndef golden(name): return pathlib.Path("expect", {name}).read_text()\n'
    project.write(helper, place)
    tests = 'class TestOwn:\n  def test_x(self): assert golden("TestOwn.test_x") == golden("data")\n'
    project.write((helper if place == "test_a.py" else "from helpers.golden import golden\n") + tests)
    project.write("x", "expect/TestOwn.test_x.expect")
    project.write("x", "expect/data.expect")
    assert len(project.prune()) == 2
    assert "1 passed" in project.output


def test_files_listed_in_the_settings_are_kept(project, files):
    project.edit('; expect("extra", "extra")', "")
    assert project.prune("-o", "expect_keep=*-extra.expect") == files


def test_nothing_is_deleted_through_a_link(project):
    project.write("def test_a(expect): expect(1)", "one/test_a.py")
    project.write("def test_b(expect): expect(2)", "two/test_b.py")
    (project.root / "one/expect").mkdir()
    (project.root / "two/expect").symlink_to(project.root / "one/expect")
    files = project.accept()
    assert len(files) == 2
    assert project.prune("-k", "nothing") == files
    assert project.prune("two") == files
    assert project.prune("one") == files


def test_only_the_directories_of_the_run_are_pruned(project):
    for name in ("one", "two"):
        project.write(f"def test_{name}(): pass", f"{name}/test_{name}.py")
        project.write("", f"{name}/expect/test_gone--test_{name}.expect")
    assert len(project.prune("one/test_one.py")) == 2
    assert set(project.prune("one")) == {"test_gone--test_two.expect"}
