"""The files as one process sees them during a run: decoded once, parsed once, and found by module name or word."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from trueup.analysis.files import Files
from trueup.analysis.layout import ProjectLayout
from trueup.analysis.scopes import Source
from trueup.syntax.documents import MODULE_SUFFIXES, SourceError

_MAX_KEPT = 100_000_000
"""Roughly how many bytes of memory go to files that may be needed again."""
_MAX_NEW_OBJECTS = 200_000
"""How many may pile up between two garbage collections. That is about 35 MB."""


class Workspace:
    """One process's view of the files.

    Args:
        files: Their bytes.
        search: Calls a method of `Files` that reads the whole project. A worker has the main process do that for all.
    """

    def __init__(self, files: Files, search: Callable[..., Any] | None = None) -> None:
        self.files = files
        self.layout = ProjectLayout()
        self.search = search or (lambda method, *arguments: getattr(files, method)(*arguments))
        self.module = cache(self._module)
        self.package = cache(self._package)
        self.extent = cache(self._extent)
        self.remembered: dict[object, tuple[object, dict[Any, str | None]]] = {}
        """See `Project.remember`."""
        self._kept: dict[Path, Source] = {}
        """The one that was used longest ago comes first."""
        self._sizes: dict[Path, int] = {}
        self._in_use: list[Source] = []
        self._unreadable: dict[Path, str] = {}
        self._forgotten = 0
        self._as_path = cache(Path)

    def replace(self, contents: Mapping[Path, bytes]) -> None:
        """From now on, these files have this content."""
        by_real_path = {self.files.real_path(str(path)): data for path, data in contents.items()}
        self.files.replace(by_real_path)
        self.remembered.clear()
        for path in [path for path in self._kept if self.files.real_path(str(path)) in by_real_path]:
            self._forget(path)

    def source(self, path: Path, keep: bool = True) -> Source:
        """A decoded file. One that nothing else has asked for is not worth keeping: most are never needed again."""
        known = self._kept.pop(path, None)
        source = known or self._open(path)
        if keep or known:
            self._kept[path] = source
        self._in_use.append(source)
        return source

    def _open(self, path: Path) -> Source:
        if path not in self._unreadable:
            try:
                return Source(path, self.files.read(str(path)))
            except OSError as error:
                self._unreadable[path] = f"cannot read the file: {error.strerror}"
        raise SourceError(self._unreadable[path])

    def trim(self) -> None:
        """Forget the files used longest ago. Call it between files, while nothing refers to them.

        Automatic garbage collection would walk every tree, so it is off. Here, most have been freed before it runs.
        """
        while self._in_use:
            source = self._in_use.pop()
            source.release_later_versions()
            if self._kept.get(source.path) is source:
                self._sizes[source.path] = source.memory
            else:
                source.release()
        while sum(self._sizes.values()) > _MAX_KEPT:
            self._forget(next(iter(self._kept)))
        if self._forgotten > 5 * _MAX_KEPT:
            self._forgotten = 0
            gc.collect()
        elif gc.get_count()[0] > _MAX_NEW_OBJECTS:
            gc.collect(generation=0)  # only what is new since the last time

    def _forget(self, path: Path) -> None:
        self._forgotten += self._sizes.pop(path, 0)
        self._kept.pop(path).release()

    def mentions(self, extent: str, word: str) -> list[Path]:
        """The Python files in an extent that hold a word."""
        return list(map(self._as_path, self.search("with_word", extent, word)))

    # The questions that a result can depend on. The cache asks them again, by name, before it trusts the result.

    def file(self, path: str) -> str | None:
        """The digest of a file."""
        return self.files.digest(path)

    def everything(self, extent: str) -> str:
        """The digest of all the Python files in an extent."""
        return str(self.search("digest_of_all", extent))

    def _module(self, folder: str, name: str, level: int, extra_roots: str) -> str | None:
        """The file that an import in `folder` means."""
        parts = name.split(".") if name else []
        if level:
            roots = [Path(folder), *Path(folder).parents][level - 1 : level]
        elif parts[0] in sys.stdlib_module_names or parts[0] == "typing_extensions":
            return None
        else:
            roots = self.layout.import_roots(Path(folder), parts[0])
            roots += map(Path, filter(None, extra_roots.split("\0")))
        for root in roots:
            stem = os.path.join(root, *parts)
            for suffix in MODULE_SUFFIXES:
                for candidate in [os.path.join(stem, f"__init__{suffix}"), *([stem + suffix] if parts else [])]:
                    if os.path.isfile(candidate):
                        return candidate
        return None

    def _package(self, folder: str) -> str:
        """The dotted name of the package in a folder, or nothing."""
        return ".".join(Path(folder).relative_to(self.layout.import_root(Path(folder))).parts)

    def _extent(self, folder: str) -> str:
        """The folder that holds everything which may use the files in `folder`. A final `*` means: not below it."""
        return self.layout.extent(Path(folder))
