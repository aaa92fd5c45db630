"""The files as one process sees them during one pass: read once, parsed once, and found by module name or word."""

from __future__ import annotations

import gc
import mmap
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from trueup.analysis.layout import Layout
from trueup.analysis.scopes import Source
from trueup.syntax.documents import MODULE_SUFFIXES, SUFFIXES, SourceError, is_notebook, size_limit
from trueup.syntax.source import digest

# A tree takes about 35 times the memory of its source.
_KEPT_BYTES = 2_000_000
# Scanning every file answers one question about a word sooner than indexing them does.
_SCANS_BEFORE_INDEXING = 6
_WORDS_ONLY = bytes(byte if re.match(rb"\w", bytes([byte])) else 32 for byte in range(256))


def _holds(path: Path, word: str) -> bool:
    """The file is mapped, not read, so its size does not matter."""
    name = re.escape(word.encode())
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data[:2] in (b"\xff\xfe", b"\xfe\xff"):  # UTF-16, in either byte order
                return data.find(word.encode("utf-16-le")[:-1]) >= 0
            return bool(re.search(rb"%b\b(?<![^\\]\w%b)" % (name, name), data))  # also after a `\n` in JSON
    except (OSError, ValueError):  # unreadable or empty
        return False


class Workspace:
    """Reads the disk, or `overlay` for files whose fixes are not written yet.

    Args:
        given: The files of this run, which always count as part of the project.
        overlay: New content by path.
        list_files: Gives the project's files of any type in a folder and, if its second argument says so, below it.
    """

    def __init__(
        self, given: Sequence[Path], overlay: Mapping[Path, bytes], list_files: Callable[[Path, bool], Iterable[str]]
    ) -> None:
        self.given = given
        self.overlay = {os.path.realpath(path): data for path, data in overlay.items()}
        self.layout = Layout()
        self._sources: dict[Path, Source] = {}
        self._passing: list[Source] = []
        self._litter = 0
        self._indexes: dict[str, list[bytes]] = {}
        """By extent, the distinct words of each file."""
        self._mentions: dict[tuple[str, bytes], list[Path]] = {}
        self.remembered: dict[object, tuple[object, dict[Any, str | None]]] = {}
        """See `Project.remember`."""
        self._digests: dict[str, str | None] = {}
        self.module = cache(self._module)
        self.everything = cache(self._everything)
        self.files = cache(self._list_files)
        self._every_file = cache(
            lambda extent: list(list_files(Path(extent.removesuffix("*")), not extent.endswith("*")))
        )

    def read(self, path: Path) -> bytes:
        """A file's bytes, cut off just past the size limit."""
        if self.overlay and (data := self.overlay.get(os.path.realpath(path))) is not None:
            return data
        with open(path, "rb") as file:
            limit = size_limit(path)
            return file.read(limit + 1) if os.fstat(file.fileno()).st_size > limit else file.read()

    def source(self, path: Path, keep: bool = True) -> Source:
        """A decoded file. One that nothing else has asked for is not worth keeping: most are never needed again."""
        known = self._sources.pop(path, None)
        try:
            source = known or Source(path, self.read(path))
        except OSError as error:
            raise SourceError(f"cannot read the file: {error.strerror}") from None
        self._digests.setdefault(str(path), source.digest)
        if keep or known:
            self._sources[path] = source
        else:
            self._passing.append(source)
        return source

    def trim(self, fixed_bytes: int) -> None:
        """Forget the files used longest ago. Call it between files, while nothing refers to them.

        Automatic garbage collection would spend its time walking trees, so it is off, and run here now and then:
        rarely after reading, and sooner after fixing, which leaves several trees behind.
        """
        self._litter += 8 * fixed_bytes
        while self._passing:
            self._litter += len(self._passing[-1].data) // 32
            self._passing.pop().release()
        size = sum(len(source.data) + 2000 for source in self._sources.values())
        while size > _KEPT_BYTES:
            source = self._sources.pop(next(iter(self._sources)))
            size -= len(source.data) + 2000
            self._litter += len(source.data) // 32
            source.release()
        if self._litter > _KEPT_BYTES:
            self._litter = 0
            gc.collect()

    # The questions that a result can depend on. The cache asks them again, by name, before it trusts the result.

    def file(self, path: str) -> str | None:
        """The digest of a file."""
        if path not in self._digests:
            try:
                self._digests[path] = digest(self.read(Path(path)))
            except OSError:
                self._digests[path] = None
        return self._digests[path]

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

    def package(self, folder: str) -> str:
        """The dotted name of the package in a folder, or nothing."""
        return ".".join(Path(folder).relative_to(self.layout.import_root(Path(folder))).parts)

    def extent(self, folder: str) -> str:
        """The folder that holds everything which may use the files in `folder`. A final `*` means: not below it."""
        return self.layout.extent(Path(folder))

    def _everything(self, extent: str) -> str:
        """The digest of all the files in an extent."""
        return digest(repr([(str(path), self.file(str(path))) for path in self.files(extent)]).encode())

    def _list_files(self, extent: str) -> list[Path]:
        python_files = (Path(name) for name in self._every_file(extent) if name.lower().endswith(SUFFIXES))
        return sorted({*python_files, *self.given})

    def mentions(self, extent: str, word: str) -> list[Path]:
        """The files in an extent that hold a word. One with letters outside ASCII may give too many."""
        key = max(word.encode().translate(_WORDS_ONLY).split(), key=len, default=b"")
        if not key:
            return self.files(extent)
        if (extent, key) not in self._mentions:
            self._mentions[extent, key] = self._search(extent, key)
        return self._mentions[extent, key]

    def _search(self, extent: str, key: bytes) -> list[Path]:
        spaced = b" %b " % key
        if len(self._mentions) < _SCANS_BEFORE_INDEXING:
            holders = ((path, data) for path in self.files(extent) if key in (data := self._code_of(path)))
            return [path for path, data in holders if spaced in b" %b " % data.translate(_WORDS_ONLY)]
        if extent not in self._indexes:
            words = (set(self._code_of(path).translate(_WORDS_ONLY).split()) for path in self.files(extent))
            self._indexes[extent] = [b" %b " % b" ".join(found) for found in words]
        pairs = zip(self.files(extent), self._indexes[extent], strict=True)
        return [path for path, vocabulary in pairs if spaced in vocabulary]

    def is_named(self, extent: str, word: str, apart_from: Path) -> bool:
        """Whether a file of any type holds a word: a script, a page of documentation, a saved pickle."""
        if any(path != apart_from for path in self.mentions(extent, word)):
            return True
        others = (Path(name) for name in self._every_file(extent) if not name.lower().endswith(MODULE_SUFFIXES))
        return any(_holds(path, word) for path in others if path != apart_from)

    def _code_of(self, path: Path) -> bytes:
        try:
            return Source(path, self.read(path)).text.encode() if is_notebook(path) else self.read(path)
        except (OSError, SourceError):
            return b""
