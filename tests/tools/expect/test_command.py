"""`trueup expect`, with pytest in a process of its own."""

import io
import signal
import subprocess
import sys

import pytest

from trueup.expect.rules import RULES

TWO = "def test_one(expect): expect('one')\ndef test_two(expect): expect('two')\n"
XDIST = ["--", "-p", "xdist", "-n", "2"]


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


def test_each_problem_is_reported_and_each_change_exits_with_1(project):
    project.write(TWO)
    project.accept()
    project.write("def test_one(expect): expect('changed')\ndef test_new(expect): expect('new')\n")
    before = project.files()
    assert project.command() == 1
    assert all(f"{rule.code} {rule.name}" in project.output for rule in RULES[:3])
    assert project.files() == before
    assert project.command("--accept") == 1
    assert "added expect/test_a--test_new.expect\nchanged expect/test_a--test_one.expect" in project.output
    assert len(project.files()) == 3
    assert project.command("--prune") == 1
    assert "deleted expect/test_a--test_two.expect" in project.output
    assert project.command("--accept", "--prune") == 0
    assert "2 up to date" in project.output


def test_checking_never_writes_whatever_the_settings_say(project, monkeypatch):
    monkeypatch.setenv("EXPECTTEST_ACCEPT", "1")
    project.write(TWO)
    project.write("", "expect/test_a--test_gone.expect")
    assert project.command("--", "--expect-accept", "--expect-prune") == 1
    assert set(project.files()) == {"test_a--test_gone.expect"}


def test_a_difference_that_the_test_swallows_is_still_reported(project):
    project.write("def test_one(expect):\n  try: expect(1)\n  except Exception: pass")
    assert project.command() == 1
    assert "TE002" in project.output


@pytest.mark.parametrize(
    ("answers", "accepted"), [("what\nn\ny\n", ["two"]), ("a\n", ["one", "two"]), ("q\n", []), ("y\n", ["one"])]
)
def test_review_writes_only_what_is_approved(project, monkeypatch, answers, accepted):
    project.write(TWO)
    monkeypatch.setattr("sys.stdin", io.StringIO(answers))
    assert project.command("--review") == 1
    assert "+one" in project.output
    assert list(project.files()) == [f"test_a--test_{name}.expect" for name in accepted]


@pytest.mark.parametrize("statement", ["os._exit(0)", "os.kill(os.getpid(), 9)", "pytest.exit('bye', returncode=0)"])
def test_a_crash_is_never_a_clean_run_and_deletes_nothing(project, statement):
    project.write("import os, pytest\n" + TWO)
    before = project.accept()
    project.edit("expect('one')", statement)
    assert project.command("--accept", "--prune") == 2
    assert project.files() == before


@pytest.mark.parametrize("arguments", [["--accept", "--review"], ["tests"], ["--", "--nonsense"], ["--", "absent.py"]])
def test_a_usage_error_exits_with_2(project, arguments):
    assert project.command(*arguments) == 2
    assert "Traceback" not in project.output


def test_a_module_that_cannot_be_imported_exits_with_2(project):
    project.write("import absent\n" + TWO)
    assert project.command() == 2
    assert "test_a.py could not be collected" in project.output


def test_xdist_accepts_and_prunes(project):
    project.write(TWO + "def test_fails(expect): expect(1); assert False")
    project.write("", "expect/test_a--test_gone.expect")
    project.write("", "expect/test_a--test_one-unused.expect")
    assert project.command("--accept", "--prune", *XDIST) == 1
    assert set(project.files()) == {"test_a--test_one.expect", "test_a--test_two.expect"}


def test_a_crashed_worker_deletes_nothing(project):
    project.write("import os\n" + TWO)
    before = project.accept()
    project.edit("expect('one')", "expect('changed'); os._exit(1)")
    assert project.command("--accept", "--prune", *XDIST) == 2
    assert project.files() == before


def test_only_the_tests_that_use_expect_files_are_imported_and_run(project):
    project.write(TWO + "def test_slow(): assert False")
    project.write("# We expect this to be slow.\nraise SystemExit", "test_heavy.py")
    project.write(
        """
        import pytest
        @pytest.fixture
        def golden(expect): return expect
        @pytest.fixture(name="check")
        def _check(golden): return golden
        """,
        "conftest.py",
    )
    project.write("def test_x(check): check(1)", "test_indirect.py")
    project.write("def test_x(request): request.getfixturevalue('expect')(1)", "test_dynamic.py")
    project.write(
        "import trueup.expect\nclass Base(trueup.expect.ExpectMixin):\n  def go(self): self.assertExpected(1)",
        "lib/base.py",
    )
    project.write("from .base import Base", "lib/__init__.py")
    project.write("from lib import (\n  Base,\n)\nclass TestX(Base):\n  def test_x(self): self.go()", "test_base.py")
    project.write("class Tests:\n  def test_x(self, expect): expect(1)", "common.py")
    project.write("import common\nclass TestY(common.Tests): pass", "test_inherits.py")
    project.write("import pytest\n@pytest.fixture(autouse=True)\ndef log(expect): yield; expect(1)", "sub/conftest.py")
    project.write("def test_x(): pass", "sub/test_automatic.py")
    assert project.command("--accept") == 1
    assert "7 passed, 1 deselected" in project.output
    assert len(project.files()) == 7


