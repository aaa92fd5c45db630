"""Build a small suite around a few lines, and run it."""

import ast
import sys
import textwrap
import types
import unittest
import warnings

import pytest
from _pytest.assertion.rewrite import rewrite_asserts

MARK = "    def test(self):\n"


def suite(body, head="", members="", base="unittest.TestCase"):
    """A module whose class `Case` ends in the method `test` with this body."""
    head, members, body = (textwrap.dedent(part).strip("\n") for part in (head, members, body))
    members = textwrap.indent(f"{members}\n\n", "    ") if members else ""
    return f"import unittest\n{head}\n\n\nclass Case({base}):\n{members}{MARK}{textwrap.indent(body, ' ' * 8)}\n"


def body_of(text):
    return textwrap.dedent(text.partition(MARK)[2]).strip("\n")


def load(text):
    module = types.ModuleType("rewritten")
    with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
        warnings.simplefilter("error", SyntaxWarning)
        patch.setitem(sys.modules, module.__name__, module)
        tree = ast.parse(text)
        rewrite_asserts(tree, text.encode())  # as pytest runs it, which is not always as Python does
        exec(compile(tree, "<suite>", "exec"), module.__dict__)
    return module


def verdict(function, *arguments):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            function(*arguments)
    except (AssertionError, pytest.fail.Exception):
        return "failed"
    except (unittest.SkipTest, pytest.skip.Exception):
        return "skipped"
    except Exception as error:
        return f"raised {type(error).__name__}"
    return "passed"


def verdicts(text):
    """The verdict of `test` in each TestCase of a module."""
    found = vars(load(text)).items()
    cases = {name: cls for name, cls in found if isinstance(cls, type) and issubclass(cls, unittest.TestCase)}
    return {name: verdict(cls("test").debug) for name, cls in cases.items() if hasattr(cls, "test")}


def fix(scratch, text, *flags, run=True):
    """The fixed text and what is still reported. No verdict may change, and a second run must change nothing."""
    scratch.write("test_case.py", text.encode())
    result = scratch.run("asserts", "--no-cache", "--fix", *flags)
    assert result.code < 2, result.err
    fixed = scratch.read("test_case.py")
    scratch.run("asserts", "--no-cache", "--fix", *flags)
    assert scratch.read("test_case.py") == fixed
    if run:
        assert verdicts(fixed) == verdicts(text)
    return fixed, result.out if result.code else ""


def cases(table):
    """Parametrize `before` and `after` from blocks that are set off by `---`, each split at `=>`."""
    pairs = [[textwrap.dedent(half).strip() for half in block.split("=>")] for block in table.split("\n---\n")]
    return pytest.mark.parametrize(("before", "after"), pairs, ids=[" ".join(pair[0].split())[:60] for pair in pairs])
