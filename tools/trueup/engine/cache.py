"""Results of earlier runs. One is used only if everything that went into it is the same, compared by content.

That is: the file, each other file and import that the checkers looked at, the settings, trueup's code, its libraries
and the interpreter. The cache is never needed, so a part that cannot be read or written is passed over.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from trueup.analysis.project import still_hold
from trueup.analysis.workspace import Workspace
from trueup.engine.checker import AnyChecker
from trueup.engine.task import Outcome, Task
from trueup.syntax.source import digest

FOLDER = ".trueup_cache"


def _code_stamp() -> str:
    top = os.path.dirname(os.path.dirname(__file__))
    files = [os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names if name.endswith(".py")]
    files += [
        spec.origin for name in ("libcst", "docstring_parser") if (spec := PathFinder.find_spec(name)) and spec.origin
    ]
    stats = [(name, (stat := os.stat(name)).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name in sorted(files)]
    return digest(repr([sys.version, stats]).encode())


class Cache:
    """One JSON file for each source folder and set of checkers, so that a small run reads and writes little."""

    def __init__(self, root: Path, checkers: Sequence[AnyChecker]) -> None:
        self._folder = root / FOLDER
        self._names = [checker.name for checker in checkers]
        self._stamp = _code_stamp()
        self._shards: dict[str, dict[str, Any]] = {}
        self._changed: set[str] = set()

    def _file(self, folder: str) -> Path:
        return self._folder / f"{digest(ascii([folder, self._names]).encode())}.json"

    def _shard(self, folder: str) -> dict[str, Any]:
        if folder not in self._shards:
            self._shards[folder] = {}
            with contextlib.suppress(OSError, ValueError):
                seal, _, content = self._file(folder).read_bytes().partition(b"\n")
                if seal.decode() == digest(self._stamp.encode() + content):
                    self._shards[folder] = json.loads(content)
        return self._shards[folder]

    def _key(self, task: Task) -> str:
        options = [task.options[name] for name in self._names]
        return digest(ascii([sorted(task.codes), options, task.src, task.unsafe_fixes]).encode())

    def get(self, task: Task, workspace: Workspace) -> Outcome | None:
        folder, name = os.path.split(task.path)
        key, rows, pairs = self._shard(folder).get(name, (None, (), ()))
        dependencies = {tuple(question): answer for question, answer in pairs}
        return Outcome(rows, dependencies) if key == self._key(task) and still_hold(dependencies, workspace) else None

    def put(self, task: Task, outcome: Outcome) -> None:
        if not (outcome.failure or outcome.change or outcome.is_passed_over):
            folder, name = os.path.split(task.path)
            self._shard(folder)[name] = [self._key(task), outcome.rows, list(outcome.dependencies.items())]
            self._changed.add(folder)

    def save(self) -> None:
        if not self._changed:
            return
        with contextlib.suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            _write(self._folder / ".gitignore", b"*\n")
            for folder in self._changed:
                content = json.dumps(self._shards[folder], separators=(",", ":")).encode()
                _write(self._file(folder), f"{digest(self._stamp.encode() + content)}\n".encode() + content)


def _write(path: Path, data: bytes) -> None:
    """Never through a link. A file that is cut short, or that two runs write at once, fails its seal."""
    path.unlink(missing_ok=True)
    with open(path, "xb") as file:
        file.write(data)
