"""Gather the reports of a run, from all its workers, and decide what may be written or deleted."""

from __future__ import annotations

import os
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from trueup.expect.expectation import Expectation, digest
from trueup.expect.files import names
from trueup.expect.plan import Ownership, Plan

if TYPE_CHECKING:
    import pytest

EXPECTATIONS = "trueup_expectations"
"""The attribute of a test report that carries what the test compared."""
_OTHER_TESTS = "tests that failed or did not run may need its text; run them all, or empty the literal"


class WorkerReports:
    def __init__(self) -> None:
        self.expectations: dict[str, list[Expectation]] = {}
        self.finished: set[str] = set()
        self.failed: set[str] = set()
        self.crashed = False
        self._called: set[str] = set()
        self._not_passed: set[str] = set()
        self._partial: set[str] = set()
        """Tests whose pass does not show that they have no other files."""
        self._to_rerun: set[str] = set()
        self._expected_to_fail: set[str] = set()

    def add(self, report: pytest.TestReport) -> None:
        test = report.nodeid
        if report.when == "setup" and test in self._to_rerun:  # only the last attempt counts
            self.expectations.pop(test, None)
            for tests in (self._to_rerun, self._not_passed, self._called, self.finished):
                tests.discard(test)
            self._partial.add(test)
        if not (report.passed or report.failed or report.skipped):
            self._to_rerun.add(test)
        is_subtest = hasattr(report, "context")
        if hasattr(report, "wasxfail"):
            self._expected_to_fail.add(test)
            self._not_passed.add(test)
        elif report.skipped and is_subtest:
            self._partial.add(test)
        elif not report.passed:  # failed, skipped or about to be rerun
            self._not_passed.add(test)
        elif report.when == "call" and not is_subtest:
            self._called.add(test)
        if report.failed:
            self.failed.add(test)
        if report.when == "teardown":
            for fields in getattr(report, EXPECTATIONS, ()):
                self.expectations.setdefault(test, []).append(Expectation(*fields))
            self.finished.add(test)
        elif report.when not in ("setup", "call"):  # how xdist reports the test that took a worker down
            self.crashed = True

    def may_share(self) -> bool:
        """Tell whether a file is claimed more than once, or by a test that was not run."""
        uses = [expectation for own in self.expectations.values() for expectation in own]
        return len({use.key for use in uses}) < len(uses) or any(use.state == "shared" for use in uses)

    def plan(self, ownerships: dict[str, Ownership], *, incomplete: str, cancelled: bool) -> Plan:
        plan = Plan(failed=len(self.failed), incomplete=incomplete, cancelled=cancelled)
        by_file = defaultdict(list)
        for test, own in self.expectations.items():
            for expectation in own:
                by_file[expectation.key].append(expectation._replace(test=test, test_passed=self._passed(test)))
        completed = self.finished - self.failed
        for uses in by_file.values():
            self._judge_used(plan, uses, completed)
        for path, ownership in ownerships.items():
            if not any(_same_file(path, use.path) for use in by_file.get(names.file_key(path), ())):
                self._judge_unused(plan, path, ownership)
        plan.problems.sort(key=lambda problem: (problem.path, problem.line))
        return plan

    def _passed(self, test: str) -> bool:
        return test in self._called and test in self.finished and test not in self._not_passed

    def _judge_used(self, plan: Plan, uses: list[Expectation], completed: set[str]) -> None:
        last = uses[-1]
        clashes = (other.detail if other.state == "shared" else last.clash(other) for other in uses)
        if clash := next(filter(None, clashes), ""):
            plan.problems.append(last._replace(state="shared", detail=clash))
        elif last.state == "same" and last.is_inline:
            plan.current_inline += 1
        elif last.state == "same":
            plan.current.append(last.path)
        elif last.test in self._expected_to_fail:
            plan.unchecked += not last.is_inline
        elif not all(use.test_passed for use in uses):
            plan.problems.append(last._replace(test_passed=False))
        elif not all(completed.issuperset(use.users) for use in uses):
            plan.problems.append(last._replace(state="unwritable", detail=_OTHER_TESTS))
        else:
            plan.problems.append(last)

    def _judge_unused(self, plan: Plan, path: str, ownership: Ownership) -> None:
        passed = [self._passed(test) and test not in self._partial for test in ownership.tests]
        unused = {
            "gone": True,
            "owned": all(passed),
            "dropped": any(passed) and self.failed.isdisjoint(ownership.tests),
        }
        if ownership.verdict == "doubtful":
            plan.doubtful[path] = ownership.reason
        elif plan.incomplete or not unused.get(ownership.verdict):
            plan.unchecked += 1
        else:
            try:
                before = digest(Path(path).read_bytes())
            except OSError as error:
                plan.problems.append(Expectation("unreadable", path, detail=error.strerror or str(error)))
            else:
                plan.problems.append(Expectation("orphaned", path, detail=ownership.reason, file_digest=before))


def _same_file(first: str, second: str) -> bool:
    try:
        return first == second or os.path.samefile(first, second)
    except OSError:
        return False
