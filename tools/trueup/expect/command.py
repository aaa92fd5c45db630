"""`trueup expect`: run the tests that use expect files, then check, write or delete the files."""

from __future__ import annotations

import argparse
import ast
import contextlib
import os
import shlex
import sys
from pathlib import Path

from trueup.diagnostics import Finding, text
from trueup.engine.git import GitError, git
from trueup.expect import rules
from trueup.expect.applying import Applied, apply_plan
from trueup.expect.diff import unified
from trueup.expect.expectation import Expectation, shown
from trueup.expect.plan import RunOptions
from trueup.expect.pytest_run.process import PytestError, run_pytest


def main(argv: list[str]) -> int:
    """Run the command on the arguments after `trueup expect`, and give its exit status."""
    split = argv.index("--") if "--" in argv else len(argv)
    parser = _parser()
    try:
        options, unknown = parser.parse_known_args(argv[:split])
        if unknown:
            parser.error(f"unrecognized arguments: {shlex.join(unknown)} (paths and pytest's options go after `--`)")
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        return _run(options, argv[split + 1 :])
    except (PytestError, GitError) as error:
        print(f"trueup expect: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("\ntrueup expect: interrupted", file=sys.stderr)
    return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="trueup expect",
        usage="%(prog)s [--accept | --review] [--prune] [--tracked] [--all] [-- PYTEST ARGS]",
        description="Run the tests that use expect files, and report the files that are stale, missing or orphaned.",
        epilog="Exit status: 0 nothing to do; 1 findings, failed tests or changed files; 2 could not check.",
        allow_abbrev=False,
    )
    writing = parser.add_mutually_exclusive_group()
    writing.add_argument("--accept", action="store_true", help="write the files and inline values of tests that pass")
    writing.add_argument("--review", action="store_true", help="show each change and ask before making it")
    parser.add_argument("--prune", action="store_true", help="delete the files that are certainly unused")
    parser.add_argument("--tracked", action="store_true", help="check only what Git tracks, and require files to be")
    parser.add_argument("--all", action="store_true", help="run every test, not only those seen to use expect files")
    return parser


def _run(options: argparse.Namespace, pytest_arguments: list[str]) -> int:
    tracked = _tracked_files() if options.tracked else None
    accepting = options.accept or options.review
    plan = run_pytest(RunOptions(accepting, options.all, tracked), pytest_arguments)
    colour = text.wants_colour(sys.stdout)
    review = _Review(colour)

    def approve(problem: Expectation) -> bool:
        asked_for = options.prune if problem.state == "orphaned" else accepting
        return bool(asked_for) and (not options.review or review.approves(problem))

    arguments = " --all" if options.all else ""
    if pytest_arguments:
        arguments += f" -- {shlex.join(pytest_arguments)}"
    applied = apply_plan(plan, approve, accepting=accepting, arguments=arguments)
    if tracked is not None:
        _require_tracked(applied, tracked)
    print(applied.report(Path.cwd(), colour=colour))
    if plan.failed:
        print(f"{text.plural(plan.failed, 'test')} failed; see pytest's report above.")
    if plan.cancelled or (plan.incomplete and not plan.stopped_by_failure):
        return 2
    return 1 if applied.findings or applied.done or plan.failed else 0


def _tracked_files() -> set[str]:
    """Give the paths of the files in the index that is about to be committed."""
    top = os.path.realpath(git("rev-parse", "--show-toplevel").removesuffix("\n"))
    listing = git("ls-files", "-z", "--full-name", "--recurse-submodules", "--", ":/")
    return {os.path.normpath(os.path.join(top, name)) for name in listing.split("\0") if name}


def _require_tracked(applied: Applied, tracked: set[str]) -> None:
    written = [problem.path for problem in applied.done if problem.state != "orphaned" and not problem.is_inline]
    for path in sorted([*applied.plan.current, *written]):
        if path not in tracked and os.path.realpath(path) not in tracked:
            message = rules.untracked_expect_file()
            advice = f"Run `git add {shlex.quote(shown(path))}`"
            applied.findings.append(Finding(message.rule, message.text, path, help=advice))


class _Review:
    """Asks about each change, until told to take or leave the rest."""

    def __init__(self, colour: bool) -> None:
        self._colour = colour
        self._rest: bool | None = None

    def approves(self, problem: Expectation) -> bool:
        if self._rest is not None:
            return self._rest
        print(f"\n{text.printable(shown(problem.place))} is {problem.state}")
        for line in filter(None, [problem.test, *problem.detail.split("\n")]):
            print(f"  {text.printable(line)}")
        stored, new = "", problem.content
        if problem.is_inline:
            stored, new = ast.literal_eval(problem.old_content), ast.literal_eval(problem.content)
        else:
            with contextlib.suppress(OSError):
                stored = Path(problem.path).read_text(encoding="utf-8-sig", errors="replace")
        print(unified.diff(stored, new, colour=self._colour))
        verb = "Delete" if problem.state == "orphaned" else "Accept"
        while True:
            try:
                answer = input(f"{verb}? [y]es, [n]o, [a]ll the rest, [q]uit: ").strip().lower()
            except EOFError:
                print("\nNo more answers, so the rest are left alone.")
                answer = "q"
            if answer in ("y", "yes", "n", "no"):
                return answer[0] == "y"
            if answer in ("a", "all", "q", "quit"):
                self._rest = answer[0] == "a"
                return self._rest
