"""Gather the reports of a run, from all its workers, and decide what may be written or deleted."""

from __future__ import annotations

import os
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from trueup.expect import names
from trueup.expect.plan import Plan, Problem
from trueup.expect.recorder import Use, digest

if TYPE_CHECKING:
    import pytest

USES = "trueup_expect_uses"
"""The attribute of a test report that carries its uses."""


class Standing(NamedTuple):
    """What collection alone says about a file.

    `owned`: it is unused if all of `tests` pass without using it. `dropped`: its parameter is gone, which counts once
    one of `tests` has passed. `gone`: it has no test. `doubtful`: it may have one elsewhere. `unseen`: its module was
    not collected in full.
    """

    verdict: Literal["owned", "dropped", "gone", "doubtful", "unseen"]
    reason: str = ""
    tests: tuple[str, ...] = ()


class Ledger:
    def __init__(self) -> None:
        self.uses: dict[str, list[Use]] = {}
        self.finished: set[str] = set()
        self.failed: set[str] = set()
        self.crashed = False
        self._called: set[str] = set()
        self._spoilt: set[str] = set()
        self._partial: set[str] = set()
        """Tests whose pass does not show that they have no other files."""
        self._to_rerun: set[str] = set()
        self._expected_to_fail: set[str] = set()

    def add(self, report: pytest.TestReport) -> None:
        test = report.nodeid
        if report.when == "setup" and test in self._to_rerun:  # only the last attempt counts
            self.uses.pop(test, None)
            for tests in (self._to_rerun, self._spoilt, self._called, self.finished):
                tests.discard(test)
            self._partial.add(test)
        if not (report.passed or report.failed or report.skipped):
            self._to_rerun.add(test)
        is_subtest = hasattr(report, "context")
        if hasattr(report, "wasxfail"):
            self._expected_to_fail.add(test)
            self._spoilt.add(test)
        elif report.skipped and is_subtest:
            self._partial.add(test)
        elif not report.passed:  # failed, skipped or about to be rerun
            self._spoilt.add(test)
        elif report.when == "call" and not is_subtest:
            self._called.add(test)
        if report.failed:
            self.failed.add(test)
        if report.when == "teardown":
            for fields in getattr(report, USES, ()):
                self.uses.setdefault(test, []).append(Use(*fields))
            self.finished.add(test)
        elif report.when not in ("setup", "call"):  # how xdist reports the test that took a worker down
            self.crashed = True

    def plan(self, standings: dict[str, Standing], *, incomplete: str, cancelled: bool) -> Plan:
        plan = Plan(failed=len(self.failed), incomplete=incomplete, cancelled=cancelled)
        by_file = defaultdict(list)
        for test, own in self.uses.items():
            for use in own:
                by_file[use.key].append((test, use))
        for uses in by_file.values():
            self._judge_used(plan, uses)
        for path, standing in standings.items():
            uses = by_file.get(names.file_key(path), [])
            if not any(_same_file(path, use.path) for _, use in uses):
                self._judge_unused(plan, path, standing)
        plan.problems.sort(key=lambda problem: problem.path)
        return plan

    def _passed(self, test: str) -> bool:
        return test in self._called and test in self.finished and test not in self._spoilt

    def _judge_used(self, plan: Plan, uses: list[tuple[str, Use]]) -> None:
        test, use = uses[-1]
        clashes = [other.detail if other.state == "shared" else use.clash(other) for _, other in uses]
        if clash := next(filter(None, clashes), ""):
            plan.problems.append(Problem("shared", use.path, test, clash))
        elif use.state == "same":
            plan.current.append(use.path)
        elif test in self._expected_to_fail:
            plan.unchecked += 1
        else:
            held = not all(self._passed(user) for user, _ in uses)
            plan.problems.append(Problem(use.state, use.path, test, use.detail, use.before, use.content, held))

    def _judge_unused(self, plan: Plan, path: str, standing: Standing) -> None:
        passed = [self._passed(test) and test not in self._partial for test in standing.tests]
        unused = {"gone": True, "owned": all(passed), "dropped": any(passed) and self.failed.isdisjoint(standing.tests)}
        if standing.verdict == "doubtful":
            plan.doubtful[path] = standing.reason
        elif plan.incomplete or not unused.get(standing.verdict):
            plan.unchecked += 1
        else:
            try:
                before = digest(Path(path).read_bytes())
            except OSError as error:
                plan.problems.append(Problem("unreadable", path, detail=error.strerror or str(error)))
            else:
                plan.problems.append(Problem("orphaned", path, detail=standing.reason, before=before))


def _same_file(first: str, second: str) -> bool:
    try:
        return first == second or os.path.samefile(first, second)
    except OSError:
        return False
