"""The rules on results, exceptions, attributes and headings."""

import re
import textwrap
from pathlib import Path

import pytest

from trueup.docstrings.checker import DocstringsChecker

# For each style: a section on the result, on what is yielded, on a KeyError, and on the attribute `gone`.
STYLES = {
    "google": (
        "Returns:\n    int: A sum.",
        "Yields:\n    A sum.",
        "Raises:\n    KeyError: If.",
        "Attributes:\n    gone: G.",
    ),
    "numpy": (
        "Returns\n-------\nint\n    A sum.",
        "Yields\n------\nint\n    A sum.",
        "Raises\n------\nKeyError\n    If.",
        "Attributes\n----------\ngone : int\n    G.",
    ),
    "sphinx": (":returns: A sum.", ":yields: A sum.", ":raises KeyError: If.", ":ivar int gone: G."),
    "epydoc": ("@return: A sum.", "@yield: A sum.", "@raise KeyError: If.", "@ivar gone: G."),
}
RETURNS, YIELDS, RAISES, ATTRIBUTES = STYLES["google"]


def define(header, section, body):
    return header + ":\n" + textwrap.indent(f'"""Do it.\n\n{section}\n"""\n{body}\n', "    ")


def found(scratch, code, *flags):
    scratch.write("a.py", code.encode())
    return [row["rule"] for row in scratch.findings("docstrings", *flags, "a.py")]


@pytest.mark.parametrize("sections", STYLES.values(), ids=STYLES)
def test_each_section_is_read_in_each_style(scratch, sections):
    returns, yields, raises, attributes = sections
    every = ("--select", "TD")
    assert found(scratch, define("def f()", returns, "work()")) == ["stale-return"]
    assert found(scratch, define("def f()", yields, "return [1]")) == ["stale-yield"]
    assert found(scratch, define("class C", attributes, "size = 1")) == ["stale-attribute"]
    assert found(scratch, define("def f()", returns, "return 1"), *every) == []
    assert found(scratch, define("def f()", yields, "yield 1"), *every) == []
    assert found(scratch, define("def f()", raises, "raise KeyError"), *every) == []
    assert found(scratch, define("class C", attributes, "gone = 1"), *every) == []


@pytest.mark.parametrize(
    ("section", "body", "is_stale"),
    [
        (RETURNS, "work()\nreturn None", True),
        (RETURNS, "def g():\n    return 1\nwork(g)", True),
        (RETURNS, "work('''\nreturn 1\n''')", True),
        (RETURNS, "if a:\n    raise KeyError\nwork()", True),
        (RETURNS, "if a: return 1", False),
        (RETURNS, "yield 1", False),
        (RETURNS, "...", False),
        (RETURNS, "return None", False),
        (RETURNS, "log()\nraise NotImplementedError", False),
        (RETURNS, "self._raise_closed()", False),
        ("Returns: the sum", "work()", True),
        ("Returns:\n    The sum, or None if it is empty.", "work()", True),
        ("Returns:\n    None. It is sorted.", "work()", False),
        ("Returns:\n    This function writes two files.", "work()", False),
        (":return: None or exception if any.", "work()", False),
        ("@return: L{None}", "work()", False),
        (":return: When done.\n:rtype: None", "work()", False),
        (":return:", "work()", False),
        ("Args:\n    a: A callback.\n\n        Returns:\n            A sum.", "work()", False),
        (YIELDS, "work()", True),
        (YIELDS, "items = []\nreturn items", True),
        (YIELDS, "return (x for x in a)", False),
        (YIELDS, "return other()", False),
        (YIELDS, "x = yield", False),
    ],
)
def test_results(scratch, section, body, is_stale):
    assert bool(found(scratch, define("def f(a)", section, body))) is is_stale


@pytest.mark.parametrize(("decorator", "is_stale"), [("functools.cache", True), ("unknown", False)])
def test_a_decorator_may_supply_the_result(scratch, decorator, is_stale):
    assert bool(found(scratch, define(f"import functools\n@{decorator}\ndef f()", RETURNS, "work()"))) is is_stale


