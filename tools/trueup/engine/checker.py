"""What a source checker implements, and what it is given."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from trueup.analysis.names import Names
from trueup.analysis.project import Project
from trueup.analysis.scopes import Source
from trueup.diagnostics import AnyRule, Message
from trueup.editing.edits import Declined, Joint, Repair

Subject = TypeVar("Subject")


class UsageError(Exception):
    """The command line or the settings are wrong, or the run cannot go on. The exit code is 2."""


class Need(NamedTuple):
    """An option that must be set, such as `Need("inline")`, or must have a value, such as `Need("to", "pytest")`."""

    option: str
    value: str = ""

    def is_met(self, options: Mapping[str, Any]) -> bool:
        return bool(options[self.option] == self.value if self.value else options[self.option])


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
    needs: Need | None = None
    """Without it, this option's flag is an error, and its setting counts as not set."""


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
    group: int | None = None
    """An offset. The text report shows the problems that share it as one, with the rule's `group_message`."""

    def with_repair(self, make: Callable[[], Repair | None]) -> Problem:
        """The problem with the repair that a function makes or, if that raises `Declined`, with the reason."""
        try:
            return self._replace(repair=make())
        except Declined as reason:
            return self._replace(help=f"not fixed: {reason}")


class Change(NamedTuple):
    """A file before and after its fixes."""

    path: Path
    before: bytes
    after: bytes
    joints: frozenset[Joint] = frozenset()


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
        self._fired: dict[Trigger, bool] = {}

    def enabled(self, rule: AnyRule) -> bool:
        """Whether a rule is selected. Problems of other rules are dropped anyway; this only saves work."""
        return rule.code in self._codes

    def is_triggered(self, check: Check[Any], text: str) -> bool:
        if check.trigger not in self._fired:  # rules may share one
            self._fired[check.trigger] = check.trigger(text, self)
        return self._fired[check.trigger]


Trigger: TypeAlias = Callable[[str, Context], bool]
"""A quick test of a file's text. It may only skip work: a rule must find nothing in a file for which it is false."""


def on_words(*words: str) -> Trigger:
    """A trigger that fires on text with any of these words."""
    return lambda text, _: any(word in text for word in words)


def on_patterns(*patterns: str) -> Trigger:
    """A trigger that fires on a match of any of these. `re` is many times faster on one that opens with a literal."""
    return lambda text, _: any(re.search(pattern, text) for pattern in patterns)


class Check(Generic[Subject]):
    """A rule, with the function that finds its problems in one of its checker's subjects."""

    def __init__(
        self, rule: AnyRule, trigger: Trigger, find: Callable[[Subject], Iterable[Problem]], needs: Need | None
    ) -> None:
        self.rule = rule
        self.trigger = trigger
        self.find = find
        self._needs = needs

    def can_run(self, options: Mapping[str, Any]) -> bool:
        return not self._needs or self._needs.is_met(options)


def check(
    rule: AnyRule, *, trigger: Trigger, needs: Need | None = None
) -> Callable[[Callable[[Subject], Iterable[Problem]]], Check[Subject]]:
    """Mark the function that finds a rule's problems. It must be named `find`, in a module of a checker's `rules`.

    Args:
        rule: The declaration.
        trigger: Spares the rule most files.
        needs: An option without which it does not run.
    """
    return lambda find: Check(rule, trigger, find, needs)


class Checker(Generic[Subject]):
    """Finds one kind of rot, by showing each of a file's subjects, such as its docstrings, to each of its rules.

    A checker keeps no state. It and its rules are imported on every run, so they leave slow imports to their functions.
    """

    name: str
    summary: str
    options: Sequence[Option] = ()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), ()  # a worker process loads the rules for itself

    @cached_property
    def checks(self) -> list[Check[Subject]]:
        """One for each module in the package `rules` beside the checker, in the order of their codes."""
        package = importlib.import_module("..rules", type(self).__module__)
        names = [
            name.removesuffix(".py") for name in os.listdir(package.__path__[0]) if not name.startswith(("_", "."))
        ]
        checks = [importlib.import_module(f"{package.__name__}.{name}").find for name in names if name.isidentifier()]
        return sorted(checks, key=lambda check: check.rule.code)

    @cached_property
    def rules(self) -> Sequence[AnyRule]:
        return [check.rule for check in self.checks]

    def subjects(self, source: Source, context: Context) -> Iterable[Subject]:
        """What the rules look at in a file."""
        raise NotImplementedError

    def check(self, source: Source, context: Context) -> Iterable[Problem]:
        """Find the problems. Under `--fix` this runs again on the result until no repair is left to make."""
        selected = (check for check in self.checks if context.enabled(check.rule) and check.can_run(context.options))
        checks = [check for check in selected if context.is_triggered(check, source.text)]
        for subject in self.subjects(source, context) if checks else ():  # most files are never parsed
            for check in checks:
                yield from check.find(subject)

    def confirm(self, before: Source, after: Source) -> None:
        """Raise `SourceError` if one pass of this checker's repairs did more than it may. Nothing is written then."""

    def tidy(self, before: Source, after: Source, context: Context) -> Source:
        """`after`, cleared up behind one pass of this checker's repairs, such as by dropping an import."""
        return after

    def supervises(self, options: Mapping[str, Any]) -> bool:
        """Whether the command line asks this checker to do the writing, through `write`."""
        return False

    def write(self, changes: Sequence[Change], options: Mapping[str, Any]) -> dict[Path, str]:
        """Write the changes with `replace_file`, and return the reason for each file that was left as it was."""
        raise NotImplementedError


AnyChecker: TypeAlias = Checker[Any]
