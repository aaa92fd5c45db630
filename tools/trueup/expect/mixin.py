"""Expect files for unittest, named as PyTorch names them."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from trueup.expect.expectation import Expectation, shown
from trueup.expect.files import names
from trueup.expect.recorder import Recorder, accept_variable_is_set

__unittest = True  # unittest leaves this module's frames out of tracebacks


class RunningTest(NamedTuple):
    cls: type | None
    name: str
    recorder: Callable[[], Recorder]


running: list[RunningTest] = []
"""The tests that pytest is running, innermost last."""


class ExpectMixin:
    """Adds `assertExpected` to a test class, under unittest or pytest."""

    def assertExpected(self, value: object, subname: str | None = None) -> None:
        """Compare a value with `expect/<Class>.<method>[-<subname>].expect`, beside the module of the class.

        Args:
            value: Text, bytes, data, an array, an ONNX model or an instance of a registered type.
            subname: Tells the files apart, where a test has more than one.
        """
        __tracebackhide__ = True
        cls = type(self)
        module = names.module_file(cls)
        if module is None:
            raise RuntimeError(f"{cls.__qualname__} is not defined in a file, so there is no place for expect files")
        method = getattr(self, "_testMethodName", "")
        if running and running[-1].cls is cls and method in ("", running[-1].name):
            method, recorder = running[-1].name, running[-1].recorder()
        else:
            recorder = _UnittestRun.of(self).recorder(self, module)
        subname = None if subname is None else str(subname)

        def other_claimant() -> str:
            from trueup.expect.name_clashes import find_namesake

            return find_namesake(module, cls, method, subname)

        directory = module.parent / names.DIRECTORY
        path = directory / names.mixin_file(directory, f"{cls.__qualname__}.{method}", subname)
        recorder.check(
            value, str(path), f"{module}::{cls.__qualname__}::{method}", bare=True, other_claimant=other_claimant
        )


def _accept_command(module: Path) -> str:
    return f"trueup expect --accept -- {shlex.quote(shown(str(module)))}\nWithout pytest, set EXPECTTEST_ACCEPT=1."


class _UnittestRun:
    """Writes accepted values when unittest reports that their test has passed.

    It hooks into the result because nothing in a test case runs late enough to know: a cleanup can still fail.
    """

    def __init__(self, result: Any) -> None:
        self._result = result
        self._claims: dict[str, Expectation] = {}
        self._recorders: dict[int, tuple[object, Recorder]] = {}
        self._accepting = result is not None and accept_variable_is_set()
        if self._accepting:
            self._add_success, result.addSuccess = result.addSuccess, self._passed

    @classmethod
    def of(cls, test: object) -> _UnittestRun:
        result = getattr(getattr(test, "_outcome", None), "result", None)
        if result is None:
            return cls(None)
        if "_trueup_expect" not in vars(result):
            result._trueup_expect = cls(result)
        run: _UnittestRun = result._trueup_expect
        return run

    def recorder(self, test: Any, module: Path) -> Recorder:
        if id(test) in self._recorders:
            return self._recorders[id(test)][1]
        recorder = Recorder(
            self._claims,
            accepting=lambda: self._accepting and not test._outcome.expecting_failure,
            command=lambda: _accept_command(module),
            colour=False,
        )
        if self._accepting:
            self._recorders[id(test)] = (test, recorder)  # holding the test keeps its id from being reused
        return recorder

    def _passed(self, test: object) -> None:
        from trueup.expect.files.store import write

        recorded = self._recorders.pop(id(test))[1].expectations if id(test) in self._recorders else []
        try:
            for each in {each.path: each for each in recorded if each.differs}.values():
                write(each.path, each.content, each.file_digest)
                print(f"{'added' if each.state == 'missing' else 'changed'} {shown(each.path)}", file=sys.stderr)
        except OSError:
            self._result.addError(test, sys.exc_info())
        else:
            self._add_success(test)
