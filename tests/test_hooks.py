"""The hooks as another repository gets them: installed by real pre-commit from a git URL, and run by `git commit`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.tools.samples import FIXED, STALE

ROOT = Path(__file__).parents[1]
HOOKS = ["docstrings", "asserts", "templates", "expect"]
FAULTS = {
    "paint.py": STALE,
    "test_sum.py": (
        "import unittest\n\n\nclass TestSum(unittest.TestCase):\n"
        "    def test_sum(self):\n        self.assertTrue(3 in [1 + 2])\n"
    ),
    "scale.py": (
        "def make(factor):\n    def scale(x):\n        return x * factor\n\n    return scale\n\n\n"
        'for name, factor in [("double", 2), ("triple", 3)]:\n    globals()[name] = make(factor)\n'
    ),
    "test_greeting.py": 'def test_greeting(expect):\n    expect("goodbye")\n',
}


def test_each_hook_refuses_its_fault_and_names_the_command_that_repairs_it(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTEST_"))}
    environment |= {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "PRE_COMMIT_HOME": str(tmp_path / "cache"),
        "GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig"),
    }
    (tmp_path / "gitconfig").write_text("[user]\nname = test\nemail = test@example.invalid\n")
    published, project = tmp_path / "trueup", tmp_path / "project"

    def run(command, folder=project, check=True):
        done = subprocess.run(shlex.split(command), cwd=folder, env=environment, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.returncode, done.stdout + done.stderr

    for name in ("tools", "exporter"):
        shutil.copytree(ROOT / name, published / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, published)
    for command in ("git init", "git add .", "git commit -m release", "git tag v1"):
        run(command, published)

    (project / "vendor").mkdir(parents=True)
    (project / "vendor/theirs.py").write_text(STALE)
    (project / "pyproject.toml").write_text('[tool.trueup]\nexclude = ["vendor"]\n')
    (project / ".gitignore").write_text("__pycache__/\n")
    snippet = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/getting-started.md").read_text("utf-8"), re.DOTALL)[1]
    snippet = snippet.replace("URL", published.as_uri()).replace("COMMIT", "v1")
    (project / ".pre-commit-config.yaml").write_text(snippet)
    for command in ("git init", "git add ."):
        run(command)
    # The manual's first snippet works where trueup is not installed.
    folders = [folder for folder in environment["PATH"].split(os.pathsep) if not shutil.which("trueup", path=folder)]
    path = shlex.quote(os.pathsep.join(folders))
    run(f"env PATH={path} {shlex.quote(sys.executable)} -m pre_commit run --all-files")

    (project / "test_greeting.py").write_text(FAULTS["test_greeting.py"].replace("goodbye", "hello"))
    for command in ("pre-commit install", "pytest --expect-accept", "git add .", "git commit -m clean"):
        run(command)

    for name, content in FAULTS.items():
        (project / name).write_text(content)
    run("git add .")
    code, refusal = run("git commit -m faults", check=False)
    assert code != 0
    assert re.findall(r"^trueup (\w+)\.+Failed$", refusal, re.MULTILINE) == HOOKS

    commands = {command.split()[1]: command for command in re.findall(r"`(trueup \w+ --(?:fix|accept)[^`]*)`", refusal)}
    assert list(commands) == HOOKS
    for command in commands.values():
        run(command, check=False)
    run("git add .")
    run("git commit -m repaired")
    assert run("git status --porcelain")[1] == ""
    assert (project / "paint.py").read_text() == FIXED
    assert (project / "vendor/theirs.py").read_text() == STALE
    assert "self.assertIn(3, [1 + 2])" in (project / "test_sum.py").read_text()
    assert "def triple(x):" in (project / "scale.py").read_text()
