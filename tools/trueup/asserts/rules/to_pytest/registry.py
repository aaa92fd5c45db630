"""How a module of this package declares which methods it converts."""

from __future__ import annotations

import ast
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from trueup.asserts.assertions import Assertion
from trueup.asserts.inference import Inference
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.rules.to_pytest.in_handlers import without_caught_exception
from trueup.asserts.safety.pytest_rewriting import require_faithful_rewriting, unsafe_chain_operands
from trueup.asserts.safety.side_effects import calls_only_getters, has_visible_effect, is_inert, require_same_order
from trueup.editing.edits import Declined, Repair
from trueup.syntax.nodes import contains, is_literal


class Condition(NamedTuple):
    """The test of each `assert` statement that takes a method's place, as a template."""

    templates: Sequence[str]
    safe: bool = True
    """False if an exotic operand is judged differently, such as one that would raise TypeError instead of failing."""


Converter: TypeAlias = Callable[[Assertion], Repair]
ConditionWriter: TypeAlias = Callable[..., Condition | str]
"""Takes the `Rewrite`, the method's name, the operands by position, and `places` and the like by keyword."""

CONVERTERS: dict[str, Converter] = {}


def converts(*methods: str) -> Callable[[Converter], Converter]:
    """Declare the function that gives the repair for calls of some methods."""

    def register(convert: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(methods, convert))
        return convert

    return register


def condition_for(*methods: str) -> Callable[[ConditionWriter], ConditionWriter]:
    """Declare that calls of some methods become `assert` statements, whose test the function writes."""

    def register(write: ConditionWriter) -> ConditionWriter:
        converts(*methods)(partial(_to_assert_statement, write))
        return write

    return register


def _to_assert_statement(write: ConditionWriter, assertion: Assertion) -> Repair:
    file, place, values = assertion.file, assertion.place, assertion.values
    rewrite = Rewrite(file, place, assertion.statement)
    arguments = assertion.arguments()
    message = arguments.pop("msg", None)
    operands = list(arguments.values())
    if isinstance(place.scope.node, ast.ClassDef):
        raise Declined("pytest would add its temporary variables to the class whose body this is")
    if ":=" in file.source.segment(assertion.call) and contains(assertion.call, ast.NamedExpr):
        raise Declined("pytest's rewriting of `assert` can reorder or repeat an assignment expression")
    require_faithful_rewriting(values, _evaluated_by_pytest(assertion, operands))
    if assertion.call.keywords:
        require_same_order(values, operands)
    is_message_safe = not message or _require_skippable(values, message, operands)
    if file.is_idiomatic:
        operands = without_caught_exception(rewrite, operands, message)
    explanation = _message(rewrite, message) if message else ""
    if not file.pytest.rewrites_asserts and assertion.method not in ("assertTrue", "assertFalse"):
        operands, explanation = _with_values_shown(rewrite, assertion.method, operands, message, explanation)
    written = write(rewrite, assertion.method, *operands[:2], **dict(list(arguments.items())[2:]))
    tests, safe = Condition([written]) if isinstance(written, str) else written
    title = "Use `assert`" if is_message_safe else "Use `assert`, which makes the calls in the message only on failure"
    return rewrite.repair(
        title, *(f"assert {test}, {explanation}".removesuffix(", ") for test in tests), safe=safe and is_message_safe
    )


def _evaluated_by_pytest(assertion: Assertion, operands: list[ast.expr]) -> list[ast.expr]:
    """The operands, with a chain taken apart if its links will be joined by `and`, or are only asked to hold."""
    test = operands[0]
    if assertion.method != "assertTrue" or not isinstance(test, ast.Compare):
        return operands
    if assertion.file.is_idiomatic:
        return [test.left, *test.comparators]
    return unsafe_chain_operands(assertion.values, test) or operands


def _require_skippable(values: Inference, message: ast.expr, operands: list[ast.expr]) -> bool:
    """A method always evaluates its message, and `assert` only on failure. Say whether that is certainly harmless."""
    if is_inert(values, message, evaluated=operands):
        return True
    if values.file.is_idiomatic and not has_visible_effect(values, message):
        return calls_only_getters(values, message)
    raise Declined("the message may raise or have an effect, and `assert` evaluates it only on failure")


def _message(rewrite: Rewrite, message: ast.expr) -> str:
    if rewrite.file.is_idiomatic and isinstance(message, ast.Constant) and not isinstance(message.value, str):
        return json.dumps(str(message.value))  # to linters, `assert a, 3` is a comparison gone wrong
    return rewrite.keep(message)


def _with_values_shown(
    rewrite: Rewrite, method: str, operands: list[ast.expr], message: ast.expr | None, explanation: str
) -> tuple[list[ast.expr], str]:
    """Where pytest shows no values, the operands get variables, and a message such as `f"{actual=}"` shows those."""
    if message and not isinstance(message, ast.Constant | ast.Name):
        return operands, explanation  # it is built from the values that matter
    count = 1 if method.endswith(("Instance", "Subclass")) else 2
    roles = ("expected", "actual") if is_literal(operands[0]) else ("actual", "expected")
    shown = [
        node if rewrite.values.is_repeatable(node) else rewrite.stand_in(node, role)
        for node, role in zip(operands[:count], roles, strict=False)
    ]
    if fields := ", ".join(f"{{{node.id}=}}" for node in shown if isinstance(node, ast.Name)):
        if isinstance(message, ast.Constant):
            fields = f"{str(message.value).replace('{', '{{').replace('}', '}}')}: {fields}"
        alternative = f"{explanation} or " if isinstance(message, ast.Name) else ""  # a helper's `msg=None`
        explanation = f"{alternative}f{json.dumps(fields, ensure_ascii=False)}"
    return [*shown, *operands[count:]], explanation