@pytest.mark.parametrize(
    ("body", "is_stale"),
    [
        ("return f(*a)", True),
        ("r = f(*a); log(); return r", True),
        ("f(*a); return a[0]", False),
        ("return [f()]", False),
    ],
)
def test_a_wrapper_that_only_passes_the_result_on_supplies_none(scratch, body, is_stale):
    decorator = f"def traced(f):\n    def wrapper(*a): {body}\n    return wrapper\n"
    assert bool(found(scratch, decorator + define("@traced\ndef g()", RETURNS, "work()"))) is is_stale


@pytest.mark.parametrize(("bases", "expected"), [("(a.C)", []), ("", ["stale-return"])])
def test_a_hook_that_a_subclass_overrides(scratch, bases, expected):
    scratch.write("b.py", f"import a\nclass D{bases}:\n    def hook(self): return 1\n")
    assert (
        found(scratch, "class C:\n" + textwrap.indent(define("def hook(self)", RETURNS, "log()"), "    ")) == expected
    )


@pytest.mark.parametrize(
    ("header", "body", "other", "is_stale"),
    [
        ("class C", "def __init__(self, gone): self._gone = gone", "", True),
        ("class C(ValueError)", "pass", "", True),
        ("class C", "pass", "class D:\n    gone = 1", True),
        ("class C", "gone: int", "", False),
        ("class C", "__slots__ = ('gone',)", "", False),
        ("class C", "def fit(self): self.a, self.gone = 1, 2", "", False),
        ("class C", "def __getattr__(self, name): ...", "", False),
        ("class C", "def __init__(self, **k):\n    for n in k: setattr(self, n, k[n])", "", False),
        ("class C", "def __init__(self, f): update_wrapper(self, f)", "", False),
        ("class C", "def __setitem__(self, key, value): ...", "", False),
        ("class C(Unknown)", "pass", "", False),
        ("@unknown\nclass C", "pass", "", False),
        ("from b import B\nclass C(B)", "pass", "class B:\n    def gone(self): ...", False),
        ("class C", "pass", "def attach(thing): thing.gone = 1", False),
        ("class C", "pass", "from a import C\nclass D(C):\n    gone = 1", False),
    ],
)
def test_attributes(scratch, header, body, other, is_stale):
    scratch.write("b.py", other)
    assert found(scratch, define(header, ATTRIBUTES, body)) == ["stale-attribute"] * is_stale


@pytest.mark.parametrize(("defined", "stale"), [("", 0), ("abcde", 5), ("abcdefghi", 1)])
def test_a_long_list_of_mostly_unknown_attributes_describes_something_else(scratch, defined, stale):
    listed = "Attributes:" + "".join(f"\n    {name}: Text." for name in "abcdefghij")
    assert found(scratch, define("class C", listed, " = ".join([*defined, "0"]))) == ["stale-attribute"] * stale


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Agrs:\n    a: A.", "Args:\n    a: A."),
        ("Paramters\n---------\na : int", "Parameters\n----------\na : int"),
        ("Parameter\n=========\na : int", "Parameters\n==========\na : int"),
        ("Yeilds:\n    One.", "Yields:\n    One."),
        (":params a: A.\n:retruns: R.", ":param a: A.\n:returns: R."),
        ("@parma a: A.", "@param a: A."),
        ("Nodes:\n    Many.", None),
        ("Fields\n------\nb : int", None),
        ("Return:\n    One.", None),
        ("RETURNS:\n    One.", None),
        ("Reference:\n    A link.", None),
        ("Example::\n\n    Retruns:\n        One.", None),
    ],
)
def test_headings(scratch, before, after):
    assert found(scratch, define("def f(a)", before, "yield a")) == ["misspelt-section"] * (
        bool(after) + (":retruns" in before)
    )
    scratch.run("docstrings", "--fix")
    assert scratch.read("a.py") == define("def f(a)", after or before, "yield a")


