"""Expect files for unittest, named as PyTorch names them."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from trueup.expect import names
from trueup.expect.recorder import Recorder, Use, accept_variable_is_set, shown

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
        module = module_file(cls)
        if module is None:
            raise RuntimeError(f"{cls.__qualname__} is not defined in a file, so there is no place for expect files")
        method = getattr(self, "_testMethodName", "")
        if running and running[-1].cls is cls and method in ("", running[-1].name):
            method, recorder = running[-1].name, running[-1].recorder()
        else:
            recorder = _UnittestRun.of(self).recorder(self, module)
        subname = None if subname is None else str(subname)

        def rival() -> str:
            from trueup.expect.rivals import find_rival

            return find_rival(module, cls, method, subname)

        directory = module.parent / names.DIRECTORY
        path = directory / names.mixin_file(directory, f"{cls.__qualname__}.{method}", subname)
        recorder.check(value, str(path), f"{module}::{cls.__qualname__}::{method}", bare=True, rival=rival)


def module_file(cls: type) -> Path | None:
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return Path(os.path.realpath(file)) if file else None


def _accept_command(module: Path) -> str:
    return f"trueup expect --accept -- {shlex.quote(shown(str(module)))}\nWithout pytest, set EXPECTTEST_ACCEPT=1."


class _UnittestRun:
    """Writes accepted values when unittest reports that their test has passed.

    It hooks into the result because nothing in a test case runs late enough to know: a cleanup can still fail.
    """

    def __init__(self, result: Any) -> None:
        self._result = result
        self._claims: dict[str, Use] = {}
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
        from trueup.expect.store import write

        uses = self._recorders.pop(id(test))[1].uses if id(test) in self._recorders else []
        try:
            for use in {use.path: use for use in uses if use.state in ("missing", "stale")}.values():
                write(use.path, use.content, use.before)
                print(f"{'added' if use.state == 'missing' else 'changed'} {shown(use.path)}", file=sys.stderr)
        except OSError:
            self._result.addError(test, sys.exc_info())
        else:
            self._add_success(test)
