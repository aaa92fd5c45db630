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


class CellPlace(NamedTuple):
    """A line of a notebook. All three count from 1, and cells of every type count."""

    cell: int
    line: int
    stored_line: int
    """The line of the JSON, for readers that know no cells."""


class Replacement(NamedTuple):
    region: Region
    text: str


class Fix(NamedTuple):
    title: str
    replacements: tuple[Replacement, ...]
    safe: bool
    joint_files: tuple[str, ...] = ()
    """The real paths of the files that must change together, if the fix is one part of such a change."""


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
    cell: CellPlace | None = None
    """Set in a notebook, where the region's lines count from the start of the cell."""
    group: int | None = None
    """The same for the findings of one rule and file that the reports for people show as one."""

    @property
    def advice(self) -> str:
        return self.help or (self.fix.title if self.fix else self.rule.help)


def repository_root(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if os.path.lexists(parent / ".git")), None)


def for_whole_file(finding: Finding) -> Finding:
    """A notebook's finding for a reader that knows no cells: on its line of the JSON, and without its edits."""
    if not finding.cell:
        return finding
    cell, line, stored_line = finding.cell
    message = f"cell {cell}, line {line}: {finding.message}"
    region = Region(stored_line, 1, stored_line, 2)
    return finding._replace(message=message, region=region, help=finding.advice, fix=None)


def relative_path(path: str, root: Path) -> str:
    """`path` as reports show it: with forward slashes, and relative to `root` if it lies inside."""
    if not path:
        return ""
    file = Path(path)
    return (file.relative_to(root) if file.is_relative_to(root) else file).as_posix()
