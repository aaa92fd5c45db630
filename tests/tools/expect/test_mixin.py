"""`ExpectMixin`, under unittest and under pytest."""

import subprocess
import sys

import pytest

HEAD = "import unittest\nfrom trueup.expect import ExpectMixin\nclass TestOps(unittest.TestCase, ExpectMixin):\n"
ADD = "TestOps.test_add.expect"


@pytest.fixture(params=["unittest", "pytest"])
def run(request, project, monkeypatch):
    """Run the scratch project's tests, and tell whether they passed."""

    def run(*modules, accept=False):
        monkeypatch.setenv("EXPECTTEST_ACCEPT", "1" if accept else "")
        if request.param == "pytest":
            return project.pytest(*modules) == 0
        script = "import sys, unittest; sys.modules['pytest'] = None; unittest.main(None)"
        result = subprocess.run([sys.executable, "-c", script, *modules], capture_output=True, text=True)
        project.output = result.stderr
        return result.returncode == 0

    return run


def test_a_suite_in_pytorchs_convention_runs_as_it_is(project, run):
    project.write(HEAD + "  def test_add(self): self.assertExpected('a \\nb'); self.assertExpected('c\\n', 'x:0')")
    project.path("").mkdir()
    project.path(ADD).write_bytes(b"a \r\nb")
    project.path("TestOps.test_add-x:0.expect").write_bytes(b"c\n")
    before = project.files()
    assert run()
    assert project.prune("--expect-accept") == before


def test_files_are_written_only_when_accepting(project, run):
    project.write(HEAD + "  def test_add(self): self.assertExpected('sum'); self.assertExpected([1], subname='list')")
    assert not run()
    assert "trueup expect --accept -- test_a.py" in project.output
    assert project.files() == {}
    assert run(accept=True)
    assert project.files() == {ADD: b"sum", "TestOps.test_add-list.expect": b"# trueup-expect 1 data\n[1]\n"}
    assert run()


def test_a_test_that_does_not_pass_never_gets_its_file_rewritten(project, run):
    project.write(
        HEAD
        + """
  def test_fails(self): self.assertExpected('new'); self.fail()
  def test_skips(self): self.assertExpected('new'); self.skipTest('')
  def test_cleanup(self): self.addCleanup(self.fail); self.assertExpected('new')
  def test_subtest(self):
    with self.subTest(): self.fail()
    self.assertExpected('new')
  @unittest.expectedFailure
  def test_known(self): self.assertExpected('new')
  def test_add(self): self.assertExpected('new')
"""
    )
    for name in ("fails", "skips", "cleanup", "subtest", "known", "add"):
        project.write("old", f"expect/TestOps.test_{name}.expect")
    before = project.files()
    assert not run(accept=True)
    assert project.files() == before | {ADD: b"new"}


@pytest.mark.parametrize("modules", [["test_a.py", "test_b.py"], ["test_b.py"]], ids=["together", "alone"])
def test_two_tests_with_one_file_are_an_error_that_names_both(project, run, modules):
    project.write(HEAD + "  def test_add(self): self.assertExpected('a')")
    project.write(HEAD + "  def test_add(self): self.assertExpected('b')", "test_b.py")
    project.write("a", f"expect/{ADD}")
    assert not run(*modules, accept=True)
    assert "test_a.py::TestOps::test_add and test_b.py::TestOps::test_add" in project.output
    assert project.files() == {ADD: b"a"}


def test_an_inherited_test_in_classes_of_one_name_is_an_error_even_alone(project):
    project.write(HEAD.replace("TestOps", "Base") + "  def test_add(self): self.assertExpected(self.v)", "base.py")
    project.write("import base\nclass TestOps(base.Base): v = 'a'")
    project.write("import base\nclass TestOps(base.Base): v = 'b'", "test_b.py")
    project.write("a", f"expect/{ADD}")
    assert project.pytest("--expect-accept", "test_b.py") == 1
    assert project.files() == {ADD: b"a"}


def test_names_that_differ_only_in_case_are_an_error(project):
    project.write(
        HEAD + "  def test_add(self): self.assertExpected('a')\n  def test_Add(self): self.assertExpected('a')"
    )
    assert project.pytest("--expect-accept") == 1
    assert "test_a.py::TestOps::test_Add and test_a.py::TestOps::test_add" in project.output
    assert project.files() == {}


def test_classes_of_one_name_with_other_methods_do_not_collide(project):
    project.write(HEAD + "  def test_add(self): self.assertExpected('a')")
    project.write(HEAD + "  def test_mul(self): self.assertExpected('b')", "test_b.py")
    files = project.accept()
    assert len(files) == 2
    assert project.prune("--ignore=test_b.py") == files


def test_a_final_newline_added_by_another_hook_is_explained_and_settled_for_good(project):
    project.write(HEAD + "  def test_add(self): self.assertExpected('sum')")
    project.write("sum\n", f"expect/{ADD}")
    assert project.pytest() == 1
    assert "only whitespace" in project.output
    assert project.accept() == {ADD: b"# trueup-expect 1 text no-final-newline\nsum\n"}


@pytest.mark.parametrize("text", ["a\r\nb", "\ufeffa", "# trueup-expect 1 data\n1\n", "\udc80", ""], ids=ascii)
def test_text_that_a_bare_file_would_alter_survives(project, text):
    project.write(HEAD + f"  def test_add(self): self.assertExpected({text!a})")
    project.accept()
    assert project.pytest() == 0
