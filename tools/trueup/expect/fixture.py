"""The object that the `expect` fixture gives to a test."""

from __future__ import annotations

import os

from trueup.expect.files import names
from trueup.expect.recorder import Recorder


class Expect:
    """Compares values with the files of one test. Use it to annotate the `expect` fixture."""

    def __init__(self, recorder: Recorder, directory: str, stem: str, owner: str) -> None:
        self._recorder = recorder
        self._directory = directory
        self._stem = stem
        self._owner = owner
        self._unnamed = 0

    def __call__(self, value: object, name: str | None = None) -> None:
        """Compare a value with its expect file.

        Args:
            value: Text, bytes, data, an array, an ONNX model or an instance of a registered type.
            name: Tells the files of one test apart. Values without a name are numbered in order.
        """
        __tracebackhide__ = True
        self._unnamed += name is None
        file = names.fixture_file(self._stem, self._unnamed if name is None else str(name))
        self._recorder.check(value, self._directory + os.sep + file, self._owner)
