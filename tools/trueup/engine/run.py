"""One run: from paths and flags to findings, with fixes worked out across files and then written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from trueup.analysis.files import Files
from trueup.analysis.project import lasting, survive_fixes
from trueup.analysis.workspace import Workspace
from trueup.diagnostics import Finding
from trueup.diagnostics.finding import repository_root
from trueup.engine.baseline import Baseline, is_new
from trueup.engine.cache import Cache
from trueup.engine.checker import AnyChecker, Change, UsageError
from trueup.engine.discovery import discover, project_files
from trueup.engine.joint_repairs import Negotiation, with_partners
from trueup.engine.pool import Job, inspect_all
from trueup.engine.selection import matches
from trueup.engine.settings import Flags, SettingsFinder
from trueup.engine.suppression_rules import source_rules
from trueup.engine.task import Failure, Outcome, Task, from_row

# A fix in one file can open the way for a fix in another.
_MAX_ROUNDS = 10

Progress = Callable[[Iterator[Outcome], int], Iterable[Outcome]]
Round = dict[Path, Outcome]
"""One pass over some of the files."""


class Request(NamedTuple):
    paths: Sequence[Path]
    checkers: Sequence[AnyChecker]
    all_checkers: Sequence[AnyChecker]
    """Also those that do not run, whose rules and options the settings may name."""
    flags: Flags
    mode: Literal["check", "diff", "fix"]
    processes: int
    use_cache: bool
    force_exclude: bool
    write_baseline: Path | None
    unsaved: bytes | None = None
    """Standard input, which stands for the one file in `paths`. No file is written then."""


class Report(NamedTuple):
    findings: Sequence[Finding]
    fixable: frozenset[Finding]
    """The findings that `--fix` repairs under the settings of this run."""
    failures: Sequence[Failure]
    changes: Sequence[Change]
    """What was written, or under `--diff` what would be."""
    files: int
    """How many were checked, which leaves out those that could not be read."""
    fixed: int
    baselined: int


class Run:
    def __init__(self, request: Request, progress: Progress) -> None:
        self._request = request
        self._progress = progress
        self._rules = {rule.code: rule for rule in source_rules(request.checkers)}
        self._failures: list[Failure] = []
        self._finder = SettingsFinder(request.all_checkers, request.flags)
        selected = request.flags.select
        if selected is not None and not any(
            matches(word, rule) for word in [*selected, *request.flags.extend_select] for rule in self._rules.values()
        ):
            raise UsageError("--select names no rule of this command; `trueup rule` lists them")
        self._baseline = cache(Baseline)
        self._unsaved = {} if request.unsaved is None else {request.paths[0]: request.unsaved}
        self._files = discover(
            request.paths,
            lambda folder: self._finder.for_folder(folder).excludes,
            request.force_exclude,
            lambda path, cause: self._failures.append(Failure(path, cause)),
            self._unsaved,
        )
        self._workspace = Workspace(Files(self._files, project_files))
        self._workspace.replace(self._unsaved)
        self._tasks = {path: self._task(path) for path in self._files}
        for checker in request.checkers if self._tasks else ():
            self._reject_idle_flags(checker)

    def _reject_idle_flags(self, checker: AnyChecker) -> None:
        for option in checker.options:
            need, is_given = option.needs, self._request.flags.options[checker.name][option.name]
            if need and is_given and not any(need.is_met(task.options[checker.name]) for task in self._tasks.values()):
                raise UsageError(f"--{option.name} needs --{need.option} {need.value}")

    def _task(self, path: Path) -> Task:
        settings = self._finder.for_folder(path.parent)
        use_baseline = settings.baseline and not self._request.write_baseline
        accepted = self._baseline(settings.baseline).accepted(path) if use_baseline else Counter()
        codes = settings.codes_for(path).intersection(self._rules)
        return Task(path, codes, settings.options, settings.src, settings.unsafe_fixes, accepted)

    def execute(self) -> Report:
        request = self._request
        new_baseline = Baseline(request.write_baseline, must_exist=False) if request.write_baseline else None
        negotiation = Negotiation(self._tasks, self._inspect_tasks)
        rounds = [self._first_round()]
        if request.mode != "check":
            self._add_rounds(rounds, negotiation)
        history = {path: [done[path] for done in rounds if path in done] for path in self._files}
        left = self._write(rounds, history) if request.mode == "fix" and not self._unsaved else {}
        return self._report(history, left, negotiation, new_baseline)

    def _first_round(self) -> Round:
        request = self._request
        if self._unsaved or not request.use_cache:
            return self._inspect(self._files)
        store = Cache(repository_root(Path.cwd()) or Path.cwd(), request.checkers)
        outcomes = {}
        for path, task in self._tasks.items():
            outcome = store.get(task, self._workspace)
            if outcome and (request.mode == "check" or not self._can_fix(task, outcome)):
                outcomes[path] = outcome
        for path, outcome in self._inspect([path for path in self._files if path not in outcomes]).items():
            outcomes[path] = outcome
            store.put(self._tasks[path], outcome._replace(dependencies=lasting(outcome.dependencies)))
        store.save()
        return outcomes

    def _add_rounds(self, rounds: list[Round], negotiation: Negotiation) -> None:
        """Check again the files that the last round's fixes may matter to, until nothing is left to fix."""
        latest = dict(rounds[0])
        while len(rounds) < _MAX_ROUNDS:
            joint_round: Round = {}
            if not _changes(rounds[-1]):  # each file has done what it can alone
                if not (joint_round := negotiation.make_agreed(latest)):
                    return
                rounds.append(joint_round)
            self._workspace.replace({change.path: change.after for change in _changes(rounds[-1])})
            stale = [
                path
                for path, outcome in latest.items()
                if path in joint_round or not survive_fixes(outcome.dependencies, path, self._workspace)
            ]
            rounds.append(self._inspect(stale))
            latest |= rounds[-1]

    def _can_fix(self, task: Task, outcome: Outcome) -> bool:
        return any(_is_fixable(from_row(row, task.path, self._rules), task) for row in outcome.rows)

    def _inspect(self, paths: Sequence[Path]) -> Round:
        return self._inspect_tasks([self._tasks[path] for path in paths])

    def _inspect_tasks(self, tasks: Sequence[Task]) -> Round:
        request = self._request
        job = Job(request.checkers, request.all_checkers, request.mode != "check")
        outcomes = inspect_all(tasks, job, self._workspace, request.processes)
        return dict(zip([task.path for task in tasks], self._progress(outcomes, len(tasks)), strict=True))

    def _write(self, rounds: list[Round], history: dict[Path, list[Outcome]]) -> dict[Path, Outcome]:
        """Write the changes. For each file that did not get all of its own, give the first outcome that it missed."""
        left: dict[Path, Outcome] = {}
        for checker in self._request.checkers:
            options = self._finder.for_folder(Path.cwd()).options[checker.name]
            if checker.supervises(options):
                changes = [change for path in self._files if (change := _overall(history[path]))]
                for path, reason in (checker.write(changes, options) if changes else {}).items():
                    self._failures.append(Failure(path, f"left unchanged: {reason}"))
                    left[path] = next(outcome for outcome in history[path] if outcome.change)
                return left
        for outcomes in rounds:
            changes = _changes(outcomes)
            # A later round rests on all the earlier ones.
            for path in [change.path for change in changes] if left else self._write_round(changes):
                left.setdefault(path, outcomes[path])
        return left

    def _write_round(self, changes: Sequence[Change]) -> Iterable[Path]:
        """Write the changes of one round, and give the files that were left as they were."""
        from trueup.engine.signals import uninterrupted
        from trueup.engine.writing import replace_file

        failed = []
        with uninterrupted() if any(change.joints for change in changes) else nullcontext():
            for change in changes:
                try:
                    replace_file(change.path, change.after, expected=change.before)
                except OSError as error:
                    self._failures.append(Failure(change.path, f"left unchanged: {error.strerror}"))
                    failed.append(change.path)
            left = with_partners(failed, changes) if failed else {}
            for change in changes:
                if (cause := left.get(change.path, change.path)) != change.path:
                    replace_file(change.path, change.before, expected=change.after)
                    self._failures.append(Failure(change.path, f"left unchanged: it must change with {cause.name}"))
        return left

    def _report(
        self,
        history: dict[Path, list[Outcome]],
        left: dict[Path, Outcome],
        negotiation: Negotiation,
        new_baseline: Baseline | None,
    ) -> Report:
        findings: list[Finding] = []
        fixable: list[Finding] = []
        changes = []
        checked = {}
        fixed = baselined = unread = 0
        for path, task in self._tasks.items():
            outcomes = history[path]
            rows, offers = outcomes[-1].rows, outcomes[-1].offers
            if path in left:
                rows, offers = left[path].rows_before, ()
                outcomes = outcomes[: outcomes.index(left[path])]
            elif failure := outcomes[-1].failure:
                self._failures.append(failure)
                unread += not rows  # with findings, it was only the fix that failed
            else:
                checked[path] = task.codes
                unread += outcomes[-1].is_passed_over
            if change := _overall(outcomes):
                changes.append(change)
                fixed += sum(outcome.fixed for outcome in outcomes)
            accepted = Counter(task.accepted)
            found = negotiation.explained((from_row(row, path, self._rules) for row in rows), offers)
            new = [finding for finding in found if is_new(finding, accepted)]
            findings += new
            fixable += [finding for finding in new if _is_fixable(finding, task)]
            baselined += len(rows) - len(new)
        if new_baseline:
            new_baseline.record(checked, [finding for finding in findings if Path(finding.path) in checked])
            findings, fixable, baselined = [], [], len(findings)
        failures = sorted(self._failures, key=lambda failure: str(failure.path))
        return Report(findings, frozenset(fixable), failures, changes, len(self._files) - unread, fixed, baselined)


def _changes(outcomes: Round) -> list[Change]:
    return [outcome.change for _, outcome in sorted(outcomes.items()) if outcome.change]


def _is_fixable(finding: Finding, task: Task) -> bool:
    return finding.fix is not None and (finding.fix.safe or task.unsafe_fixes)


def _overall(outcomes: Sequence[Outcome]) -> Change | None:
    changes = [outcome.change for outcome in outcomes if outcome.change]
    joints = frozenset(joint for change in changes for joint in change.joints)
    return changes[0]._replace(after=changes[-1].after, joints=joints) if changes else None
