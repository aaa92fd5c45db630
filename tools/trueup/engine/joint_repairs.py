"""Repairs that are made together or not at all, such as those of a class and of its subclasses in other files.

Each file only offers its own part. The parts are made in a round of their own, once all files have been checked against
the same state of the project, and only if none is missing: left out of the run, suppressed, declined or read-only.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from trueup.diagnostics import Finding
from trueup.editing.edits import Joint, Part
from trueup.engine.checker import Change
from trueup.engine.task import Offer, Outcome, Task


class Negotiation:
    """Which of the joint repairs that span files can be made, and why the others cannot."""

    def __init__(self, tasks: Mapping[Path, Task], inspect: Callable[[list[Task]], dict[Path, Outcome]]) -> None:
        self._given = tasks
        self._inspect = inspect
        self._failed: dict[Joint, str] = {}
        self._reasons: dict[Joint, str] = {}

    @cached_property
    def _tasks(self) -> dict[str, Task]:
        return {os.path.realpath(path): task for path, task in self._given.items()}

    def make_agreed(self, outcomes: Mapping[Path, Outcome]) -> dict[Path, Outcome]:
        """The round that makes each joint repair of which all parts are offered. It is empty if there is none."""
        offered: dict[Joint, set[Part]] = {}
        offers = {os.path.realpath(path): outcome.offers for path, outcome in outcomes.items() if outcome.offers}
        for file, own in offers.items():
            for offer in own:
                offered.setdefault(offer.joint, set()).add((file, offer.offset))
        while True:
            self._reasons = {joint: self._obstacle(joint, parts) for joint, parts in offered.items()}
            agreed = {file: [one for one in own if not self._reasons[one.joint]] for file, own in offers.items()}
            tasks = [self._tasks[file]._replace(agreed=own) for file, own in agreed.items() if own]
            done = self._inspect(tasks) if tasks else {}
            if not (failed := [task for task in tasks if done[task.path].failure]):
                return {path: outcome._replace(rows_before=outcomes[path].rows) for path, outcome in done.items()}
            for task in failed:
                failure = done[task.path].failure
                assert failure
                self._failed |= {offer.joint: f"{_shown(task.path)} is {failure.cause}" for offer in task.agreed}

    def _obstacle(self, joint: Joint, offered: Collection[Part]) -> str:
        for file, offset in sorted(joint.parts):
            if file not in self._tasks:
                return _not_in_the_run(file)
            if (file, offset) not in offered:
                return f"it must change together with {_shown(file)}, where the finding is suppressed or not fixed"
            if not os.access(file, os.W_OK):
                return f"it must change together with the rest of {_shown(file)}, which is read-only"
        return self._failed.get(joint, "")

    def explained(self, findings: Iterable[Finding], offers: Iterable[Offer]) -> Iterator[Finding]:
        """A file's findings, with a reason in place of each joint fix that cannot be made."""
        refused = {offer.row: self._reasons.get(offer.joint) for offer in offers}
        for row, finding in enumerate(findings):
            # A run that only checks makes no offers, but can still tell which files it lacks.
            lacking = (file for file in finding.fix.joint_files if file not in self._tasks) if finding.fix else ()
            reason = refused.get(row) or next(map(_not_in_the_run, lacking), "")
            yield finding._replace(fix=None, help=f"not fixed: {reason}") if reason else finding


def with_partners(paths: Iterable[Path], changes: Iterable[Change]) -> dict[Path, Path]:
    """The changed files that must be left as they were if these are, each with the one that it follows."""
    by_file = {os.path.realpath(change.path): change for change in changes}
    found = {path: path for path in paths}
    waiting = list(found)
    for path in waiting:  # grows
        change = by_file.get(os.path.realpath(path))
        for file in {file for joint in change.joints for file in joint.files} if change else ():
            if file in by_file and (partner := by_file[file].path) not in found:
                found[partner] = found[path]
                waiting.append(partner)
    return found


def _not_in_the_run(file: str) -> str:
    return f"it must change together with {_shown(file)}, which is excluded or not among the given files"


def _shown(path: Path | str) -> str:
    return Path(os.path.relpath(path)).as_posix()
