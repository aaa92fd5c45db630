"""A hierarchy across files is converted whole or not at all, however the run is set up."""

import os
import sys

import pytest

from tests.tools.asserts.drop_testcase.suites import FLAGS
from trueup.engine import writing

BASE = """\
import unittest


class Base(unittest.TestCase):
    def setUp(self):
        self.size = 1
"""
HEIR = """\
from base import Base


class CartTests(Base):
    def test_size(self):
        assert self.size == 1
"""
SUBTEST = "import unittest\nclass TestIt(unittest.TestCase):\n    def test(self):\n        with self.subTest(): ...\n"
PYTEST = f'"{sys.executable}" -m pytest -q -p no:cacheprovider'


@pytest.fixture(autouse=True)
def _hierarchy(scratch, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    scratch.write("base.py", BASE)
    scratch.write("test_cart.py", HEIR)


def is_unchanged(scratch):
    return "(unittest.TestCase)" in scratch.read("base.py") and "class CartTests(Base)" in scratch.read("test_cart.py")


def test_lists_the_renames(scratch):
    assert "Would rename test_cart.py::CartTests to TestCart" in scratch.run(*FLAGS, "--diff").err
    result = scratch.run(*FLAGS, "--fix")
    assert (result.code, result.out.splitlines()[0]) == (0, "Renamed test_cart.py::CartTests to TestCart")
    assert scratch.read("base.py") == "class Base:\n    def setup_method(self):\n        self.size = 1\n"


def test_a_cached_check_does_not_stop_the_fix(scratch):
    flags = [flag for flag in FLAGS if flag != "--no-cache"]
    assert "repairs 2" in scratch.run(*flags).out
    assert scratch.run(*flags, "--fix").code == 0


@pytest.mark.parametrize("arguments", [["base.py"], ["test_cart.py"], ["--exclude", "base.py"]])
def test_stays_if_a_file_is_not_in_the_run(scratch, arguments):
    assert "is excluded or not among the given files" in scratch.run(*FLAGS, "--fix", *arguments).out
    assert is_unchanged(scratch)


@pytest.mark.parametrize("name", ["base.py", "test_cart.py"])
def test_stays_if_a_finding_is_suppressed(scratch, name):
    scratch.write(name, scratch.read(name).replace("):\n", "):  # trueup: ignore[unittest-class]\n", 1))
    assert "is suppressed" in scratch.run(*FLAGS, "--fix").out
    assert is_unchanged(scratch)


def test_stays_if_a_finding_in_the_same_file_is_suppressed(scratch):
    text = BASE + HEIR.partition("\n")[2].replace("):\n", "):  # trueup: ignore\n", 1)
    scratch.write("test_cart.py", text)
    assert "is suppressed" in scratch.run(*FLAGS, "--fix", "test_cart.py").out
    assert scratch.read("test_cart.py") == text


def test_stays_if_a_subclass_cannot_be_parsed(scratch):
    scratch.write("test_broken.py", "from base import Base\nclass TestBroken(Base:\n")
    assert "test_broken.py, which cannot be read" in scratch.run(*FLAGS, "--fix").out
    assert is_unchanged(scratch)


def test_stays_if_a_file_is_read_only(scratch, monkeypatch):
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).endswith("base.py") and access(path, mode))
    assert "read-only" in scratch.run(*FLAGS, "--fix").out
    assert is_unchanged(scratch)


def test_a_write_that_fails_takes_back_the_others(scratch, monkeypatch):
    replace = writing.replace_file

    def full_disk(path, data, expected):
        if path.name == "test_cart.py":
            raise OSError(28, "No space left on device")
        replace(path, data, expected=expected)

    monkeypatch.setattr(writing, "replace_file", full_disk)
    assert scratch.run(*FLAGS, "--fix").code == 2
    assert is_unchanged(scratch)


def test_keeps_line_endings_and_tabs(scratch):
    text = BASE + "        self.addCleanup(print)\n    def tearDown(self):\n        print()"
    scratch.write("base.py", b"\xef\xbb\xbf" + text.replace("    ", "\t").replace("\n", "\r\n").encode())
    assert scratch.run(*FLAGS, "--fix").code == 0
    data = (scratch.root / "base.py").read_bytes()
    assert data.startswith(b"\xef\xbb\xbfimport contextlib\r\n")
    assert b"\r\n\t\t\tyield\r\n" in data
    assert b"\n" not in data.replace(b"\r\n", b"")


