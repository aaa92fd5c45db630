"""Which files a command line means."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from trueup.engine.layout import repository_root
from trueup.engine.patterns import Patterns

SUFFIXES = (".py", ".pyi")
_NEVER_ENTERED = {
    *(".git", ".hg", ".svn", ".tox", ".nox", ".venv", ".eggs", ".mypy_cache", ".ipynb_checkpoints", ".trueup_cache"),
    *("__pycache__", "node_modules", "site-packages", "dist-packages"),
}

Excludes = Callable[[Path], Sequence[Patterns]]
"""The exclude patterns in force in a folder."""
Complain = Callable[[Path, str], None]


def discover(paths: Sequence[Path], excludes: Excludes, force_exclude: bool, complain: Complain) -> list[Path]:
    """The Python files under the given absolute paths, sorted, and each once however many links lead to it."""
    found: list[Path] = []
    for path in paths:
        is_folder = path.is_dir()
        if not is_folder and not path.is_file():
            complain(path, "not a regular file" if path.exists() else "no such file or folder")
        elif force_exclude and any(patterns.match(path, is_folder) for patterns in excludes(path.parent)):
            continue
        elif is_folder:
            found += _Walk(excludes, complain).files(path, _outer_ignores(path))
        else:
            found.append(path)
    real_folders = {folder: os.path.realpath(folder) for folder in {os.path.dirname(path) for path in found}}
    unique: dict[str, Path] = {}
    for is_link, name, path in sorted((os.path.islink(path), str(path), path) for path in found):
        folder, base = os.path.split(name)
        unique.setdefault(os.path.realpath(name) if is_link else os.path.join(real_folders[folder], base), path)
    return sorted(unique.values(), key=str)


def project_files(folder: Path, recursive: bool) -> Iterator[Path]:
    """The Python files of a project that git does not ignore."""
    return _Walk(lambda _: (), lambda *_: None).files(folder, _outer_ignores(folder), recursive)


def _outer_ignores(folder: Path) -> list[Patterns]:
    """The ignore files above a folder. None apply if they ignore the folder itself: it was asked for by name."""
    root = repository_root(folder)
    if not root:
        return []
    ignores = Patterns.from_file(root / ".git" / "info" / "exclude", root)
    for parent in reversed(folder.parents):
        if parent.is_relative_to(root):
            ignores += Patterns.from_file(parent / ".gitignore", parent)
    inside = (parent for parent in (folder, *folder.parents) if parent != root and parent.is_relative_to(root))
    return [] if any(_ignored(ignores, parent, True) for parent in inside) else ignores


def _ignored(ignores: Sequence[Patterns], path: Path, is_folder: bool) -> bool:
    verdicts = (patterns.match(path, is_folder) for patterns in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)


class _Walk:
    def __init__(self, excludes: Excludes, complain: Complain) -> None:
        self.excludes = excludes
        self.complain = complain

    def files(self, top: Path, outer: list[Patterns], recursive: bool = True) -> Iterator[Path]:
        stack = [(top, outer)]
        while stack:
            folder, ignores = stack.pop()
            try:
                with os.scandir(folder) as scan:
                    entries = {entry.name: entry for entry in scan}
            except OSError as error:
                self.complain(folder, f"cannot read the folder: {error.strerror}")
                continue
            if folder != top and ("pyvenv.cfg" in entries or "conda-meta" in entries):
                continue
            if ".gitignore" in entries:
                own = Patterns.from_file(folder / ".gitignore", folder)
                # Environments and caches ignore themselves with a lone `*`.
                ignores = ignores + [patterns for patterns in own if folder != top or patterns.lines != ["*"]]
            excludes = [patterns.apart_from(top) for patterns in self.excludes(folder)]
            for name, entry in entries.items():
                is_folder = entry.is_dir(follow_symlinks=False)
                if is_folder:
                    wanted = recursive and name not in _NEVER_ENTERED
                else:
                    wanted = name.lower().endswith(SUFFIXES) and os.path.isfile(entry)
                if not wanted or _ignored(ignores, path := folder / name, is_folder):
                    continue
                if any(patterns.match(path, is_folder) for patterns in excludes):
                    continue
                if is_folder:
                    stack.append((path, ignores))
                else:
                    yield path
