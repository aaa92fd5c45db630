"""Which files a command line means, and which files a project has."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterator, Sequence
from functools import cache
from pathlib import Path

from trueup.diagnostics.finding import repository_root
from trueup.engine import git
from trueup.engine.patterns import Patterns
from trueup.syntax.documents import SUFFIXES

_NEVER_ENTERED = {
    *(".git", ".hg", ".svn", ".tox", ".nox", ".venv", ".eggs", ".mypy_cache", ".ipynb_checkpoints", ".trueup_cache"),
    *("__pycache__", "node_modules", "site-packages", "dist-packages"),
}

Excludes = Callable[[Path], Sequence[Patterns]]
"""The exclude patterns in force in a folder."""
Complain = Callable[[Path, str], None]


def discover(
    paths: Sequence[Path], excludes: Excludes, force_exclude: bool, complain: Complain, unsaved: Container[Path]
) -> list[Path]:
    """The modules and notebooks under the given absolute paths, sorted, and each once however many links lead to it.

    A path in `unsaved` is a file that need not exist.
    """
    found: list[Path] = []
    for path in paths:
        is_folder = path not in unsaved and path.is_dir()
        if not is_folder and not path.is_file() and path not in unsaved:
            complain(path, "not a regular file" if path.exists() else "no such file or folder")
        elif force_exclude and any(patterns.match(path, is_folder) for patterns in excludes(path.parent)):
            continue
        elif is_folder:
            found += _python_files(path, excludes, complain)
        else:
            found.append(path)
    real_folders = {folder: os.path.realpath(folder) for folder in {os.path.dirname(path) for path in found}}
    unique: dict[str, Path] = {}
    for is_link, name, path in sorted((os.path.islink(path), str(path), path) for path in found):
        folder, base = os.path.split(name)
        unique.setdefault(os.path.realpath(name) if is_link else os.path.join(real_folders[folder], base), path)
    return sorted(unique.values(), key=str)


def project_files(folder: Path, recursive: bool) -> list[str]:
    """The files of any type that may use a project's code: those that git tracks or does not ignore."""
    area = _Area(folder, lambda _: (), recursive)
    listing = _ask_git(folder) if recursive else None
    if listing is None:
        # Without git, nothing tells a tracked file from an ignored one, so the ignore files are not applied.
        return list(_walk(area, None, lambda *_: None))
    return [name for name, tracked in listing.items() if tracked or area.enters(os.path.dirname(name))]


def _python_files(folder: Path, excludes: Excludes, complain: Complain) -> Iterator[Path]:
    area = _Area(folder, excludes, recursive=True)
    listing = _ask_git(folder)
    for name in _walk(area, _outer_ignores(folder), complain) if listing is None else listing:
        if name.lower().endswith(SUFFIXES) and area.enters(os.path.dirname(name)) and not area.excludes(name):
            yield Path(name)


def _ask_git(folder: Path) -> dict[str, bool] | None:
    """Git's list of files. None if git cannot be asked, or ignores the folder itself: that was asked for by name."""
    real = Path(os.path.realpath(folder))
    root = repository_root(real)
    try:
        if root is None or (real != root and (_ignores_itself(real) or git.is_ignored(real))):
            return None
        return git.work_tree_files(folder)
    except git.GitError:
        return None


def _ignores_itself(folder: Path) -> bool:
    """Environments and caches do so, with a `.gitignore` that holds a lone `*`."""
    return [patterns.lines for patterns in Patterns.from_file(folder / ".gitignore", folder)] == [["*"]]


class _Area:
    """The part of a folder that is neither excluded nor an environment or a tool's cache."""

    def __init__(self, top: Path, excludes: Excludes, recursive: bool) -> None:
        self.top = top
        self._recursive = recursive
        self._patterns = cache(lambda folder: [patterns.apart_from(top) for patterns in excludes(Path(folder))])
        self.enters: Callable[[str], bool] = cache(self._enters)

    def _enters(self, folder: str) -> bool:
        if folder == str(self.top):
            return True
        parent, name = os.path.split(folder)
        if not self._recursive or name in _NEVER_ENTERED or not self.enters(parent):
            return False
        is_environment = any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))
        return not is_environment and not self.excludes(folder, is_folder=True)

    def excludes(self, path: str, is_folder: bool = False) -> bool:
        return any(patterns.match(path, is_folder) for patterns in self._patterns(os.path.dirname(path)))


def _walk(area: _Area, outer: list[Patterns] | None, complain: Complain) -> Iterator[str]:
    """The files of a folder that git does not list. With `outer` patterns, `.gitignore` files apply as well."""
    stack = [(area.top, outer or [])]
    while stack:
        folder, ignores = stack.pop()
        try:
            with os.scandir(folder) as scan:
                entries = list(scan)
        except OSError as error:
            complain(folder, f"cannot read the folder: {error.strerror}")
            continue
        if outer is not None and not (folder == area.top and _ignores_itself(folder)):
            ignores = ignores + Patterns.from_file(folder / ".gitignore", folder)
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if ignores and _ignored(ignores, entry.path, is_folder):
                continue
            if is_folder and area.enters(entry.path):
                stack.append((folder / entry.name, ignores))
            elif not is_folder and (entry.is_file(follow_symlinks=False) or os.path.isfile(entry)):
                yield entry.path


def _outer_ignores(folder: Path) -> list[Patterns]:
    """The `.gitignore` files above a folder in its repository. None apply if they ignore the folder itself."""
    root = repository_root(folder)
    inside = [parent for parent in (folder, *folder.parents) if root and parent.is_relative_to(root)]
    ignores = [patterns for above in inside[:0:-1] for patterns in Patterns.from_file(above / ".gitignore", above)]
    return [] if any(_ignored(ignores, str(parent), True) for parent in inside) else ignores


def _ignored(ignores: Sequence[Patterns], path: str, is_folder: bool) -> bool:
    verdicts = (patterns.match(path, is_folder) for patterns in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)
