"""What is reported: a finding, where it is and how to fix it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from trueup.diagnostics.rule import AnyRule


class Region(NamedTuple):
    """A stretch of a file. Lines and columns count from 1, columns in characters, and the end is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int


class Replacement(NamedTuple):
    region: Region
    text: str


class Fix(NamedTuple):
    title: str
    replacements: tuple[Replacement, ...]
    safe: bool


class Finding(NamedTuple):
    rule: AnyRule
    message: str
    path: str = ""
    """An absolute path, or empty where no file is at fault."""
    region: Region | None = None
    symbol: str = ""
    """The dotted name of the enclosing definition, or of the submodule in a model."""
    name: str = ""
    """The argument, function or operator at issue."""
    source_line: str = ""
    help: str = ""
    """What to do, or why there is no fix. The rule's own help stands in where this is empty."""
    fix: Fix | None = None

    @property
    def advice(self) -> str:
        return self.help or (self.fix.title if self.fix else self.rule.help)


def repository_root(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if os.path.lexists(parent / ".git")), None)


def relative_path(path: str, root: Path) -> str:
    """`path` as reports show it: with forward slashes, and relative to `root` if it lies inside."""
    if not path:
        return ""
    file = Path(path)
    return (file.relative_to(root) if file.is_relative_to(root) else file).as_posix()
