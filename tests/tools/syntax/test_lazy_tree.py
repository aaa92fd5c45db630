"""A tree whose longest parts are parsed on first use is the tree that Python gives."""

import ast
import inspect
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tools.samples import STALE
from trueup.syntax.source import SourceText

PADDING = "# A file must be long for its bodies to be parsed late.\n" * 200
HEADERS = [
    "def f():",
    "async def f(a: 'x:' = {1: 2},\n b=lambda: 1\n) -> dict[str, int]:  # why:",
    "@deco(1)\ndef f(é='é'):",
    "class C:",
    "if x:",
]
SIMPLE = [
    "x",
    "pass",
    "return 'é' + x  # é",
    '"""Text.\n\ndef not_code():\n    pass\n"""',
    "'one' 'two'",
    "('one'\n'two')",
    "'text'.strip()",
    "'text'; x = 1;",
    "x = [\n1,\n]",
    "x = 1 + \\\n2",
    "x = '''\n#\n''' # '''",
    "x = f'{y!r:>{z}}#'",
    "x = 'a\\\ndef b'",
    "def g(): return 1",
    "def g(a='é', b=[1, (2,)]) -> 'é': return (a,\nb)",
    "TABLE = {\n'é)': [1, (2,)],  # ]\n}",
    "table: list[int] = make(\n1, a=2\n)  # é",
    "x = [\na\n][0] = y; z = [\n]",
    "x = call(\nkey = [\n1]\n)",
    "pass\n# far left\n\n",
]


def block(header, statements):
    return [header, *(f"  {line}" for lines in statements for line in lines)]


STATEMENTS = st.recursive(
    st.sampled_from(SIMPLE).map(lambda code: [code]),
    lambda inner: st.builds(block, st.sampled_from(HEADERS), st.lists(inner, min_size=1, max_size=3)),
    max_leaves=12,
)


def assert_same_tree(text):
    tree = SourceText(Path("a.py"), text.encode()).tree
    assert ast.dump(tree, include_attributes=True) == ast.dump(ast.parse(text), include_attributes=True)


@given(st.lists(STATEMENTS, max_size=4), st.sampled_from(["", "\n", "\n  "]))
def test_generated_code(statements, ending):
    lines = [line for statement in statements for line in statement]
    lines = [line.replace("\ndef f", f"\n{line.partition('@')[0]}def f") for line in lines]
    assert_same_tree(PADDING + "\n".join(lines) + ending)


@pytest.mark.parametrize("module", [ast, pytest.mark.__class__])
def test_real_code(module):
    assert_same_tree(inspect.getsource(inspect.getmodule(module)))


def test_a_syntax_error_in_a_body_stops_a_fix(scratch):
    text = f"{PADDING}{STALE}\ndef other():\n    x = = 1\n"
    scratch.write("a.py", text.encode())
    result = scratch.run("docstrings", "--fix")
    assert (result.code, scratch.read("a.py")) == (2, text)
    assert "syntax error" in result.err


def test_a_syntax_error_in_a_body_of_another_file_is_not_blamed_on_this_one(scratch):
    scratch.write("library.py", f"{PADDING}def wrap(function):\n    return = function\n".encode())
    scratch.write("a.py", f"from library import wrap\n@wrap\n{STALE}".encode())
    assert scratch.run("docstrings", "a.py").err == ""
