"""The outcome of comparing one value with what is stored for it."""

from __future__ import annotations

import hashlib
import os
from functools import lru_cache
from types import FrameType
from typing import Literal, NamedTuple


class ExpectError(AssertionError):
    """A value does not match its expect file or inline literal, or the file is missing or cannot be used."""


class Expectation(NamedTuple):
    """An expect file or inline literal, and its state. The fields are plain, to travel between processes."""

    state: Literal["same", "missing", "stale", "shared", "unreadable", "unwritable", "orphaned"]
    path: str
    """The expect file, or the source file of a literal."""
    key: str = ""
    """Equal for paths that may be one file, and for uses of one literal."""
    owner: str = ""
    """The test, as the real path of its module and its name there."""
    value_digest: str = ""
    file_digest: str = ""
    """Of the file as the run saw it. Empty if it is missing or up to date."""
    content: str = ""
    """What the file should hold, if it differs. For a literal, `ascii` of its new text."""
    detail: str = ""
    test: str = ""
    """pytest's id for the owner."""
    test_passed: bool = True
    line: int = 0
    """Where a literal starts, as a line and as an offset into the source's text."""
    offset: int = 0
    old_content: str = ""
    """`ascii` of a literal's present text, if that differs."""
    users: tuple[str, ...] = ()
    """The tests that may need a literal's present text, selected or not. Only its first use in a process lists them."""

    @property
    def is_inline(self) -> bool:
        return self.line > 0

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.is_inline else self.path

    @property
    def differs(self) -> bool:
        return self.state in ("missing", "stale")

    @property
    def remedy_for_sharing(self) -> str:
        if self.is_inline:
            return "A literal holds one value; for a value that depends on parameters or a loop, use an expect file"
        return "Give each test and each value a name of its own"

    def clash(self, other: Expectation) -> str:
        """Say why this cannot share its file or literal with `other`, which has the same key, if it cannot."""
        if self.is_inline and self.owner != other.owner:
            differ = self.value_digest != other.value_digest
            return f"{shown(other.owner)} and {shown(self.owner)} give it different values" if differ else ""
        if self.owner != other.owner:
            return f"both {shown(other.owner)} and {shown(self.owner)} use it"
        if os.path.basename(self.path) != os.path.basename(other.path):
            return f"{shown(self.owner)} also uses {os.path.basename(other.path)}, the same file on some systems"
        return f"{shown(self.owner)} gives it two different values" if self.value_digest != other.value_digest else ""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def shown(path: str) -> str:
    """Shorten a path that is under the working directory."""
    try:
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    except OSError:  # a test has removed the directory that it was in
        return path


def source_path(frame: FrameType) -> str:
    """Give the file of running code. pytest's cached bytecode keeps the old path when a project is copied or moved."""
    compiled, module = frame.f_code.co_filename, str(frame.f_globals.get("__file__"))
    return _real_path(module if os.path.basename(module) == os.path.basename(compiled) else compiled)


@lru_cache(maxsize=256)
def _real_path(path: str) -> str:
    return os.path.realpath(path)
