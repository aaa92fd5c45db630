"""For each comparing method of TestCase, the condition that holds exactly when the method passes."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from trueup.analysis.scopes import Source
from trueup.asserts.draft import Draft
from trueup.asserts.places import Stays, identifier
from trueup.asserts.pytest_rewriting import is_unsafe_chain
from trueup.asserts.searches import has_match
from trueup.asserts.sharpen import without_not
from trueup.asserts.suite import Suite
from trueup.asserts.values import contains, is_literal

Arguments = dict[str, ast.expr]

_OPERATORS = {
    "assertEqual": "==",
    "assertNotEqual": "!=",
    "assertIs": "is",
    "assertIsNot": "is not",
    "assertLess": "<",
    "assertLessEqual": "<=",
    "assertGreater": ">",
    "assertGreaterEqual": ">=",
    "assertIn": "in",
    "assertNotIn": "not in",
}
_NEGATIONS: dict[type[ast.cmpop], str] = {ast.In: "not in", ast.NotIn: "in", ast.Is: "is not", ast.IsNot: "is"}
_TYPES = {
    "assertListEqual": "list",
    "assertTupleEqual": "tuple",
    "assertDictEqual": "dict",
    "assertMultiLineEqual": "str",
}
_FUNCTIONS = {"IsInstance": "isinstance", "HasAttr": "hasattr", "IsSubclass": "issubclass"}


class Condition(NamedTuple):
    template: str
    safe: bool = True
    """False if an exotic operand is judged differently, such as one that would raise TypeError instead of failing."""


def condition(suite: Suite, draft: Draft, method: str, arguments: Arguments) -> Condition:
    """The test of an `assert` statement for a method's arguments, without `msg`."""
    first, *others = arguments.values()
    kind, negated = method.removeprefix("assert").removeprefix("Not"), method.startswith("assertNot")
    prefix = "not " * negated
    if method in ("assertTrue", "assertFalse"):
        return Condition(_truth(draft, first, method == "assertTrue"))
    if method in ("assertIsNone", "assertIsNotNone"):
        _refuse_identity_of_literal(first)
        return Condition(f"{draft.keep(first)} is {'not ' * ('Not' in method)}None")
    second = others[0]
    if method in _OPERATORS:
        if method in ("assertIs", "assertIsNot"):
            _refuse_identity_of_literal(first, second)
        return Condition(f"{draft.keep(first)} {_OPERATORS[method]} {draft.keep(second)}")
    if kind in _FUNCTIONS:
        call = f"{draft.builtin(_FUNCTIONS[kind])}({draft.keep(first)}, {draft.keep(second)})"
        return Condition(prefix + call, safe=kind != "IsSubclass")
    if kind in ("StartsWith", "EndsWith"):
        return Condition(f"{prefix}{draft.keep(first)}.{kind.lower()}({draft.keep(second)})", safe=False)
    if kind == "AlmostEqual":
        return Condition(_almost_equal(draft, arguments, negated))
    if kind == "Regex":
        if suite.once("regex", lambda: "regex" in suite.source.scope.bindings and "import regex" in suite.source.text):
            raise Stays("the pattern may be one of the `regex` package, which `re.search` rejects")
        return Condition(_regex(draft, first, second, negated))
    if method in _TYPES:
        return Condition(_typed(suite, draft, first, second, _TYPES[method]))
    if method == "assertSequenceEqual" and "seq_type" in arguments:
        if (name := draft.values.builtin(arguments["seq_type"])) not in ("list", "tuple"):
            raise Stays("its `seq_type` is neither list nor tuple")
        return Condition(_typed(suite, draft, first, second, name))
    return _COLLECTIONS[method](draft, first, second)


def chain_links(draft: Draft, method: str, test: ast.expr) -> list[ast.expr]:
    """The operands of an asserted chain such as `a < b < f()`, if it must and can be written with `and`."""
    if method != "assertTrue" or not isinstance(test, ast.Compare) or not is_unsafe_chain(test, draft.values):
        return []
    operands = [test.left, *test.comparators]
    can_hoist = len(operands) == 3 and draft.values.is_inert(test.left)
    return operands if can_hoist or all(map(draft.values.is_stable, operands[1:-1])) else []


