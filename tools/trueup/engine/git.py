"""Ask git which files a work tree has."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

# Git sets these for a hook. They describe the repository of the commit, as seen from its root.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class GitError(Exception):
    """Git is not installed, or does not accept the folder as a work tree."""


def git(*arguments: str, folder: Path | None = None, environment: Mapping[str, str] | None = None) -> str:
    """What a git command prints. Status 1, which means "no match", is not an error."""
    import subprocess

    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True, check=False)
    except OSError as error:
        raise GitError(f"cannot run git: {error.strerror}") from error
    if done.returncode not in (0, 1):
        raise GitError(os.fsdecode(done.stderr).strip())
    return os.fsdecode(done.stdout)


def work_tree_files(folder: Path) -> dict[str, bool]:
    """The path of each file under a folder that git tracks or does not ignore, and whether it is tracked.

    Submodules and nested repositories are included, each by its own ignore rules. A linked worktree is not: it
    holds another branch.
    """
    files = {}
    for entry in _ask(folder, "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard").split("\0")[:-1]:
        status, name = entry.split(" ", 1)
        path = os.path.normpath(os.path.join(folder, name))
        if os.path.isfile(path):
            files[path] = status != "?"
        elif path != str(folder) and not os.path.islink(path) and os.path.lexists(mark := os.path.join(path, ".git")):
            is_linked_worktree = status == "?" and os.path.isfile(mark)
            files |= {} if is_linked_worktree else work_tree_files(Path(path))
    return files


def is_ignored(folder: Path) -> bool:
    """Whether the ignore rules cover a folder that lies below the root of its work tree."""
    return bool(_ask(folder.parent, "check-ignore", "--no-index", f"./{folder.name}"))


def _ask(folder: Path, *arguments: str) -> str:
    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    return git(*arguments, folder=folder, environment=environment)
