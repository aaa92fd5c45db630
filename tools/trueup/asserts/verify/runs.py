"""`--verify`: run the tests before and after the fixes, and restore the files whose tests changed."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from trueup.asserts.verify import probe
from trueup.engine import journal
from trueup.engine.checker import Change, UsageError
from trueup.engine.joint_repairs import with_partners
from trueup.engine.signals import uninterrupted
from trueup.engine.writing import replace_file

_PLUGIN = "trueup_verify_probe"
_SITECUSTOMIZE = f"""\
import importlib.machinery, importlib.util, os, sys
import {_PLUGIN}

{_PLUGIN}.watch_unittest()
here = os.path.dirname(__file__)
shadowed = importlib.machinery.PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != here])
if shadowed:
    shadowed.loader.exec_module(importlib.util.module_from_spec(shadowed))
"""
# `PYTHONPATH=src`, but not `${PYTHONPATH=...}`. The group is empty if the value is.
_SETS_PATH = re.compile(r"(?<![\w{])PYTHONPATH=(?=([^\s;&]?))")


class _Results:
    """The outcomes of one run of the command."""

    def __init__(self, log: Path, output: str) -> None:
        self.output = output
        self.outcomes: dict[str, Counter[str]] = {}
        self.files: dict[str, list[str]] = {}
        """For each test, its own file and then those of its base classes."""
        for line in log.read_text(encoding="utf-8").split("\n")[:-1]:
            test, outcome, files = json.loads(line)
            self.outcomes.setdefault(test, Counter())[outcome] += 1
            self.files[test] = [os.path.realpath(file) for file in files]
        for outcomes in self.outcomes.values():
            # A test whose `tearDown` fails has failed, while one whose `teardown_method` fails has passed too.
            if any(re.fullmatch(r"failed|raised \w+", outcome) for outcome in outcomes):
                del outcomes["passed"]

    def undo_renames(self, changes: Iterable[Change], before: _Results) -> _Results:
        """Give the tests of renamed classes the ids that they had."""
        renames = {rename for change in changes for joint in change.joints for rename in joint.renames}
        old_names = {(rename.file, rename.new): rename.old for rename in renames}
        for test in [test for test in self.outcomes if test not in before.outcomes]:
            new = test.partition("::")[2].partition("::")[0]
            for old in filter(None, (old_names.get((file, new)) for file in self.files[test])):
                if (known := test.replace(f"::{new}::", f"::{old}::", 1)) not in self.outcomes:
                    self.outcomes[known], self.files[known] = self.outcomes.pop(test), self.files[test]
                break
        return self

    def describe(self, test: str) -> str:
        outcomes = self.outcomes.get(test, Counter(["did not run"]))
        return ", ".join(outcome if count == 1 else f"{outcome} {count} times" for outcome, count in outcomes.items())


def write_verified(changes: Sequence[Change], command: str) -> dict[Path, str]:
    """Write the changes that leave every test's outcome as it was, and give the reason for each of the others."""
    left: dict[Path, str] = {}
    written: dict[str, Change] = {}
    with (
        tempfile.TemporaryDirectory(prefix="trueup-") as name,
        journal.recording(changes),
    ):
        folder = Path(name)
        shutil.copy(probe.__file__, folder / f"{_PLUGIN}.py")
        (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        before = _run(command, folder, "before the fixes")
        if all("could not be collected" in outcomes for outcomes in before.outcomes.values()):
            tail = "".join(f"\n  {line}" for line in before.output.splitlines()[-10:])
            raise UsageError(
                "--verify: the command ran no pytest or unittest test, or hid PYTHONPATH from it,"
                f" so nothing was written{tail}"
            )

        def take_back(reasons: dict[Path, str]) -> None:
            for path, cause in with_partners(reasons, changes).items():
                if change := written.get(key := os.path.realpath(path)):
                    _restore(change)
                    del written[key]
                left.setdefault(path, reasons.get(path) or f"it must change together with {os.path.relpath(cause)}")

        try:
            for change in changes:
                key = os.path.realpath(change.path)
                written[key] = change
                try:
                    replace_file(change.path, change.after, expected=change.before)
                except OSError as error:
                    left[written.pop(key).path] = str(error.strerror)
            take_back(dict(left))
            while written:
                after = _run(command, folder, "after the fixes").undo_renames(written.values(), before)
                if not (suspects := _suspects(before, after, list(written))):
                    break
                take_back({written[key].path: reason for key, reason in suspects.items()})
        except BaseException:
            with uninterrupted():
                for change in written.values():
                    _restore(change)
            raise
    tested = {file for files in before.files.values() for file in files}
    for change in (change for key, change in written.items() if key not in tested):
        name = os.path.relpath(change.path)
        print(f"trueup: fixed {name}, but the command ran no test that is defined there", file=sys.stderr)
    return left


def _suspects(before: _Results, after: _Results, written: list[str]) -> dict[str, str]:
    """The files to restore next. All of them, if tests changed and none of those belongs to a fixed file."""
    changed = [
        test for test in {**after.outcomes, **before.outcomes} if before.outcomes.get(test) != after.outcomes.get(test)
    ]
    # A module that no longer imports can stop the whole run, so tests that merely did not run are looked at last.
    for tests in ([test for test in changed if test in after.outcomes], changed):
        suspects: dict[str, str] = {}
        for test in tests:
            files = before.files.get(test) or after.files[test]
            if file := next((file for file in files if file in written), None):
                suspects.setdefault(file, _reason(before, after, test))
        if suspects:
            return suspects
    return (
        dict.fromkeys(written, f"{_reason(before, after, changed[0])}, and any fix may be the cause") if changed else {}
    )


def _reason(before: _Results, after: _Results, test: str) -> str:
    hint = "; only pytest runs plain classes" if test not in after.outcomes and ".py" not in test else ""
    return f"{test} {before.describe(test)} before the fixes, and {after.describe(test)} after them{hint}"


def _restore(change: Change) -> None:
    try:
        if change.path.read_bytes() != change.before:
            replace_file(change.path, change.before, expected=change.after)
    except OSError as error:
        print(f"trueup: could not restore {change.path}: {error.strerror}", file=sys.stderr)


def _run(command: str, folder: Path, when: str) -> _Results:
    print(f"trueup: running the tests {when}", file=sys.stderr)
    log = folder / "outcomes.jsonl"
    log.write_text("")
    environment = {
        **os.environ,
        probe.VARIABLE: str(log),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])),
        "PYTEST_PLUGINS": ",".join(filter(None, [os.environ.get("PYTEST_PLUGINS"), _PLUGIN])),
        "PYTHONDONTWRITEBYTECODE": "1",  # a cached module is trusted if its size and its second are the file's
    }
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            _keeping_the_probe(command, folder),
            shell=True,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            process.wait()
        except BaseException:
            _stop(process)
            raise
        output.seek(0)
        return _Results(log, output.read().decode(errors="replace"))


def _keeping_the_probe(command: str, folder: Path) -> str:
    """A command such as `PYTHONPATH=src pytest`, with the probe's folder put first on the path that it sets."""
    first = shlex.quote(str(folder)) if os.name == "posix" else str(folder)
    return _SETS_PATH.sub(lambda found: f"PYTHONPATH={first}{os.pathsep * bool(found[1])}", command)


def _stop(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
