import pytest

from tests.tools.samples import CHECK, FIXED, STALE


def codes(scratch, *words):
    return [(row["path"], row["code"]) for row in scratch.findings("docstrings", *words)]


@pytest.mark.parametrize(
    ("table", "flags", "expected"),
    [
        ("", "", "TD001"),
        ('select = ["Stale-Argument"]', "", "TD001"),
        ('ignore = ["td001"]', "", "TD003"),
        ('ignore = ["TD"]', "--extend-select TD001", "TD001"),
        ('ignore = ["TD001"]', "--select TD001", "TD001"),
        ('ignore = ["TD001"]', "--isolated --ignore missing-argument", "TD001"),
        ('per-file-ignores = { "*.py" = ["TD003"], "other/" = ["ALL"] }', "", "TD001"),
    ],
)
def test_selection(scratch, table, flags, expected):
    scratch.write("a.py", STALE)
    scratch.write("pyproject.toml", f"\ufeff[tool.trueup]\r\n{table}".encode())
    assert [code for _, code in codes(scratch, *flags.split())] == expected.split()


def test_each_file_follows_the_nearest_settings(scratch):
    scratch.write("pyproject.toml", '[tool.trueup]\nselect = ["TD001"]\n')
    scratch.write("one/pyproject.toml", '[tool.trueup]\nselect = ["TD003"]\n')
    scratch.write("two/pyproject.toml", '[project]\nname = "two"\n')
    scratch.write("one/a.py", STALE)
    scratch.write("two/a.py", STALE)
    assert codes(scratch) == [("one/a.py", "TD003"), ("two/a.py", "TD001")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.trueup]\nselcet = []", "unknown key `selcet` in `tool.trueup`; did you mean `select`?"),
        ("[tool.trueup]\nper_file_ignores = {}", "did you mean `per-file-ignores`?"),
        ('[tool.trueup]\nignore = ["stale-args"]', "unknown rule `stale-args`; did you mean `stale-argument`?"),
        ('[tool.trueup.per-file-ignores]\n"zz" = ["TD901"]', "unknown rule `TD901`"),
        ('[tool.trueup]\nselect = "TD"', "`tool.trueup.select` must be a list of strings"),
        ("[tool.trueup]\ndocstrings = 1", "`tool.trueup.docstrings` must be a table"),
        ("[tool.trueup.docstrings]\nstyle = 1", "unknown key `style`"),
        ('[tool.trueup]\nexclude = ["a\\\\"]', "is not a valid pattern"),
        ("[tool.TrueUp]", "did you mean `tool.trueup`?"),
        ("[tool.trueup]\nselect = [", "pyproject.toml: "),
        ("[tool.trueup]".encode("utf-16"), "must be saved as UTF-8"),
    ],
)
def test_wrong_settings_stop_the_run(scratch, text, message):
    scratch.write("a.py", STALE)
    scratch.write("pyproject.toml", text)
    result = scratch.run("docstrings", "--fix")
    assert (result.code, result.out, scratch.read("a.py")) == (2, "", STALE)
    assert message in result.err


@pytest.mark.parametrize("flags", ["--select nope", "--select TA", "--jobs 0", "--diff --format json", "--fi"])
def test_wrong_flags(scratch, flags):
    assert scratch.run("docstrings", *flags.split())[:2] == (2, "")


def test_a_comment_on_a_class_silences_all_of_it(scratch):
    method = "".join(f"    {line}\n" for line in STALE.splitlines())
    scratch.write("a.py", f"class A(\n    B,  # trueup: ignore[TD001, TD003]\n):\n{method}class C:\n{method}")
    assert {row["symbol"] for row in scratch.findings("docstrings")} == {"C.paint"}


def test_text_in_a_string_is_no_comment(scratch):
    scratch.write("a.py", STALE.replace("Ink.", "Ink.  # trueup: ignore"))
    assert len(scratch.findings(*CHECK)) == 1


def test_a_misspelt_comment_is_explained_and_holds_the_fix_back(scratch):
    scratch.write("a.py", STALE.replace("):", "):  # trueup: ignore[stale-arg]"))
    assert "did you mean `stale-argument`?" in scratch.run(*CHECK, "--fix").out
    assert "colour" in scratch.read("a.py")


@pytest.mark.parametrize("command", ["check", "asserts"])
def test_an_unknown_rule_in_a_comment_is_reported(scratch, command):
    scratch.write("a.py", "x = 1  # why  # trueup: ignore[TD001, stale-argumnet]\ny = '# trueup: ignore[text]'")
    (row,) = scratch.findings(command)
    assert (row["rule"], row["name"], row["column"]) == ("unknown-suppression", "stale-argumnet", 39)
    assert scratch.findings(command, "--ignore", "TU") == []


class TestBaseline:
    def test_old_findings_are_neither_reported_nor_fixed_when_lines_move(self, scratch):
        scratch.write("a.py", STALE)
        assert scratch.run(*CHECK, "--write-baseline", "known.json").code == 0
        scratch.write("a.py", f"import os\n\n{STALE.replace('paint', 'new')}\n{STALE}")
        assert [row["symbol"] for row in scratch.findings(*CHECK, "--baseline", "known.json")] == ["new"]
        assert scratch.run(*CHECK, "--baseline", "known.json", "--fix").code == 0
        assert scratch.read("a.py") == f"import os\n\n{FIXED.replace('paint', 'new')}\n{STALE}"

    def test_a_second_copy_of_an_old_finding_is_new(self, scratch):
        scratch.write("a.py", STALE)
        scratch.run(*CHECK, "--write-baseline", "known.json")
        scratch.write("a.py", STALE + STALE)
        assert len(scratch.findings(*CHECK, "--baseline", "known.json")) == 1

    def test_a_partial_run_keeps_the_other_entries(self, scratch, monkeypatch):
        scratch.write("pyproject.toml", '[tool.trueup]\nbaseline = "known.json"\n')
        scratch.write("a.py", STALE)
        scratch.write("sub/b.py", STALE)
        scratch.run("docstrings", "--write-baseline", "known.json")
        before = scratch.read("known.json")
        scratch.run(*CHECK, "a.py", "--write-baseline", "known.json")
        assert scratch.read("known.json") == before
        monkeypatch.chdir("sub")
        assert scratch.run("docstrings").code == 0

    def test_format_1(self, scratch):
        scratch.write("a.py", STALE)
        stored = '{"trueup-baseline": 1,\r\n"findings": [["a.py", "TD001", "paint", "colour", "colour"]]}'
        scratch.write("known.json", stored.encode("utf-8-sig"))
        assert scratch.run(*CHECK, "--baseline", "known.json").code == 0

    @pytest.mark.parametrize("flag", ["--baseline", "--write-baseline"])
    @pytest.mark.parametrize(
        "content", ["x = 1", "[]", '{"trueup-baseline": 2}', '{"trueup-baseline": 1, "findings": [1]}']
    )
    def test_another_file_is_neither_used_nor_overwritten(self, scratch, flag, content):
        scratch.write("a.py", STALE)
        scratch.write("other", content)
        result = scratch.run(*CHECK, flag, "other")
        assert (result.code, scratch.read("other")) == (2, content)
        assert "baseline" in result.err


def test_a_flag_that_would_do_nothing_is_an_error(scratch):
    scratch.write("a.py", "")
    assert scratch.run("asserts", "--idiomatic")[::2] == (2, "error: --idiomatic needs --to pytest\n")
    scratch.write("pyproject.toml", '[tool.trueup.asserts]\nto = "pytest"\n')
    assert scratch.run("asserts", "--idiomatic").code == 0
