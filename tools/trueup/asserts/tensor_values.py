"""`torch.equal(a, b)` as a value becomes a comparison with `==`."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from trueup.asserts import rules
from trueup.asserts.draft import Draft
from trueup.asserts.pieces import indentation
from trueup.asserts.places import Place, Stays, position
from trueup.asserts.predicates import Predicate
from trueup.asserts.suite import Suite
from trueup.editing.edits import Repair
from trueup.engine.checker import Problem
from trueup.syntax.source import Edit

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
        is_strict = suite.context.options["strict-dtype"]
        if is_strict or all(draft.values.is_inert(operand, attributes=True) for operand in operands):
            first, second = map(draft.keep, operands)
        else:
            first, second = _named_above(suite, place, draft, operands)
        code = f"({first} == {second}).all()" + ("" if _only_truth_is_used(place) else ".item()")
        if not is_strict:
            code = f"{first}.shape == {second}.shape and {code}"
            code = f"({code})" if _binds_tighter_than_and(place) else code
        return draft.repair("Compare with `==`", code, safe=False)

    return suite.problem(rules.tensor_equal_value(predicate=predicate.name), place, predicate.name, repair)


def _named_above(suite: Suite, place: Place, draft: Draft, operands: Sequence[ast.expr]) -> list[str]:
    """Give the operands variables above the statement, if the call is the first thing that it evaluates."""
    source = suite.source
    statement = next(node for node in place.path[-2::-1] if not isinstance(node, ast.UnaryOp))
    if (
        isinstance(statement, ast.Assign | ast.Return | ast.If | ast.Assert)
        and getattr(statement, "msg", None) not in place.path
    ):
        line = source.lines[statement.lineno - 1]
        indent, start = indentation(line), source.line_starts[statement.lineno - 1]
        opens_line = source.span(statement)[0] == start + len(indent) and not line.lstrip().startswith("elif")
        if (
            opens_line
            and "#" not in source.segment(statement.test if isinstance(statement, ast.If) else statement)
            and not source.text.endswith("\\\n", 0, start)
        ):
            suite.require_no_lifetime_test(place)
            holes, lines = [], ""
            for operand, name in zip(operands, ("first", "second"), strict=True):
                if draft.values.is_stable(operand):
                    holes.append(draft.keep(operand))
                else:
                    holes.append(draft.variable(name))
                    lines += draft.statement_at(indent, f"{holes[-1]} = {draft.keep(operand)}") + "\n"
            draft.edits.append(Edit(start, start, lines))
            return holes
    raise Stays("comparing the shapes first would evaluate an operand twice")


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
