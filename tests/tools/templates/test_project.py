"""Templates, tables and uses that lie in other files."""

import pytest

from tests.tools.templates.helpers import EVERYTHING, output

FACTORY = """
import math
import xml.dom

_OFFSET = 1


def rounder(digits):
    def apply(value: float) -> float:
        \"\"\"Round a root.\"\"\"
        return round(math.sqrt(value), digits) + _OFFSET, xml.dom.XML_NAMESPACE

    return apply
"""
PRIVATE = "def _make(n):\n    return lambda: n\n\n\none = _make(1)\n"


def fix(scratch, files, probe, flags=EVERYTHING):
    """Fix a package, which has to print the same afterwards. Gives the report."""
    for name, code in {"__init__": "", **files}.items():
        scratch.write(f"pkg/{name}.py", code)
    before = output(scratch, probe)
    result = scratch.run("templates", "--fix", "--explain", *flags)
    assert result.code < 2, result.err
    assert output(scratch, probe) == before
    return result.out


@pytest.mark.parametrize(
    "code",
    [
        "from .lib import rounder\n\ncoarse = rounder(1)\n",
        "from pkg import lib\n\ncoarse = lib.rounder(1)\n",
        "import pkg.lib as base\nimport xml\n\nmath = _OFFSET = round = None\ncoarse = base.rounder(1)\n",
    ],
)
def test_factory_in_another_module(scratch, code):
    fix(scratch, {"lib": FACTORY, "app": code}, "from pkg.app import coarse; print(coarse(2), coarse.__doc__)")
    assert "def coarse(value: float) -> float:" in scratch.read("pkg/app.py")
    assert "def rounder" in scratch.read("pkg/lib.py")


def test_state_of_the_other_module_is_still_read_there(scratch):
    lib = "level = 1\ndef bump():\n    global level\n    level += 1\ndef make(n):\n    return lambda: level + n\n"
    probe = "from pkg import app, lib; lib.bump(); print(app.f())"
    fix(scratch, {"lib": lib, "app": "from pkg import lib\nf = lib.make(1)\n"}, probe)
    assert "return lib.level + 1" in scratch.read("pkg/app.py")


def test_module_of_the_factory_is_still_imported_for_its_effects(scratch):
    lib = "print('loaded')\ndef make(n):\n    return lambda: n\n"
    fix(scratch, {"lib": lib, "app": "from pkg.lib import make\nf = make(1)\n"}, "import pkg.app")
    assert "def f():" in scratch.read("pkg/app.py")


@pytest.mark.parametrize("change", ["config.NAMES.append('b')", "config.NAMES = ['b']", "config.PREFIX = 'x_'"])
def test_constants_that_a_third_module_changes(scratch, change):
    files = {
        "config": "NAMES = ['a']\nPREFIX = 'get_'\n",
        "boot": f"from pkg import config\n{change}\n",
        "app": "from pkg.config import NAMES, PREFIX\nfor n in NAMES:\n    globals()[PREFIX + n] = lambda n=n: n\n",
    }
    assert "in boot.py" in fix(scratch, files, "from pkg import boot, app; print(dir(app))")


@pytest.mark.parametrize(
    "user",
    [
        "from pkg.app import _make\n",
        "from pkg import app\napp._make(2)\n",
        "import pkg.app\ngetattr(pkg.app, '_make')\n",
    ],
)
def test_template_stays_for_another_module(scratch, user):
    fix(scratch, {"app": PRIVATE, "user": user}, "import pkg.user")
    assert scratch.read("pkg/app.py") == PRIVATE.replace("one = _make(1)", "def one():\n    return 1")


def test_template_without_a_use_goes(scratch):
    fix(scratch, {"app": PRIVATE}, "from pkg.app import one; print(one())")
    assert scratch.read("pkg/app.py") == "def one():\n    return 1\n"


def test_factory_stays_for_the_sake_of_its_docstring(scratch):
    code = PRIVATE.replace(":\n", ':\n    """See the standard, part 4."""\n', 1)
    fix(scratch, {"app": code}, "import pkg.app")
    assert "def one" in scratch.read("pkg/app.py")
    assert "part 4" in scratch.read("pkg/app.py")


def test_loop_variable_stays_for_another_module(scratch):
    files = {"app": "for n in 'ab':\n    globals()[n] = lambda n=n: n\n", "user": "from pkg.app import n\n"}
    fix(scratch, files, "import pkg.user; print(pkg.user.n)")
    assert "def a(" in scratch.read("pkg/app.py")


