"""`assertAlmostEqual` and its negation.

The method passes if its operands are equal, and else if `round(abs(a - b), places) == 0` or `abs(a - b) <= delta`.
"""

from __future__ import annotations

import ast
import re
from decimal import Decimal
from typing import NamedTuple

from trueup.analysis.references import Place
from trueup.analysis.scopes import Binding
from trueup.asserts.inference import Inference
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.rules.to_pytest.registry import Condition, condition_for
from trueup.asserts.safety.operand_types import may_be_array, may_be_decimal, may_be_quantity, may_equal_anything
from trueup.asserts.safety.overrides import class_of_self
from trueup.asserts.safety.side_effects import is_inert
from trueup.editing.edits import Declined
from trueup.syntax.nodes import is_literal, last_name

_DEFAULT_PLACES = 7
_NUMBERS = ("int", "float", "complex")
_CONTAINERS = ("list", "tuple", "dict", "set", "frozenset", "str", "bytes", "NoneType")
_NUMERIC_FUNCTIONS = (
    "math.",
    "cmath.",
    "statistics.",
    "builtins.abs",
    "builtins.round",
    "builtins.sum",
    "builtins.complex",
    "decimal.",
    "fractions.",
)
_FINITE_CONSTANTS = ("math.pi", "math.e", "math.tau")


class _Bound(NamedTuple):
    places: ast.expr | None = None
    delta: ast.expr | None = None


@condition_for("assertAlmostEqual", "assertNotAlmostEqual")
def _almost_equal(
    rewrite: Rewrite, method: str, first: ast.expr, second: ast.expr, **given: ast.expr
) -> Condition | str:
    values, tolerance, negated = rewrite.values, _Bound(**given), "Not" in method
    if len(given) > 1:
        raise Declined("it has both `places` and `delta`")
    for name, bound in given.items():
        if not _is_never_none(values, bound):
            raise Declined(f"`{name}` may be None, which means 7 places")
    if rewrite.file.is_idiomatic:
        if not negated and {values.type_of(first), values.type_of(second)}.intersection(_CONTAINERS):
            return f"{rewrite.keep(first)} == {rewrite.keep(second)}"  # they pass only by being equal
        if tolerance.delta and any(last_name(origin) == "timedelta" for origin in values.origins(tolerance.delta)):
            return _distance_test(rewrite, _difference(rewrite, first, second), tolerance, negated)
        # Equal sets or nested lists pass the method, and `approx` rejects them.
        are_numbers = negated or _looks_numeric(values, first) or _looks_numeric(values, second)
        if (are_numbers or rewrite.file.context.unsafe_fixes) and (
            test := _with_approx(rewrite, first, second, tolerance, negated)
        ):
            return Condition([test], safe=are_numbers)
    if (negated and rewrite.file.is_idiomatic) or _is_near_when_equal(values, first, second, tolerance):
        return _distance_test(rewrite, _difference(rewrite, first, second), tolerance, negated)
    if not all(is_inert(values, bound) for bound in given.values()):
        raise Declined("its tolerance may raise or have an effect, and would not be evaluated for equal operands")
    a, b = rewrite.reuse_pair(first, second)
    test = _distance_test(rewrite, f"{a} - {b}", tolerance, negated)
    # `assertNotAlmostEqual` subtracts first, so that it raises for equal objects that are no numbers.
    return f"{test} and not {a} == {b}" if negated else f"{a} == {b} or {test}"


def _difference(rewrite: Rewrite, first: ast.expr, second: ast.expr) -> str:
    match first, second:
        case (other, ast.Constant(0)) | (ast.Constant(0), other):
            return rewrite.keep(other)
    return f"{rewrite.keep(first)} - {rewrite.keep(second)}"


def _distance_test(rewrite: Rewrite, difference: str, tolerance: _Bound, negated: bool) -> str:
    distance = f"{rewrite.builtin('abs')}({difference})"
    if tolerance.delta:
        return f"{distance} {'>' if negated else '<='} {rewrite.keep(tolerance.delta)}"
    places = rewrite.keep(tolerance.places) if tolerance.places else _DEFAULT_PLACES
    return f"{rewrite.builtin('round')}({distance}, {places}) {'!=' if negated else '=='} 0"


def _is_never_none(values: Inference, bound: ast.expr) -> bool:
    """Whether it is a number, a sum, or a call of a class such as `Decimal` or `timedelta`."""
    match bound:
        case ast.Attribute(ast.Name(receiver), name) if cls := class_of_self(receiver, values.scope):
            sources = values.file.hierarchies.of_class(cls).sources
            assigned = [value for source in sources for value in re.findall(rf"\b{name}(?::.*)? *= *(\S)", source.text)]
            return bool(assigned) and all(value.isdigit() for value in assigned)  # `tolerance = 0.1` in the class
    return all(
        isinstance(origin, ast.BinOp)
        or values.type_of(origin) in _NUMBERS
        or (isinstance(origin, ast.Call) and last_name(origin) in ("Decimal", "Fraction", "timedelta"))
        for origin in values.origins(bound)
    )


