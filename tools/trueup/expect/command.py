"""`trueup expect`: run the tests that use expect files, then check, write or delete the files.

pytest runs in a process of its own and changes nothing, so no crash or `os._exit` can pass for a clean run.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from trueup.diagnostics import Finding, text
from trueup.engine.git import GitError
from trueup.expect import difference, git, rules
from trueup.expect.plan import EXCHANGE, STOPPING, Plan, Problem, Request
from trueup.expect.recorder import shown
from trueup.expect.settle import Outcome, settle


class _CannotCheckError(Exception):
    """The tests gave no answer."""


def main(argv: list[str]) -> int:
    """Run the command.

    Args:
        argv: The arguments after `trueup expect`.

    Returns:
        0 if all is well, 1 if there are findings, failed tests or changed files, and 2 if the files were not checked.
    """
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
    except (_CannotCheckError, GitError) as error:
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
    writing.add_argument("--accept", action="store_true", help="write the stale and missing files of tests that pass")
    writing.add_argument("--review", action="store_true", help="show each change and ask before making it")
    parser.add_argument("--prune", action="store_true", help="delete the files that are certainly unused")
    parser.add_argument("--tracked", action="store_true", help="check only what Git tracks, and require files to be")
    parser.add_argument("--all", action="store_true", help="run every test, not only those seen to use expect files")
    return parser


def _run(options: argparse.Namespace, pytest_arguments: list[str]) -> int:
    tracked = git.tracked_files() if options.tracked else None
    accepting = options.accept or options.review
    plan = _run_pytest(Request(accepting, options.all, None if tracked is None else sorted(tracked)), pytest_arguments)
    colour = text.wants_colour(sys.stdout)
    review = _Review(colour)

    def approve(problem: Problem) -> bool:
        asked_for = options.prune if problem.kind == "orphaned" else accepting
        return bool(asked_for) and (not options.review or review.approves(problem))

    arguments = f" -- {shlex.join(pytest_arguments)}" if pytest_arguments else ""
    outcome = settle(plan, approve, accepting=accepting, arguments=" --all" * options.all + arguments)
    if tracked is not None:
        _require_tracked(outcome, tracked)
    print(outcome.report(Path.cwd(), colour=colour))
    if plan.failed:
        print(f"{text.plural(plan.failed, 'test')} failed; see pytest's report above.")
    if plan.cancelled or (plan.incomplete and not plan.stopped_by_failure):
        return 2
    return 1 if outcome.findings or outcome.done or plan.failed else 0


def _run_pytest(request: Request, arguments: list[str]) -> Plan:
    if find_spec("pytest") is None:
        raise _CannotCheckError(
            f"pytest is not installed for {sys.executable}; install trueup and pytest in the environment of your tests"
        )
    environment = git.environment_for_tests()
    environment.pop("EXPECTTEST_ACCEPT", None)
    with tempfile.TemporaryDirectory(prefix="trueup-") as directory:
        request.save(Path(directory))
        # Not in the option: pytest looks at paths among its arguments to choose its root directory.
        environment[EXCHANGE] = directory
        command = [sys.executable, "-m", "pytest", "-p", "trueup", "-q", "--tb=short", "--expect-exchange", *arguments]
        status = _supervise(command, environment, Path(directory, STOPPING))
        try:
            return Plan.load(Path(directory))
        except (OSError, ValueError):
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise _CannotCheckError(f"pytest {how} before its run was over; no file was changed") from None


def _supervise(command: list[str], environment: dict[str, str], stopping: Path) -> int:
    """Run pytest. Its output passes through here unless it goes to a terminal, so that a failure to write is ours."""
    sys.stdout.flush()
    with subprocess.Popen(command, env=environment, stdout=None if sys.stdout.isatty() else subprocess.PIPE) as child:
        try:
            while child.stdout and (chunk := os.read(child.stdout.fileno(), 65536)):
                sys.stdout.buffer.write(chunk)
                sys.stdout.flush()
            return child.wait()
        except (KeyboardInterrupt, OSError):
            _stop(child, stopping)
            raise


def _stop(child: subprocess.Popen[bytes], stopping: Path) -> None:
    """Let pytest tear its fixtures down. A second Ctrl-C kills it."""
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=1)
        # Ctrl-C at a terminal reaches pytest too, and another signal would cut its teardown short.
        if not stopping.exists() and os.name == "posix":
            child.send_signal(signal.SIGINT)
        if child.returncode is None:
            child.communicate()
    finally:
        child.kill()


def _require_tracked(outcome: Outcome, tracked: set[str]) -> None:
    written = [problem.path for problem in outcome.done if problem.kind != "orphaned"]
    for path in sorted([*outcome.plan.current, *written]):
        if path not in tracked and os.path.realpath(path) not in tracked:
            message = rules.untracked_expect_file()
            advice = f"Run `git add {shlex.quote(shown(path))}`"
            outcome.findings.append(Finding(message.rule, message.text, path, help=advice))


class _Review:
    """Asks about each change, until told to take or leave the rest."""

    def __init__(self, colour: bool) -> None:
        self._colour = colour
        self._rest: bool | None = None

    def approves(self, problem: Problem) -> bool:
        if self._rest is not None:
            return self._rest
        print(f"\n{text.printable(shown(problem.path))} is {problem.kind}")
        for line in filter(None, [problem.test, *problem.detail.split("\n")]):
            print(f"  {text.printable(line)}")
        print(difference.diff(_content(problem.path), problem.content, colour=self._colour))
        verb = "Delete" if problem.kind == "orphaned" else "Accept"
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


def _content(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""
