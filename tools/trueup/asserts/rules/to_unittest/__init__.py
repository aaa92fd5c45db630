"""`--to unittest`: inside TestCase classes, `assert` statements and calls of pytest become methods."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from trueup.asserts.examples import PYTEST_STYLE, UNITTEST_STYLE
from trueup.diagnostics import Example, rule
from trueup.engine.checker import Need, Problem, check, on_words

if TYPE_CHECKING:
    from trueup.asserts.file_context import FileContext


@rule(
    "TA005",
    "pytest-style",
    summary="under `--to unittest`, a TestCase uses `assert` or pytest's helpers",
    description=(
        "Inside TestCase classes, `assert` statements and pytest's `raises`, `warns`, `fail` and `skip` become methods "
        "of the class. One that could then pass, fail or raise differently stays, and the finding says why."
    ),
    message="`{construct}` is pytest style",
    examples=[Example(PYTEST_STYLE, UNITTEST_STYLE, True, "--to unittest")],
)
def pytest_style(*, construct: str) -> None: ...


@check(pytest_style, trigger=on_words("assert", "pytest"), needs=Need("to", "unittest"))
def find(file: FileContext) -> Iterator[Problem]:
    from trueup.asserts.rules.to_unittest.convert import constructs, convert

    for place, construct, hierarchy in constructs(file):
        problem = file.problem(pytest_style(construct=construct), place, construct)
        yield problem.with_repair(partial(convert, file, place, construct, hierarchy))
