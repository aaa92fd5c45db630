"""Carry out a plan, and report what was done and what remains."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from trueup.diagnostics import Finding, Message
from trueup.engine.signals import uninterrupted
from trueup.expect import rules, store
from trueup.expect.difference import visible
from trueup.expect.plan import Plan, Problem

_VERBS = {"missing": "added", "stale": "changed", "orphaned": "deleted"}


@dataclass
class Outcome:
    plan: Plan
    done: list[Problem] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def report(self, root: Path, *, colour: bool) -> str:
        from trueup.diagnostics import text

        def relative(path: str) -> str:
            return visible(path.removeprefix(os.path.join(root, "")))

        lines = [f"{_VERBS[problem.kind]} {relative(problem.path)}" for problem in self.done]
        lines += [f"kept {relative(path)}: {visible(reason)}" for path, reason in self.plan.doubtful.items()]
        if self.plan.doubtful:
            lines.append("Delete a kept file by hand if its test is gone, or list it under `expect_keep`.")
        if self.findings:
            lines.append(text.render(self.findings, root, colour=colour).rstrip("\n"))
        counts = {verb: sum(problem.kind == kind for problem in self.done) for kind, verb in _VERBS.items()}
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


def settle(plan: Plan, approve: Callable[[Problem], bool], *, accepting: bool, arguments: str = "") -> Outcome:
    """Write and delete the files that may be, as far as that is approved.

    Args:
        plan: What the run found.
        approve: Asked about each file that could be written or deleted.
        accepting: Whether differences were recorded, so that a test that failed did so for another reason.
        arguments: What follows the flag in the commands that findings suggest.
    """
    # Every question comes before the first change, so that Ctrl-C at any of them changes nothing.
    possible = [problem for problem in plan.problems if problem.kind in _VERBS and not problem.held]
    approved = set() if plan.cancelled else set(filter(approve, possible))
    with uninterrupted():
        return _carry_out(plan, approved, accepting, arguments)


def _carry_out(plan: Plan, approved: set[Problem], accepting: bool, arguments: str) -> Outcome:
    outcome = Outcome(plan)
    for problem in plan.problems:
        if problem not in approved:
            outcome.findings.append(_finding(problem, accepting, arguments))
            continue
        try:
            if problem.kind == "orphaned":
                store.delete(problem.path, problem.before)
            else:
                store.write(problem.path, problem.content, problem.before)
        except OSError as error:
            message = rules.unusable_expect_file(action=_VERBS[problem.kind], reason=error.strerror or str(error))
            outcome.findings.append(Finding(message.rule, message.text, problem.path, symbol=problem.test))
        else:
            outcome.done.append(problem)
    return outcome


def _finding(problem: Problem, accepting: bool, arguments: str) -> Finding:
    message: Message
    advice = ""
    if problem.kind == "stale":
        first, *others = problem.detail.split("\n")
        detail = f": {first}{', and more' if others else ''}" if first else ""
        message = rules.stale_expect_file(test=problem.test, detail=detail)
        advice = f"If the change is right, run `trueup expect --accept{arguments}`"
    elif problem.kind == "missing":
        message, advice = rules.missing_expect_file(test=problem.test), f"Run `trueup expect --accept{arguments}`"
    elif problem.kind == "orphaned":
        message, advice = rules.orphaned_expect_file(reason=problem.detail), f"Run `trueup expect --prune{arguments}`"
    elif problem.kind == "shared":
        message = rules.shared_expect_file(reason=problem.detail)
    else:
        message = rules.unusable_expect_file(action="read", reason=problem.detail)
    if problem.held and accepting and advice:
        advice = "The file was left alone, because the test did not pass for another reason"
    return Finding(message.rule, message.text, problem.path, symbol=problem.test, help=advice)