def unchained(draft: Draft, chain: ast.expr) -> Condition:
    """pytest stops at the first false operand of `and`, but not at the first false link of a chain."""
    assert isinstance(chain, ast.Compare)
    *middle, last = chain.comparators
    holes = [draft.keep(chain.left), *(draft.once(node, "value") for node in middle), draft.keep(last)]
    links = (
        ast.Compare(ast.Name(a), [op], [ast.Name(b)]) for op, (a, b) in zip(chain.ops, pairwise(holes), strict=True)
    )
    return Condition(" and ".join(map(ast.unparse, links)))


def _truth(draft: Draft, test: ast.expr, holds: bool) -> str:
    test, holds = without_not(test, holds)
    if holds and isinstance(test, ast.Tuple) and test.elts:
        raise Stays("a tuple is always true, and `assert` warns about one")
    match test:
        case ast.Compare(left, [operator], [right]) if not holds and type(operator) in _NEGATIONS:
            return f"{draft.keep(left)} {_NEGATIONS[type(operator)]} {draft.keep(right)}"
    return "not " * (not holds) + draft.keep(test)


def _refuse_identity_of_literal(*operands: ast.expr) -> None:
    for operand in operands:
        is_singleton = isinstance(operand, ast.Constant) and any(operand.value is v for v in (None, True, False, ...))
        if not is_singleton and all(isinstance(node, _FOLDED) for node in ast.walk(operand)):
            raise Stays("`is` with a literal is a SyntaxWarning")


_FOLDED = (ast.Constant, ast.Tuple, ast.UnaryOp, ast.BinOp, ast.operator, ast.unaryop, ast.expr_context)


def _almost_equal(draft: Draft, arguments: Arguments, negated: bool) -> str:
    """Equal operands pass before any subtraction, which infinities and objects that are no numbers rely on."""
    if "places" in arguments and "delta" in arguments:
        raise Stays("it has both `places` and `delta`")
    bound = arguments.get("places") or arguments.get("delta")
    if bound and not is_literal(bound):
        origins = draft.values.origins(bound)
        is_number = all(is_literal(origin) and getattr(origin, "value", 0) is not None for origin in origins)
        if not is_number or not draft.values.is_inert(bound):
            raise Stays(f"`{'places' if 'places' in arguments else 'delta'}` may be None, which means 7 places")
    first, second = draft.once(arguments["first"], "first"), draft.once(arguments["second"], "second")
    distance = f"{draft.builtin('abs')}({first} - {second})"
    if "delta" in arguments:
        near = f"{distance} {'>' if negated else '<='} {draft.keep(arguments['delta'])}"
    else:
        near = (
            f"{draft.builtin('round')}({distance}, {draft.keep(bound) if bound else 7}) {'!=' if negated else '=='} 0"
        )
    # `assertNotAlmostEqual` subtracts first, so that it raises for equal objects that are no numbers.
    return f"{near} and not {first} == {second}" if negated else f"{first} == {second} or {near}"


def _regex(draft: Draft, text: ast.expr, pattern: ast.expr, negated: bool) -> str:
    values, search = draft.values, f"{draft.module('re')}.search"
    if not negated and not all(_is_not_empty(origin) for origin in values.origins(pattern)):
        subject = draft.keep(text) if values.is_inert(text) else draft.ahead(text, "text")
        hole = draft.once(pattern, "pattern")
        return f"{hole} and {search}({hole}, {subject})"  # `assertRegex` refuses an empty pattern
    may_swap = values.is_inert(text) or values.is_inert(pattern)
    subject = draft.keep(text) if may_swap else draft.ahead(text, "text")
    return f"{'not ' * negated}{search}({draft.keep(pattern)}, {subject})"


def _is_not_empty(pattern: ast.expr) -> bool:
    match pattern:
        case ast.Constant(value):
            return bool(value)
        case ast.JoinedStr(parts):
            return any(map(_is_not_empty, parts))
        case ast.BinOp(left, ast.Add(), right):
            return _is_not_empty(left) or _is_not_empty(right)
        case ast.BinOp(ast.Constant(str(template)), ast.Mod()):
            return not template.startswith("%") or bool(re.sub(r"%\S*", "", template))
        case ast.Call(ast.Attribute(ast.Constant(str(template)), "format")):
            return bool(re.sub(r"\{.*\}", "", template))
    return isinstance(pattern, ast.Call) and identifier(pattern.func) == "compile"


