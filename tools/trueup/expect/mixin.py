"""Expect files and inline values for unittest, with the names that PyTorch and expecttest use."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from trueup.expect.actual import Actual
from trueup.expect.files import names
from trueup.expect.recorder import InlineCall, Recorder
from trueup.expect.serialize.masks import Mask
from trueup.expect.unittest_run import UnittestRun

__unittest = True  # unittest leaves this module's frames out of tracebacks

_CPP_STACK = "\nException raised from"  # what PyTorch appends to an error, and expecttest leaves out


class RunningTest(NamedTuple):
    cls: type | None
    name: str
    recorder: Callable[[], Recorder]


running: list[RunningTest] = []
"""The tests that pytest is running, innermost last."""


class ExpectMixin:
    """Adds `assertExpected` and `assertExpectedInline` to a test class, under unittest or pytest."""

    def assertExpected(
        self,
        value: object,
        subname: str | None = None,
        *,
        rtol: float | None = None,
        atol: float | None = None,
        mask: Mask | Iterable[Mask] = (),
    ) -> None:
        """Compare a value with `expect/<Class>.<method>[-<subname>].expect`, beside the module of the class.

        `subname` tells the files of one test apart. The other arguments are those of the `expect` fixture.
        """
        __tracebackhide__ = True
        cls = type(self)
        module = names.module_file(cls)
        if module is None:
            raise RuntimeError(f"{cls.__qualname__} is not defined in a file, so there is no place for expect files")
        method, recorder = _method_and_recorder(self)
        subname = None if subname is None else str(subname)

        def other_claimant() -> str:
            from trueup.expect.name_clashes import find_namesake

            return find_namesake(module, cls, method, subname)

        directory = module.parent / names.DIRECTORY
        path = directory / names.mixin_file(directory, f"{cls.__qualname__}.{method}", subname)
        owner = f"{module}::{cls.__qualname__}::{method}"
        recorder.check(Actual(value, rtol, atol, mask), str(path), owner, bare=True, other_claimant=other_claimant)

    def assertExpectedInline(
        self,
        actual: object,
        expect: str,
        skip: int = 0,
        ignore_comments: bool = False,
        ignore_empty_lines: bool = False,
        *,
        rtol: float | None = None,
        atol: float | None = None,
        mask: Mask | Iterable[Mask] = (),
    ) -> None:
        """Compare `str(actual)` with a string literal, which accepting rewrites.

        `skip` is the number of helper functions that the literal was passed through. `ignore_comments` leaves out the
        lines that start with `#`, and `ignore_empty_lines` the blank ones. With a tolerance or a mask, the value is
        written as `expect.inline` writes it.
        """
        __tracebackhide__ = True
        if rtol is None and atol is None and not mask:
            actual = _as_expecttest_text(actual, expect)
        if isinstance(actual, str) and (ignore_comments or ignore_empty_lines):
            actual = _without_lines(actual, comments=ignore_comments, empty=ignore_empty_lines)
            if actual == _without_lines(expect, comments=ignore_comments, empty=ignore_empty_lines):
                actual = expect  # the literal keeps the comments and empty lines that it has
        method, recorder = _method_and_recorder(self)
        call = InlineCall(sys._getframe(), "expect", skip)
        recorder.check_inline(Actual(actual, rtol, atol, mask), expect, call, f"{type(self).__qualname__}::{method}")

    def assertExpectedRaisesInline(
        self, exc_type: type[BaseException], callable: Callable[..., object], expect: str, *args: Any, **kwargs: Any
    ) -> None:
        """Compare the message of the exception that `callable(*args, **kwargs)` raises with a string literal."""
        __tracebackhide__ = True
        try:
            callable(*args, **kwargs)
        except exc_type as error:
            message = _as_expecttest_text(error, expect)
        else:
            raise AssertionError(f"{getattr(exc_type, '__name__', exc_type)} was not raised")
        method, recorder = _method_and_recorder(self)
        call = InlineCall(sys._getframe(), "expect")
        recorder.check_inline(Actual(message, None, None, ()), expect, call, f"{type(self).__qualname__}::{method}")


def _as_expecttest_text(value: object, expected: str) -> str:
    text = str.__str__(value if isinstance(value, str) else str(value))  # a plain string, also for a `StrEnum`
    return text if text == expected else text.rsplit(_CPP_STACK, 1)[0]


def _without_lines(text: str, *, comments: bool, empty: bool) -> str:
    def is_ignored(line: str) -> bool:
        return (comments and line.lstrip().startswith("#")) or (empty and not line.strip())

    return "\n".join(line for line in text.split("\n") if not is_ignored(line))


def _method_and_recorder(test: ExpectMixin) -> tuple[str, Recorder]:
    method = getattr(test, "_testMethodName", "")
    if running and running[-1].cls is type(test) and method in ("", running[-1].name):
        return running[-1].name, running[-1].recorder()
    return method, UnittestRun.of(test).recorder(test, names.module_file(type(test)))
