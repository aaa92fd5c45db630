"""`torch.equal(a, b)` as a value becomes a comparison with `==`."""

from __future__ import annotations

import ast

from trueup.asserts import rules
from trueup.asserts.draft import Draft
from trueup.asserts.places import Place, Stays, position
from trueup.asserts.predicates import Predicate
from trueup.asserts.suite import Suite
from trueup.engine.checker import Problem, Repair

_TAKE_ANY_EXPRESSION = (ast.stmt, ast.keyword, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Lambda, ast.comprehension)


def tensor_equal_value(suite: Suite, predicate: Predicate) -> Problem:
    place = predicate.place

    def repair() -> Repair:
        draft = Draft(suite, place, predicate.call)
        operands = predicate.arguments()[:2]
        if any(map(draft.values.type_of, operands)):
            raise Stays("an operand is no tensor, which `torch.equal` rejects and `==` accepts")
        if position(operands[1]) < position(operands[0]) and not draft.values.is_inert(operands[0]):
            raise Stays("its keyword arguments would be evaluated in another order")
        first, second = map(draft.keep, operands)
        code = f"({first} == {second}).all()" + ("" if _only_truth_is_used(place) else ".item()")
        if not suite.context.options["strict-dtype"]:
            if not all(draft.values.is_inert(operand, attributes=True) for operand in operands):
                raise Stays("comparing the shapes first would evaluate an operand twice")
            code = f"{first}.shape == {second}.shape and {code}"
            code = f"({code})" if _binds_tighter_than_and(place) else code
        return draft.repair("Compare with `==`", code, safe=False)

    return suite.problem(rules.tensor_equal_value(predicate=predicate.name), place, predicate.name, repair)


def _only_truth_is_used(place: Place) -> bool:
    match place.path[-2]:
        case ast.If(test) | ast.While(test) | ast.IfExp(test) | ast.Assert(test):
            return test is place.node
        case ast.comprehension(ifs=conditions):
            return place.node in conditions
        case ast.BoolOp():
            return _only_truth_is_used(place.parent)
        case ast.UnaryOp(ast.Not()):
            return True
    return False


def _binds_tighter_than_and(place: Place) -> bool:
    parent = place.path[-2]
    if isinstance(parent, ast.BoolOp):
        return isinstance(parent.op, ast.Or)  # not needed, but easier to read
    if isinstance(parent, ast.Call):
        return parent.func is place.node
    return not isinstance(parent, (*_TAKE_ANY_EXPRESSION, ast.IfExp, ast.ListComp, ast.SetComp, ast.GeneratorExp))
