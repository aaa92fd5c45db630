"""Read the test modules and what they import, without running them."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Set
from functools import cache
from pathlib import Path

from trueup.analysis.files import Files
from trueup.analysis.names import Names
from trueup.analysis.project import Project
from trueup.analysis.references import offsets_of, place_at
from trueup.analysis.scopes import Scope, Source
from trueup.analysis.workspace import Workspace
from trueup.engine.discovery import project_files
from trueup.syntax.documents import SourceError


class Modules:
    """The source files under a root directory. Each is read once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._workspace = Workspace(Files((), project_files))
        self._imports = cache(self._find_imports)

    def text(self, path: Path) -> str:
        try:
            return self._workspace.source(path).text
        except SourceError:
            return ""

    def scope(self, path: Path) -> Scope | None:
        """Give a module's top level, or None if it cannot be read or parsed."""
        try:
            source = self._workspace.source(path)
            source.whole_tree()  # or a syntax error in a function would be raised later
        except SourceError:
            return None
        return source.scope

    def names(self, source: Source) -> Names:
        roots = [folder for folder in (self._root, *map(Path, sys.path)) if self._is_inside(folder)]
        return Names(Project(self._workspace, source, roots, {}))

    def reachable(self, start: Path, skipped: Set[Path] = frozenset()) -> set[Path]:
        """Give a module and the project's modules that it imports, directly or not."""
        seen, waiting = {start}, [start]
        while waiting:
            fresh = self._imports(waiting.pop()) - seen - skipped
            seen |= fresh
            waiting += fresh
        return seen

    def _find_imports(self, path: Path) -> set[Path]:
        if not self._is_inside(path):
            return set()
        try:
            source = Source(path, self._workspace.source(path).data)  # a copy, whose tree is not kept
            imported = set(_imported_names(source))
        except SourceError:
            return set()
        project = self.names(source).project
        found = (project.locate(path, name, level) for name, level in imported)
        return {module for module in found if module and not module.is_relative_to(Path(__file__).parent)}

    def _is_inside(self, path: Path) -> bool:
        return path.is_relative_to(self._root) and "site-packages" not in path.parts


def _imported_names(source: Source) -> Iterator[tuple[str, int]]:
    """Yield each module that an import may run, and its leading dots: `from a import b` runs `a` and `a.b`."""
    for offset in offsets_of(source, "import"):
        match place_at(source, offset).node:
            case ast.Import(aliases):
                package, level = [], 0
            case ast.ImportFrom(module, aliases, level):
                package = module.split(".") if module else []
            case _:
                continue
        for alias in aliases:
            parts = [*package, *alias.name.split(".")]
            yield from ((".".join(parts[:length]), level) for length in range(0 if level else 1, len(parts) + 1))
