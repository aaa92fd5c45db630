"""Which lines of a docstring are entries."""

import textwrap

import pytest

# The signature, the docstring after its summary, and the findings as `rule:name`.
CASES = {
    "google": ("a", "Args:\n    a: One.\n    b (int): Two.\n    c (list[int], optional): Three.", "stale:b stale:c"),
    "other titles": ("a", "Parameters:\n    a: One.\n\nKeyword Arguments:\n    b: Two.", "stale:b"),
    "title in capitals": ("a", "ARGS:\n    a: One.\n    b: Two.", "stale:b"),
    "markup": ("a, b", "Args:\n  * ``a`` (int): One.\n  * **b**: Two.\n  * :attr:`c`: Three.", "stale:c"),
    "dashes": ("a", "Args:\n    a - One.\n    b -- Two.", "stale:b"),
    "joined": ("a, b", "Args:\n    a, b and c (int): All three.", "stale:c"),
    "flush entries": ("a", "Args:\na: One.\nb: Two.\n\nCaveat: none.", "stale:b"),
    "remarks": ("a", "Args:\n    a: One.\n    Default: 1\n    Note: Slow.\n    https://example.org", ""),
    "argument named default": ("a", "Args:\n    a: One.\n    default: What to give back.", "stale:default"),
    "choices at entry level": ("a, b", "Args:\n    a: One of:\n    fast: Quick.\n    slow: Not.\n    b: Two.", ""),
    "wrapped sentence": ("a", "Args:\n    a: It takes the following\n    values: one and two.", ""),
    "parts of an argument": ("opts", "Args:\n    opts: All.\n    opts.depth: One.\n    opts['k']: Two.", ""),
    "returns indented by mistake": ("a", "Args:\n    a: One.\n\n    Returns:\n    total: Sum.", ""),
    "list in an example": ("a", "Example:\n    Args:\n        b: Two.", ""),
    "list in a fence": ("a", "```\nArgs:\n    b: Two.\n```", ""),
    "list in a doctest": ("a", ">>> print(doc)\n:param b: Two.", ""),
    "heading in a doctest": ("", ">>> print(doc)\nDo.\n<BLANKLINE>\nParameters\n----------\nb : int", ""),
    "field without a colon": ("a, b", ":param a: One.\n:param bool b\n    Two.", ""),
    "placeholder": ("a, b", "Args:\n    a: One.\n    {common}", ""),
    "numpy": ("a", "Parameters\n----------\na : int\n    One.\nb\n    Two.\nc: int\n    Three.", "stale:b stale:c"),
    "numpy with equals signs": ("a", "Parameters\n==========\n\na : int\n\nb : int", "stale:b"),
    "numpy prose": ("a", "Parameters\n----------\na : int\n\nNone\nNote: this is slow.", ""),
    "numpy next section": ("a", "Parameters\n----------\na : int\n\nYields\n------\nb : int", ""),
    "numpy range of names": ("a1, a2, a3", "Parameters\n----------\na1, ..., a3 : int", ""),
    "numpy options": ("a, b", "Parameters\n----------\na : int\n\nOptions\n-------\nb : int", ""),
    "type wrapped after a comma": ("a", "Parameters\n----------\na : {1, 2},\noptional\n    One.", ""),
    "type wrapped in brackets": ("a", "Parameters\n----------\na : array (rows,\ncolumns\n)\n    One.", ""),
    "type wrapped after a word": ("a", "Parameters\n----------\na : list of\narrays\n    One.", ""),
    "type wrapped before a default": ("a", "Parameters\n----------\na : int,\ndefault: two or so\n    One.", ""),
    "type wrapped anywhere": ("a", "Parameters\n----------\na : list, or a\nsparse_matrix\n    One.", ""),
    "stray comma after a type": ("a", "Parameters\n----------\na : int,\nb : int\n    Two.", "stale:b"),
    "openapi": ("a", "---\nparameters:\n  - name: a\n    type: integer", ""),
    "openapi below arguments": ("a", "Args:\n    b: Two.\n---\nget:\n  parameters:\n    c: 1", "missing:a stale:b"),
    "openapi without dashes": ("a", "parameters:\n  - name: a\n    in: path", ""),
    "horizontal rule": ("", "---\nArgs:\n    b: Two.", "stale:b"),
    "short underline": ("", "Parameters\n---\nb: int\n    Two.", "stale:b"),
    "refers elsewhere": ("a, b", ":param a: One.\n\nFor the other parameters, see :func:`g`.", ""),
    "refers elsewhere first": ("a, b", "See `m.g` for the remaining\narguments.\n\nArgs:\n    a: One.", ""),
    "all arguments as one": ("a, b", "Args:\n    args, kwargs: See `g`.", ""),
    "same arguments": ("a, b", "Takes the same arguments as `g`, and:\n\nArgs:\n    a: One.", ""),
    "has those of its base": ("a, b", "Has all the arguments of the parent class, and:\n\n:param a: One.", ""),
    "adds to those of another": ("a, b", "In addition to the parameters of `g`:\n\n:param a: One.", ""),
    "sums up the rest": ("a, b", "Args:\n    a: One.\n    Additional arguments for the convolution.", ""),
    "prose about arguments": ("a, b", "Checks all the arguments of a call.\n\n:param a: One.", "missing:b"),
    "a star for the rest": ("a, b", "Parameters\n----------\na : int\n    One.\n* : *\n    See `g`.", ""),
    "deprecated": ("a, b=DEPRECATED, c='deprecated', d=None", ":param a: One.", "missing:d"),
    "a printed docstring": ("a", ">>> print(doc)\nParameters\n----------\nb : int\n    Two.", ""),
    "an entry refers elsewhere": ("a, b, **k", "Args:\n    a: One.\n    k: Other arguments, see `g`.", "missing:b"),
    "sphinx": ("a", ":param a: One.\n:keyword int b: Two.\n:arg c: Three.\n:returns: Sum.", "stale:b stale:c"),
    "sphinx role in type": ("a", ":param :class:`Foo` a: One.\n:param list of int b: Two.", "stale:b"),
    "sphinx type after name": ("a", ":param a int: One.", ""),
    "sphinx type field alone": ("a", ":param a: One.\n:type b: int", "stale:b"),
    "sphinx after prose": ("a", ":param a: One.\n\nMore prose.\n\n:param b: Two.", "stale:b"),
    "epydoc": ("a", "@param a: One.\n@keyword b: Two.\n@return: Sum.", "stale:b"),
    "missing": ("a, /, b, *, c, _d", "Args:\n    b: Two.", "missing:a missing:c"),
    "nothing listed": ("a", "Args:\n    None\n\nReturns:\n    a: One.", ""),
    "stars are not required": ("a, *rest, **options", "Args:\n    a: One.", ""),
    "misindented entry": ("a, b", "Args:\n    a: One.\n     b: Two.", ""),
    "only returned": ("a, b", "Args:\n    a: One.\n\nReturns:\n    b: Two.", "missing:b"),
    "duplicate": ("a", "Args:\n    a: One.\n\nKeyword Args:\n    a: Again.", "duplicate:a"),
    "two ways to call": ("a", "Args:\n    a: One.\n\nOr else.\n\nArgs:\n    a: Again.", ""),
    "near miss of a starred name": ("**header", "Args:\n    headers: All.", "stale:headers"),
    "key beside its starred name": ("**header", "Args:\n    headers: One.\n    **header: All.", ""),
    "double star with *args": ("*rest", "Args:\n    first: One.\n    **options: Two.", "stale:options"),
    "single star with **kwargs": ("**kw", "Args:\n    first: One.\n    *rest: Two.", "stale:rest"),
}


