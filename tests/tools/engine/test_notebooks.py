"""Notebooks: findings name the cell, IPython's own lines are no error, and a fix changes only its lines of the JSON."""

import json
import textwrap

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.tools.samples import CHECK, FIXED, STALE

MAGICS = [
    "%matplotlib inline\n",
    "!echo it's é (\n",
    "files = !ls\n",
    "a, b = %time f(1) \\\n  + 2\n",
    "for i in range(2):\n    !touch {i}\n",
    "found['a'] = !ls\n",
    "names: list = !ls\n",
    'cd "My Drive"\n',
    "autoreload 2\n",
    "len?\n",
    "??len\n",
    "pip install torch\n",
    "x = (1\n  % 2\n  != 3)\n",
    "text = '''\n%not a magic\n'''\n",
    "await f()\n",
]


def code(source, split=True):
    return {"cell_type": "code", "metadata": {}, "outputs": [], "source": source.splitlines(True) if split else source}


def notebook(*cells, language="python", **layout):
    cells = [code(cell) if isinstance(cell, str) else cell for cell in cells]
    document = {"cells": cells, "metadata": {"kernelspec": {"language": language}}, "nbformat": 4}
    return json.dumps(document, **{"indent": 1, "ensure_ascii": False, **layout}).encode()


def sources(scratch):
    return ["".join(cell["source"]) for cell in json.loads(scratch.read("n.ipynb"))["cells"]]


def test_each_report_names_the_cell(scratch):
    prose = {"cell_type": "markdown", "metadata": {}, "source": [STALE]}
    scratch.write("n.ipynb", notebook(prose, "x = 1", f"%%time\n%load_ext a\n{STALE}"))
    assert scratch.run(*CHECK).out.startswith("n.ipynb:cell 3:7:9: TD001")
    assert [(row["cell"], row["line"]) for row in scratch.findings(*CHECK)] == [(3, 7)]
    (result,) = json.loads(scratch.run(*CHECK, "--format", "sarif").out)["runs"][0]["results"]
    line = result["locations"][0]["physicalLocation"]["region"]["startLine"]
    assert scratch.read("n.ipynb").split("\n")[line - 1].strip() == '"        colour: Ink.\\n",'
    assert result["message"]["text"].startswith("cell 3, line 7: ")
    assert f"line={line}," in scratch.run(*CHECK, "--format", "github").out


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    cells=st.lists(st.lists(st.sampled_from([*MAGICS, STALE, STALE, "\n"]), max_size=4).map("".join), max_size=3),
    header=st.sampled_from(["", "%%time\n", "#@title Set up\n\n%%time\n", "%%capture out\n"]),
    layout=st.fixed_dictionaries({"indent": st.sampled_from([None, 1, "\t"]), "ensure_ascii": st.booleans()}),
    split=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n"]),
    mark=st.sampled_from([b"", b"\xef\xbb\xbf"]),
)
def test_a_fix_changes_nothing_else(scratch, cells, header, layout, split, newline, mark):
    stored = [code((header + cell.rstrip("\n")).replace("\n", newline), split) for cell in cells]
    before = mark + notebook(code("%%bash\nif (; then"), *stored, **layout).replace(b"\n", newline.encode())
    path = scratch.write("n.ipynb", before)
    assert scratch.run(*CHECK, "--fix").code == 0
    assert path.read_bytes() == before.replace(b"colour", b"color")


def test_an_import_goes_into_a_python_cell(scratch):
    case = "class T(unittest.TestCase):\n    def test(self):\n        assert np.allclose(1, 2)"
    cells = ["%%bash\nls", "%%time\nimport unittest\nimport numpy as np", case]
    scratch.write("n.ipynb", notebook(*cells))
    assert scratch.run("asserts", "--fix", "--unsafe-fixes").code == 0
    assert sources(scratch)[:2] == cells[:2]
    assert "np.testing.assert_allclose(" in sources(scratch)[2]


@pytest.mark.parametrize("use", ["%timeit _make(1)", "%%bash\necho {_make}"])
def test_a_name_in_a_magic_counts_as_used(scratch, use):
    template = "def _make(n):\n    def f():\n        return n\n    return f"
    scratch.write("n.ipynb", notebook(template, "for k in 'ab':\n    globals()[k] = _make(k)", use))
    assert scratch.run("templates", "--fix").code == 0
    first, second, third = sources(scratch)
    assert (first, third) == (template, use)
    assert "def a():" in second


@pytest.mark.parametrize("cell", ["%time make = str", "%%timeit\nmake = str", "%%capture make\n1", "%run other.py"])
def test_a_magic_that_may_bind_a_name_makes_a_template_fix_unsafe(scratch, cell):
    template = "def make(n):\n    return lambda: n"
    scratch.write("n.ipynb", notebook(template, cell, "for k in 'ab':\n    globals()[k] = make(k)"))
    assert not any(row["fixable"] for row in scratch.findings("templates"))


def test_an_indented_cell_is_read_as_ipython_reads_it(scratch):
    before = notebook(textwrap.indent(f"# note\n!ls\n{STALE}", "  "))
    path = scratch.write("n.ipynb", before)
    assert [(row["line"], row["column"]) for row in scratch.findings(*CHECK)] == [(7, 11)]
    scratch.run(*CHECK, "--fix")
    assert path.read_bytes() == before.replace(b"colour", b"color")


def test_a_cell_sees_the_cells_before_it(scratch):
    documented = 'class Pen(Base):\n    """A pen.\n\n    Args:\n        colour: Ink.\n    """'
    scratch.write("n.ipynb", notebook("class Base:\n    def __init__(self, color): ...", documented))
    assert [row["name"] for row in scratch.findings(*CHECK)] == ["colour"]


@pytest.mark.parametrize("content", [notebook(STALE, language="R"), notebook(), notebook(FIXED), b""])
def test_nothing_to_report(scratch, content):
    scratch.write("n.ipynb", content)
    assert scratch.findings("check") == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{", "not a notebook"),
        (b'{"worksheets": []}', "format 4"),
        (b"[]", "format 4"),
        (notebook(STALE).decode().encode("utf-16"), "UTF-8"),
        (notebook(STALE, "\nx = = 1"), "cell 2, line 2: syntax error"),
    ],
)
def test_a_broken_notebook_is_named_and_left(scratch, content, cause):
    path = scratch.write("n.ipynb", content)
    result = scratch.run("check", "--fix")
    assert (result.code, path.read_bytes()) == (2, content)
    assert cause in result.err


def test_large_outputs_do_not_count_towards_the_size_limit(scratch):
    scratch.write("n.ipynb", notebook({**code(STALE), "outputs": [{"data": {"image/png": "A" * (9 << 20)}}]}))
    assert len(scratch.findings(*CHECK)) == 1


@pytest.mark.parametrize("cell", ["#@title Install\n%%bash\nif (; then", "%sql\nSELECT * FROM t WHERE"])
def test_other_languages_as_colab_and_databricks_mark_them(scratch, cell):
    scratch.write("n.ipynb", notebook(cell, STALE, language="pyspark"))
    assert [row["cell"] for row in scratch.findings(*CHECK)] == [2]


def test_a_notebook_in_another_language_does_not_count_as_checked(scratch):
    scratch.write("n.ipynb", notebook("x <- 1", language="R"))
    for _ in ("cold", "cached"):
        assert scratch.run("check", "n.ipynb")[:2] == (0, "Checked 0 files: no findings.\n")