@pytest.mark.parametrize(
    ("use", "reason"), [("print(square.keywords)", "introspected"), ("class C:\n    f = square", "class attribute")]
)
def test_partial_that_another_module_can_tell_from_a_function(scratch, use, reason):
    app = "from functools import partial\ndef power(a, b): return a ** b\nsquare = partial(power, b=2)\n"
    assert reason in fix(scratch, {"app": app, "user": f"from pkg.app import square\n{use}\n"}, "import pkg.user")
    assert scratch.read("pkg/app.py") == app


OPERATORS = """
import functools

from pkg import kinds
from pkg.table import register, takes


def _template(code, graph, value, lazy):
    return graph.node("Convert", value, to=code)


for kind in ("Int", "Text"):
    name = f"_to_{kind}"
    globals()[name] = register(f"op::{name}")(takes("v", "i")(functools.partial(_template, kinds.find(kind).code())))


def by_name(graph, kind, value):
    return globals()[f"_to_{kind}"](graph, value, False)
"""
REGISTRY = {
    "kinds": "class Kind(str):\n    def code(self): return len(self)\ndef find(name): return Kind(name)\n",
    "table": """
        OPS = {}
        class Graph:
            def node(self, *args, **kwargs): return args, kwargs
        def register(name):
            def add(function):
                OPS[name] = function
                return function
            return add
        def takes(*letters):
            def wrap(function):
                def wrapper(*args): return function(*args)
                return wrapper
            return wrap
    """,
    "ops": OPERATORS,
    "more": "from pkg import ops\n\n\ndef count(graph, x):\n    return ops._to_Int(graph, x, False)\n",
}
USE = (
    "from pkg import more, ops, table; g = table.Graph()\n"
    "print(more.count(g, 1), ops.by_name(g, 'Text', 2), {name: f(g, 3, 0) for name, f in table.OPS.items()})"
)


def test_bound_call_needs_unsafe_fixes(scratch):
    assert "at each call instead of once" in " ".join(fix(scratch, REGISTRY, USE, ()).split())
    assert scratch.read("pkg/ops.py") == OPERATORS.lstrip()


def test_registered_partials_are_expanded_and_inlined(scratch):
    report = fix(scratch, REGISTRY, USE, ["--unsafe-fixes", "--inline", "_to_*"])
    assert (
        '@register("op::_to_Text")\n@takes("v", "i")\ndef _to_Text(graph, value, lazy):\n'
        '    return graph.node("Convert", value, to=kinds.find("Text").code())\n'
    ) in scratch.read("pkg/ops.py")
    assert "_template" not in scratch.read("pkg/ops.py")
    assert "functools" not in scratch.read("pkg/ops.py")
    assert 'return graph.node("Convert", x, to=kinds.find("Int").code())' in scratch.read("pkg/more.py")
    assert "computed-lookup" in report
    assert "inlinable-call" not in report


STUB = "LIMIT = ...\n\ndef size(n: int, scale: int = ...) -> int: ...\n"


@pytest.mark.parametrize(
    "site",
    [
        "f = make(native.size(3))",
        "f = make(native.size.__doc__)",
        "f = make(f'{native.LIMIT}')",
        "f = functools.partial(native.size, 3)",
    ],
)
def test_placeholders_of_a_stub_are_not_taken_for_values(scratch, site):
    scratch.write("pkg/native.pyi", STUB)
    code = f"import functools\nfrom pkg import native\n\ndef make(n):\n    return lambda: n\n\n{site}\n"
    # Stands in for an extension module, which has no source to read.
    probe = """
import pkg, types
pkg.native = types.SimpleNamespace(LIMIT=7, size=lambda n, scale=2: n * scale)
pkg.native.size.__doc__ = "Measure."
from pkg.app import f
print(f())
"""
    fix(scratch, {"app": code}, probe)
    assert "..." not in scratch.read("pkg/app.py")


def test_name_that_both_modules_import_is_not_imported_again(scratch):
    files = {
        "backend": "import os\nif os.name:\n    size = len\nelse:\n    size = abs\n",
        "lib": "from .backend import size\ndef make(n):\n    return lambda: size(n)\n",
        "app": "from .backend import size\nfrom .lib import make\nf = make('ab')\n",
    }
    fix(scratch, files, "from pkg.app import f; print(f())")
    assert "return size('ab')" in scratch.read("pkg/app.py")
