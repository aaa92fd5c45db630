"""One file's way through the checkers: find the problems, and make repairs in memory until none is left."""

from __future__ import annotations

import os
import warnings
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from trueup.analysis.names import Names
from trueup.analysis.project import Dependencies, Project
from trueup.analysis.scopes import Source
from trueup.analysis.workspace import Workspace
from trueup.diagnostics import AnyRule, Finding, Fix, Replacement
from trueup.editing.edits import Joint, Repair
from trueup.engine import suppression_rules
from trueup.engine.baseline import is_new
from trueup.engine.checker import AnyChecker, Change, Context, Problem
from trueup.engine.suppressions import Suppression, Suppressions
from trueup.engine.task import Failure, Offer, Outcome, Task, to_row
from trueup.syntax.documents import SUFFIXES, Edit, SourceError
from trueup.syntax.source import TOO_DEEP

MAX_PASSES = 100


class _Found(NamedTuple):
    checker: AnyChecker | None
    """None for a problem with a comment."""
    problem: Problem
    finding: Finding


def inspect(
    task: Task, checkers: Sequence[AnyChecker], rules: Sequence[AnyRule], workspace: Workspace, fix: bool
) -> Outcome:
    """Check a file and, if asked, work out its fixed content. Nothing is written."""
    inspection = _Inspection(task, checkers, rules, workspace)
    dependencies, source = inspection.dependencies, None
    try:
        source = workspace.source(task.path, keep=False)
        dependencies["file", str(task.path)] = source.digest
        if not source.document.is_python:
            return Outcome([], dependencies, is_passed_over=True)
        _require_python(source)
        found = [] if task.agreed else inspection.find(source)
    except Exception as error:  # not even a fault of ours may cost the other files their check
        return Outcome([], dependencies, _failure_to_check(task.path, source, error))
    rows = [to_row(item.finding) for item in found]
    if not fix:
        return Outcome(rows, dependencies)
    try:
        after, left, fixed = (
            inspection.carry_out(source, task.agreed) if task.agreed else inspection.repair(source, found)
        )
    except Exception as error:
        return Outcome(rows, dependencies, Failure(task.path, f"left unchanged: {_cause(error)}"))
    offers = inspection.offers(after, left)
    if after.data == source.data:
        return Outcome(rows, dependencies, offers=offers)
    change = Change(task.path, source.data, after.data, frozenset(inspection.made))
    rows_left = [to_row(item.finding) for item in left]
    return Outcome(rows_left, dependencies, change=change, fixed=fixed, rows_before=rows, offers=offers)


def _require_python(source: Source) -> None:
    """Any file can be named on the command line. If its name does not say that it is Python, its content must."""
    if source.path.suffix.lower() not in SUFFIXES:
        try:
            source.whole_tree()
        except SourceError as error:
            raise SourceError(f"not a Python file: {error}", error.line) from None


def _failure_to_check(path: Path, source: Source | None, error: Exception) -> Failure:
    line = error.line if isinstance(error, SourceError) else None
    if source and line and (place := source.document.cell_at(line)):
        return Failure(path, f"cell {place.cell}, line {place.line}: {error}")
    return Failure(path, _cause(error), line)


def _cause(error: Exception) -> str:
    if isinstance(error, SourceError):
        return str(error)
    if isinstance(error, RecursionError):
        return TOO_DEEP
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"internal error, please report it: {error!r} in {frame.name}, line {frame.lineno}"