@pytest.mark.parametrize(
    ("header", "section", "body", "expected"),
    [
        ("def f()", "", "return 1", "missing-return"),
        ("def _f(a)", "", "return 1", ""),
        ("@property\ndef f()", "", "return 1", ""),
        ("def f()", "", "yield 1", "missing-yield"),
        ("def f()", "", "yield", ""),
        ("def f()", "", "def g():\n    'Do.'\n    yield 1", ""),
        ("def f()", RAISES, "raise ValueError", "missing-raise"),
        ("def f()", "Raises:\n    LookupError: If.", "raise KeyError()", ""),
        ("def f()", "", "try: raise KeyError\nexcept (OSError, LookupError): pass", ""),
        ("def f()", "", "try: raise KeyError\nexcept KeyError: raise", "missing-raise"),
        ("def f()", "", "try: work()\nexcept KeyError: raise KeyError", "missing-raise"),
        ("def f()", "", "with suppress(KeyError): raise KeyError", ""),
        ("def f()", "", "def g(): raise KeyError", ""),
        ("def f(a)", "", "pass", "undocumented-arguments"),
        ("class C", "", "def __init__(self, a): raise KeyError", "missing-raise undocumented-arguments"),
        ("def f(_a, *rest)", "", "pass", ""),
        ("def f(a)", "Takes the same arguments as `g`.", "pass", ""),
        ("def f(a)", "Args:\n    a (int): _description_", "pass", "empty-description"),
        ("def f(a)", "Parameters\n----------\na : int", "pass", "empty-description"),
        ("def f(a)", "Parameters\n----------\na (int): One.", "pass", ""),
        ("def f()", ":return:", "return 1", "empty-description"),
    ],
)
def test_what_is_absent_is_opt_in(scratch, header, section, body, expected):
    assert found(scratch, define(header, section, body)) == []
    assert found(scratch, define(header, section, body), "--select", "TD") == expected.split()


@pytest.mark.parametrize("sections", [STYLES["google"], STYLES["numpy"], [":returns: A sum.\n:rtype: int"]])
@pytest.mark.parametrize(("annotation", "expected"), [("str", ["type-mismatch"]), ("int | None", [])])
def test_the_type_of_the_result(scratch, sections, annotation, expected):
    assert found(scratch, define(f"def f() -> {annotation}", sections[0], "return g()"), "--select", "TD") == expected


def test_the_text_report_has_one_finding_for_all_missing_arguments(scratch):
    assert found(scratch, define("def f(a, b, c)", "Args:\n    a: A.", "")) == ["missing-argument"] * 2
    assert scratch.run("docstrings").out.count("missing-argument") == 1


def test_a_name_near_that_of_keywords_may_be_a_key_that_is_passed_on(scratch):
    assert found(scratch, define("def f(**header)", "Args:\n    headers: H.", "send(**header)")) == []


@pytest.mark.parametrize(
    ("header", "section", "body"),
    [
        ("def f(spec)", "Args:\n    spec: Like {'depth': 3}.\n    depth: How far.", ""),
        ("def f(a)", "It redirects, with a few\nparameters:\n\n    state: Random.", ""),
        ("def f(a)", "Parameters\n---\na : int\n    A.\n\n%(fit_attributes)s\n\nsize_ : int\n    S.", ""),
        ("def f(a, b)", ":param a: A.\n:b: B.", ""),
        ("def f(a, b, c, d)", "Args:\n    a: A.\n    b,\n        c, d: Passed on.", ""),
        ("def f(a, b)", ":param float a, b: Both.", ""),
        ("def f(a)", ":param a: A.\n:param Config.depth: Is read too.", ""),
        ("def f(a, b)", "Parameters\n---\na\n    A.\nb, optional\n    B.", ""),
        ("def f(a, b)", "For the arguments, please see `g`.\n\nKeyword Args:\n    b: B.", ""),
        ("def f(**keys)", "Args:\n    **keys: For g.\n    a: A.\n    **keys: For h.\n    b: B.", ""),
        ("def f(a)", ":params:\n    `a` int, the size.", ""),
        ("def f(text)", "Reads text like\n'''\nArgs:\n    a: A.\n'''", ""),
        ("class C", "Args:\n    eps: E.", "def __init__(self): ...\ndef apply(self, **options): ..."),
        ("async def f()", "Returns:\n    Resolves once it is sent.", "await send()"),
        ("class C", "Args:\n    kind: K.", "def __init__(self): ...\ndef __init_subclass__(cls, kind): ..."),
        ("class C", f"Args:\n    word: W.\n\n{RETURNS}", "def __init__(self): ...\ndef stem(self, word): ..."),
        ("class OnlyForTheManual", "Args:\n    size: S.", ""),
    ],
)
def test_what_only_looks_stale_or_missing(scratch, header, section, body):
    assert found(scratch, define(header, section, body)) == []


