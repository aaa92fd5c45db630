"""The object that the `expect` fixture gives to a test."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable

from trueup.expect.actual import Actual
from trueup.expect.files import names
from trueup.expect.recorder import InlineCall, Recorder
from trueup.expect.serialize.masks import Mask


class Expect:
    """Compares values with the files and literals of one test. Use it to annotate the `expect` fixture."""

    def __init__(self, recorder: Recorder, directory: str, stem: str, owner: str) -> None:
        self._recorder = recorder
        self._directory = directory
        self._stem = stem
        self._owner = owner
        self._unnamed = 0

    def __call__(
        self,
        value: object,
        name: str | None = None,
        *,
        rtol: float | None = None,
        atol: float | None = None,
        mask: Mask | Iterable[Mask] = (),
    ) -> None:
        """Compare a value with its expect file.

        Args:
            value: Text, bytes, data, an array, a DataFrame, an ONNX model or an instance of a registered type.
            name: Tells the files of one test apart. Values without a name are numbered in order.
            rtol: A float may be off by `atol + rtol * abs(stored)`. Without either, floats are exact.
            atol: See `rtol`.
            mask: The parts that vary: dotted paths such as `items.*.id`, and compiled patterns for text.
        """
        __tracebackhide__ = True
        self._unnamed += name is None
        file = names.fixture_file(self._stem, self._unnamed if name is None else str(name))
        self._recorder.check(Actual(value, rtol, atol, mask), self._directory + os.sep + file, self._owner)

    def inline(
        self,
        value: object,
        expected: str,
        *,
        rtol: float | None = None,
        atol: float | None = None,
        mask: Mask | Iterable[Mask] = (),
    ) -> None:
        """Compare a value with a string literal, which accepting rewrites. Start with an empty one."""
        __tracebackhide__ = True
        call = InlineCall(sys._getframe(), "expected")
        self._recorder.check_inline(Actual(value, rtol, atol, mask), expected, call, self._owner, typed=True)
