import json

import pytest

from tests.tools.samples import CHECK, FIXED, STALE
from trueup.diagnostics import Finding, Region, rule
from trueup.diagnostics.sarif import save


def test_text(scratch, expect):
    scratch.write("a.py", STALE + 'def 绘(形):\n\t"\\x1b\x07:\\n:param 形: \\n:param gone: \x1b[2J"\n')
    expect(scratch.run("docstrings").out)


@pytest.mark.parametrize(
    ("variables", "coloured"), [([], False), (["FORCE_COLOR"], True), (["FORCE_COLOR", "NO_COLOR"], False)]
)
def test_colour(scratch, monkeypatch, variables, coloured):
    scratch.write("a.py", STALE)
    for name in variables:
        monkeypatch.setenv(name, "1")
    assert ("\x1b[" in scratch.run(*CHECK).out) is coloured


def test_json(scratch, expect):
    scratch.write("a.py", STALE)
    expect(scratch.findings("docstrings"))


def test_fixable_follows_the_flags(scratch):
    scratch.write("a.py", STALE.replace("(color)", "()"))
    assert [scratch.findings(*CHECK, *flags)[0]["fixable"] for flags in ([], ["--unsafe-fixes"])] == [False, True]


def test_github_escapes(scratch):
    scratch.write("a,b:%\n::error::.py", STALE)
    assert scratch.run(*CHECK, "--format", "github").out == (
        "::error title=trueup TD001 (stale-argument),file=a%2Cb%3A%25%0A%3A%3Aerror%3A%3A.py,line=5,endLine=5,col=9,"
        "endColumn=15::`colour` is documented, but `paint` takes no such argument%0Arename the entry to `color`\n"
    )


def sarif(scratch):
    return json.loads(scratch.run(*CHECK, "--format", "sarif").out)


def test_sarif(scratch, monkeypatch, expect):
    scratch.write("my pkg/é.py", STALE)
    scratch.write("my pkg/bad.py", STALE + "x = )")
    monkeypatch.chdir("my pkg")
    log = sarif(scratch)
    del log["runs"][0]["tool"]["driver"]["version"]
    expect(log)


def test_sarif_fixes_count_characters_and_fingerprints_survive_moves(scratch):
    def wide(text):
        return text.replace("Args:\n        ", ":param 😀 ")

    scratch.write("a.py", wide(STALE))
    (before,) = sarif(scratch)["runs"][0]["results"]
    scratch.write("a.py", "import os\n" + wide(STALE))
    (after,) = sarif(scratch)["runs"][0]["results"]
    assert before["partialFingerprints"] == after["partialFingerprints"]

    (replacement,) = before["fixes"][0]["artifactChanges"][0]["replacements"]
    region, lines = replacement["deletedRegion"], wide(STALE).split("\n")
    line = lines[region["startLine"] - 1]
    new = line[: region["startColumn"] - 1] + replacement["insertedContent"]["text"] + line[region["endColumn"] - 1 :]
    assert new in wide(FIXED).split("\n")


def test_a_saved_log_places_every_result_in_the_repository(scratch, monkeypatch):
    model, script = scratch.write("src/model.py", ""), scratch.write("src/export.py", "")
    monkeypatch.chdir("src")
    paths = [str(model), "", str(scratch.root / ".venv/site-packages/lib.py"), "/elsewhere/lib.py"]
    findings = [Finding(declare(), "no", path, Region(7, 1, 7, 2) if path else None) for path in paths]
    save(findings, scratch.root / "log", origin=(str(script), 3))
    results = json.loads(scratch.read("log"))["runs"][0]["results"]
    places = [result["locations"][0]["physicalLocation"] for result in results]
    assert [(place["artifactLocation"]["uri"], place["region"]["startLine"]) for place in places] == [
        ("src/model.py", 7),
        *[("src/export.py", 3)] * 3,
    ]
    assert len({result["partialFingerprints"]["primaryLocationLineHash"] for result in results}) == 4


def declare(**changes):
    def fields(*, name): ...

    return rule("TZ001", "some-rule", **{"summary": "S", "description": "D", "message": "{name}"} | changes)(fields)


@pytest.mark.parametrize("changes", [{"message": "{}"}, {"message": "{nmae}"}, {"summary": " "}, {"level": "fatal"}])
def test_a_malformed_rule_is_refused(changes):
    with pytest.raises(ValueError, match="some-rule"):
        declare(**changes)


def test_a_message_needs_exactly_its_fields():
    assert declare()(name="{x}").text == "{x}"
    with pytest.raises(TypeError, match="nmae"):
        declare()(nmae="x")
    with pytest.raises(TypeError, match="name"):
        declare()()
