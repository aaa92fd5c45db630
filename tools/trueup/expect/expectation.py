"""The outcome of comparing one value with what is stored for it."""

from __future__ import annotations

import os
from typing import Literal, NamedTuple


class ExpectError(AssertionError):
    """A value does not match its expect file, or the file is missing or cannot be used."""


class Expectation(NamedTuple):
    """An expect file and how it stands. The fields are plain, so that it can travel between processes."""

    state: Literal["same", "missing", "stale", "shared", "unreadable", "orphaned"]
    path: str
    key: str = ""
    """Equal for paths that may be one file."""
    owner: str = ""
    """The test, as the real path of its module and its name there."""
    value_digest: str = ""
    file_digest: str = ""
    """Of the file as the run saw it. Empty if it is missing or up to date."""
    content: str = ""
    """What the file should hold, if it differs."""
    detail: str = ""
    test: str = ""
    """pytest's id for the owner."""
    test_passed: bool = True

    @property
    def differs(self) -> bool:
        return self.state in ("missing", "stale")

    def clash(self, other: Expectation) -> str:
        """Say why this cannot share a file with `other`, which has the same key, if it cannot."""
        if self.owner != other.owner:
            return f"both {shown(other.owner)} and {shown(self.owner)} use it"
        if os.path.basename(self.path) != os.path.basename(other.path):
            return f"{shown(self.owner)} also uses {os.path.basename(other.path)}, the same file on some systems"
        return f"{shown(self.owner)} gives it two different values" if self.value_digest != other.value_digest else ""


def shown(path: str) -> str:
    """Shorten a path that is under the working directory."""
    try:
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    except OSError:  # a test has removed the directory that it was in
        return path