@pytest.mark.parametrize(
    ("body", "stale"), [("x, y = pair", 0), ("x = pair[0]\ny = int(pair[1])", 0), ("x = y = pair", 2)]
)
def test_entries_may_describe_the_items_of_an_argument(scratch, body, stale):
    assert found(scratch, define("def f(pair)", "Args:\n    x: X.\n    y: Y.", body)).count("stale-argument") == stale


@pytest.mark.parametrize(("taken", "expected"), [("size", []), ("other", ["stale-argument"])])
def test_a_base_class_may_list_what_its_subclasses_take(scratch, taken, expected):
    scratch.write("b.py", f"from a import BaseShape\nclass Square(BaseShape):\n    def __init__(self, {taken}): ...\n")
    code = define("class BaseShape", "Args:\n    name: N.\n    size: S.", "def __init__(self, name): ...")
    assert found(scratch, code) == expected


def test_private_names_are_included_on_request(scratch):
    code = define("def _f(a, b)", "Args:\n    a: A.", "") + define("def g(a, _b)", "Args:\n    a: A.", "")
    assert found(scratch, code) == []
    scratch.write("pyproject.toml", "[tool.trueup.docstrings]\ninclude-private = true\n")
    assert found(scratch, code) == ["missing-argument"] * 2


@pytest.mark.parametrize(
    ("header", "section", "closing"),
    [
        ("", RETURNS, "# noqa: DOC202"),
        ("# pylint: disable=redundant-returns-doc", RETURNS, ""),
        ("# docsig: disable=SIG502", RETURNS, ""),
        ("", f"{YIELDS}\n\n# noqa: DAR302", ""),
        ("# numpydoc ignore=GL06", "Retruns\n-------\nint", ""),
    ],
)
def test_other_linters_comments(scratch, header, section, closing):
    docstring = textwrap.indent(f'"""Do it.\n\n{section}\n"""', "    ")
    assert found(scratch, f"def f():  {header}\n{docstring}  {closing}\n    work()\n") == []


@pytest.mark.parametrize(
    ("above", "inside", "on_init", "expected"),
    [
        ("", "# noqa: DAR101 b", "", "c y"),
        ("", "# noqa: DAR101,DAR201", "", "y"),
        ("", "# noqa", "", "y"),
        ("", "# noqa: *", "", "y"),
        ("", "", "# noqa: DOC101", "y"),
        ("", "", "# docsig: disable=params-missing", "y"),
        ("# docsig: disable=SIG203\n\n    # why", "", "", "y"),
        ("# pylint: disable=missing-param-doc", "", "", ""),
        ("# pylint: disable-next=missing-param-doc", "", "", "y"),
    ],
)
def test_other_linters_comments_reach_as_far_as_they_do_there(scratch, above, inside, on_init, expected):
    cls = define("class C", f"Args:\n    a: A.\n\n{inside}", f"def __init__(self, a, b, c):  {on_init}\n    pass")
    method = define("def f(self, x, y)", "Args:\n    x: X.", "pass")
    scratch.write("a.py", f"class Outer:\n    {above}\n" + textwrap.indent(cls + method, "    "))
    assert [row["name"] for row in scratch.findings("docstrings")] == expected.split()


MANUAL = Path(__file__).parents[3] / "docs" / "moving-from-docstring-linters.md"


@pytest.mark.parametrize(
    "row",
    re.findall(r"^\| `([a-z-]+)` \|(.*)", MANUAL.read_text(encoding="utf-8"), re.MULTILINE),
    ids=lambda row: row[0],
)
def test_each_code_in_the_manual_silences_its_rule(scratch, row):
    name, codes = row
    rule = next(rule for rule in DocstringsChecker().rules if rule.name == name)
    for code in re.findall(r"\w+", codes):
        assert (
            found(scratch, f"# flake8: noqa: {code}\n{textwrap.dedent(rule.examples[0].bad)}", "--select", name) == []
        )