@pytest.mark.parametrize(("signature", "body", "expected"), CASES.values(), ids=CASES)
def test_entries(scratch, signature, body, expected):
    scratch.write("a.py", f'def f({signature}):\n    """Do it.\n\n{textwrap.indent(body, "    ")}\n    """\n')
    found = [f"{row['rule'].removesuffix('-argument')}:{row['name']}" for row in scratch.findings("docstrings")]
    assert found == expected.split()


@pytest.mark.parametrize(
    ("docstring", "line", "column"),
    [
        ('""":param b: Two."""', 2, 15),
        ("':param b: Two.'", 2, 13),
        (r'"Tab\t.\n\nArgs:\n  b: Two."', 2, 25),
        ('("Do it.\\n"  # why\n     "\\n:param b: Two.")', 3, 16),
        ('"""\\\n    Größe.\n\n    :param größe b: Two.\n    """', 5, 18),
    ],
)
def test_position_in_any_literal(scratch, docstring, line, column):
    scratch.write("a.py", f"def f():\n    {docstring}\n".encode())
    assert [(row["line"], row["column"]) for row in scratch.findings("docstrings")] == [(line, column)]


@pytest.mark.parametrize(
    ("above", "header", "closing", "expected"),
    [
        ("", "", "", "missing stale"),
        ("", "", "# noqa: E501, DOC102", "missing"),
        ("", "# noqa: D417", "", "stale"),
        ("", "# noqa: E501", "", "missing stale"),
        ("", "", "# noqa", ""),
        ("# ruff: noqa: DOC102", "", "", "missing"),
        ("", "", "# noqa: DOC", ""),
        ("", "", "# noqa: D4, DOC2", "stale"),
        ("# pylint: disable-next=missing-param-doc", "", "", "stale"),
        ("", "\n    # pylint: disable=missing-param-doc", "", "stale"),
        ("", "", "\n    # pylint: disable=missing-param-doc", "stale"),
        ("", "# numpydoc ignore=PR02", "", "missing"),
        ("", "# numpydoc ignore=PR01,PR02", "", ""),
        ("", "# docsig: disable", "", ""),
        ("", "# docsig: disable=SIG203", "", "stale"),
        ("# docsig: disable", "", "", ""),
        ("# docsig: disable\n# docsig: enable", "", "", "missing stale"),
        ("# docsig: disable-next", "", "", ""),
        ("", "# pylint: disable=differing-param-doc", "", "missing"),
        ("", "# trueup: ignore[stale-argument]", "", "missing"),
        ("", "", "# trueup: ignore[TD003]", "stale"),
    ],
)
def test_suppressions(scratch, above, header, closing, expected):
    scratch.write("a.py", f'{above}\ndef f(a):  {header}\n    """Args:\n        b: Two.\n    """  {closing}\n')
    assert [row["rule"].removesuffix("-argument") for row in scratch.findings("docstrings")] == expected.split()


