"""What `self` may be: mixins, subclasses and bases in other files, and modules that pytest does not rewrite."""

import pytest

from tests.tools.asserts.helpers import fix, suite

MIXIN = "class Checks:\n    def test(self):\n        self.assertEqual(1, 2)\n"
LOOSE = "    def assertEqual(self, a, b):\n        pass\n"


def convert(scratch, name="test_mixin.py"):
    result = scratch.run("asserts", "--to", "pytest", "--fix", name)
    assert result.code < 2, result.err
    return "assert 1 == 2" in scratch.read(name), result.out if result.code else ""


def test_converts_a_mixin_whose_subclasses_override_nothing(scratch):
    scratch.write("test_mixin.py", MIXIN)
    scratch.write("test_use.py", "import unittest, test_mixin\nclass Case(test_mixin.Checks, unittest.TestCase): ...\n")
    assert convert(scratch) == (True, "")


@pytest.mark.parametrize(
    "files",
    [
        {"test_use.py": f"from test_mixin import Checks\nclass Case(Checks):\n{LOOSE}"},
        {"test_use.py": f"from test_mixin import *\nclass Loose:\n{LOOSE}class Case(\n    Loose,\n    Checks\n): ..."},
        {"test_use.py": f"import test_mixin\nclass Case:\n    test = test_mixin.Checks.test\n{LOOSE}"},
        {"hub.py": "from test_mixin import Checks as Base", "use.py": f"import hub\nclass Case(hub.Base):\n{LOOSE}"},
        {
            "middle.py": "from test_mixin import Checks\nclass Middle(Checks): ...",
            "use.py": f"from middle import Middle\nclass Case(Middle):\n{LOOSE}",
        },
    ],
)
def test_leaves_a_mixin_with_an_override_in_another_file(scratch, files):
    for name, text in {"test_mixin.py": MIXIN, **files}.items():
        scratch.write(name, text)
    converted, report = convert(scratch)
    assert not converted
    assert "overrides `assertEqual`" in report


def test_a_new_override_spoils_the_cached_result(scratch):
    scratch.write("test_mixin.py", MIXIN)
    assert scratch.findings("asserts", "--to", "pytest")[0]["fixable"]
    scratch.write("use.py", f"from test_mixin import Checks\nclass Case(Checks):\n{LOOSE}")
    assert not scratch.findings("asserts", "--to", "pytest")[0]["fixable"]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("base.py", "import unittest\nclass Base(unittest.TestCase):\n    failureException = OSError", "overrides"),
        ("base.py", "from elsewhere import Base", "`elsewhere.Base` may override"),
        ("base.py", "Base = make()", "cannot be traced"),
        ("conftest.py", "import unittest\nunittest.TestCase.assertEqual = print", "conftest.py replaces"),
        ("tools.py", "def relax(case):\n    case.addTypeEqualityFunc(int, print)", "tools.py calls"),
    ],
)
def test_leaves_a_class_whose_methods_may_differ(scratch, name, text, reason):
    scratch.write("base.py", "from unittest import TestCase as Base")
    scratch.write(name, text)
    scratch.write("test_mixin.py", suite("self.assertEqual(1, 2)", "from base import Base", base="Base"))
    converted, report = convert(scratch)
    assert not converted
    assert reason in report


def test_settings_vouch_for_a_base(scratch):
    scratch.write("pyproject.toml", '[tool.trueup.asserts]\ntest-cases = ["elsewhere.Base"]\n')
    scratch.write("test_mixin.py", suite("self.assertEqual(1, 2)", "import elsewhere", base="elsewhere.Base"))
    assert convert(scratch) == (True, "")


@pytest.mark.parametrize(
    "text",
    [
        "def check(self):\n    self.assertEqual(1, 2)\n",
        "class TestPlain:\n    def test(self):\n        self.assertEqual(1, 2)\n",
        suite("self = object()\nself.assertEqual(1, 2)"),
        suite("self.assertEqual(1, 2)").replace("    def", "    @classmethod\n    def"),
    ],
)
def test_leaves_a_receiver_that_may_be_no_test_case(scratch, text):
    scratch.write("test_mixin.py", text)
    converted, report = convert(scratch)
    assert not converted
    assert "not fixed" in report


@pytest.mark.parametrize(
    ("name", "text", "rewritten"),
    [
        ("setup.cfg", "[metadata]\n", False),
        ("pytest.ini", "[pytest]\npython_files =\n    test_*.py\n    checks.py\n", True),
        ("pyproject.toml", '[tool.pytest.ini_options]\npython_files = [\n    "check*.py",\n]\n', True),
        ("conftest.py", "import pytest\npytest.register_assert_rewrite('checks')\n", True),
        ("conftest.py", "pytest_plugins = ['checks']\n", True),
    ],
)
def test_converts_a_helper_only_if_pytest_rewrites_it(scratch, name, text, rewritten):
    scratch.write(name, text)
    scratch.write("checks.py", MIXIN)
    converted, report = convert(scratch, "checks.py")
    assert converted == rewritten
    assert ("register_assert_rewrite" in report) != rewritten


STUBS = "class Stubs(typing.Protocol):\n    def assertEqual(self, a, b): ...\n"
OPEN_MIXIN = "class Mixin({}):\n{}    def test(self):\n        self.assertEqual(1, 2)\n"
TYPED = "    if typing.TYPE_CHECKING:\n        def assertEqual(self, a, b): ...\n"


@pytest.mark.parametrize(
    ("head", "mixin", "bases", "converts"),
    [
        (STUBS, ("Stubs", ""), "unittest.TestCase, Mixin", True),
        (STUBS, ("Stubs", ""), "Mixin, unittest.TestCase", False),
        (STUBS, ("Stubs", ""), "unittest.TestCase, Mixin): pass\nclass TestPlain(Mixin", False),
        (
            STUBS.replace("typing.Protocol", "unittest.TestCase"),
            ("Stubs", ""),
            "unittest.IsolatedAsyncioTestCase, Mixin",
            False,
        ),
        ("", ("", TYPED), "Mixin, unittest.TestCase", True),
        (
            "Base = unittest.TestCase if typing.TYPE_CHECKING else object\n",
            ("Base", ""),
            "Mixin, unittest.TestCase",
            True,
        ),
        (
            "if typing.TYPE_CHECKING:\n    Base = unittest.TestCase\nelse:\n    Base = object\n",
            ("Base", ""),
            "Mixin, unittest.TestCase",
            True,
        ),
        (f"{STUBS}Base = object if typing.TYPE_CHECKING else Stubs\n", ("Base", ""), "Mixin, unittest.TestCase", False),
    ],
)
def test_what_only_a_type_checker_finds_overrides_nothing(scratch, head, mixin, bases, converts):
    text = f"import typing\nimport unittest\n{head}{OPEN_MIXIN.format(*mixin)}class Case({bases}): pass\n"
    assert ("assert 1 == 2" in fix(scratch, text, "--to", "pytest")[0]) == converts
