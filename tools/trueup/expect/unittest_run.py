"""Follow a run of plain unittest, and write the values that it accepts."""

from __future__ import annotations

import atexit
import shlex
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from trueup.expect.expectation import Expectation, shown
from trueup.expect.recorder import Recorder, RunRecord, accept_variable_is_set

_IMPORTED = time.time()  # as near as we can know to when the tests were


class UnittestRun:
    """Writes a test's files when it has passed, and inline values at the end, since they move the lines of others.

    It hooks into the result because nothing in a test case runs late enough to know: a cleanup can still fail.
    """

    def __init__(self, result: Any) -> None:
        self._result = result
        self._record = RunRecord(_IMPORTED)
        self._not_passed: dict[int, tuple[object, Recorder]] = {}
        self._inline: list[tuple[object, Expectation]] = []
        self._accepting = result is not None and accept_variable_is_set()
        if self._accepting:
            self._add_success, result.addSuccess = result.addSuccess, self._passed
            self._stop_test_run, result.stopTestRun = getattr(result, "stopTestRun", str), self._stopped
            atexit.register(self._write_inline)  # for runners that do not announce their end

    @classmethod
    def of(cls, test: object) -> UnittestRun:
        result = getattr(getattr(test, "_outcome", None), "result", None)
        if result is None:
            return cls(None)
        if "_trueup_expect" not in vars(result):
            result._trueup_expect = cls(result)
        run: UnittestRun = result._trueup_expect
        return run

    def recorder(self, test: Any, module: Path | None) -> Recorder:
        if id(test) in self._not_passed:
            return self._not_passed[id(test)][1]
        argument = f" -- {shlex.quote(shown(str(module)))}" if module else ""
        recorder = Recorder(
            self._record,
            accepting=lambda: self._accepting and not test._outcome.expecting_failure,
            command=lambda _: f"trueup expect --accept{argument}\nWithout pytest, set EXPECTTEST_ACCEPT=1.",
            colour=False,
        )
        if self._accepting:
            self._not_passed[id(test)] = (test, recorder)  # holding the test keeps its id from being reused
        return recorder

    def _passed(self, test: object) -> None:
        from trueup.expect.files.store import write

        recorded = self._not_passed.pop(id(test))[1].expectations if id(test) in self._not_passed else []
        self._inline += [(test, each) for each in recorded if each.is_inline]
        try:
            for each in {each.path: each for each in recorded if each.differs and not each.is_inline}.values():
                write(each.path, each.content, each.file_digest)
                print(f"{'added' if each.state == 'missing' else 'changed'} {shown(each.path)}", file=sys.stderr)
        except OSError:
            self._result.addError(test, sys.exc_info())
        else:
            self._add_success(test)

    def _stopped(self) -> None:
        if isinstance(sys.exc_info()[1], KeyboardInterrupt):
            self._inline = []
        self._write_inline()
        self._stop_test_run()

    def _write_inline(self) -> None:
        passed, self._inline = self._inline, []
        held = {each.key for _, recorder in self._not_passed.values() for each in recorder.expectations}
        held.update(each.key for _, each in passed if each.state == "shared")
        by_path: dict[str, dict[Expectation, object]] = defaultdict(dict)
        for key, (test, each) in {each.key: (test, each) for test, each in passed if each.differs}.items():
            if key not in held:
                by_path[each.path][each] = test
        for tests in by_path.values():
            from trueup.expect.inline.rewriting import rewrite_literals

            try:
                rewrite_literals(list(tests))
                print(*(f"changed {shown(each.place)}" for each in tests), sep="\n", file=sys.stderr)
            except OSError:
                self._result.addError(next(iter(tests.values())), sys.exc_info())
