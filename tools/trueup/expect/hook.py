"""The pre-commit hook. pre-commit installs it in an environment of its own, but the tests need the project's."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

from trueup.engine.git import GitError, git

_SCRIPTS = "Scripts" if os.name == "nt" else "bin"
_USUAL_ENVIRONMENTS = (".venv", "venv")
_NOT_INSTALLED = (
    "trueup-expect: this project's tests use expect files, but no environment with trueup was found on PATH or in "
    ".venv or venv.\nInstall trueup beside pytest. If it is there already, activate that environment before you commit."
)


def main(arguments: list[str]) -> int:
    """Run `trueup expect --tracked` in the project's environment, and give its exit status."""
    own = os.path.realpath(sysconfig.get_path("scripts"))
    path = [folder for folder in os.get_exec_path() if os.path.realpath(folder) != own]
    folders = [*path, *(os.path.abspath(os.path.join(name, _SCRIPTS)) for name in _USUAL_ENVIRONMENTS)]
    commands = [command for folder in folders if (command := shutil.which("trueup", path=folder))]
    beside_pytest = [command for command in commands if shutil.which("pytest", path=os.path.dirname(command))]
    try:
        if not beside_pytest and not _project_uses_expect():
            print("Expect files: none in use.")
            return 0
        if not commands:
            print(_NOT_INSTALLED, file=sys.stderr)
            return 2
        chosen = Path((beside_pytest or commands)[0])
        return subprocess.call([chosen, "expect", "--tracked", *arguments], env=_activated(chosen.parent, path))
    except (GitError, OSError) as error:
        print(f"trueup-expect: {error}", file=sys.stderr)
        return 2


def _activated(scripts: Path, path: list[str]) -> dict[str, str]:
    """Give the variables that the tests would see in a shell, without those of pre-commit's environment."""
    environment = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    environment["PATH"] = os.pathsep.join(path if str(scripts) in path else [str(scripts), *path])
    if (scripts.parent / "pyvenv.cfg").exists():
        environment["VIRTUAL_ENV"] = str(scripts.parent)
    return environment


def _project_uses_expect() -> bool:
    """Search the tracked files, since without the project's environment no test can be imported."""
    parameter = "def .*[(,] *expect *[,:)]|^[[:space:]]+expect([,:]|[[:space:]]*$)"
    searches = [
        ["-e", "^# trueup-expect ", "--", "*.expect"],
        ["-e", r"ExpectMixin|trueup\.expect", "--", "*.py"],
        # A call is not enough, since other libraries have an `expect` to import.
        ["--all-match", "-e", parameter, "-e", r"expect(\.inline)?\(", "--", "*.py"],
    ]
    return any(git("grep", "--extended-regexp", "--files-with-matches", *search) for search in searches)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the command too, and it must not be cut short
    sys.exit(main(sys.argv[1:]))
