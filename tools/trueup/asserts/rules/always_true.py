"""`assertTrue(n > 0 for n in sizes)` cannot fail."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.asserts.examples import in_test_case
from trueup.asserts.methods import spellings
from trueup.asserts.triggers import on_truth_or_old_name
from trueup.diagnostics import Example, rule
from trueup.engine.checker import Problem, check
from trueup.syntax.nodes import keyword_value

if TYPE_CHECKING:
    from trueup.asserts.file_context import FileContext
    from trueup.asserts.inference import Inference


@rule(
    "TA009",
    "always-true",
    summary="`assertTrue` is given a generator, or something else that is always true",
    description=(
        "`assertTrue(n > 0 for n in sizes)` passes without looking at any size, because a generator is true. So is a "
        "lambda, the result of `map` or `filter`, and a tuple or string that is not empty. There is no fix, because "
        "the test that was meant may fail."
    ),
    message="`{method}` is given {kind}, which is always true",
    examples=[
        Example(
            in_test_case("self.assertTrue(n > 0 for n in [1, 2])"),
            in_test_case("self.assertTrue(all(n > 0 for n in [1, 2]))"),
        )
    ],
)
def always_true(*, method: str, kind: str) -> None: ...


@check(always_true, trigger=on_truth_or_old_name)
def find(file: FileContext) -> Iterator[Problem]:
    from trueup.asserts.assertions import calls_of_methods

    for assertion in calls_of_methods(file, spellings("assertTrue")):
        call, values = assertion.call, assertion.values
        if test := call.args[0] if call.args else keyword_value(call, "expr"):
            kinds = {_kind(values, origin, origin is test) for origin in values.origins(test)}
            if len(kinds) == 1 and (kind := kinds.pop()):
                advice = "wrap it in `all(...)` or `any(...)`" if kind in ("a generator", "an iterator") else ""
                yield assertion.problem(always_true(method=assertion.written, kind=kind))._replace(help=advice)


def _kind(values: Inference, test: ast.expr, is_written_out: bool) -> str:
    match test:
        case ast.GeneratorExp():
            return "a generator"
        case ast.Call(function) if values.builtin(function) in ("map", "filter", "zip"):
            return "an iterator"
        case ast.Lambda() if is_written_out:
            return "a function"
        case ast.Tuple([first, *_]) if is_written_out and not isinstance(first, ast.Starred):
            return "a tuple"
        case ast.Constant(str(text)) if is_written_out and text:
            return "a string"
    return ""
