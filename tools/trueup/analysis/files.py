"""The bytes of a project's files, and the questions that only reading all of them can answer.

An extent is the folder that holds a project. With a final `*`, it leaves out the folders below.
"""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from trueup.syntax.documents import MODULE_SUFFIXES, SUFFIXES, SourceError, is_notebook, size_limit
from trueup.syntax.source import SourceText, digest

# Scanning every file answers one question about a word sooner than indexing them does.
_SCANS_BEFORE_INDEXING = 3
# For `bytes.translate`: whatever cannot be part of an identifier becomes a space.
_WORDS_ONLY = bytes(byte if re.match(rb"\w", bytes([byte])) else ord(" ") for byte in range(256))


class Files:
    """Reads the disk, or the overlay for files whose new content is not written yet.

    Args:
        given: The files of this run, which always count as part of the project.
        list_folder: Gives the project's files of any type in a folder and, if its second argument says so, below it.
    """

    def __init__(self, given: Sequence[Path], list_folder: Callable[[Path, bool], Iterable[str]]) -> None:
        self.given = given
        self.overlay: dict[str, bytes] = {}
        """By real path."""
        self.real_path = cache(os.path.realpath)
        self._list_folder = list_folder
        self._digests: dict[str, str | None] = {}
        self._vocabularies: dict[str, bytes] = {}
        """The distinct words of each file, with spaces around them."""
        self._searches = 0
        self._all_types = cache(self._list_all_types)
        self.python_files = cache(self._list_python_files)
        self.digest_of_all = cache(self._digest_of_all)
        self.with_word = cache(self._with_word)

    def replace(self, contents: Mapping[str, bytes]) -> None:
        """From now on, these files have this content. The keys are real paths."""
        self.overlay |= contents
        for known in (self._digests, self._vocabularies):
            for path in [path for path in known if self.real_path(path) in contents]:
                del known[path]
        self.digest_of_all.cache_clear()
        self.with_word.cache_clear()

    def read(self, path: str) -> bytes:
        """A file's bytes, cut off just past the size limit."""
        if self.overlay and (data := self.overlay.get(self.real_path(path))) is not None:
            return data
        with open(path, "rb", buffering=0) as file:
            limit = size_limit(path)
            return file.read(limit + 1) if os.fstat(file.fileno()).st_size > limit else file.readall()

    def digest(self, path: str) -> str | None:
        """None if the file cannot be read."""
        if path not in self._digests:
            try:
                self._digests[path] = digest(self.read(path))
            except OSError:
                self._digests[path] = None
        return self._digests[path]

    def _list_all_types(self, extent: str) -> list[str]:
        return list(self._list_folder(Path(extent.removesuffix("*")), not extent.endswith("*")))

    def _list_python_files(self, extent: str) -> list[str]:
        listed = (path for path in self._all_types(extent) if path.lower().endswith(SUFFIXES))
        return sorted({*listed, *map(str, self.given)}, key=lambda path: path.split(os.sep))

    def _digest_of_all(self, extent: str) -> str:
        return digest(repr([(path, self.digest(path)) for path in self.python_files(extent)]).encode())

    def _with_word(self, extent: str, word: str) -> list[str]:
        """The Python files that hold a word. One with letters outside ASCII may give too many."""
        paths = self.python_files(extent)
        key = max(word.encode().translate(_WORDS_ONLY).split(), key=len, default=b"")
        if not key:
            return paths
        self._searches += 1
        if self._searches <= _SCANS_BEFORE_INDEXING:
            paths = [path for path in paths if key in self._code(path)]
        spaced = b" %b " % key
        # Without its spaces, a word is ruled out sooner.
        return [path for path in paths if key in (words := self._vocabulary(path)) and spaced in words]

    def _vocabulary(self, path: str) -> bytes:
        if path not in self._vocabularies:
            self._vocabularies[path] = b" %b " % b" ".join(set(self._code(path).translate(_WORDS_ONLY).split()))
        return self._vocabularies[path]

    def _code(self, path: str) -> bytes:
        try:
            return SourceText(Path(path), self.read(path)).text.encode() if is_notebook(path) else self.read(path)
        except (OSError, SourceError):
            return b""

    def is_named(self, extent: str, word: str, apart_from: str) -> bool:
        """Whether a file of any type holds a word: a script, a page of documentation, a saved pickle."""
        if any(path != apart_from for path in self.with_word(extent, word)):
            return True
        others = (path for path in self._all_types(extent) if not path.lower().endswith(MODULE_SUFFIXES))
        return any(_holds(path, word) for path in others if path != apart_from)


def _holds(path: str, word: str) -> bool:
    """The file is mapped, not read, so its size does not matter."""
    name = re.escape(word.encode())
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data[:2] in (b"\xff\xfe", b"\xfe\xff"):  # UTF-16, in either byte order
                return data.find(word.encode("utf-16-le")[:-1]) >= 0
            # The whole word, also after the `n` of a `\n` in JSON.
            return bool(re.search(rb"%b\b(?<![^\\]\w%b)" % (name, name), data))
    except (OSError, ValueError):  # unreadable or empty
        return False
