"""The methods that compare containers, and check more or less than `==` does."""

from __future__ import annotations

import ast
from typing import Any

from trueup.analysis.references import has_match
from trueup.analysis.scopes import Source
from trueup.asserts.inference import Inference
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.rules.to_pytest.registry import Condition, condition_for
from trueup.asserts.safety.side_effects import is_inert
from trueup.editing.edits import Declined
from trueup.syntax.nodes import contains, is_literal

_TYPES = {
    "assertListEqual": "list",
    "assertTupleEqual": "tuple",
    "assertDictEqual": "dict",
    "assertMultiLineEqual": "str",
}


@condition_for(*_TYPES)
def _of_one_type(rewrite: Rewrite, method: str, first: ast.expr, second: ast.expr) -> str:
    values, kind = rewrite.values, _TYPES[method]
    unsure = [operand for operand in (first, second) if values.type_of(operand) != kind]
    if unsure and kind in ("dict", "str") and any(_redefines_equality(source, kind) for source in rewrite.file.nearby):
        raise Declined(f"it compares with `!=`, and a subclass of {kind} nearby defines `__eq__` or `__ne__`")
    if rewrite.file.is_idiomatic:
        return f"{rewrite.keep(first)} == {rewrite.keep(second)}"
    # The type checks may cut the condition short, so whatever can raise is evaluated before it.
    is_second_early = second in unsure or (bool(unsure) and not is_inert(values, second))
    is_first_early = first in unsure or (is_second_early and not is_inert(values, first))
    holes = {
        first: rewrite.reuse(first, "actual" if first in unsure else "expected")
        if is_first_early
        else rewrite.keep(first),
        second: rewrite.reuse(second, "expected" if first in unsure else "actual")
        if is_second_early
        else rewrite.keep(second),
    }
    checks = [f"{rewrite.builtin('isinstance')}({holes[operand]}, {rewrite.builtin(kind)})" for operand in unsure]
    return " and ".join([*checks, f"{holes[first]} == {holes[second]}"])


def _redefines_equality(source: Source, kind: str) -> bool:
    subclass = rf"class \w+\([^)]*(?i:{kind})\b"  # `class Headers(OrderedDict)`
    return has_match(source, subclass) and has_match(source, r"__(?:eq|ne)__")


@condition_for("assertSetEqual")
def _sets(rewrite: Rewrite, _method: str, first: ast.expr, second: ast.expr) -> str:
    if {rewrite.values.type_of(first), rewrite.values.type_of(second)} <= {"set", "frozenset"}:
        return f"{rewrite.keep(first)} == {rewrite.keep(second)}"
    if rewrite.file.is_idiomatic:
        return f"{_as(rewrite, 'set', first)} == {_as(rewrite, 'set', second)}"
    raise Declined("it accepts whatever has a `difference` method and nothing else, and an operand may not be a set")


@condition_for("assertSequenceEqual")
def _sequences(
    rewrite: Rewrite, _method: str, first: ast.expr, second: ast.expr, seq_type: ast.expr | None = None
) -> Condition | str:
    values = rewrite.values
    if seq_type:
        if (kind := values.builtin(seq_type)) not in ("list", "tuple"):
            raise Declined("its `seq_type` is neither list nor tuple")
        return _of_one_type(rewrite, f"assert{kind.title()}Equal", first, second)
    types = {values.type_of(first), values.type_of(second)}
    if len(types) == 1 and types <= {"list", "tuple", "str", "bytes", "range"}:
        return f"{rewrite.keep(first)} == {rewrite.keep(second)}"
    if rewrite.file.is_idiomatic:
        kind = "tuple" if "tuple" in types and "list" not in types else "list"
        return f"{_as(rewrite, kind, first)} == {_as(rewrite, kind, second)}"
    if types <= {"list", "tuple", "range"} and (_holds_literals(values, first) or _holds_literals(values, second)):
        # Between two types, the method compares elements with `!=`.
        return Condition([f"{_as(rewrite, 'list', first)} == {_as(rewrite, 'list', second)}"], safe=False)
    raise Declined(
        "it ignores the types of sequences but fails on other iterables, which neither `==` nor `list()` does"
    )


def _as(rewrite: Rewrite, kind: str, node: ast.expr) -> str:
    """An operand converted to a builtin type, unless it has that already."""
    return (
        rewrite.keep(node) if rewrite.values.type_of(node) == kind else f"{rewrite.builtin(kind)}({rewrite.keep(node)})"
    )


def _holds_literals(values: Inference, node: ast.expr) -> bool:
    """Whether a collection is written out here with hashable constants. A variable may have been changed since."""
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return all(is_literal(e) or (isinstance(e, ast.Tuple) and _holds_literals(values, e)) for e in node.elts)
    return values.type_of(node) in ("range", "str")


@condition_for("assertCountEqual")
def _counts(rewrite: Rewrite, _method: str, first: ast.expr, second: ast.expr) -> Condition:
    values, operands = rewrite.values, (first, second)
    hashable = [operand for operand in operands if _holds_literals(values, operand)]
    displays = (origin for node in operands for origin in values.origins(node) if not isinstance(origin, ast.Call))
    elements = (child for display in displays for child in ast.iter_child_nodes(display))
    if not hashable or any(contains(element, ast.List, ast.Dict, ast.Set, ast.Call) for element in elements):
        raise Declined("it also counts elements that can be neither hashed nor sorted")

    constants: list[Any] = [getattr(item, "value", None) for item in getattr(hashable[0], "elts", ())]
    can_sort = rewrite.file.is_idiomatic and set(map(type, constants)) in ({str}, {int})

    def counted(operand: ast.expr) -> str:
        if can_sort:
            match operand:
                case ast.Call(function, [inner], []) if values.builtin(function) in ("list", "tuple"):
                    operand = inner
            is_sorted = isinstance(operand, ast.List) and operand is hashable[0] and constants == sorted(constants)
            return rewrite.keep(operand) if is_sorted else f"{rewrite.builtin('sorted')}({rewrite.keep(operand)})"
        # A Counter reads a mapping as counts, and None as empty.
        is_plain = operand in hashable or values.type_of(operand) in ("tuple", "set")
        counter = f"{rewrite.module('collections')}.Counter"
        return f"{counter}({rewrite.keep(operand) if is_plain else _as(rewrite, 'list', operand)})"

    return Condition([f"{counted(first)} == {counted(second)}"], safe=len(hashable) == 2)
