"""How a module of this package declares which methods it converts."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

from trueup.asserts.assertions import Assertion
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.safety.pytest_rewriting import require_faithful_rewriting, unsafe_chain_operands
from trueup.asserts.safety.side_effects import is_inert, require_same_order
from trueup.editing.edits import Declined, Repair
from trueup.syntax.nodes import contains


class Condition(NamedTuple):
    """The test of an `assert` statement, as a template."""

    template: str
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
    links = unsafe_chain_operands(values, operands[0]) if assertion.method == "assertTrue" else []
    require_faithful_rewriting(values, links or operands)
    if assertion.call.keywords:
        require_same_order(values, operands)
    if message and not is_inert(values, message, evaluated=operands):
        raise Declined("the message may raise or have an effect, and `assert` evaluates it only on failure")
    options = dict(list(arguments.items())[2:])
    written = write(rewrite, assertion.method, *operands[:2], **options)
    test, safe = Condition(written) if isinstance(written, str) else written
    statement = f"assert {test}, {rewrite.keep(message)}" if message else f"assert {test}"
    return rewrite.repair("Use `assert`", statement, safe=safe)
