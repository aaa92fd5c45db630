import json
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from trueup.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str


class Scratch:
    """An empty project as the working directory, with the `trueup` command run in this process."""

    def __init__(self, root, capsys):
        self.root = root
        self._capsys = capsys

    def write(self, name, content):
        """Write bytes as they are, or text dedented and without its first line break."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).removeprefix("\n").encode()
        )
        return path

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def run(self, *words):
        self._capsys.readouterr()
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        return Result(code, *self._capsys.readouterr())

    def findings(self, *words):
        """The JSON report of a run that checked every file."""
        result = self.run(*words, "--format", "json")
        assert result.code in (0, 1), result.err
        return json.loads(result.out)


@pytest.fixture
def scratch(tmp_path, monkeypatch, capsys):
    root = Path(tmp_path, "project").resolve()
    for folder in ("objects", "refs"):  # the least that git takes for a repository, and quicker than `git init`
        (root / ".git" / folder).mkdir(parents=True)
    (root / ".git/HEAD").write_text("ref: refs/heads/main\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.chdir(root)
    for name in ("NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    return Scratch(root, capsys)
