"""Run pytest in a process of its own, which changes nothing. No crash or `os._exit` can then pass for a clean run."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import cast

from trueup.engine.git import git
from trueup.expect.plan import EXCHANGE, OPTIONS_FILE, PLAN_FILE, STOPPING_FILE, Plan, RunOptions


class PytestError(Exception):
    """The tests gave no answer."""


def run_pytest(options: RunOptions, arguments: list[str]) -> Plan:
    if find_spec("pytest") is None:
        raise PytestError(
            f"pytest is not installed for {sys.executable}; install trueup and pytest in the environment of your tests"
        )
    with tempfile.TemporaryDirectory(prefix="trueup-") as directory:
        Path(directory, OPTIONS_FILE).write_bytes(pickle.dumps(options))
        command = [sys.executable, "-m", "pytest", "-p", "trueup", "-q", "--tb=short", "--expect-exchange", *arguments]
        # The directory is no argument, since pytest looks at the paths among those to choose its root directory.
        status = _supervise(command, _environment() | {EXCHANGE: directory}, Path(directory, STOPPING_FILE))
        try:
            return cast(Plan, pickle.loads(Path(directory, PLAN_FILE).read_bytes()))
        except (OSError, EOFError, pickle.UnpicklingError):
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise PytestError(f"pytest {how} before its run was over; no file was changed") from None


def _environment() -> dict[str, str]:
    dropped = ["EXPECTTEST_ACCEPT"]
    if "GIT_INDEX_FILE" in os.environ or "GIT_DIR" in os.environ:
        # Git sets these for a hook. With them, a test that runs Git in a scratch folder would alter the commit.
        dropped += git("rev-parse", "--local-env-vars").split()
    return {name: value for name, value in os.environ.items() if name not in dropped}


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
            is_ignored = signal.getsignal(signal.SIGINT) is signal.SIG_IGN  # by a background job, and so by pytest
            child.send_signal(signal.SIGTERM if is_ignored else signal.SIGINT)
        if child.returncode is None:
            child.communicate()
    finally:
        child.kill()
