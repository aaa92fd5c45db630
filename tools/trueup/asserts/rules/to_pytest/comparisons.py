"""The methods that are one operator or one call: `assertEqual`, `assertTrue`, `assertIsInstance` and the like."""

from __future__ import annotations

import ast
from itertools import pairwise

from trueup.asserts.methods import without_not
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.rules.to_pytest.registry import Condition, condition_for
from trueup.asserts.safety.pytest_rewriting import unsafe_chain_operands
from trueup.editing.edits import Declined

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
_NEGATIONS: dict[type[ast.cmpop], str] = {ast.In: "not in", ast.NotIn: "in", ast.Is: "is not", ast.IsNot: "is"}
# The compiler folds an expression that is made of these into one constant.
_FOLDED = (ast.Constant, ast.Tuple, ast.UnaryOp, ast.BinOp, ast.operator, ast.unaryop, ast.expr_context)


@condition_for(*_OPERATORS)
def _operator(rewrite: Rewrite, method: str, first: ast.expr, second: ast.expr) -> str:
    return f"{rewrite.keep(first)} {_OPERATORS[method]} {rewrite.keep(second)}"


@condition_for("assertIs", "assertIsNot", "assertIsNone", "assertIsNotNone")
def _identity(rewrite: Rewrite, method: str, first: ast.expr, second: ast.expr | None = None) -> str:
    for operand in filter(None, [first, second]):
        is_singleton = isinstance(operand, ast.Constant) and any(operand.value is v for v in (None, True, False, ...))
        if not is_singleton and all(isinstance(node, _FOLDED) for node in ast.walk(operand)):
            raise Declined("`is` with a literal is a SyntaxWarning")
    operator = "is not" if "Not" in method else "is"
    return f"{rewrite.keep(first)} {operator} {rewrite.keep(second) if second else 'None'}"


@condition_for("assertTrue", "assertFalse")
def _truth(rewrite: Rewrite, method: str, test: ast.expr) -> str:
    if method == "assertTrue" and isinstance(test, ast.Compare) and unsafe_chain_operands(rewrite.values, test):
        return _unchained(rewrite, test)
    test, holds = without_not(test, method == "assertTrue")
    match test:
        case ast.Tuple([_, *_]) if holds:
            raise Declined("a tuple is always true, and `assert` warns about one")
        case ast.Compare(left, [operator], [right]) if not holds and type(operator) in _NEGATIONS:
            return f"{rewrite.keep(left)} {_NEGATIONS[type(operator)]} {rewrite.keep(right)}"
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
    call = f"{rewrite.builtin(function)}({rewrite.keep(first)}, {rewrite.keep(second)})"
    return Condition(f"not {call}" if "Not" in method else call, safe=function != "issubclass")


@condition_for("assertStartsWith", "assertNotStartsWith", "assertEndsWith", "assertNotEndsWith")
def _string_method(rewrite: Rewrite, method: str, text: ast.expr, affix: ast.expr) -> Condition:
    call = f"{rewrite.keep(text)}.{'startswith' if 'Starts' in method else 'endswith'}({rewrite.keep(affix)})"
    return Condition(f"not {call}" if "Not" in method else call, safe=False)
