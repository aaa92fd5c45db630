"""What users stored with the first release still opens.

`stored_by_0.1.0.txt` is a small project with its settings, and the baseline and expect files that this release wrote.
Never regenerate it.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def stored(scratch):
    archive = Path(__file__).with_name("stored_by_0.1.0.txt").read_text(encoding="utf-8")
    parts = re.split(r"^--- (.+)\n", archive, flags=re.MULTILINE)[1:]
    for name, content in zip(parts[::2], parts[1::2], strict=True):
        scratch.write(name, content.encode())
    return scratch


def test_the_settings_and_the_baseline_silence_the_old_findings_only(stored):
    assert stored.findings("check") == []
    stored.write("shop.py", stored.read("shop.py").replace("express,", "express, insured,"))
    assert [(row["rule"], row["name"]) for row in stored.findings("check")] == [("missing-argument", "insured")]


def test_every_expect_file_is_up_to_date(stored, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    done = subprocess.run([sys.executable, "-m", "trueup", "expect"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Expect files: 13 up to date."), done.stdout
