"""Which environment the pre-commit hook runs the tests in. `tests/test_hooks.py` has it run by pre-commit itself."""

import os
import shutil
import subprocess

import pytest

from trueup.expect.hook import main

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-ins are shell scripts")


@pytest.fixture
def repository(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    (tmp_path / "active/bin").mkdir(parents=True)
    (tmp_path / "active/bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "active/bin"))
    monkeypatch.setenv("VIRTUAL_ENV", "pre-commit's own")
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "-q"], check=True)
    return tmp_path


def install(environment, *commands):
    (environment / "bin").mkdir(parents=True, exist_ok=True)
    (environment / "pyvenv.cfg").touch()
    for command in commands:
        (environment / "bin" / command).write_text('#!/bin/sh\necho "$VIRTUAL_ENV $*"; exit 1\n')
        (environment / "bin" / command).chmod(0o755)


@pytest.mark.parametrize(("active", "chosen"), [(["trueup", "pytest"], "active"), (["trueup"], ".venv"), ([], ".venv")])
def test_the_first_environment_with_trueup_and_pytest_is_used(repository, capfd, active, chosen):
    install(repository / "active", *active)
    install(repository / ".venv", "trueup", "pytest")
    assert main(["--", "-n", "2"]) == 1
    assert capfd.readouterr().out == f"{repository / chosen} expect --tracked -- -n 2\n"


@pytest.mark.parametrize(
    ("name", "text", "status"),
    [
        ("test_a.py", "from playwright.sync_api import expect\ndef test_a(page): expect(page)", 0),
        ("test_a.py", "def test_a(given, expect): assert given == expect", 0),
        ("login.expect", "#!/usr/bin/expect", 0),
        ("test_a.py", "def test_a(expect): expect.inline(1, '')", 2),
        ("test_a.py", "def test_a(\n    tmp_path,\n    expect\n): expect(1)", 2),
        ("test_a.py", "from trueup.expect import ExpectMixin", 2),
        ("test_a--test_a.expect", "# trueup-expect 1 data\n1", 2),
    ],
)
def test_without_trueup_only_a_project_that_uses_expect_is_stopped(repository, capfd, name, text, status):
    (repository / name).write_text(text)
    subprocess.run(["git", "add", name], check=True)
    assert main([]) == status
    assert ("Install trueup beside pytest" in capfd.readouterr().err) == bool(status)