def _is_near_when_equal(values: Inference, first: ast.expr, second: ast.expr, tolerance: _Bound) -> bool:
    """Whether the distance alone decides. It does not for infinities, or for what cannot be subtracted."""
    if tolerance.delta and not all(isinstance(origin, ast.Constant) for origin in values.origins(tolerance.delta)):
        return False  # it may be negative
    file = values.file
    for finite, other in ((second, first), (first, second)):
        if _is_finite(values, finite):
            if values.type_of(other) in _NUMBERS:
                return True
            is_exotic = may_be_array(file) or may_be_quantity(file) or may_equal_anything(values)
            return not is_exotic and not (_may_clash_with_decimal(values, finite) and may_be_decimal(file))
    return False


def _is_finite(values: Inference, node: ast.expr) -> bool:
    return values.type_of(node) == "int" or all(_is_finite_constant(values, origin) for origin in values.origins(node))


def _is_finite_constant(values: Inference, node: ast.expr) -> bool:
    match node:
        case ast.Constant(int() | float() | complex() as number):
            return abs(number) < 1e30  # so that a short product cannot overflow
        case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
            return _is_finite_constant(values, operand)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div(), right):
            return _is_finite_constant(values, left) and _is_finite_constant(values, right)
    return values.file.names.qualified(node, values.scope) in _FINITE_CONSTANTS


def _may_clash_with_decimal(values: Inference, number: ast.expr) -> bool:
    """`Decimal("0.5") == 0.5`, but subtracting them raises. No such trouble comes with 0.3, or with an int."""
    if is_literal(number) and isinstance(value := ast.literal_eval(number), float):
        return Decimal(repr(value)) == value
    return values.type_of(number) != "int"


def _looks_numeric(values: Inference, node: ast.expr, depth: int = 3) -> bool:
    """Whether it is a number, or comes from arithmetic, following variables and this file's functions a few steps."""
    if values.type_of(node) or not depth:
        return values.type_of(node) in _NUMBERS
    match node:
        case ast.BinOp(left, operator, right) if not {values.type_of(left), values.type_of(right)}.intersection(
            _CONTAINERS
        ):
            is_division = isinstance(operator, ast.Div | ast.FloorDiv | ast.Pow)
            return is_division or _looks_numeric(values, left, depth) or _looks_numeric(values, right, depth)
        case ast.UnaryOp(ast.USub()):
            return True
        case ast.Name() if (origins := values.origins(node)) != [node]:
            return _looks_numeric(values, origins[0], depth - 1)
        case ast.Call(callee) if isinstance(target := values.file.names.resolve_one(callee, values.scope), Binding):
            function, source = target.node, target.scope.source
            if source is not values.file.source or not isinstance(function, ast.FunctionDef):
                return False
            inside = Inference(values.file, Place(source, [function], target.scope.child(function)))
            last = function.body[-1]
            return (
                isinstance(last, ast.Return)
                and last.value is not None
                and _looks_numeric(inside, last.value, depth - 1)
            )
    name = values.file.names.qualified(node.func if isinstance(node, ast.Call) else node, values.scope) or ""
    return name.startswith(_NUMERIC_FUNCTIONS)


def _with_approx(rewrite: Rewrite, first: ast.expr, second: ast.expr, tolerance: _Bound, negated: bool) -> str:
    """The comparison with `pytest.approx`, or nothing if that could fail where the method passes."""
    values, file = rewrite.values, rewrite.file
    if may_be_quantity(file):
        return ""
    if is_literal(first) and not is_literal(second):
        first, second = second, first
    # pytest warns if the tolerance for a Decimal is a float.
    decimal = _decimal_class(values, second)
    may_warn = not values.type_of(second) and file.pytest.warnings_are_errors and may_be_decimal(file)
    if (decimal and tolerance.delta and not _decimal_class(values, tolerance.delta)) or (may_warn and not decimal):
        return ""
    if tolerance.delta:
        bound = rewrite.keep(tolerance.delta)
    elif not (bound := _half_of_last_place(tolerance.places, negated)):
        return ""
    elif decimal:
        bound = f'{decimal}("{bound}")'
    approx = f"{rewrite.module('pytest')}.approx({rewrite.keep(second)}, abs={bound})"
    return f"{rewrite.keep(first)} {'!=' if negated else '=='} {approx}"


def _decimal_class(values: Inference, node: ast.expr) -> str:
    """How the file spells `Decimal`, if that made a value."""
    made = values.origins(node)[0]
    return ast.unparse(made.func) if isinstance(made, ast.Call) and last_name(made) == "Decimal" else ""


def _half_of_last_place(places: ast.expr | None, negated: bool) -> str:
    """The largest distance that can round to zero, as a literal: `5e-8` for 7 places."""
    count = _DEFAULT_PLACES if places is None else ast.literal_eval(places) if is_literal(places) else None
    if not isinstance(count, int) or not 0 <= count < 300:
        return ""
    literal = f"5e-{count + 1}" if count > 3 else f"0.{'0' * count}5"
    # The float 0.005 is a little over 0.005, so it does not round to zero, and yet it is within `abs=0.005`.
    return "" if negated and float(literal) > Decimal(literal) else literal
