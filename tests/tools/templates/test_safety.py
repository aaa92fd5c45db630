"""What plain `--fix` must leave alone, and what even `--unsafe-fixes` must keep."""

import pickle

import pytest

from tests.tools.templates.helpers import EVERYTHING, behaviour, output

APPLY = "def _make(f):\n    return lambda *args: f(*args)\n"
PARTIALS = """\
import functools
def _reply(code, url):
    return code, url
for name, code in [("missing", 404)]:
    globals()[name] = functools.partial(_reply, code)
"""
LOOP = "def _scale(factor):\n    return lambda x: x * factor\nfor n in (2, 3):\n    globals()[f'by{n}'] = _scale(n)\n"


def bound(prelude, value):
    return f"{prelude}\n{APPLY}for name in ['run']:\n    globals()[name] = _make({value})\n"


def write(scratch, files):
    for name, code in files.items():
        scratch.write(name, code.encode() if isinstance(code, str) else code)


def test_assignment_is_opt_in_and_unsafe(scratch):
    code = "def backoff(first=1):\n    return lambda n: first * 2**n\nPOLICY = backoff()\n"
    scratch.write("m.py", code)
    assert scratch.findings("check") == []
    assert scratch.run("templates", "--extend-select", "templated-function", "--fix").code == 1
    assert scratch.read("m.py") == code


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"m.py": bound("import time", "time.time")}, "a test may patch it"),
        ({"m.py": bound("from shutil import rmtree", "rmtree")}, "a test may patch it"),
        ({"m.py": bound("def send(): pass", "send")}, "a test may patch it"),
        ({"m.py": bound("", "open"), "t.py": "patch('builtins.open')"}, "a test may patch it"),
        ({"m.py": bound("class Job: pass", "Job")}, "a test may patch it"),
        (
            {
                "m.py": "SEEN = []\ndef count(f):\n    f.seen = len(SEEN)\n    return f\nclass A: pass\n"
                "for n in 'a':\n    SEEN.append(n)\n    setattr(A, n, count(lambda self: 1))\n"
            },
            "another order",
        ),
        ({"m.py": bound("LIMIT = 3", "LIMIT")}, "a test may patch it"),
        ({"m.py": PARTIALS, "t.py": "import m\nclass C:\n    get = getattr(m, 'missing')\n"}, "line 3 of t.py"),
        ({"m.py": LOOP + "TABLE = {f.__name__: f for f in (by2, by3)}\n"}, "`__name__` of `by2`"),
        (
            {
                "m.py": "class A: pass\nimport plug\nfor n in 'a':\n    setattr(A, n, lambda self: 1)\n",
                "plug.py": "import m\nm.A.a = None\n",
            },
            "runs another module",
        ),
        ({"m.py": "from lib import _make\nfor n in 'a':\n    globals()[n] = _make(abs)\n", "lib.py": APPLY}, "lib.py"),
        (
            {
                "m.py": "from lib import install\nclass A: pass\ninstall(A, 'f')\n",
                "lib.py": "def install(cls, name):\n    setattr(cls, name, lambda self: name)\n",
            },
            "lib.py",
        ),
        ({"m.py": PARTIALS + "patch('app.Client.get', missing)\n"}, "no longer be a partial"),
        ({"m.py": PARTIALS, "t.py": "import m, pickle\npickle.dumps(m.missing)"}, "no longer be a partial"),
        ({"m.py": PARTIALS, "t.py": "import m, inspect\ninspect.getmembers(m, inspect.isfunction)"}, "in t.py"),
    ],
)
def test_fix_is_unsafe(scratch, files, reason):
    write(scratch, files)
    report = " ".join(scratch.run("templates", "--fix").out.split())
    assert scratch.read("m.py") == files["m.py"]
    assert reason in report.partition("the fix is unsafe:")[2]
    assert scratch.run("templates", "--fix", "--unsafe-fixes").code == 0


@pytest.mark.parametrize(
    "code",
    [
        bound("import math", "math.sqrt"),
        bound("from operator import add", "add"),
        bound("", "str.upper"),
        bound("", "print"),
        PARTIALS + "missing('u')\n",
    ],
)
def test_fix_is_safe(scratch, code):
    scratch.write("m.py", code.encode())
    assert scratch.run("templates", "--fix").code == 0
    assert "globals" not in scratch.read("m.py")


def test_inlining_moves_no_name_away_from_its_patch(scratch):
    code = "from lib import _clean\n_clean('cache')\n"
    write(scratch, {"lib.py": "from shutil import rmtree\ndef _clean(path):\n    return rmtree(path)\n", "m.py": code})
    assert "a test may patch it" in " ".join(scratch.run("templates", "--fix", "--inline", "_clean").out.split())
    assert scratch.read("m.py") == code


