"""Runs inside the user's test command under `--verify`, and writes down the outcome of each test.

It is copied to a temporary folder on PYTHONPATH, because the command may use an interpreter that lacks trueup. pytest
loads it as a plugin. For unittest, a `sitecustomize` beside it calls `watch_unittest`.
"""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Callable, Generator, Iterable
from typing import Any

VARIABLE = "TRUEUP_VERIFY_LOG"
_RESULT_METHODS = {
    "addSuccess": "passed",
    "addSkip": "skipped",
    "addExpectedFailure": "failed as expected",
    "addUnexpectedSuccess": "passed unexpectedly",
    "addFailure": "failed",
    "addError": "",
    "addSubTest": "",
}

_log = os.environ.get(VARIABLE)
_sessions: list[Any] = []


def _record(test: str, outcome: str, files: Iterable[str]) -> None:
    if _log:
        with open(_log, "a", encoding="utf-8") as file:
            file.write(json.dumps([test, outcome, list(files)]) + "\n")


def _hide_from_children() -> None:
    """The runs that a test itself starts are none of the suite's."""
    os.environ.pop(VARIABLE, None)


def _verdict(error: type[BaseException]) -> str:
    return "failed" if issubclass(error, AssertionError) or error.__name__ == "Failed" else f"raised {error.__name__}"


def _files_of(cls: type | None) -> list[str]:
    files = (getattr(sys.modules.get(base.__module__), "__file__", None) for base in getattr(cls, "__mro__", ()))
    return [os.path.abspath(file) for file in files if file]


def watch_unittest() -> None:
    import unittest

    def watched(original: Callable[..., None], outcome: str) -> Callable[..., None]:
        @functools.wraps(original)
        def method(result: Any, test: Any, *details: Any, **named: Any) -> None:
            if not _sessions:  # pytest has its own account
                error = details[-1] if details else None
                verdict = outcome or (_verdict(error[0]) if error else "passed")
                case = getattr(test, "test_case", test)  # the id of a subtest may hold an address
                _record(case.id(), verdict, _files_of(type(case)))
            original(result, test, *details, **named)

        return method

    start = unittest.TestResult.startTest

    def start_test(result: Any, test: Any) -> None:
        _hide_from_children()
        start(result, test)

    unittest.TestResult.startTest = start_test  # type: ignore[assignment,method-assign]
    for name, outcome in _RESULT_METHODS.items():
        setattr(unittest.TestResult, name, watched(getattr(unittest.TestResult, name), outcome))


class _Plugin:
    """The pytest plugin. Under xdist, the workers annotate the reports and the controller records them."""

    def __init__(self, config: Any) -> None:
        self._root = str(config.rootpath)
        self._records = not hasattr(config, "workerinput")

    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        # Read now, since pytest later fails a plain test, but not a TestCase's, for its failed subtests.
        failure = _verdict(call.excinfo.type) if call.excinfo else "failed"
        report.trueup_outcome = failure if report.failed else report.outcome
        report.trueup_files = [str(item.path), *_files_of(getattr(item, "cls", None))]

    def pytest_runtest_logreport(self, report: Any) -> None:
        if self._records and (report.when == "call" or not report.passed):
            outcome = getattr(report, "trueup_outcome", report.outcome)
            if hasattr(report, "wasxfail"):
                outcome = "passed unexpectedly" if report.passed else "failed as expected"
            if type(report).__name__.lower() == "subtestreport":
                outcome += " in a subtest"
            _record(report.nodeid, outcome, getattr(report, "trueup_files", ()))

    def pytest_collectreport(self, report: Any) -> None:
        if self._records and report.failed:
            _record(report.nodeid, "could not be collected", [os.path.join(self._root, report.fspath)])


def pytest_configure(config: Any) -> None:
    import pytest

    _hide_from_children()
    _sessions.append(config)
    config.add_cleanup(_sessions.pop)
    if len(_sessions) == 1:
        pytest.hookimpl(hookwrapper=True)(_Plugin.pytest_runtest_makereport)
        config.pluginmanager.register(_Plugin(config))
