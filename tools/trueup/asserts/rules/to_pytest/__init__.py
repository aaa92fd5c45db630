"""`--to pytest`: methods of TestCase become `assert` statements and calls of pytest.

To convert another method, add a function with `@condition_for` or `@converts` to any module of this package.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from trueup.asserts.examples import PYTEST_STYLE, UNITTEST_STYLE
from trueup.diagnostics import Example, rule
from trueup.engine.checker import Need, Problem, check, on_patterns

if TYPE_CHECKING:
    from trueup.asserts.file_context import FileContext


@rule(
    "TA004",
    "unittest-style",
    summary="under `--to pytest`, an assertion is a method of TestCase",
    description=(
        "The `assert*` methods and `fail` become `assert` statements and calls of pytest. One that could "
        "then pass, fail or raise differently stays, and the finding says why."
    ),
    message="`{method}` is unittest style",
    examples=[Example(UNITTEST_STYLE, PYTEST_STYLE, True, "--to pytest")],
)
def unittest_style(*, method: str) -> None: ...


@check(unittest_style, trigger=on_patterns("assert[A-Z_]", r"fail(?:\b|If|Unless)"), needs=Need("to", "pytest"))
def find(file: FileContext) -> Iterator[Problem]:
    from trueup.asserts.rules.to_pytest.convert import assertions_to_convert, convert

    message = cache(unittest_style)
    for assertion in assertions_to_convert(file):
        yield assertion.problem(message(method=assertion.written), convert)
