"""What is asked of one file and what comes of it, in forms that can pass between processes and into the cache."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trueup.analysis.project import Dependencies
from trueup.diagnostics import AnyRule, CellPlace, Finding, Fix, Region, Replacement
from trueup.editing.edits import Joint, Repair
from trueup.engine.baseline import Key
from trueup.engine.checker import Change


class Task(NamedTuple):
    path: Path
    codes: frozenset[str]
    options: Mapping[str, Mapping[str, Any]]
    src: Sequence[Path]
    unsafe_fixes: bool
    accepted: Counter[Key]
    """The baseline's entries, which are not fixed."""
    agreed: Sequence[Offer] = ()
    """Offers to carry out, as the other files do in this round. The file is then not checked."""


class Offer(NamedTuple):
    """A part of a joint repair that waits for the other files."""

    joint: Joint
    repair: Repair
    checker: str
    digest: str
    """Of the version of the file that the edits are for."""
    offset: int
    row: int


class Failure(NamedTuple):
    """A file that could not be checked or fixed."""

    path: Path
    cause: str
    line: int | None = None


class Outcome(NamedTuple):
    rows: Sequence[Sequence[Any]]
    """The findings that are left, baseline or not, as `to_row` gives them."""
    dependencies: Dependencies
    failure: Failure | None = None
    change: Change | None = None
    fixed: int = 0
    rows_before: Sequence[Sequence[Any]] = ()
    """The findings before the change, to report if it cannot be written."""
    offers: Sequence[Offer] = ()
    is_passed_over: bool = False
    """A notebook in another language is no error, but does not count as checked."""


def to_row(finding: Finding) -> Sequence[Any]:
    return [finding.rule.code, finding.message, *finding[3:]]


def from_row(row: Sequence[Any], path: Path, rules: Mapping[str, AnyRule]) -> Finding:
    code, message, region, symbol, name, source_line, advice, fix, cell, group = row
    if fix:
        title, replacements, safe, joint_files = fix
        fix = Fix(
            title, tuple(Replacement(Region(*where), text) for where, text in replacements), safe, tuple(joint_files)
        )
    cell = CellPlace(*cell) if cell else None
    return Finding(
        rules[code], message, str(path), Region(*region), symbol, name, source_line, advice, fix, cell, group
    )
