"""`torch.equal(a, b)` as a value becomes a comparison with `==`."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from trueup.analysis.references import Place
from trueup.asserts.examples import with_torch
from trueup.asserts.rules.array_predicate import array_predicate
from trueup.diagnostics import Example, rule
from trueup.editing.edits import Declined, Repair
from trueup.editing.lines import indentation
from trueup.engine.checker import Problem, check
from trueup.syntax.documents import Edit

if TYPE_CHECKING:
    from trueup.asserts.file_context import FileContext
    from trueup.asserts.predicates import Predicate
    from trueup.asserts.rewriting.rewrite import Rewrite

_TAKE_ANY_EXPRESSION = (ast.stmt, ast.keyword, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Lambda, ast.comprehension)


@rule(
    "TA007",
    "tensor-equal-value",
    summary="`torch.equal` is used as a value",
    description=(
        "For code bases that retire `torch.equal` in favour of `==`. Since `==` broadcasts, the fix compares the "
        "shapes first, unless `--strict-dtype` is given. It is unsafe because sparse, meta and quantized operands "
        "can be judged differently."
    ),
    message="`{predicate}` can be written with `==`",
    default=False,
    examples=[
        Example(
            with_torch("print(torch.equal(a, b), torch.numel(a))"),
            with_torch("print(a.shape == b.shape and (a == b).all().item(), torch.numel(a))"),
            True,
            "--unsafe-fixes",
        )
    ],
)
def tensor_equal_value(*, predicate: str) -> None: ...


@check(tensor_equal_value, trigger=lambda text, _: "torch" in text and "equal" in text)
def find(file: FileContext) -> Iterator[Problem]:
    from trueup.asserts.predicates import asserted, predicates

    for predicate in predicates(file):
        is_reported = file.context.enabled(array_predicate) and asserted(file, predicate)
        if predicate.name == "torch.equal" and not is_reported:
            problem = file.problem(tensor_equal_value(predicate=predicate.name), predicate.place, predicate.name)
            yield problem.with_repair(partial(_repair, file, predicate))


def _repair(file: FileContext, predicate: Predicate) -> Repair:
    from trueup.asserts.rewriting.rewrite import Rewrite
    from trueup.asserts.safety.side_effects import is_inert, require_same_order

    place, operands, is_strict = predicate.place, predicate.arguments()[:2], file.options["strict-dtype"]
    rewrite = Rewrite(file, place, predicate.call)
    if any(map(rewrite.values.type_of, operands)):
        raise Declined("an operand is no tensor, which `torch.equal` rejects and `==` accepts")
    require_same_order(rewrite.values, list(operands))
    if is_strict or all(is_inert(rewrite.values, operand, may_be_missing=True) for operand in operands):
        first, second = map(rewrite.keep, operands)
    else:
        first, second = _named_above(rewrite, place, operands)
    code = f"({first} == {second}).all()" + ("" if _only_truth_is_used(place) else ".item()")
    if not is_strict:
        code = f"{first}.shape == {second}.shape and {code}"
        code = f"({code})" if _needs_parentheses(place) else code
    return rewrite.repair("Compare with `==`", code, safe=False)


def _named_above(rewrite: Rewrite, place: Place, operands: Sequence[ast.expr]) -> list[str]:
    """Give the operands variables above the statement."""
    if not (line := _line_to_insert_above(place)):
        raise Declined("comparing the shapes first would evaluate an operand twice")
    rewrite.file.require_no_lifetime_test(place)
    holes, lines = [], ""
    for operand, name in zip(operands, ("first", "second"), strict=True):
        if rewrite.values.is_repeatable(operand):
            holes.append(rewrite.keep(operand))
        else:
            holes.append(rewrite.variable(name))
            lines += (
                rewrite.statement_at(indentation(place.source, line), f"{holes[-1]} = {rewrite.keep(operand)}") + "\n"
            )
    start = place.source.line_starts[line - 1]
    rewrite.edits.append(Edit(start, start, lines))
    return holes


def _line_to_insert_above(place: Place) -> int | None:
    """The line of the call's statement, if that opens its line and evaluates the call first."""
    source = place.source
    statement = next(node for node in place.path[-2::-1] if not isinstance(node, ast.UnaryOp))
    if not isinstance(statement, ast.Assign | ast.Return | ast.If | ast.Assert):
        return None
    start, line_start = source.span(statement)[0], source.line_starts[statement.lineno - 1]
    is_continued = source.text[line_start:start].strip() or source.text.endswith("\\\n", 0, line_start)
    if is_continued or source.text.startswith("elif", start) or getattr(statement, "msg", None) in place.path:
        return None
    return (
        None
        if "#" in source.segment(statement.test if isinstance(statement, ast.If) else statement)
        else statement.lineno
    )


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


def _needs_parentheses(place: Place) -> bool:
    parent = place.path[-2]
    if isinstance(parent, ast.BoolOp):
        return isinstance(parent.op, ast.Or)  # not needed, but easier to read
    if isinstance(parent, ast.Call):
        return parent.func is place.node
    return not isinstance(parent, (*_TAKE_ANY_EXPRESSION, ast.IfExp, ast.ListComp, ast.SetComp, ast.GeneratorExp))
