"""`assertTrue(a in b)` becomes `assertIn(a, b)`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from trueup.asserts.examples import in_test_case
from trueup.asserts.methods import MethodCall, specific_method
from trueup.asserts.triggers import on_truth_or_old_name
from trueup.diagnostics import Example, rule
from trueup.editing.edits import Declined, Repair
from trueup.engine.checker import Problem, check

if TYPE_CHECKING:
    from trueup.asserts.assertions import Assertion
    from trueup.asserts.file_context import FileContext


@rule(
    "TA001",
    "vague-assertion",
    summary="`assertTrue` or `assertFalse` hides the values of a comparison",
    description=(
        "`assertTrue(a in b)` fails with `False is not true`, while `assertIn(a, b)` shows both values. The same goes "
        "for `==`, `!=`, `is`, `isinstance` and the orderings. `assertFalse` is reported only where the negation is "
        "exact: `not a == b` is not `a != b`, and `not a < b` is not `a >= b`."
    ),
    message="`{method}` hides the values that `{better}` would show",
    examples=[
        Example(in_test_case("self.assertTrue(3 in range(5))"), in_test_case("self.assertIn(3, range(5))"), True)
    ],
)
def vague_assertion(*, method: str, better: str) -> None: ...


@check(vague_assertion, trigger=on_truth_or_old_name)
def find(file: FileContext) -> Iterator[Problem]:
    from trueup.asserts.assertions import calls_of_methods

    for assertion in calls_of_methods(file, ["assertTrue", "assertFalse"]):
        try:
            test = assertion.arguments()["expr"]
        except Declined:
            continue
        better = specific_method(test, assertion.method == "assertTrue", assertion.values.builtin)
        if better and not _implements(assertion, better.method):
            message = vague_assertion(method=assertion.written, better=better.method)
            yield assertion.problem(message, partial(_repair, better))


def _implements(assertion: Assertion, method: str) -> bool:
    """Whether the call is how a class defines the better method itself."""
    return any(isinstance(node, ast.FunctionDef) and node.name == method for node in assertion.place.path)


def _repair(better: MethodCall, assertion: Assertion) -> Repair:
    from trueup.asserts.rewriting.rewrite import Rewrite
    from trueup.asserts.safety.handlers import require_unread_message
    from trueup.asserts.safety.side_effects import only_reads

    file, place, call = assertion.file, assertion.place, assertion.call
    assertion.require_standard().require_standard(better.method)
    require_unread_message(file, place)
    file.require_no_introspection(place)
    if any(isinstance(node, ast.JoinedStr) for node in place.path):
        raise Declined("it is inside an f-string")
    if (message := assertion.arguments().get("msg")) and not only_reads(assertion.values, message):
        raise Declined("the message would be evaluated before the comparison, and may change its operands")
    rewrite = Rewrite(file, place, call)
    holes = [rewrite.keep(argument) for argument in [*better.operands, *call.args[1:]]]
    holes += [rewrite.keep(keyword) for keyword in call.keywords if keyword.arg == "msg"]
    method = f"{ast.unparse(assertion.attribute.value)}.{better.method}"
    return rewrite.repair(f"Use `{better.method}`", f"{method}({', '.join(holes)})")
