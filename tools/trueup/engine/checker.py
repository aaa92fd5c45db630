"""What a source checker implements, and what it is given."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trueup.diagnostics import AnyRule, Message
from trueup.engine.names import Names
from trueup.engine.project import Project
from trueup.engine.source import Edit, Source


class UsageError(Exception):
    """The command line or the settings are wrong, or the run cannot go on. The exit code is 2."""


class Option(NamedTuple):
    """A checker's own flag (`--NAME`) and setting (`NAME` in `[tool.trueup.CHECKER]`)."""

    name: str
    default: bool | str | tuple[str, ...]
    """Gives the type too. A list's flag may be repeated, and adds to the setting."""
    help: str
    choices: tuple[str, ...] = ()
    metavar: str | None = None
    flag: bool = True
    setting: bool = True


class Repair(NamedTuple):
    """Edits that are made together or not at all. One that several repairs share, such as an import, is made once."""

    title: str
    edits: tuple[Edit, ...]
    safe: bool = True


class Problem(NamedTuple):
    """A finding as a checker sees it, with offsets into `Source.text`."""

    message: Message
    span: tuple[int, int]
    symbol: str
    name: str
    repair: Repair | None = None
    help: str = ""
    """What to do, or why there is no repair."""
    comment_lines: Collection[int] = ()
    """Lines, besides those of the span and of the enclosing headers, where a comment can silence it."""


class Change(NamedTuple):
    """A file before and after its fixes."""

    path: Path
    before: bytes
    after: bytes


class Context:
    """What one checker may know while it looks at one version of one file."""

    def __init__(
        self, project: Project, names: Names, options: Mapping[str, Any], codes: Collection[str], unsafe_fixes: bool
    ) -> None:
        self.project = project
        self.names = names
        self.options = options
        self.unsafe_fixes = unsafe_fixes
        """For a checker that has both a safe and an unsafe repair to offer. Others just mark their repairs."""
        self._codes = codes

    def enabled(self, rule: AnyRule) -> bool:
        """Whether a rule is selected. Problems of other rules are dropped anyway; this only saves work."""
        return rule.code in self._codes


class Checker:
    """Finds one kind of rot. A checker keeps no state, and importing it must cost next to nothing."""

    name: str
    summary: str
    rules: Sequence[AnyRule]
    options: Sequence[Option] = ()

    def wants(self, text: str, context: Context) -> bool:
        """Whether the file is worth parsing."""
        raise NotImplementedError

    def check(self, source: Source, context: Context) -> Iterable[Problem]:
        """Find the problems. Under `--fix` this runs again on the result until no repair is left to make."""
        raise NotImplementedError

    def confirm(self, before: Source, after: Source) -> None:
        """Raise `SourceError` if one pass of this checker's repairs did more than it may. Nothing is written then."""

    def tidy(self, before: Source, after: Source, context: Context) -> Iterable[Edit]:
        """Edits to `after` that clear up behind one pass of this checker's repairs, such as dropping an import."""
        return ()

    def supervises(self, options: Mapping[str, Any]) -> bool:
        """Whether the command line asks this checker to do the writing, through `write`."""
        return False

    def write(self, changes: Sequence[Change], options: Mapping[str, Any]) -> dict[Path, str]:
        """Write the changes with `replace_file`, and return the reason for each file that was left as it was."""
        raise NotImplementedError
