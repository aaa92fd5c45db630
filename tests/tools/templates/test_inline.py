import pytest

from tests.tools.templates.helpers import behaviour

PRELUDE = "LOG = []\nSCALE = 2\ndef note(x):\n    LOG.append(x)\n    return x\n"


def inline(scratch, function, use, *flags):
    code = f"{PRELUDE}{function}\ndef run(x, y):\n    {use}\ndef probe(): return run(2, 3), LOG\n"
    scratch.write("program.py", code.encode())
    result = scratch.run("templates", "--fix", "--inline", "_f*", *flags)
    fixed = scratch.read("program.py")
    assert behaviour(fixed) == behaviour(code)
    return fixed.partition("def run(x, y):\n    ")[2].partition("\ndef probe")[0], " ".join(result.out.split())


@pytest.mark.parametrize(
    ("function", "use", "expected"),
    [
        ("def _f(a, b): return a - b", "return 2 * _f(x, y + 1)", "return 2 * (x - (y + 1))"),
        ("def _f(a, b=-1): return b ** a", "return _f(a=x)", "return (-1) ** x"),
        ("def _f(a): return a * a", "return _f(note(x))", "a = note(x)\n    return a * a"),
        ("def _f(a, b): return b - a", "return _f(note(1), note(2))", "a = note(1)\n    b = note(2)\n    return b - a"),
        ("def _f(a, b): return a", "return _f(x, note(2))", "note(2)\n    return x"),
        ("def _f(a): return [x * a for x in (1, 2)]", "return _f(x)", "return [x_ * x for x_ in (1, 2)]"),
        ("def _f(*a, **k): return max(*a, **k)", "return _f(x, y, key=abs)", "return max(x, y, key=abs)"),
        ("def _f(o, a): return o.index(a)", "return _f(LOG, note(x))", "a = note(x)\n    return LOG.index(a)"),
        (
            "a = 7\ndef _f(a): return a * a\ndef _f2(b): return a + b",
            "x = _f(note(x))\n    return _f2(x)",
            "a_ = note(x)\n    x = a_ * a_\n    return a + x",
        ),
        ("def _f(a): return a + 1", "return _f(_f(x))", "return x + 1 + 1"),
    ],
)
def test_call_is_replaced(scratch, function, use, expected):
    assert inline(scratch, function, use)[0] == expected


@pytest.mark.parametrize(
    ("function", "use", "reason"),
    [
        ("def _f(a): return a * a", "return note(0), _f(note(x))", "once and in order"),
        ("def _f(a): return a * SCALE", "SCALE = 5; return _f(x)", "would be hidden"),
        ("def _f(a): return lambda: a", "g = _f(x); x = 9; return g()", "once and in order"),
        ("def _f(a, seen=[]): return seen.append(a)", "return _f(x)", "shared state"),
        ("def _f(a): return a and _f(a - 1)", "return _f(x)", "recursive"),
        ("def _f(a, b): return a + b", "return _f(*(x, y))", "unpacks"),
        ("def _f(a): return a * a", "x = _f(note(x))\n    return locals()", "once and in order"),
        ("def _f(a): return locals()", "return _f(x)", "`locals()`"),
    ],
)
def test_call_stays(scratch, function, use, reason):
    fixed, report = inline(scratch, function, use, "--unsafe-fixes")
    assert fixed == use
    assert reason in report


def test_decorated_function_needs_unsafe_fixes(scratch):
    function = "import functools\n@functools.cache\ndef _f(a): return a + 1"
    fixed, report = inline(scratch, function, "return _f(x)")
    assert fixed == "return _f(x)"
    assert "skips the decorators" in report
    assert inline(scratch, function, "return _f(x)", "--unsafe-fixes")[0] == "return x + 1"
