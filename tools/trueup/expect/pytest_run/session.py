"""The hooks that follow a pytest run: they hand out recorders, gather the results and apply them at the end."""

from __future__ import annotations

import os
import pickle
import re
import shlex
import time
from collections.abc import Generator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pytest
from _pytest.skipping import xfailed_key  # the evaluated mark; pytest has no public way to ask for it

from trueup.expect import mixin
from trueup.expect.expectation import Expectation
from trueup.expect.items import groups_of
from trueup.expect.plan import EXCHANGE, OPTIONS_FILE, PLAN_FILE, STOPPING_FILE, Ownership, Plan, RunOptions
from trueup.expect.pytest_run.literal_users import LiteralUsers
from trueup.expect.pytest_run.worker_reports import EXPECTATIONS, WorkerReports
from trueup.expect.recorder import Recorder, RunRecord, accept_variable_is_set

_RECORDER = pytest.StashKey[Recorder]()
_SHARED = "trueup_expect"
"""The key of what passes between xdist's controller and its workers."""


class ExpectSession:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._exchange = Path(os.environ[EXCHANGE]) if config.getoption("expect_exchange") else None
        options = RunOptions(config.getoption("expect_accept") or accept_variable_is_set())
        if self._exchange:
            options = pickle.loads((self._exchange / OPTIONS_FILE).read_bytes())
        self._accepting = options.accepting
        self._pruning: bool = config.getoption("expect_prune")
        self._record = RunRecord(time.time())
        self._reports = WorkerReports()
        self._ownerships: dict[str, Ownership] = {}
        self._selected: set[str] = set()
        self._literal_users = LiteralUsers(config)
        self._incomplete = ""
        self._cancelled = False
        self._report = ""
        self._collection = None
        if self._exchange or self._pruning:
            if not hasattr(pytest, "Directory"):
                raise pytest.UsageError("trueup needs pytest 8 or later to find orphaned expect files")
            from trueup.expect.pytest_run import collection

            self._collection = collection.CollectionHooks(config, options)
            config.pluginmanager.register(self._collection)

    def recorder(self, item: pytest.Item) -> Recorder:
        if _RECORDER not in item.stash:
            item.stash[_RECORDER] = Recorder(
                self._record,
                accepting=lambda: self._accepting and not _is_expected_to_fail(item),
                command=partial(self._command_to_accept, item),
                colour=self._colour,
            )
        return item.stash[_RECORDER]

    @cached_property
    def _colour(self) -> bool:
        if hasattr(self._config, "workerinput"):
            return bool(self._config.workerinput.get(_SHARED))
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        return bool(terminal and terminal.hasmarkup)

    @pytest.hookimpl(hookwrapper=True, trylast=True)  # innermost, so before `--lf` drops any
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        self._literal_users.add((yield).get_result().result)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        mixin.running.append(mixin.RunningTest(getattr(item, "cls", None), item.name, lambda: self.recorder(item)))
        yield
        mixin.running.pop()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if _RECORDER in item.stash:  # a rerun starts afresh
            item.stash[_RECORDER].forget()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        outcome = yield
        if call.when == "teardown" and _RECORDER in item.stash:
            expectations = item.stash[_RECORDER].expectations
            if self._accepting:
                expectations = [self._with_users(item, each) for each in expectations]
            setattr(outcome.get_result(), EXPECTATIONS, list(map(tuple, expectations)))

    def _with_users(self, item: pytest.Item, result: Expectation) -> Expectation:
        has_text_to_lose = result.old_content not in ("", ascii(""))
        if has_text_to_lose and self._record.claims.get(result.key) is result:
            return result._replace(users=tuple(self._literal_users.of(item, result)))
        return result

    def _command_to_accept(self, item: pytest.Item, result: Expectation) -> str:
        """Give a command that runs the test and, for a literal, the others that may use it."""
        file = str(item.path).removeprefix(os.path.join(item.config.invocation_params.dir, ""))
        name = item.name
        if result.is_inline or not re.fullmatch(r"[^\[]*(\[[\w.,=-]*\])?", name):  # pytest cannot select every id
            name = name.partition("[")[0]
        extent = self._literal_users.extent(item, result) if result.is_inline else "function"
        if extent == "project":
            return "trueup expect --accept"
        target = file if extent == "module" else "::".join([file, *groups_of(item), name])
        return f"trueup expect --accept -- {shlex.quote(target)}"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.add(report)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._incomplete = f"{report.nodeid or 'the tests'} could not be collected"

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._collection:
            self._selected = {item.nodeid for item in session.items}
            self._ownerships = self._collection.search.ownerships()

    @pytest.hookimpl(tryfirst=True)  # pytest's own is slow, and the command soon sends a signal if it has no word
    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._cancelled = excinfo.type is KeyboardInterrupt  # pytest raises subclasses of it to stop a run itself
        self._incomplete = self._incomplete or "it was stopped early"
        if self._exchange:
            (self._exchange / STOPPING_FILE).touch()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_SHARED] = self._colour

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._selected.update(ids)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        ownerships = getattr(node, "workeroutput", {}).get(_SHARED)
        if error or ownerships is None:
            self._incomplete = self._incomplete or "a worker crashed or was stopped"
        else:
            self._ownerships = {path: Ownership(*fields) for path, fields in ownerships.items()}

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[_SHARED] = {path: tuple(each) for path, each in self._ownerships.items()}
            return
        if not self._collection and not (self._reports.expectations and (self._accepting or self._reports.may_share())):
            return
        incomplete = self._why_incomplete(exitstatus) if self._collection else ""
        plan = self._reports.plan(self._ownerships, incomplete=incomplete, cancelled=self._cancelled)
        if self._collection:
            from trueup.expect.orphans.links import spare_linked_files

            spare_linked_files(plan, self._config.rootpath)
        limit = self._config.getoption("maxfail") or 0
        plan.stopped_by_failure = 0 < limit <= plan.failed and not self._reports.crashed
        if self._exchange:
            (self._exchange / PLAN_FILE).write_bytes(pickle.dumps(plan))
        elif self._accepting or self._pruning or any(problem.state == "shared" for problem in plan.problems):
            self._apply(plan, session)

    def _why_incomplete(self, status: int) -> str:
        if self._incomplete:
            return self._incomplete
        if self._reports.crashed:
            return "a worker crashed"
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            return f"pytest ended with status {int(status)}"
        if self._config.getoption("collectonly") or self._config.getoption("setuponly", False):
            return "no test was run"
        return "" if self._selected <= self._reports.finished else "it was stopped early"

    def _apply(self, plan: Plan, session: pytest.Session) -> None:
        from trueup.expect.applying import apply_plan

        applied = apply_plan(
            plan,
            lambda problem: self._pruning if problem.state == "orphaned" else self._accepting,
            accepting=self._accepting,
        )
        self._report = applied.report(self._config.invocation_params.dir, colour=self._colour)
        if applied.findings and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._report:
            terminalreporter.section("expect files")
            terminalreporter.line(self._report)


def _is_expected_to_fail(item: pytest.Item) -> bool:
    """Tell whether a difference may be the very failure that the test is marked for, and so must not be accepted."""
    if item.stash.get(xfailed_key, None) and not item.config.getoption("runxfail"):
        return True
    marked = (getattr(item, "obj", None), getattr(item, "cls", None))
    return any(getattr(each, "__unittest_expecting_failure__", False) for each in marked)