@pytest.mark.parametrize(
    ("parameter", "entry", "expected"),
    [
        ("a: int", "a (str): One.", "type"),
        ("a: float", "a (int): One.", "type"),
        ("a: float", "a (int or float): One.", ""),
        ("a: int", "a (int or str): One.", "type"),
        ("a: 'int | None'", "a (:obj:`integer`, optional): One.", ""),
        ("a: list[int]", "a (list of str): One.", "type"),
        ("a: Sequence[int]", "a (List[int]): One.", ""),
        ("a: Size", "a (int): One.", ""),
        ("a: Size", "a (str): One.", "type"),
        ("a: Pen", "a (str): One.", "type"),
        ("a: Pen", "a (Pen): One.", ""),
        ("a: int", "a (array_like): One.", ""),
        ("a: Literal['x', 'y']", "a (str): One.", ""),
        ("a=3", "a: One. Default: 4", "default"),
        ("a=0.001", "a: One (default: ``1e-3``).", ""),
        ("a='sum'", "a (str, default 'mean'): One.", "default"),
        ("a='sum'", "a: One. Defaults to sum.", ""),
        ("a=True", "a: One. Defaults to false.", "default"),
        ("a=None", "a: One. Defaults to 4.", ""),
        ("a=8", "a: One. Defaults to 2 per core.", ""),
        ("a", "a: One. Defaults to 4.", "default"),
    ],
)
def test_types_and_defaults(scratch, parameter, entry, expected):
    prelude = "from collections.abc import Sequence\nSize = int | tuple[int, int]\nclass Pen: ...\n"
    scratch.write("a.py", f'{prelude}def f({parameter}):\n    """Args:\n        {entry}\n    """\n')
    assert scratch.findings("docstrings") == []
    found = scratch.findings("docstrings", "--select", "type-mismatch,default-mismatch")
    assert [row["rule"].removesuffix("-mismatch") for row in found] == expected.split()
