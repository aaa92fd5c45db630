"""Standard input, the one-line format, and the manual's recipe for Vim."""

import io
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.tools.samples import CHECK, FIXED, STALE


@pytest.fixture
def piped(scratch, monkeypatch):
    def run(text, *words):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return scratch.run(*words)

    return run


def test_the_concise_format_has_one_line_for_each_finding(scratch):
    scratch.write("a.py", STALE)
    (line,) = scratch.run(*CHECK, "--format", "concise").out.splitlines()
    assert line.startswith("a.py:5:9: TD001 stale-argument: `colour`")


def test_standard_input_stands_for_the_named_file(scratch, piped):
    scratch.write("a.py", FIXED)
    assert piped(STALE, *CHECK, "--stdin-filename", "a.py", "-").out.startswith("a.py:5:9: TD001")
    assert scratch.findings(*CHECK) == []


def test_it_has_the_settings_and_the_project_of_that_file(scratch, piped):
    scratch.write("old/pyproject.toml", '[tool.trueup]\nignore = ["TD"]\n')
    assert piped(STALE, "check", "--stdin-filename", "old/new/a.py", "-").code == 0
    scratch.write("base.py", "class Base:\n    def __init__(self, color): ...\n")
    text = "from base import Base\n" + STALE.replace("def paint(color)", "class Pen(Base)")
    assert piped(text, "check", "--stdin-filename", "pen.py", "-").code == 1


@pytest.mark.parametrize(
    ("text", "expected", "code"),
    [
        (STALE, FIXED, 0),
        (FIXED, FIXED, 0),
        ("", "", 0),
        (STALE.replace("\n", "\r\n"), FIXED.replace("\n", "\r\n"), 0),
        (f"{STALE}(", f"{STALE}(", 2),
    ],
)
def test_with_fix_the_output_is_the_whole_text_and_nothing_else(scratch, piped, text, expected, code):
    scratch.write("a.py", STALE)
    assert piped(text, "check", "--fix", "--stdin-filename", "a.py", "-")[:2] == (code, expected)
    assert scratch.read("a.py") == STALE


def test_an_excluded_file_comes_back_as_it_is(piped):
    words = ["check", "--fix", "--force-exclude", "--exclude", "a.py", "--stdin-filename", "a.py", "-"]
    assert piped(STALE, *words)[:2] == (0, STALE)


@pytest.mark.parametrize("words", [["a.py"], ["--write-baseline", "b.json"], ["--fix", "--verify", "true"]])
def test_what_cannot_go_with_standard_input(piped, words):
    assert piped(STALE, "check", "-", *words)[:2] == (2, "")


@pytest.mark.skipif(not shutil.which("vim"), reason="needs Vim")
def test_the_manuals_recipe_for_vim(scratch):
    page = (Path(__file__).parents[3] / "docs" / "editors.md").read_text(encoding="utf-8")
    scratch.write("recipe.vim", re.search(r"```vim\n(.*?)```", page, re.DOTALL)[1])
    scratch.write("my file.py", "")
    scratch.write("unsaved.txt", STALE)
    steps = [
        "source recipe.vim",
        "call setline(1, readfile('unsaved.txt'))",
        "Trueup",
        "call writefile(map(getqflist(), 'join([bufname(v:val.bufnr), v:val.lnum, v:val.col], \":\")'), 'found.txt')",
        "TrueupFix",
        "write",
        "call append('$', '(') | execute 'silent! TrueupFix' | write broken.txt",
        "quit!",
    ]
    command = ["vim", "-Nes", "-u", "NONE", "-i", "NONE", "-n", *(f"+{step}" for step in steps), "my file.py"]
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=False)
    assert scratch.read("found.txt") == "my file.py:5:9\n"
    assert scratch.read("my file.py") == FIXED
    assert scratch.read("broken.txt") == f"{FIXED}(\n"
