"""The methods that are one operator or one call: `assertEqual`, `assertTrue`, `assertIsInstance` and the like."""

from __future__ import annotations

import ast
from itertools import pairwise

from trueup.asserts.methods import without_not
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.rules.to_pytest.registry import Condition, condition_for
from trueup.asserts.safety.operand_types import defines_nearby, may_be_array, may_equal_anything
from trueup.asserts.safety.pytest_rewriting import unsafe_chain_operands
from trueup.asserts.safety.side_effects import is_inert
from trueup.editing.edits import Declined
from trueup.syntax.nodes import identifier, is_literal, is_none, last_name

_OPERATORS = {
    "assertEqual": "==",
    "assertNotEqual": "!=",
    "assertLess": "<",
    "assertLessEqual": "<=",
    "assertGreater": ">",
    "assertGreaterEqual": ">=",
    "assertIn": "in",
    "assertNotIn": "not in",
}
_FUNCTIONS = {
    "==": "eq",
    "!=": "ne",
    "<": "lt",
    "<=": "le",
    ">": "gt",
    ">=": "ge",
    "is": "is_",
    "is not": "is_not",
    "in": "contains",
    "not in": "contains",
}
_NEGATIONS: dict[type[ast.cmpop], str] = {ast.In: "not in", ast.NotIn: "in", ast.Is: "is not", ast.IsNot: "is"}
_PURE_BUILTINS = ("id", "len", "type", "int", "bool", "str", "repr", "bytes")
_DISPLAYS = (ast.List, ast.ListComp, ast.Set, ast.SetComp, ast.Dict, ast.DictComp)
_FOLDED = (ast.Constant, ast.Tuple, ast.UnaryOp, ast.BinOp, ast.operator, ast.unaryop, ast.expr_context)


@condition_for(*_OPERATORS)
def _operator(rewrite: Rewrite, method: str, first: ast.expr, second: ast.expr) -> Condition | str:
    is_idiomatic = rewrite.file.is_idiomatic and method in ("assertEqual", "assertNotEqual")
    if is_idiomatic and (test := _idiomatic_equality(rewrite, first, second, method == "assertEqual")):
        return test
    return _comparison(rewrite, first, _OPERATORS[method], second)


def _comparison(rewrite: Rewrite, first: ast.expr, operator: str, second: ast.expr) -> str:
    if not rewrite.file.is_idiomatic:
        return f"{rewrite.keep(first)} {operator} {rewrite.keep(second)}"
    if _looks_like_a_slip(rewrite, first, operator, second):
        return _as_function(rewrite, first, operator, second)
    if operator.endswith("in") and isinstance(second, ast.Call) and last_name(second) == "keys" and not second.args:
        # A linter would have the `.keys()` go, but `in` need not look at an object's keys.
        member = rewrite.keep(first) if is_inert(rewrite.values, first) else rewrite.hoist(first, "key")
        return f"{member} {operator} {rewrite.hoist(second, 'keys')}"
    return f"{rewrite.keep(first)} {operator} {rewrite.keep(second)}"


def _looks_like_a_slip(rewrite: Rewrite, first: ast.expr, operator: str, second: ast.expr) -> bool:
    """Whether linters report the comparison: `1 == 1.0`, `a == a`, `a is []`, `a == None`, `type(a) == b`."""
    builtin = rewrite.values.builtin
    match first, second:
        case ast.Constant(), ast.Constant():
            return True
        case ast.Name(one), ast.Name(other) if one == other:
            return True
        case ast.Call(function, [ast.Name()], []), ast.Call() if builtin(function) in _PURE_BUILTINS:
            if ast.dump(first) == ast.dump(second):
                return True
    if operator in ("is", "is not"):
        return any(_is_folded(node) or isinstance(node, _DISPLAYS) for node in (first, second))
    return operator in ("==", "!=") and any(
        _is_singleton(node) or (isinstance(node, ast.Call) and builtin(node.func) == "type") for node in (first, second)
    )


def _as_function(rewrite: Rewrite, first: ast.expr, operator: str, second: ast.expr) -> str:
    """`operator.eq(a, a)`, which says that the test is about the operator itself."""
    operands = [rewrite.keep(first), rewrite.keep(second)]
    arguments = ", ".join(reversed(operands) if operator.endswith("in") else operands)
    return f"{'not ' if operator == 'not in' else ''}{rewrite.module('operator')}.{_FUNCTIONS[operator]}({arguments})"


def _idiomatic_equality(rewrite: Rewrite, first: ast.expr, second: ast.expr, holds: bool) -> Condition | str:
    """`is None` for `== None`, `not x` for `== False`, and `type(x) is int`. Nothing for other operands."""
    values, identity = rewrite.values, "is" if holds else "is not"
    for value, other in ((first, second), (second, first)):
        if isinstance(value, ast.Call) and values.builtin(value.func) == "type":
            is_class = last_name(other) not in ("dtype", "ANY") and not _is_folded(other)
            return _comparison(rewrite, first, identity, second) if is_class else ""
        if not _is_singleton(other) or is_literal(value):
            continue
        if not holds or (is_none(other) and not may_equal_anything(values)) or values.type_of(value) == "bool":
            return "" if _is_folded(value) else _comparison(rewrite, value, identity, other)
        if not may_equal_anything(values) and isinstance(constant := getattr(other, "value", None), bool):
            return _truth(rewrite, f"assert{constant}", value)  # `0 == False`, so `is` could fail
    return ""