class _Inspection:
    def __init__(
        self, task: Task, checkers: Sequence[AnyChecker], rules: Sequence[AnyRule], workspace: Workspace
    ) -> None:
        self.task = task
        self.checkers = checkers
        self.rules = rules
        self.workspace = workspace
        self.dependencies: Dependencies = {}
        self.made: set[Joint] = set()

    def contexts(self, source: Source, codes: Collection[str]) -> dict[AnyChecker, Context]:
        task = self.task
        project = Project(self.workspace, source, task.src, self.dependencies)
        names = Names(project)
        return {
            checker: Context(project, names, task.options[checker.name], codes, task.unsafe_fixes)
            for checker in self.checkers
        }

    def find(self, source: Source) -> list[_Found]:
        broken = {None, source.path}
        while True:
            try:
                return self._find(source)
            except SourceError as error:
                # A function body in another file did not parse. From now on the project passes over that file.
                if error.path in broken:
                    raise
                broken.add(error.path)

    def _find(self, source: Source) -> list[_Found]:
        suppressions = Suppressions(source, self.rules)
        codes = self.task.codes
        problems: list[tuple[AnyChecker | None, Problem]] = [*self._problems(source, codes, suppressions)]
        if suppression_rules.unknown_suppression.code in codes:
            problems += [(None, problem) for problem in suppression_rules.find_unknown(suppressions, self.rules)]
        if suppression_rules.unused_suppression.code in codes:
            problems += [
                (None, suppression_rules.report_unused(source, one)) for one in self._unused(source, suppressions)
            ]
        found = [_Found(checker, problem, _finding(source, problem)) for checker, problem in problems]
        found.sort(key=lambda item: (item.problem.span[0], item.finding.rule.code, item.finding.message))
        return self._without_broken_joints(source, found)

    def _without_broken_joints(self, source: Source, found: list[_Found]) -> list[_Found]:
        """Withdraw each joint repair of which a part in this file is suppressed or in the baseline."""
        if not any(map(_joint_of, found)):
            return found
        accepted, file = Counter(self.task.accepted), os.path.realpath(source.path)
        present = Counter(_joint_of(item) for item in found if is_new(item.finding, accepted))
        broken = {joint for joint in present if joint and present[joint] < sum(at == file for at, _ in joint.parts)}
        for row, (checker, problem, _) in enumerate(found):
            if _joint_of(found[row]) in broken:
                reason = "not fixed: it must change together with code whose finding is suppressed or in the baseline"
                problem = problem._replace(repair=None, help=reason)
                found[row] = _Found(checker, problem, _finding(source, problem))
        return found

    def _ready(self, found: list[_Found]) -> Iterator[tuple[int, Repair]]:
        """The repairs that the settings allow, each with the index of its problem."""
        accepted = Counter(self.task.accepted)
        for row, (_, problem, finding) in enumerate(found):
            if is_new(finding, accepted) and problem.repair and (problem.repair.safe or self.task.unsafe_fixes):
                yield row, problem.repair

    def offers(self, source: Source, found: list[_Found]) -> list[Offer]:
        return [
            Offer(repair.joint, repair, checker.name, source.digest, found[row].problem.span[0], row)
            for row, repair in (self._ready(found) if any(map(_joint_of, found)) else ())
            if repair.joint and (checker := found[row].checker)
        ]

    def _problems(
        self, source: Source, codes: Collection[str], suppressions: Suppressions
    ) -> Iterator[tuple[AnyChecker, Problem]]:
        for checker, context in self.contexts(source, codes).items():
            for raw in checker.check(source, context):
                if context.enabled(raw.message.rule) and (problem := suppressions.filter(raw)):
                    yield checker, problem

    def _unused(self, source: Source, suppressions: Suppressions) -> list[Suppression]:
        """The comments that silence nothing, even with all the rules that they name, if this command has those."""
        ours = set(suppression_rules.source_rules(self.checkers))
        runnable = {
            check.rule
            for checker in self.checkers
            for check in checker.checks
            if check.can_run(self.task.options[checker.name])
        }
        idle = [
            one
            for one in suppressions.written
            if one not in suppressions.used and ours.issuperset(one.rules) and runnable.intersection(one.rules)
        ]
        if unselected := {rule.code for one in idle for rule in one.rules} - self.task.codes:
            list(self._problems(source, unselected, suppressions))  # for its effect on `used`
        return [one for one in idle if one not in suppressions.used]

    def repair(self, original: Source, found: list[_Found]) -> tuple[Source, list[_Found], int]:
        source, fixed = original, 0
        for _ in range(MAX_PASSES):
            ready = [(found[row].checker, repair) for row, repair in self._ready(found) if not _spans_files(repair)]
            if not ready:
                _require_compiles(original, source)
                return source, found, fixed
            checker = ready[0][0]  # one checker per pass, so that it can confirm that it did no more than it may
            after, count = self._one_pass(source, checker, [repair for owner, repair in ready if owner is checker])
            if after.data == source.data:
                break
            source, fixed = after, fixed + count
            found = self.find(source)
        raise SourceError("the fixes do not settle")

    def carry_out(self, source: Source, offers: Sequence[Offer]) -> tuple[Source, list[_Found], int]:
        """Make this file's share of some joint repairs. It is checked again once the other files have theirs."""
        if any(offer.digest != source.digest for offer in offers):
            raise SourceError("the file changed while trueup was working on it")
        checker = next((checker for checker in self.checkers if checker.name == offers[0].checker), None)
        after, count = self._one_pass(source, checker, [offer.repair for offer in offers])
        if count < len(offers):
            raise SourceError("two fixes across files overlap in it")
        _require_compiles(source, after)
        return after, [], count

    def _one_pass(self, source: Source, checker: AnyChecker | None, repairs: Sequence[Repair]) -> tuple[Source, int]:
        edits, made = _compatible(repairs)
        self.made.update(repair.joint for repair in made if repair.joint)
        after = _parsed(source.edited(edits))
        if checker:
            checker.confirm(source, after)
            after = _parsed(checker.tidy(source, after, self.contexts(after, self.task.codes)[checker]))
        return after, len(made)