@pytest.mark.parametrize(
    ("name", "content", "stays"),
    [
        ("bin/tool", b"from m import _scale\n", True),
        ("README.md", b">>> _scale(3)(2)\n", True),
        ("notes.txt", "call _scale".encode("utf-16"), True),
        ("saved.pkl", pickle.dumps(["m", "_scale"]), True),
        ("other.py", b"getattr(load(), '_scale')\n", True),
        ("other.py", b"import m\ngetattr(m, f'_sc{rest}')\n", True),
        ("notes.json", rb'"import m\n_scale(3)"', True),
        ("README.md", b"re_scale and _scaled\n", False),
        ("empty", b"", False),
        ("__pycache__/m.pyc", b"\0_scale\0", False),
    ],
)
def test_template_stays_if_any_file_names_it(scratch, name, content, stays):
    write(scratch, {"m.py": LOOP, name: content})
    assert scratch.run("templates", "--fix", "--unsafe-fixes").code == 0
    assert ("def _scale" in scratch.read("m.py")) == stays


@pytest.mark.parametrize("name", ["load", "_load"])
@pytest.mark.parametrize("body", ["\n    return kind, path", "; return kind, path", ""])
def test_docstring_stays_with_the_function_that_it_describes(scratch, name, body):
    code = f'from functools import partial\ndef {name}(kind, path):\n    """Load JSON."""{body}\n'
    code += f"load_csv = partial({name}, 'csv')\ndef probe(): return load_csv('p')\n"
    scratch.write("m.py", code)
    assert scratch.run("templates", "--fix", *EVERYTHING).code == 0
    assert behaviour(scratch.read("m.py")) == behaviour(code)
    assert output(scratch, f"import m; print(m.{name}.__doc__, m.load_csv.__doc__)") == "Load JSON. None\n"


@pytest.mark.parametrize(
    "code",
    [
        "from functools import Placeholder, partial\ndef p(a, b): return a**b\nf = partial(p, Placeholder, 2)\n",
        "import functools\n_ = functools.Placeholder\ndef p(a, b): return a**b\nf = functools.partial(p, _, 2)\n",
        "def make(n):\n    return lambda: t'{n}'\nf = make(1)\n",
        "def _(*parts): return 1\ndef make(n):\n    return lambda: n\nf = make(t'{make}')\n",
        "def _half(n): return n / 2\nlabel = t'{_half(4)}'\n",
    ],
)
def test_placeholders_and_t_strings_keep_their_meaning(scratch, code):
    scratch.write("m.py", code)
    assert scratch.run("templates", "--fix", "--inline", "_half", *EVERYTHING).code < 2
    assert scratch.read("m.py") == code


LIBRARY = """\
from math import log
from os import sep
from yaml import dump
BASE = 2
def offset(): return 1
def other(): pass
def make(n):
    return lambda x: (log(x, BASE) + n + offset(), sep, dump)
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("from lib import make, other", "from lib import BASE, offset, other"),
        (
            "from lib import (\n    make,\n    other,  # why\n)",
            "from lib import (\n    BASE,\n    offset,\n    other,  # why\n)",
        ),
    ],
)
def test_imports_are_used_merged_and_sorted(scratch, before, after):
    code = f"import sys\nfrom math import pi, tau\n\n{before}\n\nf = make(1)\nprint(sys, pi, tau, other)\n"
    write(scratch, {"lib.py": LIBRARY, "m.py": code})
    assert scratch.run("templates", "--fix", *EVERYTHING).code == 0
    assert scratch.read("m.py").partition("\n\n\ndef f")[0] == (
        f"import sys\nfrom math import log, pi, tau\nfrom os import sep\n\nfrom yaml import dump\n\n{after}"
    )


def test_unused_import_goes_from_a_package_too(scratch):
    scratch.write("pkg/__init__.py", PARTIALS)
    assert scratch.run("templates", "--fix").code == 0
    assert scratch.read("pkg/__init__.py") == "def missing(url):\n    return 404, url\n"


def test_comments_of_a_factory_that_stays_are_not_repeated(scratch):
    code = """\
def _make(strict):
    # about the factory
    def check(x):
        if strict:
            return 0  # about a branch that goes
        return x
    return check
for name in ["lax"]:
    globals()[name] = _make(False)