def test_a_module_that_no_longer_mentions_expect_has_orphans(project):
    project.write(TWO)
    project.accept()
    project.write("def test_one(): pass")
    assert project.command("--prune") == 1
    assert project.files() == {}


def test_the_hook_judges_what_would_be_committed(project, monkeypatch):
    git("init")
    project.write(TWO + "def test_git(expect):\n  import os\n  assert 'GIT_INDEX_FILE' not in os.environ")
    project.accept()
    git("add", "test_a.py")
    project.write("def test_draft(expect): expect(1)", "test_draft.py")
    project.write("", "expect/test_a--test_draft.expect")
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.root / ".git/index"))
    assert project.command("--tracked") == 1
    assert "git add expect/test_a--test_one.expect" in project.output
    git("add", "expect/test_a--test_one.expect", "expect/test_a--test_two.expect")
    assert project.command("--tracked") == 0


def test_xdist_workers_that_claim_one_file_write_nothing(project):
    source = (
        "import unittest, trueup.expect\n"
        "TestX = type('TestX', (trueup.expect.ExpectMixin, unittest.TestCase), "
        "{'__module__': __name__, 'test_x': lambda self: self.assertExpected(__name__)})"
    )
    project.write(source)
    project.write(source, "test_b.py")
    assert project.command("--accept", *XDIST) == 1
    assert all(word in project.output for word in ("TE004", "test_a.py::TestX::test_x", "test_b.py::TestX::test_x"))
    assert project.files() == {}


def test_ctrl_c_in_a_review_writes_nothing(project, monkeypatch):
    project.write("def test_a(expect): expect('a')\ndef test_b(expect): expect('b')")
    answers = ["y"]

    def answer(prompt):
        if not answers:
            raise KeyboardInterrupt
        return answers.pop()

    monkeypatch.setattr("builtins.input", answer)
    assert (project.command("--review"), project.files()) == (2, {})


@pytest.mark.parametrize(
    ("send", "status"), [("os.killpg(0, signal.SIGINT)", 2), ("os.kill(os.getppid(), signal.SIGTERM)", -signal.SIGTERM)]
)
def test_a_signal_writes_nothing_and_lets_pytest_tear_down(project, monkeypatch, tmp_path, send, status):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    project.write(f"""
        import os, pathlib, signal, time, pytest
        @pytest.fixture
        def server():
            yield
            time.sleep(1.2)
            pathlib.Path("torn down").touch()
        def test_a(expect): expect("a")
        def test_b(expect, server):
            {send}
            time.sleep(60)
    """)
    done = subprocess.run([sys.executable, "-m", "trueup", "expect", "--accept"], start_new_session=True, timeout=50)
    assert (done.returncode, project.files(), list(tmp_path.iterdir())) == (status, {}, [])
    assert (project.root / "torn down").exists()


def test_to_the_hook_a_module_that_left_the_index_is_gone(project):
    git("init")
    mixin = "class TestX(trueup.expect.ExpectMixin):\n  def test_x(self): self.assertExpected(1)\n"
    project.write("import trueup.expect\n" + TWO + mixin)
    project.accept()
    git("add", ".")
    git("rm", "--cached", "test_a.py")
    assert project.command("--tracked") == 1
    assert project.output.count("TE003") == 3
    assert "Git does not track test_a.py" in project.output
    assert project.command() == 0


def test_the_hook_accepts_inline_values_and_fails_so_that_they_are_added(project):
    git("init")
    project.write("def test_one(expect): expect.inline(1, '')")
    git("add", ".")
    assert project.command("--tracked", "--accept") == 1
    assert git("diff", "--name-only") == "test_a.py\n"
    assert project.command("--tracked") == 0


def test_ctrl_c_is_noted_before_slower_plugins_hear_of_it(project):
    """Otherwise the command would interrupt pytest a second time, and cut its teardown short."""
    conftest = """
        import os
        from trueup.expect.plan import EXCHANGE, STOPPING_FILE
        class Reporter:
            def pytest_keyboard_interrupt(self): print("noted:", STOPPING_FILE in os.listdir(os.environ[EXCHANGE]))
        def pytest_sessionstart(session): session.config.pluginmanager.register(Reporter())
    """
    project.write(conftest, "conftest.py")
    project.write("def test_one(expect): raise KeyboardInterrupt")
    project.command()
    assert "noted: True" in project.output