def _require_compiles(original: Source, fixed: Source) -> None:
    if fixed is not original and not _compiles(fixed) and _compiles(original):
        raise SourceError("the fixed code would not compile")


def _joint_of(item: _Found) -> Joint | None:
    return item.problem.repair.joint if item.problem.repair else None


def _spans_files(repair: Repair) -> bool:
    return repair.joint is not None and len(repair.joint.files) > 1


def _parsed(source: Source) -> Source:
    try:
        source.whole_tree()
    except SourceError as error:
        raise SourceError(f"the fixed code would not parse ({error}, line {error.line})") from None
    return source


def _compiles(source: Source) -> bool:
    """The compiler rejects more than the parser, such as a misplaced `yield` or `nonlocal`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(source.text, "<source>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _compatible(repairs: Sequence[Repair]) -> tuple[list[Edit], list[Repair]]:
    """The edits of those repairs that do not overlap an earlier one, and those repairs."""
    edits: dict[Edit, None] = {}
    spans: list[tuple[int, int]] = []
    made: list[Repair] = []
    clashing: set[Joint] = set()

    def overlaps(edit: Edit) -> bool:
        index = bisect_left(spans, (edit.start, edit.end))
        return any(start < edit.end and edit.start < end for start, end in spans[max(0, index - 1) : index + 1])

    for repair in repairs:
        fresh = [edit for edit in repair.edits if edit not in edits]
        if repair.joint in clashing or any(map(overlaps, fresh)):
            clashing.update(filter(None, [repair.joint]))
        else:
            made.append(repair)
            for edit in fresh:
                edits[edit] = None
                insort(spans, (edit.start, edit.end))
    return list(edits), made


def _finding(source: Source, problem: Problem) -> Finding:
    region = source.region(*problem.span)
    fix = None
    if repair := problem.repair:
        replacements = tuple(
            Replacement(source.region(start, end), text.replace("\n", source.document.newline_at(start)))
            for start, end, text in (() if _spans_files(repair) else repair.edits)  # no editor may make just one part
        )
        fix = Fix(repair.title, replacements, repair.safe, repair.joint.files if repair.joint else ())
    rule, message = problem.message
    line = source.lines[region.line - 1][: region.column + 1000]
    if cell := source.document.cell_at(region.line):
        region = region._replace(line=cell.line, end_line=cell.line + region.end_line - region.line)
    return Finding(
        rule,
        message,
        str(source.path),
        region,
        problem.symbol,
        problem.name,
        line,
        problem.help,
        fix,
        cell,
        problem.group,
    )
