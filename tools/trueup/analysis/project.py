"""A checker's view of the other files. Every question is recorded, so that the cache knows what a result rests on."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from trueup.analysis.scopes import Source
from trueup.analysis.workspace import Workspace
from trueup.syntax.documents import SourceError

Dependencies: TypeAlias = dict[tuple[Any, ...], str | None]
"""Answers by question. A question is the name of a `Workspace` method, then its arguments."""

_QUESTIONS = ("file", "module", "package", "extent", "everything")
_SEARCH = "mentions"
# A remembered value that rests on more questions than this rests on the whole project instead.
_MOST_QUESTIONS = 200


def still_hold(dependencies: Dependencies, workspace: Workspace) -> bool:
    return all(
        name in _QUESTIONS and getattr(workspace, name)(*arguments) == answer
        for (name, *arguments), answer in dependencies.items()
    )


def lasting(dependencies: Dependencies) -> Dependencies:
    """Those to keep between runs. One digest of the project stands for the searches, which take longer to repeat."""
    return {question: answer for question, answer in dependencies.items() if question[0] != _SEARCH}


def survive_fixes(dependencies: Dependencies, path: Path, workspace: Workspace) -> bool:
    """Whether a file's result stands after other files were fixed. Any fix changes the digest, so searches count."""
    others = {q: answer for q, answer in lasting(dependencies).items() if q[0] != "everything"}
    others.pop(("file", str(path)), None)
    return still_hold(others, workspace) and all(
        answer == _joined(_search(workspace, path, *arguments))
        for (name, *arguments), answer in dependencies.items()
        if name == _SEARCH
    )


def _search(workspace: Workspace, path: Path, extent: str, word: str) -> list[Path]:
    return [other for other in workspace.mentions(extent, word) if other != path]


def _joined(paths: Sequence[Path]) -> str:
    return "\0".join(map(str, paths))


class Project:
    """The project as seen from one version of one file. A checker must read other files through this alone."""

    def __init__(
        self, workspace: Workspace, source: Source, extra_roots: Sequence[Path], dependencies: Dependencies
    ) -> None:
        self._workspace = workspace
        self.path = source.path
        self._extra_roots = _joined(extra_roots)
        self._dependencies = dependencies
        self._loaded: dict[Path, Source | None] = {source.path: source}

    def _ask(self, name: str, *arguments: str | int) -> Any:
        answer = self._dependencies[(name, *arguments)] = getattr(self._workspace, name)(*arguments)
        return answer

    def text(self, path: Path) -> str | None:
        """The text of any file, without parsing it. None if it is missing or cannot be decoded."""
        source = self._open(path)
        return source.text if source else None

    def load(self, path: Path) -> Source | None:
        """A parsed file. None if it is missing or cannot be parsed."""
        source = self._open(path)
        try:
            return source if source and source.tree else None
        except SourceError:
            return None

    def _open(self, path: Path) -> Source | None:
        if path not in self._loaded:
            try:
                source = self._loaded[path] = self._workspace.source(path)
                self._dependencies["file", str(path)] = source.digest
            except SourceError:
                self._loaded[path] = None
                self._ask("file", str(path))
        return self._loaded[path]

    def module(self, importer: Source, name: str, level: int = 0) -> Source | None:
        """The project's module that an import means. `level` counts leading dots. The standard library is outside."""
        path = self.locate(importer.path, name, level)
        return self.load(path) if path else None

    def locate(self, importer: Path, name: str, level: int = 0) -> Path | None:
        """The file that `module` would load."""
        path = self._ask("module", str(importer.parent), name, level, self._extra_roots)
        return Path(path) if path else None

    def module_name(self, source: Source) -> str:
        """The dotted name under which a file is imported."""
        package = self._ask("package", str(source.path.parent))
        return ".".join(filter(None, [package, source.path.stem if source.path.stem != "__init__" else ""]))

    @cached_property
    def _extent(self) -> str:
        return str(self._ask("extent", str(self.path.parent)))

    def root(self) -> Path:
        """The folder that `mentions` searches: the repository, else the package, else the file's own folder."""
        return Path(self._extent.removesuffix("*"))

    def is_named_elsewhere(self, word: str) -> bool:
        """Whether another file of the project, of any type, holds an identifier.

        The cache does not record this question, so only `Checker.tidy` may ask it.
        """
        return bool(self._workspace.search("is_named", self._extent, word, str(self.path)))

    def mentions(self, word: str) -> list[Path]:
        """The other Python files of the project, excluded ones too, that hold an identifier in code, text or comment.

        The first call reads the whole project, and any later change to it spoils the cached result: ask last.
        """
        extent = self._extent
        self._ask("everything", extent)
        paths = _search(self._workspace, self.path, extent, word)
        self._dependencies[_SEARCH, extent, word] = _joined(paths)
        return paths

    def seen_from(self, source: Source) -> Project:
        """A view from another file, with a record of its own, for working out a value to `remember`."""
        roots = [Path(root) for root in self._extra_roots.split("\0") if root]
        return Project(self._workspace, source, roots, {("file", str(source.path)): source.digest})

    def remember(self, key: Hashable, value: object) -> None:
        """Keep a value for the other files of this pass, with all that this view has asked. It must hold no tree."""
        dependencies = self._dependencies
        if len(dependencies) > _MOST_QUESTIONS:
            extent = self._workspace.extent(str(self.path.parent))
            covered = set(self._workspace.search("python_files", extent))
            if all(question[1] in covered for question in dependencies if question[0] == "file"):
                dependencies = {("everything", extent): self._workspace.everything(extent)}
        self._workspace.remembered[self._extra_roots, key] = value, dependencies

    def recall(self, key: Hashable) -> Any:
        """A remembered value, or None. What it rests on is recorded for this file too."""
        value, dependencies = self._workspace.remembered.get((self._extra_roots, key), (None, {}))
        for question, answer in dependencies.items():
            self._dependencies.setdefault(question, answer)
        return value