"""
    scratch.write("m.py", code)
    assert scratch.run("templates", "--fix").code == 0
    assert [scratch.read("m.py").count(comment) for comment in ("the factory", "a branch")] == [1, 1]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (
            "class B:\n    def a(self): return 'own'\nclass C(B): pass\nfor n in ['a', 'b', 'b', '__eq__']:\n"
            "    if not hasattr(C, n):\n        setattr(C, n, lambda self, n=n: n)\n"
            "def probe(): return C().a(), C().b(), C() == 1\n",
            "it looks for",
        ),
        (
            "class B:\n    def a(self): return 'own'\nclass C(B):\n    def b(self): return 'own'\nfor n in 'ab':\n"
            "    if n not in C.__dict__:\n        setattr(C, n, lambda self, n=n: n)\n"
            "def probe(): return C().a(), C().b()\n",
            "it looks for",
        ),
        (
            "def a(): return 'own'\nfor n in 'ab':\n    if n not in globals():\n        globals()[n] = lambda n=n: n\n"
            "def probe(): return a(), b()\n",
            "it looks for",
        ),
        (
            "def _make():\n    def f(n): return n and f(n - 1) + 1\n    return f\n"
            "for n in 'a':\n    globals()[n] = _make()\ndef probe(): return a(3)\n",
            "it refers to itself",
        ),
        (
            "LOG = []\ndef note(n): LOG.append(n)\nclass C: pass\nfor n in 'ab':\n"
            "    setattr(C, n, lambda self, n=n: n)\n    note(n)\ndef probe(): return C().a(), LOG\n",
            "would run after all the methods are set",
        ),
        (
            "def mark(cls): return cls\nclass C: pass\n@mark\nclass D(C): pass\nfor n in 'ab':\n"
            "    setattr(C, n, lambda self, n=n: n)\ndef probe(): return D().a()\n",
            "of `D` would see the new methods",
        ),
    ],
)
def test_fair_guess_is_an_unsafe_fix(scratch, code, reason):
    scratch.write("m.py", code)
    assert reason in scratch.run("templates", "--fix").out
    assert scratch.read("m.py") == code
    assert scratch.run("templates", "--fix", "--unsafe-fixes").code == 0
    assert behaviour(scratch.read("m.py")) == behaviour(code)


def test_helper_that_runs_exec_on_other_text_is_no_site(scratch):
    scratch.write("m.py", "def run(path):\n    exec(open(path).read())\nrun('setup.py')\n")
    assert scratch.findings("templates") == []


def named(decorator, prelude="", site="globals()[n] = _make(n)"):
    template = f"def _make(n):\n    {decorator}\n    def run(*_):\n        return n\n    return run\n"
    return f"{prelude}\n{template}for n in 'ab':\n    {site}\n"


@pytest.mark.parametrize(
    "code",
    [
        named("@click.command()", "import click"),
        named("@pytest.fixture", "import pytest"),
        named("@hook", "from lib import register\ndef hook(f):\n    register(f)\n    return f"),
        named(
            "@hook(1)",
            "def hook(k):\n    def add(f):\n        print(getattr(f, '__name__'))\n        return f\n    return add",
        ),
        named("", "from web import app", "globals()[n] = _make(n)\n    app.add_url_rule('/', n, globals()[n])"),
        named("", "class A: pass", "setattr(A, n, _make(n))") + "print(A.a.__name__)\n",
        named("", "class A: pass", "f = _make(n)\n    f.__name__ = 'do-' + n\n    setattr(A, n, staticmethod(f))"),
        named("", "import sys").replace("return n", "return sys._getframe().f_code.co_name"),
    ],
)
def test_fix_is_unsafe_where_the_new_name_may_be_read(scratch, code):
    scratch.write("m.py", code.encode())
    (finding,) = scratch.findings("templates")
    assert "the fix is unsafe: the `__name__`" in finding["help"]


@pytest.mark.parametrize(
    "code",
    [
        named("@cache", "from functools import cache"),
        named("@mark.slow", "from pytest import mark"),
        named("@twice", "from functools import wraps\ndef twice(f):\n    return wraps(f)(lambda x: f(f(x)))"),
    ],
)
def test_a_decorator_that_cannot_read_the_name_keeps_the_fix_safe(scratch, code):
    scratch.write("m.py", code.encode())
    assert [finding["fixable"] for finding in scratch.findings("templates")] == [True]


@pytest.mark.parametrize(
    "code",
    [
        '_SIZES = (2, 3)\n"""Kept."""\n' + LOOP.replace("(2, 3)", "_SIZES"),
        LOOP.replace("    return", '    pass\n    """Kept."""\n    return'),
        LOOP.replace("    globals", '    """Kept."""\n    globals'),
        'for n in "ab":\n    def make(n):\n        """Kept."""\n        return lambda: n\n    globals()[n] = make(n)\n',
        'for n in "ab":\n    def f(n=n):\n        """Kept."""\n    f.__doc__ = n\n    globals()[n] = f\n',
    ],
)
def test_a_string_that_documents_is_neither_lost_nor_given_to_the_module(scratch, code):
    scratch.write("m.py", code.encode())
    assert scratch.run("templates", "--fix", *EVERYTHING).code < 2
    assert scratch.read("m.py").count("Kept.") == 1
    assert output(scratch, "import m; print(m.__doc__)") == "None\n"


@pytest.mark.parametrize(
    "table",
    [
        '[\n    ("a", 1),  # first\n    # old\n    ("b", 2),  # second\n]',
        '{"a": 1,  # first\n    # old\n    "b": 2,  # second\n}.items()',
    ],
)
def test_the_comments_of_a_row_go_to_its_function(scratch, table):
    scratch.write("m.py", f"for name, n in {table}:\n    globals()[name] = lambda n=n: n\n".encode())
    scratch.run("templates", "--fix")
    assert (
        scratch.read("m.py") == "# first\ndef a(n=1):\n    return n\n\n\n# old\n# second\ndef b(n=2):\n    return n\n"
    )


@pytest.mark.parametrize(
    "site",
    [
        "this = sys.modules[__name__]\nfor n in ['run']:\n    setattr(this, n, _make(getattr(this, n)))",
        "ns = globals()\nfor n in ['run']:\n    ns[n] = _make(ns.get(n))",
        "for n in ['go']:\n    setattr(A, n, _make(A.__dict__[n]))",
        "for n in ['go']:\n globals()['run'] = _make(getattr(A, n))\nfor n in ['go']:\n    setattr(A, n, lambda _: 3)",
        "for n in ['go']:\n globals()['run'] = _make(getattr(B, n))\nfor n in ['go']:\n    setattr(A, n, lambda _: 3)",
    ],
)
def test_a_wrapper_keeps_the_function_that_a_loop_replaces(scratch, site):
    prelude = f"import sys\n{APPLY}def run(_): return 1\nclass A:\n    def go(_): return 2\nclass B(A): pass\n"
    code = f"{prelude}{site}\ndef probe(): return run(0), A.go(0)\n"
    scratch.write("m.py", code.encode())
    assert scratch.run("templates", "--fix", *EVERYTHING).code < 2
    assert behaviour(scratch.read("m.py")) == behaviour(code)


@pytest.mark.parametrize(
    "code",
    [
        "for n in ['len', 'run']:\n    globals()[n] = lambda _=0, k=len(n): k * 2",
        "def _make(k):\n    return lambda: str(k)\nfor n in ['run']:\n    globals()[n] = _make(n)\n"
        "for n in ['str']:\n    globals()[n] = lambda _: 0",
        "import types\nconfig = types.SimpleNamespace(k=1)\nclass A: pass\nvars(config).update(k=2)\n"
        "for n in ['go']:\n    setattr(A, n, lambda k=config.k: k)\nrun = A.go",
        "K = 1\ndef setup():\n    global K\n    K = 2\nclass A: pass\nsetup()\n"
        "for n in ['go']:\n    setattr(A, n, lambda k=K: k)\nrun = A.go",
        "ids = iter(range(9))\nclass A: pass\nnext(ids)\n"
        "for n in ['go']:\n    setattr(A, n, lambda k=next(ids): k)\nrun = A.go",
        "from reprlib import *\ndef _make(k):\n    return lambda: repr(k)\n"
        "for n in ['run']:\n    globals()[n] = _make(n * 20)",
        "class Config:\n    k = 1\nclass A: pass\nConfig.k = 2\n"
        "for n in ['go']:\n    setattr(A, n, lambda k=Config.k: k)\nrun = A.go",
    ],
)
def test_a_value_that_changes_out_of_sight_is_not_read_at_another_time(scratch, code):
    code += "\ndef probe(): return run()\n"
    scratch.write("m.py", code.encode())
    assert scratch.run("templates", "--fix").code < 2
    assert behaviour(scratch.read("m.py")) == behaviour(code)


def test_a_name_stays_for_a_file_that_gets_it_through_another_module(scratch):
    user = "from shop import functools, code\n"
    write(scratch, {"shop/replies.py": PARTIALS, "shop/__init__.py": "from .replies import *\n", "user.py": user})
    assert scratch.run("templates", "--fix").code == 0
    assert output(scratch, "import user; print(user.code)") == "404\n"


def test_a_comment_is_kept_although_a_longer_one_starts_like_it(scratch):
    code = "for n in 'a':\n    # check\n    def f(n=n):\n        return n  # check the units\n    globals()[n] = f\n"
    scratch.write("m.py", code.encode())
    assert scratch.run("templates", "--fix").code == 0
    assert "# check\n" in scratch.read("m.py")
