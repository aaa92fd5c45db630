"""Generated programs do the same before and after `--fix`, and a second run changes nothing."""

import random

import pytest

from tests.tools.templates.helpers import EVERYTHING, behaviour

VALUES = ["0", "-2", "1 + 2", "2.5", "True", "None", "''", "'a'", '"it\'s {x}"', "'%s\\n'", "(1, 2)", "()", "abs", "K"]
FORMS = [
    *(f"({{}} {operator} {{}})" for operator in ["+", "-", "*", "%", "==", "<", "in", "and", "or"]),
    *["(-{})", "(not {})", "({} if {} else {})", "({}, {})", "[{}][0]", "({} is None)", "str({})", "len({})"],
    *["{}.real", "{}[0]", "{}({})", "[*{}]", "(lambda a: ({}, a))({})", "[({}, b) for b in (1, 2)]", "note({})"],
]
LEAVES = ["a", "b", "x", "K", "a ** 2", "2 ** -b", "f'{a}/{x!r:>4}'", "f'{b=}'", "'%s' % (b,)", "'{}'.format(a)"]
PRELUDE = """\
from functools import partial
K = 3
LOG = []
def note(value):
    LOG.append(repr(value))
    return value
def attempt(function, *arguments):
    try:
        return function(*arguments)
    except (ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError) as error:
        return type(error)
class Box:
    size = 1
"""
SITES = [
    "f = _make({0}, {1})\ng = _make(b={3}, a={2})",
    "f = partial(_template, {0}, {1})\ng = partial(_template, {2}, {3})",
    "for name, p, q in [('f', {0}, {1}), ('g', {2}, {3})]:\n    globals()[name] = _make(p, q)",
    "for name, row in dict(f=({0}, {1}), g=({2}, {3})).items():\n    globals()[f'{{name}}'] = partial(_template, *row)",
    "for name, p in zip('fg', ({0}, {2})):\n    setattr(Box, name, staticmethod(_make(p, {1})))\nf, g = Box.f, Box.g",
    "def _add(name, *row):\n    globals()[name] = _make(*row)\n_add('f', {0}, {1})\n_add('g', {2}, {3})",
]
PROBE = "\ndef probe(): return [attempt(h, x) for h in (f, g) for x in (0, 2, 'a', (1,))], LOG\n"


def expression(rng, depth, leaves=LEAVES):
    if not depth or rng.random() < 0.2:
        leaf = rng.choice(leaves)
        return leaf if leaf.isidentifier() else f"({leaf})"
    form = rng.choice(FORMS)
    return form.format(*(expression(rng, depth - 1, leaves) for _ in range(form.count("{}"))))


def body(rng, margin):
    lines = []
    for _ in range(rng.randrange(3)):
        shape = rng.choice(
            ["if {}:\n    return {}", "if {}:\n    x = {}\nelif {}:\n    pass\nelse:\n    note({})", "x = {}"]
        )
        lines += shape.format(*(expression(rng, 1) for _ in range(shape.count("{}")))).split("\n")
    return "".join(f"{margin}{line}\n" for line in [*lines, f"return {expression(rng, 3)}"])


def stamped(rng):
    factory = f"def _make(a, b):\n    def inner(x):\n{body(rng, ' ' * 8)}    return inner\n"
    template = f"def _template(a, b, x):\n{body(rng, ' ' * 4)}"
    return PRELUDE + factory + template + rng.choice(SITES).format(*rng.choices(VALUES, k=4)) + PROBE


def inlinable(rng):
    arguments = ["x", "b", "K", "-2", "'a'", "note(1)", "note(x)", "x + 1", "[x]", "x or 2"]
    code = f"{PRELUDE}def _one(a, b, x=5):\n    return {expression(rng, 2, LEAVES[:6])}\n"
    for name in "fg":
        call = rng.choice(["_one({}, {})", "_one({}, {}, {})", "_one(b={}, a={})"]).format(*rng.choices(arguments, k=3))
        use = rng.choice(["{}", "note(0), {}", "2 * {}", "x and {}", "[{} for x in (x, 1)]"]).format(call)
        code += f"def {name}(x, b=7):\n    return {use}\n"
    return code + PROBE


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize(("generate", "flags"), [(stamped, EVERYTHING), (inlinable, ["--inline", "_one"])])
@pytest.mark.parametrize("seed", range(2))
def test_behaviour_is_kept(scratch, generate, flags, seed):
    rng = random.Random(seed)
    programs = {f"p{index}/program.py": generate(rng) for index in range(40)}
    for name, code in programs.items():
        scratch.write(name, code.encode())
    command = ["templates", "--fix", "--no-cache", "--jobs", "1", *flags]
    result = scratch.run(*command)
    assert result.code < 2, result.err
    fixed = {name: scratch.read(name) for name in programs}
    for name, code in programs.items():
        assert behaviour(fixed[name]) == behaviour(code), f"{code}\n-----\n{fixed[name]}"
    assert sum(fixed[name] != code for name, code in programs.items()) >= len(programs) / 2
    scratch.run(*command)
    assert {name: scratch.read(name) for name in programs} == fixed
