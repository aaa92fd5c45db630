"""`--statistics`, `unused-suppression` and `extend`."""

import pytest

from tests.tools.samples import FIXED, STALE

UNUSED = ("--select", "unused-suppression")


def commented(text, comment):
    return text.replace(":\n", f":  {comment}".rstrip() + "\n", 1)


def test_statistics_count_by_rule(scratch):
    scratch.write("a.py", STALE)
    scratch.write("b.py", commented(FIXED, "# trueup: ignore[nothing]") + STALE)
    result = scratch.run("check", "--statistics")
    assert result.code == 1
    assert result.out.splitlines()[:2] == ["2  TD001 stale-argument (2 fixable)", "1  TU001 unknown-suppression"]
    assert [(row["rule"], row["count"]) for row in scratch.findings("check", "--statistics")] == [
        ("stale-argument", 2),
        ("unknown-suppression", 1),
    ]


@pytest.mark.parametrize(
    ("text", "comment", "left"),
    [
        (FIXED, "# trueup: ignore", ""),
        (FIXED, "# trueup: ignore[TD]", ""),
        (FIXED, "# noqa: E501  # trueup: ignore[TD001]", "# noqa: E501"),
        (FIXED, "# trueup: ignore[TD001]  # noqa: E501", "# noqa: E501"),
        (FIXED, "# trueup: ignore[TD001, TA001]", ""),
        (STALE, "# trueup: ignore[TA001, TD001, TD002]", "# trueup: ignore[TD001]"),
    ],
)
def test_an_unused_suppression_is_reported_and_can_be_removed(scratch, text, comment, left):
    scratch.write("a.py", commented(text, comment))
    assert scratch.findings("check") == []
    assert scratch.run("check", *UNUSED, "--fix").code == 1
    assert scratch.run("check", *UNUSED, "--fix", "--unsafe-fixes").code == 0
    assert scratch.read("a.py") == commented(text, left)


def test_an_explanation_is_not_removed(scratch):
    scratch.write("a.py", commented(FIXED, "# trueup: ignore[TD001] the British spelling"))
    assert [row["fixable"] for row in scratch.findings("check", *UNUSED, "--unsafe-fixes")] == [False]


@pytest.mark.parametrize(
    ("command", "text", "selector"),
    [
        ("check", STALE, "[stale-argument]"),
        ("check", STALE, ""),
        ("asserts", FIXED, "[stale-argument]"),
        ("docstrings", FIXED, ""),
        ("check", FIXED, "[unittest-style]"),
    ],
)
def test_a_suppression_that_may_be_needed_is_not_reported(scratch, command, text, selector):
    scratch.write("a.py", commented(text, f"# trueup: ignore{selector}"))
    assert scratch.findings(command, *UNUSED) == []


@pytest.mark.parametrize("target", ["../pyproject.toml", ".."])
def test_a_nested_table_extends_another(scratch, target):
    outer = '[tool.trueup]\nignore = ["TU001"]\nexclude = ["/app/old.py"]\nper-file-ignores = {"a.py" = ["TD"]}\n'
    scratch.write("pyproject.toml", outer)
    scratch.write("app/pyproject.toml", f'[tool.trueup]\nextend = "{target}"\nexclude = ["b.py"]\n')
    for name in ("old", "a", "b", "c"):
        scratch.write(f"app/{name}.py", f"{STALE}# trueup: ignore[nothing]\n")
    assert [(row["path"], row["code"]) for row in scratch.findings("check")] == [("app/c.py", "TD001")]


@pytest.mark.parametrize(("target", "cause"), [(".", "leads back"), ("gone.toml", "no `[tool.trueup]`")])
def test_extend_must_name_another_table(scratch, target, cause):
    scratch.write("pyproject.toml", f'[tool.trueup]\nextend = "{target}"\n')
    scratch.write("a.py", FIXED)
    result = scratch.run("check")
    assert result.code == 2
    assert cause in result.err
