"""Carry out a plan, and report what was done and what remains."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from trueup.diagnostics import Finding, Message, Region, text
from trueup.engine.signals import uninterrupted
from trueup.expect import rules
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
            return text.printable(path.removeprefix(os.path.join(root, "")))

        lines = [f"{_VERBS[problem.state]} {relative(problem.place)}" for problem in self.done]
        lines += [f"kept {relative(path)}: {text.printable(reason)}" for path, reason in self.plan.doubtful.items()]
        if self.plan.doubtful:
            lines.append("Delete a kept file by hand if its test is gone, or list it under `expect_keep`.")
        if self.findings:
            lines.append(text.render(self.findings, root, colour=colour).rstrip("\n"))
        inline_done = sum(problem.is_inline for problem in self.done)
        inline_left = sum(finding.region is not None for finding in self.findings)
        files_done: list[str] = [problem.state for problem in self.done if not problem.is_inline]
        files = _summary(
            {verb: files_done.count(state) for state, verb in _VERBS.items()},
            current=len(self.plan.current),
            left=len(self.findings) - inline_left,
            unchecked=self.plan.unchecked + len(self.plan.doubtful),
        )
        inline = _summary({"changed": inline_done}, current=self.plan.current_inline, left=inline_left)
        if files or not inline:
            lines.append(f"Expect files: {files or 'none in use'}.")
        if inline:
            lines.append(f"Inline values: {inline}.")
        if self.plan.incomplete:
            lines.append(f"The run is incomplete, so no file counts as orphaned: {self.plan.incomplete}.")
        return "\n".join(lines)


def _summary(done: dict[str, int], *, current: int, left: int, unchecked: int = 0) -> str:
    unchanged = "left unchanged" if any(done.values()) else "up to date"
    counts = done | {unchanged: current, "to be put right": left, "not checked": unchecked}
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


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
    by_path = defaultdict(list)
    for problem in plan.problems:
        if problem in approved:
            by_path[problem.path].append(problem)
        else:
            applied.findings.append(_finding(problem, accepting, arguments))
    with uninterrupted():
        for problems in by_path.values():
            try:
                _change_file(problems)
                applied.done += problems
            except OSError as error:
                action, reason = _VERBS[problems[0].state], error.strerror or str(error)
                message = rules.unusable_expect_file(what=_noun(problems[0]), action=action, reason=reason)
                applied.findings += [_placed(message, problem) for problem in problems]
    return applied


def _change_file(problems: list[Expectation]) -> None:
    """Change one file. Only a source file has several problems, one for each literal."""
    first = problems[0]
    if first.is_inline:
        from trueup.expect.inline.rewriting import rewrite_literals

        rewrite_literals(problems)
    elif first.state == "orphaned":
        store.delete(first.path, first.file_digest)
    else:
        store.write(first.path, first.content, first.file_digest)


def _noun(problem: Expectation) -> str:
    return "inline value" if problem.is_inline else "file"


def _placed(message: Message, problem: Expectation, advice: str = "") -> Finding:
    region = Region(problem.line, 1, problem.line, 1) if problem.is_inline else None
    return Finding(message.rule, message.text, problem.path, region, symbol=problem.test, help=advice)


def _finding(problem: Expectation, accepting: bool, arguments: str) -> Finding:
    first, *others = problem.detail.split("\n")
    detail = f": {first}{', and more' if others else ''}" if first else ""
    message = {
        "stale": rules.stale_expect_file(test=problem.test, detail=detail),
        "missing": rules.missing_expect_file(test=problem.test),
        "orphaned": rules.orphaned_expect_file(reason=problem.detail),
        "shared": rules.shared_expect_file(what=_noun(problem), reason=problem.detail),
        "unreadable": rules.unusable_expect_file(what=_noun(problem), action="read", reason=problem.detail),
        "unwritable": rules.unusable_expect_file(what=_noun(problem), action="accepted", reason=first),
    }[problem.state]
    advice = problem.remedy_for_sharing if problem.state == "shared" else ""
    if problem.differs and accepting and not problem.test_passed:
        advice = f"The {_noun(problem)} was left alone, because the test did not pass for another reason"
    elif problem.state in _VERBS:  # the rule's help ends in a command
        advice = f"{message.rule.help.removesuffix('`')}{arguments}`"
    return _placed(message, problem, advice)