@pytest.mark.parametrize(
    ("name", "text", "is_old"),
    [
        ("requirements-dev.txt", "pytest==8.3.4", True),
        ("requirements/test.txt", "pytest >= 7, < 9", True),
        ("pyproject.toml", 'dependencies = ["pytest~=7.0"]', True),
        ("pyproject.toml", 'pytest = "^8.1"', True),
        ("uv.lock", 'name = "pytest"\nversion = "8.4.1"', True),
        ("requirements.txt", "pytest>=8\npytest-cov==4.0\n# pytest<8", False),
        ("requirements.txt", "pytest<10", False),
    ],
)
def test_subtests_need_pytest_9(scratch, name, text, is_old):
    scratch.write(name, text)
    scratch.write("test_it.py", SUBTEST)
    assert ("pins an older one" in scratch.run(*FLAGS, "--fix").out) == is_old
    assert ("subTest" in scratch.read("test_it.py")) == is_old


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("python_classes = *Tests", "class CartTests(Base):\n    def"),
        ("python_classes = Check", "__test__ = True"),
        ("python_functions = check", "would stop collecting"),
        ("python_files = check_*.py", "add it to pytest's `python_files`"),
    ],
)
def test_follows_the_settings_of_pytest(scratch, setting, expected):
    scratch.write("pytest.ini", f"[pytest]\n{setting}\n")
    assert expected in scratch.run(*FLAGS, "--fix").out + scratch.read("test_cart.py")


def test_logs_need_unsafe_fixes(scratch):
    scratch.write("test_it.py", SUBTEST.replace("subTest", "assertLogs"))
    assert "--unsafe-fixes" in scratch.run(*FLAGS, "--fix").out
    assert "assertLogs" in scratch.read("test_it.py")


def test_verify_follows_renames_and_failures_in_hooks(scratch):
    scratch.write("base.py", BASE + "    def tearDown(self):\n        raise KeyError\n")
    if pytest.version_tuple >= (9,):
        scratch.write("test_it.py", SUBTEST.replace("...", "1 / 0"))
    result = scratch.run(*FLAGS, "--fix", "--verify", PYTEST)
    assert result.code == 0, result.err
    assert "class TestCart" in scratch.read("test_cart.py")


@pytest.mark.parametrize("command", [f"{PYTEST} -k CartTests", f'"{sys.executable}" -m unittest'])
def test_verify_restores_the_whole_hierarchy_of_a_test_that_vanishes(scratch, command):
    result = scratch.run(*FLAGS, "--fix", "--verify", command)
    assert result.code == 2
    assert "passed before the fixes, and did not run after them" in result.err
    assert is_unchanged(scratch)


def test_a_check_does_not_promise_a_fix_that_needs_another_file(scratch):
    report = scratch.run(*FLAGS, "test_cart.py").out
    assert "must change together with base.py" in report
    assert "repairs" not in report


@pytest.mark.parametrize(
    ("message", "shown"),
    [("", 'f"{size=}, {expected=}"'), (", msg", 'msg or f"{size=}, {expected=}"'), (", '{a}'", 'f"{{a}}: {size=}, ')],
)
def test_a_helper_of_a_base_shows_its_values_where_pytest_would_not(scratch, message, shown):
    helper = f"    def check(self, expected, msg=None):\n        self.assertEqual(self.size, expected{message})\n"
    scratch.write("base.py", BASE + helper)
    assert "register_assert_rewrite" in scratch.run(*FLAGS[:-1], "--fix").out
    assert scratch.run(*FLAGS, "--fix").code == 0
    assert f"size = self.size\n        assert size == expected, {shown}" in scratch.read("base.py")


def test_a_value_after_a_literal_is_the_actual_one(scratch):
    scratch.write("base.py", BASE + "    def check(self, items):\n        self.assertEqual(1, len(items))\n")
    scratch.run(*FLAGS, "--fix")
    assert 'assert 1 == actual, f"{actual=}"' in scratch.read("base.py")


def test_a_helper_stays_if_the_tests_beside_it_do(scratch):
    methods = "".join(
        f"    def {name}(self):\n        self.assertEqual(self.size, 1)\n" for name in ("check", "test_it")
    )
    scratch.write("base.py", BASE + methods)
    scratch.run(*FLAGS, "--fix")
    assert scratch.read("base.py") == BASE + methods


def test_stays_if_the_hooks_of_test_case_are_replaced(scratch):
    scratch.write("conftest.py", "import unittest\nunittest.TestCase.tearDown = print\n")
    assert "conftest.py changes how each TestCase runs" in scratch.run(*FLAGS, "--fix").out
    assert is_unchanged(scratch)


def test_a_word_in_a_message_does_not_keep_the_import(scratch):
    scratch.write("base.py", BASE + '        print("unittest.mock required")\n')
    scratch.run(*FLAGS, "--fix")
    assert "import unittest" not in scratch.read("base.py")
