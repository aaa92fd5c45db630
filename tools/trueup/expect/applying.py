"""Carry out a plan, and report what was done and what remains."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from trueup.diagnostics import Finding, text
from trueup.engine.signals import uninterrupted
from trueup.expect import rules
from trueup.expect.diff.unified import visible
from trueup.expect.expectation import Expectation
from trueup.expect.files import store
from trueup.expect.plan import Plan

_VERBS = {"missing": "added", "stale": "changed", "orphaned": "deleted"}


@dataclass
class Applied:
    plan: Plan
    done: list[Expectation] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def report(self, root: Path, *, colour: bool) -> str:
        def relative(path: str) -> str:
            return visible(path.removeprefix(os.path.join(root, "")))

        lines = [f"{_VERBS[problem.state]} {relative(problem.path)}" for problem in self.done]
        lines += [f"kept {relative(path)}: {visible(reason)}" for path, reason in self.plan.doubtful.items()]
        if self.plan.doubtful:
            lines.append("Delete a kept file by hand if its test is gone, or list it under `expect_keep`.")
        if self.findings:
            lines.append(text.render(self.findings, root, colour=colour).rstrip("\n"))
        counts = {verb: sum(problem.state == kind for problem in self.done) for kind, verb in _VERBS.items()}
        counts |= {
            "left unchanged" if self.done else "up to date": len(self.plan.current),
            "to be put right": len(self.findings),
            "not checked": self.plan.unchecked + len(self.plan.doubtful),
        }
        summary = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        lines.append(f"Expect files: {summary or 'none in use'}.")
        if self.plan.incomplete:
            lines.append(f"The run is incomplete, so no file counts as orphaned: {self.plan.incomplete}.")
        return "\n".join(lines)


def apply_plan(plan: Plan, approve: Callable[[Expectation], bool], *, accepting: bool, arguments: str = "") -> Applied:
    """Write and delete the files that may be, as far as that is approved.

    Args:
        plan: What the run found.
        approve: Asked about each file that could be written or deleted.
        accepting: Whether differences were recorded, so that a test that failed did so for another reason.
        arguments: What follows the flag in the commands that findings suggest.
    """
    # Every question comes before the first change, so that Ctrl-C at any of them changes nothing.
    possible = [problem for problem in plan.problems if problem.state in _VERBS and problem.test_passed]
    approved = set() if plan.cancelled else set(filter(approve, possible))
    applied = Applied(plan)
    with uninterrupted():
        for problem in plan.problems:
            if problem not in approved:
                applied.findings.append(_finding(problem, accepting, arguments))
            elif failure := _change_file(problem):
                applied.findings.append(failure)
            else:
                applied.done.append(problem)
    return applied


def _change_file(problem: Expectation) -> Finding | None:
    try:
        if problem.state == "orphaned":
            store.delete(problem.path, problem.file_digest)
        else:
            store.write(problem.path, problem.content, problem.file_digest)
    except OSError as error:
        message = rules.unusable_expect_file(action=_VERBS[problem.state], reason=error.strerror or str(error))
        return Finding(message.rule, message.text, problem.path, symbol=problem.test)
    return None


def _finding(problem: Expectation, accepting: bool, arguments: str) -> Finding:
    first, *others = problem.detail.split("\n")
    detail = f": {first}{', and more' if others else ''}" if first else ""
    message = {
        "stale": rules.stale_expect_file(test=problem.test, detail=detail),
        "missing": rules.missing_expect_file(test=problem.test),
        "orphaned": rules.orphaned_expect_file(reason=problem.detail),
        "shared": rules.shared_expect_file(reason=problem.detail),
    }.get(problem.state) or rules.unusable_expect_file(action="read", reason=problem.detail)
    advice = ""
    if problem.differs and accepting and not problem.test_passed:
        advice = "The file was left alone, because the test did not pass for another reason"
    elif problem.state in _VERBS:  # the rule's help ends in a command
        advice = f"{message.rule.help.removesuffix('`')}{arguments}`"
    return Finding(message.rule, message.text, problem.path, symbol=problem.test, help=advice)
