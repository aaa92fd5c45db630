"""What is reported, and how the file looks after the fix."""

import re
from pathlib import Path
from textwrap import indent

import pytest

from tests.tools.templates.helpers import EVERYTHING

BEFORE = """\
def _scaler(factor):
    def scale(value):  # in metres
        return value * factor

    return scale


for unit, factor in {"km": 1000, "dm": 0.1}.items():
    globals()[f"from_{unit}"] = _scaler(factor)
"""
AFTER = """\
def from_km(value):  # in metres
    return value * 1000


def from_dm(value):  # in metres
    return value * 0.1
"""


def test_finding(scratch):
    scratch.write("a.py", BEFORE)
    [row] = scratch.findings("check")
    assert (row["rule"], row["line"], row["name"], row["fixable"]) == ("hidden-function", 8, "from_km", True)
    assert scratch.read("a.py") == BEFORE


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: f"# coding: latin-1\nNAME = 'é'\n\n\n{text}".encode("latin-1"),
    ],
)
def test_file_keeps_its_form(scratch, save):
    path = scratch.write("a.py", save(BEFORE))
    assert scratch.run("templates", "--fix").code == 0
    assert path.read_bytes() == save(AFTER)


def test_no_final_newline(scratch):
    scratch.write("a.py", BEFORE.rstrip())
    assert scratch.run("templates", "--fix").code == 0
    assert scratch.read("a.py").rstrip() == AFTER.rstrip()


def test_comment_silences_a_site(scratch):
    code = BEFORE.replace(".items():", ".items():  # trueup: ignore[hidden-function]")
    scratch.write("a.py", code)
    assert scratch.run("templates", "--fix").code == 0
    assert scratch.read("a.py") == code


@pytest.mark.parametrize(
    "code",
    [
        "for name in 'ab':\n    globals()[name] = 1\n",
        "def make(n):\n    return lambda: n\ndef later():\n    f = make(1)\n",
        "def make():\n    seen = []\n    return lambda x: seen.append(x)\nf = make()\n",
        "def spread(g):\n    return lambda args: g(*args)\nf = spread(lambda a, b: a + b)\n",
        "from functools import partial\nhexadecimal = partial(int, base=16)\n",
    ],
)
def test_ordinary_code_is_no_noise(scratch, code):
    scratch.write("a.py", code)
    assert scratch.findings("templates", *EVERYTHING) == []


def test_code_is_never_run(scratch):
    scratch.write("a.py", BEFORE.replace("1000", "open('ran', 'w').write('x')"))
    scratch.run("templates", "--fix", "--unsafe-fixes")
    assert not (scratch.root / "ran").exists()


def test_example_in_the_manual(scratch):
    page = (Path(__file__).parents[3] / "docs" / "templates.md").read_text(encoding="utf-8")
    before, after = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    scratch.write("units.py", before)
    for command in ("templates units.py", "templates --fix units.py"):
        result = scratch.run(*command.split())
        assert set((result.out + result.err).splitlines()) <= set(page.splitlines())
    assert scratch.read("units.py") == after


def test_helper_that_wraps_existing_methods_is_not_reported(scratch):
    code = """\
import os

def lock(cls, name):
    old = getattr(cls, name)
    if os.environ:
        setattr(cls, name, lambda self: old(self))

class Log:
    def write(self): pass

lock(Log, "write")
"""
    scratch.write("program.py", code)
    assert scratch.run("templates").code == 0
    scratch.write("program.py", code.replace("def write", "def other"))
    assert "`write` is stamped out" in scratch.run("templates").out


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if flag:\n    x = 1\n\nreturn x", "return x"),
        ("x += 1\n\n# above\nif flag:\n    x = 1\n\nreturn x", "x += 1\n\n# above\n\nreturn x"),
        ("if not flag:  # why\n    return (x,\n        1)\nprint(x)", "# why\nreturn (x,\n    1)"),
        ("if flag: x = 1\nelse: x = 2  # two\nreturn x", "x = 2  # two\nreturn x"),
        ("if x:\n    pass\nelif not flag:\n    x = 1\nelse:\n    x = 2", "if x:\n    pass\nelse:\n    x = 1"),
        ("for y in x:\n    if flag:\n        break", "for y in x:\n    pass"),
    ],
)
def test_layout_after_a_branch_is_dropped(scratch, body, expected):
    template = f"def _make(flag):\n    def f(x):\n{indent(body, ' ' * 8)}\n    return f\n"
    scratch.write("a.py", f"{template}for name in 'g':\n    globals()[name] = _make(False)\n")
    assert scratch.run("templates", "--fix").code == 0
    assert scratch.read("a.py") == f"def g(x):\n{indent(expected, ' ' * 4)}\n"
