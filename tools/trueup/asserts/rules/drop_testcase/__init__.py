"""`--drop-testcase`: subclasses of TestCase become plain pytest classes, a whole hierarchy at a time.

`convert` has the steps in order. Each step raises `Declined` if the hierarchy has to stay as it is.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.engine.checker import Need, Problem, check, on_words

if TYPE_CHECKING:
    from trueup.asserts.file_context import FileContext

_BEFORE = """\
import unittest


class CartTests(unittest.TestCase):
    def setUp(self):
        self.cart = ["tea"]

    def test_size(self):
        assert len(self.cart) == 1


if __name__ == "__main__":
    unittest.main()
"""
_AFTER = """\
class TestCart:
    def setup_method(self):
        self.cart = ["tea"]

    def test_size(self):
        assert len(self.cart) == 1
"""


@rule(
    "TA010",
    "unittest-class",
    summary="under `--drop-testcase`, a class derives from TestCase",
    description=(
        "The class becomes a plain pytest class, together with its bases, mixins and subclasses. If one of them "
        "needs TestCase, or a test could stop or start to run, they all stay and the finding says why. "
        "`unittest.main()` and `setUpModule` follow the classes of their file, and a named skip such as "
        "`needs_db = skipUnless(...)` becomes a mark."
    ),
    message="`{name}` is written for unittest",
    examples=[Example(_BEFORE, _AFTER, True, "--to pytest --drop-testcase")],
)
def unittest_class(*, name: str) -> None: ...


@check(unittest_class, trigger=on_words("class", "skip"), needs=Need("drop-testcase"))
def find(file: FileContext) -> Iterator[Problem]:
    from trueup.asserts.rules.drop_testcase.convert import class_repairs
    from trueup.asserts.rules.drop_testcase.leftovers import leftover_repairs
    from trueup.asserts.rules.drop_testcase.named_skips import named_skip_repairs

    for name, span, symbol, repair in (*class_repairs(file), *leftover_repairs(file), *named_skip_repairs(file)):
        yield Problem(unittest_class(name=name), span, symbol, name).with_repair(repair)