def _typed(suite: Suite, draft: Draft, first: ast.expr, second: ast.expr, kind: str) -> str:
    unsure = [operand for operand in (first, second) if draft.values.type_of(operand) != kind]
    if unsure and kind in ("dict", "str") and any(_redefines_equality(source, kind) for source in suite.nearby):
        raise Stays(f"it compares with `!=`, and a subclass of {kind} nearby defines `__eq__` or `__ne__`")
    # The type checks may cut the condition short, so whatever can raise is evaluated before it.
    is_second_ahead = second in unsure or (bool(unsure) and not draft.values.is_inert(second))
    is_first_ahead = first in unsure or (is_second_ahead and not draft.values.is_inert(first))
    holes = [
        draft.once(first, "first") if is_first_ahead else draft.keep(first),
        draft.once(second, "second") if is_second_ahead else draft.keep(second),
    ]
    checks = [
        f"{draft.builtin('isinstance')}({hole}, {draft.builtin(kind)})"
        for hole, operand in zip(holes, (first, second), strict=True)
        if operand in unsure
    ]
    return " and ".join([*checks, f"{holes[0]} == {holes[1]}"])


def _redefines_equality(source: Source, kind: str) -> bool:
    return has_match(source, rf"class \w+\([^)]*(?i:{kind})\b") and has_match(source, r"__(?:eq|ne)__")


def _sets(draft: Draft, first: ast.expr, second: ast.expr) -> Condition:
    if {draft.values.type_of(first), draft.values.type_of(second)} <= {"set", "frozenset"}:
        return Condition(f"{draft.keep(first)} == {draft.keep(second)}")
    raise Stays("it accepts whatever has a `difference` method and nothing else, and an operand may not be a set")


def _sequences(draft: Draft, first: ast.expr, second: ast.expr) -> Condition:
    types = [draft.values.type_of(operand) for operand in (first, second)]
    if types[0] == types[1] and types[0] in ("list", "tuple", "str", "bytes", "range"):
        return Condition(f"{draft.keep(first)} == {draft.keep(second)}")
    if set(types) <= {"list", "tuple", "range"} and any(_holds_literals(draft, node) for node in (first, second)):
        holes = [draft.keep(first), draft.keep(second)]
        lists = [
            hole if kind == "list" else f"{draft.builtin('list')}({hole})"
            for hole, kind in zip(holes, types, strict=True)
        ]
        return Condition(" == ".join(lists), safe=False)  # between types, the method compares elements with `!=`
    raise Stays("it ignores the types of sequences but fails on other iterables, which neither `==` nor `list()` does")


def _holds_literals(draft: Draft, node: ast.expr) -> bool:
    """Whether a collection is written out here with hashable constants. A variable may have been changed since."""
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return all(
            is_literal(item) or (isinstance(item, ast.Tuple) and _holds_literals(draft, item)) for item in node.elts
        )
    return draft.values.type_of(node) in ("range", "str")


def _counts(draft: Draft, first: ast.expr, second: ast.expr) -> Condition:
    operands = (first, second)
    known = [_holds_literals(draft, operand) for operand in operands]
    origins = [origin for operand in operands for origin in draft.values.origins(operand)]
    nested = (child for origin in origins for child in ast.iter_child_nodes(origin) if not isinstance(origin, ast.Call))
    if not any(known) or any(contains(child, ast.List, ast.Dict, ast.Set, ast.Call) for child in nested):
        raise Stays("it also counts elements that can be neither hashed nor sorted")
    counter = f"{draft.module('collections')}.Counter"
    holes = [  # a Counter reads a mapping as counts, and None as empty
        draft.keep(operand)
        if sure or draft.values.type_of(operand) in ("list", "tuple", "set")
        else f"{draft.builtin('list')}({draft.keep(operand)})"
        for operand, sure in zip(operands, known, strict=True)
    ]
    return Condition(f"{counter}({holes[0]}) == {counter}({holes[1]})", safe=all(known))


_COLLECTIONS: dict[str, Callable[[Draft, ast.expr, ast.expr], Condition]] = {
    "assertSetEqual": _sets,
    "assertSequenceEqual": _sequences,
    "assertCountEqual": _counts,
}