def _is_singleton(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and any(node.value is value for value in (None, True, False, ...))


def _is_folded(node: ast.expr) -> bool:
    """Whether the compiler makes one constant of it, and warns if that is compared with `is`."""
    return not _is_singleton(node) and all(isinstance(part, _FOLDED) for part in ast.walk(node))


@condition_for("assertIs", "assertIsNot", "assertIsNone", "assertIsNotNone")
def _identity(rewrite: Rewrite, method: str, first: ast.expr, second: ast.expr | None = None) -> str:
    if (_is_folded(first) or (second and _is_folded(second))) and not (second and rewrite.file.is_idiomatic):
        raise Declined("`is` with a literal is a SyntaxWarning")
    operator = "is not" if "Not" in method else "is"
    return _comparison(rewrite, first, operator, second) if second else f"{rewrite.keep(first)} {operator} None"


@condition_for("assertTrue", "assertFalse")
def _truth(rewrite: Rewrite, method: str, test: ast.expr) -> Condition | str:
    holds = method == "assertTrue"
    if rewrite.file.is_idiomatic:
        return Condition([_plain_truth(rewrite, *part) for part in _conjuncts(test, holds)])
    if holds and isinstance(test, ast.Compare) and unsafe_chain_operands(rewrite.values, test):
        return _unchained(rewrite, test)
    return _plain_truth(rewrite, test, holds)


def _conjuncts(test: ast.expr, holds: bool) -> list[tuple[ast.expr, bool]]:
    """The parts of `a and b` or `not (a or b)`, each of which can be asserted by itself."""
    test, holds = without_not(test, holds)
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And if holds else ast.Or):
        return [part for value in test.values for part in _conjuncts(value, holds)]
    return [(test, holds)]


def _plain_truth(rewrite: Rewrite, test: ast.expr, holds: bool) -> str:
    test, holds = without_not(test, holds)
    match test:
        case ast.Tuple([_, *_]) if holds:
            raise Declined("a tuple is always true, and `assert` warns about one")
        case ast.Compare(left, [operator], [right]) if not holds and type(operator) in _NEGATIONS:
            return f"{rewrite.keep(left)} {_NEGATIONS[type(operator)]} {rewrite.keep(right)}"
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [right]) if not holds:
            is_equality, file = isinstance(operator, ast.Eq), rewrite.file
            if file.is_idiomatic and not (defines_nearby(file, "__(?:eq|ne)__") or may_be_array(file)):
                return _comparison(rewrite, left, "!=" if is_equality else "==", right)
            if file.is_idiomatic:  # it may be there to test that very operator
                return f"not {_as_function(rewrite, left, '==' if is_equality else '!=', right)}"
    return rewrite.keep(test) if holds else f"not {rewrite.keep(test)}"


def _unchained(rewrite: Rewrite, chain: ast.Compare) -> str:
    """`a < b and b < c` for `a < b < c`: pytest stops at a false operand of `and`, but not at a false link."""
    *middle, last = chain.comparators
    holes = [rewrite.keep(chain.left), *(rewrite.reuse(node, "value") for node in middle), rewrite.keep(last)]
    links = zip(chain.ops, pairwise(map(ast.Name, holes)), strict=True)
    return " and ".join(ast.unparse(ast.Compare(left, [operator], [right])) for operator, (left, right) in links)


@condition_for("assertIsInstance", "assertHasAttr", "assertIsSubclass")
@condition_for("assertNotIsInstance", "assertNotHasAttr", "assertNotIsSubclass")
def _builtin_function(rewrite: Rewrite, method: str, first: ast.expr, second: ast.expr) -> Condition:
    function = method.removeprefix("assert").removeprefix("Not").lower()
    # A linter would have `is None`, which is false of a mock or proxy whose `__class__` is that of None.
    is_linted = rewrite.file.is_idiomatic and function == "isinstance" and _is_none_type(second)
    kinds = rewrite.hoist(second, "none_type") if is_linted else rewrite.keep(second)
    call = f"{rewrite.builtin(function)}({rewrite.keep(first)}, {kinds})"
    return Condition(
        [f"not {call}" if "Not" in method else call], function != "issubclass" or rewrite.file.is_idiomatic
    )


def _is_none_type(node: ast.expr) -> bool:
    match node:
        case ast.Tuple(kinds):
            return bool(kinds) and all(map(_is_none_type, kinds))
        case ast.Call(ast.Name("type"), [value]):
            return is_none(value)
    return identifier(node) == "NoneType"


@condition_for("assertStartsWith", "assertNotStartsWith", "assertEndsWith", "assertNotEndsWith")
def _string_method(rewrite: Rewrite, method: str, text: ast.expr, affix: ast.expr) -> Condition:
    call = f"{rewrite.keep(text)}.{'startswith' if 'Starts' in method else 'endswith'}({rewrite.keep(affix)})"
    return Condition([f"not {call}" if "Not" in method else call], safe=rewrite.file.is_idiomatic)
