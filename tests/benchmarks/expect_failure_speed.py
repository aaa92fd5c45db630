"""Time a failing expectation at one size and at ten times that: python tests/benchmarks/expect_failure_speed.py

The exit status is 1 if ten times the size costs over 12 times as much.
"""

import sys
import tempfile
import time
import unittest
from pathlib import Path

from trueup.expect import ExpectError, ExpectMixin

SHAPES = {
    "every third line changed": lambda size, word: "".join(f"{n} {word * (n % 3 == 0)}.\n" for n in range(size)),
    "lines that repeat": lambda size, word: "".join(f"{n % 7} {word * (n % 5 == 0)}.\n" for n in range(size)),
    "one long line": lambda size, word: "left " * size + word + " right" * size,
}


class Case(ExpectMixin, unittest.TestCase):
    pass


def fail(folder, shape, size):
    """The least CPU time of a failure, and the length of its message."""
    (folder / "expect/Case.runTest.expect").write_text(shape(size, "old"))
    value, times = shape(size, "new"), []
    for _ in range(7):
        start = time.process_time()
        try:
            Case().assertExpected(value)
        except ExpectError as error:
            message = str(error)
        times.append(time.process_time() - start)
    assert "is stale" in message
    return min(times), len(message)


def main():
    ratios = []
    with tempfile.TemporaryDirectory() as name:
        Path(name, "expect").mkdir()
        sys.modules[__name__].__file__ = str(Path(name, "case.py"))  # expect files lie beside their test's module
        for title, shape in SHAPES.items():
            (small, _), (large, length) = (fail(Path(name), shape, size) for size in (2000, 20_000))
            ratios.append(large / small)
            print(f"{title}: {large:.3f} s and {length:,} characters at 20,000; {ratios[-1]:.1f} times 2,000")
    return int(max(ratios) > 12)


if __name__ == "__main__":
    sys.exit(main())
