"""`assertTrue(len(items), 3)` compares nothing."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from trueup.analysis.references import references
from trueup.asserts.examples import in_test_case
from trueup.asserts.methods import spellings, without_not
from trueup.asserts.triggers import on_truth_or_old_name
from trueup.diagnostics import Example, rule
from trueup.engine.checker import Problem, check
from trueup.syntax.nodes import identifier, is_literal, last_name

if TYPE_CHECKING:
    from trueup.asserts.file_context import FileContext
    from trueup.asserts.inference import Inference

# `expected`, `want_rows` and `total_expected`, but not `expected_message`
_EXPECTED = r"(?i)(?!.*(?:msg|message|reason))(?:\w+_)?(?:exp|expect(?:ed)?|desired|want(?:ed)?)(?:_\w+|\d)?"
# `isfile`, `has_key`, `startswith`, `allclose`: calls whose result is meant to be tested for truth
_PREDICATE = r"_?(?:is|has|can|all|any|bool|check)\w*|\w*(?:with|equal|close|match|search|exists|contains)\w*"
_MEASURES = ("len", "type", "shape", "dtype", "size", "ndim", "count", "status_code")


@rule(
    "TA003",
    "value-as-message",
    summary="`assertTrue(a, b)` looks like a comparison, but `b` is only the message",
    description=(
        "`assertTrue(len(items), 3)` passes for any list that is not empty. There is no fix, because the test that "
        "was meant may fail."
    ),
    message="`{method}` takes `{value}` as its message, and compares nothing with it",
    help="use `assertEqual` or `assertNotEqual`; if it is the message, write `msg=`",
    examples=[Example(in_test_case('self.assertTrue(len("ab"), 2)'), in_test_case('self.assertEqual(len("ab"), 2)'))],
)
def value_as_message(*, method: str, value: str) -> None: ...


@check(value_as_message, trigger=on_truth_or_old_name)
def find(file: FileContext) -> Iterator[Problem]:
    from trueup.asserts.assertions import calls_of_methods

    for assertion in calls_of_methods(file, spellings("assertTrue", "assertFalse")):
        match assertion.call:
            case ast.Call(_, [actual, second], []) if _looks_compared(assertion.values, actual, second):
                value = " ".join(file.source.segment(second).split())
                shown = f"{value[:37]}..." if len(value) > 40 else value
                yield assertion.problem(value_as_message(method=assertion.written, value=shown))


def _looks_compared(values: Inference, actual: ast.expr, second: ast.expr) -> bool:
    if isinstance(actual, ast.Compare | ast.BoolOp | ast.Starred) or without_not(actual, True)[0] is not actual:
        return False
    if isinstance(second, ast.List | ast.Tuple | ast.Set | ast.Dict):
        return all(map(is_literal, second.values if isinstance(second, ast.Dict) else second.elts))
    if is_literal(second):
        return _is_data(second)
    name, other = last_name(actual), last_name(second)
    is_alike = other == name or (name in ("type", "dtype") and isinstance(second, ast.Attribute))
    if name in _MEASURES and is_alike and not isinstance(actual, ast.Name):  # `len(a), len(b)` or `a.dtype, np.int8`
        return True
    if isinstance(actual, ast.Call) and re.fullmatch(_PREDICATE, name):
        return False
    if any(identifier(node) == other for node in ast.walk(actual)):  # the message shows an input of the check
        return False
    return bool(re.fullmatch(_EXPECTED, other)) or _is_otherwise_unused_data(values, second)


def _is_data(node: ast.expr) -> bool:
    if is_literal(node):
        return not isinstance(getattr(node, "value", 0), str | None)
    return isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict)


def _is_otherwise_unused_data(values: Inference, node: ast.expr) -> bool:
    """Whether a local variable holds a number or a collection, and is used for nothing but this message."""
    scope = values.scope
    if not (isinstance(node, ast.Name) and scope.parent and scope.owner(node.id) is scope):
        return False
    uses = references(scope.source, node.id, scope.source.span(values.place.outermost_function or node))
    return _is_data(values.origins(node)[0]) and len(list(islice(uses, 3))) == 2
