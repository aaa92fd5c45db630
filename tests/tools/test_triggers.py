"""A checker's trigger only skips work: with every trigger forced on, the findings are the same."""

from pathlib import Path
from textwrap import dedent

import pytest

from tests.tools.templates.helpers import cases
from trueup.engine.checker import Context
from trueup.registry import CHECKERS

MAKE = "def _make(n):\n    return lambda self: n\nclass A: pass\n"
TEST = "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        "
LIBRARY = """\
namespace = globals()
def install(cls, name="f"):
    setattr(cls, name, lambda self: name)
    return cls
"""
RARE_SPELLINGS = [
    f"import builtins\n{MAKE}for k in 'ab':\n    builtins.setattr(A, k, _make(k))\n",
    f"from builtins import setattr as put\n{MAKE}if A:\n    put(A, 'a', _make(1))\n",
    f"{MAKE}ns: dict = globals()\nfor k in 'ab':\n    ns[k] = _make(k)\n",
    f"{MAKE}if A:\n    for k in 'ab':\n        A.last = _make(k)\n",
    "from library import install\nclass A: pass\ninstall(A)\n",
    "import library\nclass A: pass\nlibrary \\\n  . install (A, name='g')\n",
    "import library\nclass A: pass\n(library.install)(A)\n",
    "import library\nclass A: pass\n[library.install(A, n) for n in 'ab']\n",
    "import library\nclass A: pass\nif A:\n    library.install(A)\n",
    "import library\nclass A: pass\ntry:\n    import x\nexcept E:\n#\n    for n in 'a': library.install(A, n)",
    "import library\nclass A: pass\nif A:\n    x = '''\ndef f(): pass\n'''\n    library.install(A)\n",
    "import library\nclass A: pass\nwith (\n    a as b\n):\n    if b:\n        library.install(A)\n",
    "from library import namespace\nnamespace['f'] = lambda: 1\n",
    'def f(a):\n    """Do.\n\n    :param b: One.\n    """\n',
    "def f(a):\n    'Do.\\n\\nArgs:\\n    b: One.'\n",
    'def f(a):\n    """Do.\n\n    PARAMETERS\n    ---\n    b : int\n        One.\n    """\n',
    f"{TEST}self.assertTrue(\n            1 == 2)\n",
    f"{TEST}self . assertTrue (len('a') > 2, 'why')\n",
    f"{TEST}self.assertFalse(isinstance(1, str))\n",
    f"{TEST}check = self.assertEquals\n        check(1, 1)\n",
    f"from numpy import allclose as near\n{TEST}assert near(1, 2)\n",
    f"import torch\n{TEST}assert (  # why\n            torch.equal(1, 2))\n",
]


def samples():
    """Every rule's examples, the template cases, this project's tests of the checkers, and the rare spellings."""
    examples = [example for checker in CHECKERS for rule in checker.rules for example in rule.examples]
    yield from (dedent(code) for example in examples for code in (example.bad, example.good))
    yield from (code for name in ("expanded.txt", "left.txt") for *_, code in cases(name))
    yield from (path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("asserts/*.py"))
    yield from RARE_SPELLINGS


@pytest.mark.parametrize(
    "words",
    [["check"], ["check", "--select", "ALL"], ["asserts", "--to", "pytest"], ["asserts", "--to", "unittest"]],
    ids=" ".join,
)
def test_findings_are_the_same_with_the_triggers_forced_on(scratch, monkeypatch, words):
    scratch.write("library.py", LIBRARY)
    for index, code in enumerate(samples()):
        scratch.write(f"test_{index}.py", code.encode())
    command = [*words, "--no-cache", "--jobs", "1"]
    usual = scratch.findings(*command)
    monkeypatch.setattr(Context, "is_triggered", lambda *_: True)
    assert usual
    assert scratch.findings(*command) == usual


@pytest.mark.parametrize("code", RARE_SPELLINGS[:3] + RARE_SPELLINGS[4:12])
def test_site_with_a_rare_spelling_is_found(scratch, code):
    scratch.write("library.py", LIBRARY)
    scratch.write("m.py", code.encode())
    assert [row["rule"] for row in scratch.findings("templates")] == ["hidden-function"]
