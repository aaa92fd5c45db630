"""Every rule's examples are true, and the manual shows them."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import trueup
from trueup.engine import suppression_rules
from trueup.registry import CHECKERS, rules_by_tool

RULES = [rule for rules in rules_by_tool().values() for rule in rules]
EXAMPLES = [
    pytest.param(checker.name, rule, example, id=f"{rule.name}-{index}")
    for checker in CHECKERS
    for rule in checker.rules
    for index, example in enumerate(rule.examples)
] + [pytest.param("check", rule, rule.examples[0], id=rule.name) for rule in suppression_rules.RULES]


@pytest.mark.parametrize(("command", "rule", "example"), EXAMPLES)
def test_example(scratch, command, rule, example):
    words = [command, "--select", rule.name, *shlex.split(example.flags)]
    scratch.write("test_example.py", example.good)
    assert scratch.findings(*words) == []
    scratch.write("test_example.py", example.bad)
    assert {row["rule"] for row in scratch.findings(*words)} == {rule.name}
    if example.fixed:
        assert scratch.run(*words, "--fix").code == 0
        assert scratch.read("test_example.py") == dedent(example.good).removeprefix("\n")


def test_every_source_rule_has_an_example():
    assert [rule.name for checker in CHECKERS for rule in checker.rules if not rule.examples] == []


def test_codes_and_names_are_unique():
    assert len({rule.code for rule in RULES}) == len({rule.name for rule in RULES}) == len(RULES)


def test_the_command_lists_and_explains(scratch):
    listing = scratch.run("rule").out
    assert [rule.name for rule in RULES if rule.name not in listing] == []
    assert "colour: The ink to use." in scratch.run("rule", "td001").out
    assert "did you mean `stale-argument`?" in scratch.run("rule", "stale-arg").err


def test_the_manual_is_current(scratch):
    page = Path(__file__).parents[2] / "docs" / "rules.md"
    assert page.read_text(encoding="utf-8") == scratch.run("rule", "--markdown").out, (
        "run: trueup rule --markdown > docs/rules.md"
    )


def test_the_contributing_pages_rule_needs_only_its_own_file(scratch, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "contributing.md").read_text(encoding="utf-8")
    package = shutil.copytree(Path(trueup.__file__).parent, tmp_path / "copy" / "trueup")
    (package / "asserts/rules/empty_fail.py").write_text(page.split("```python\n")[1].split("```")[0])
    scratch.write("test_a.py", "def test(self):\n    self.fail()\n")
    environment = {**os.environ, "PYTHONPATH": str(package.parent)}
    done = subprocess.run([sys.executable, "-m", "trueup", "asserts"], env=environment, capture_output=True, text=True)
    assert done.stdout.startswith("test_a.py:2:5: TA999 empty-fail: `fail` gives no reason")
