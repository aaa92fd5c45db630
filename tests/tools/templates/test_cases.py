"""Each program in `cases/` is run before and after `--fix`."""

import ast
import re

import pytest

from tests.tools.templates.helpers import EVERYTHING, behaviour, cases


def each(name):
    return pytest.mark.parametrize(("header", "code"), [pytest.param(*rest, id=title) for title, *rest in cases(name)])


@each("expanded.txt")
def test_expanded(scratch, header, code):
    scratch.write("program.py", code.encode())
    rules = {row["rule"] for row in scratch.findings("templates", *EVERYTHING)}
    assert rules
    result = scratch.run("templates", "--fix", *(EVERYTHING if "templated-function" in rules else ()))
    assert result.code == 0, result.out + result.err
    fixed = scratch.read("program.py")
    assert behaviour(fixed) == behaviour(code)
    kinds = ast.FunctionDef | ast.AsyncFunctionDef
    assert set(header.split()) <= {node.name for node in ast.walk(ast.parse(fixed)) if isinstance(node, kinds)}
    assert [comment for comment in re.findall(r"  (# .*)", code) if comment not in fixed] == []


@each("left.txt")
def test_left_with_a_reason(scratch, header, code):
    scratch.write("program.py", code.encode())
    result = scratch.run("templates", "--fix", "--explain", *EVERYTHING)
    assert scratch.read("program.py") == code
    assert result.code == 1
    assert header in " ".join(result.out.partition("not fixed:")[2].split())


@each("unfollowed.txt")
def test_code_that_does_not_run_as_it_reads_is_not_folded(scratch, header, code):
    scratch.write("program.py", code.encode())
    assert scratch.run("templates", "--fix", *EVERYTHING).code == 0
    assert behaviour(scratch.read("program.py")) == behaviour(code)
