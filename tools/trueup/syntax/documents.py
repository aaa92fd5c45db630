"""How code is stored: from a file's bytes to the text that checkers see, and from edits of that text back to bytes."""

from __future__ import annotations

import re
import tokenize
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

from trueup.diagnostics import CellPlace

MODULE_SUFFIXES = (".py", ".pyi")
NOTEBOOK_SUFFIX = ".ipynb"
SUFFIXES = (*MODULE_SUFFIXES, NOTEBOOK_SUFFIX)
MAX_CODE_BYTES = 8 << 20
_MAX_NOTEBOOK_BYTES = 256 << 20  # nearly all of it output, such as images
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)?")


class SourceError(Exception):
    """Why a file cannot be checked."""

    def __init__(self, cause: str, line: int | None = None, path: Path | None = None) -> None:
        super().__init__(cause)
        self.line = line
        self.path = path
        """The file that does not parse. It may be another than the one being checked, since bodies are parsed late."""


class Edit(NamedTuple):
    """Replace `Source.text[start:end]` by `text`, whose lines end in a line feed whatever the file's do."""

    start: int
    end: int
    text: str


class Document(Protocol):
    text: str
    """Python code with no byte order mark and only line feeds."""
    is_python: bool
    """False for a notebook in another language, whose text is empty."""
    binding_magic: str
    """A notebook's first magic that may bind names in ways that the text does not show, such as `%run`."""

    def edited(self, edits: Sequence[Edit]) -> bytes:
        """The file after edits that are in order and do not overlap."""

    def newline_at(self, offset: int) -> str:
        """The line ending that the file uses at an offset of the text."""

    def cell_at(self, line: int) -> CellPlace | None:
        """In a notebook, where a line of the text is."""


def is_notebook(path: Path | str) -> bool:
    return str(path).lower().endswith(NOTEBOOK_SUFFIX)


def size_limit(path: Path | str) -> int:
    return _MAX_NOTEBOOK_BYTES if is_notebook(path) else MAX_CODE_BYTES


class PythonFile:
    """An edit leaves every other byte as it is: the encoding, a byte order mark, and each line's own ending."""

    is_python = True
    binding_magic = ""

    def __init__(self, data: bytes) -> None:
        self._data = data
        if b"\0" in data:
            raise SourceError("null bytes, as in a binary or UTF-16 file", data.count(b"\n", 0, data.index(0)) + 1)
        try:
            self._encoding = _declared_encoding(data)
            self._stored = data.decode(self._encoding)
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise SourceError(f"the text is not valid {error.encoding}: {error.reason}", line) from None
        except (SyntaxError, LookupError, UnicodeError) as error:
            raise SourceError(f"cannot decode the file: {error}", 1) from None
        self.text = self._stored.replace("\r\n", "\n").replace("\r", "\n") if b"\r" in data else self._stored

    @cached_property
    def _line_feeds(self) -> list[tuple[int, int, str]]:
        """For each line: where it ends in the text, how far the stored text is ahead after it, and its ending."""
        found, ahead = [], 0
        for ending in re.finditer(r"\r\n?|\n", self._stored) if self._stored is not self.text else ():
            found.append((ending.start() - ahead, ahead := ahead + len(ending[0]) - 1, ending[0]))
        return found

    def _stored_offset(self, offset: int) -> int:
        lines_before = bisect_left(self._line_feeds, (offset,))
        return offset + (self._line_feeds[lines_before - 1][1] if lines_before else 0)

    def newline_at(self, offset: int) -> str:
        if not self._line_feeds:
            return "\n"
        return self._line_feeds[min(bisect_left(self._line_feeds, (offset,)), len(self._line_feeds) - 1)][2]

    def cell_at(self, line: int) -> None:
        return None

    def edited(self, edits: Sequence[Edit]) -> bytes:
        pieces, done = [], 0
        for start, end, text in edits:
            pieces += [self._stored[done : self._stored_offset(start)], text.replace("\n", self.newline_at(start))]
            done = self._stored_offset(end)
        try:
            if self._stored.encode(self._encoding) != self._data:
                raise SourceError(f"writing {self._encoding} would alter bytes outside the fix")
            data = "".join([*pieces, self._stored[done:]]).encode(self._encoding)
        except UnicodeEncodeError as error:
            raise SourceError(f"{self._encoding} cannot hold {error.object[error.start]!r}") from None
        if PythonFile(data)._encoding != self._encoding:
            raise SourceError("the fix would change the file's declared encoding")
        return data


def _declared_encoding(data: bytes) -> str:
    return tokenize.detect_encoding((line[0] for line in _LINE.finditer(data)).__next__)[0]
