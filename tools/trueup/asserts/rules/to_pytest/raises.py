"""`assertRaises[Regex]` and `assertWarns[Regex]` become `pytest.raises` and `pytest.warns`."""

from __future__ import annotations

import ast
import re

from trueup.analysis.references import Place
from trueup.asserts.assertions import Assertion, arguments_of
from trueup.asserts.methods import EXPECTATIONS
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.rules.to_pytest.expectation import SEARCHES_NOTES, ExpectedError, helper_for, own_parameters
from trueup.asserts.rules.to_pytest.raises_call import convert_call
from trueup.asserts.rules.to_pytest.registry import converts
from trueup.asserts.safety.context_objects import convert_with_variable
from trueup.asserts.safety.expectations import for_warnings
from trueup.asserts.safety.side_effects import calls_only_getters, is_inert, require_same_order
from trueup.editing.edits import Declined, Repair
from trueup.editing.lines import indentation, line_end
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import Definition, contains, keyword_value, last_line


@converts(*EXPECTATIONS)
def _expectation(assertion: Assertion) -> Repair:
    if not isinstance(assertion.place.path[-2], ast.withitem):
        return _with_its_risk(assertion, convert_call(assertion))

    def convert(place: Place) -> Repair:
        match place.node:
            case assertion.call:
                return _with_its_risk(assertion, _convert_block(assertion))
            case ast.Call(ast.Attribute(_, method) as attribute) if method in EXPECTATIONS:
                other = Assertion(assertion.file, place, attribute)
                if helper_for(other) == helper_for(assertion):
                    other.require_standard()
                    return _with_its_risk(other, _convert_block(other))
        raise Declined("its variable is also bound to another kind of context object")

    rename = ("exception", "value") if helper_for(assertion) == "raises" else None
    return convert_with_variable(assertion.file, assertion.place, rename, convert)


def _with_its_risk(assertion: Assertion, repair: Repair) -> Repair:
    if helper_for(assertion) == "raises":
        return repair
    return for_warnings(assertion.file, assertion.place, repair, has_pattern="Regex" in assertion.method)


def _convert_block(assertion: Assertion) -> Repair:
    call, own, (statement, item) = assertion.call, own_parameters(assertion), assertion.place.path[-3:-1]
    assert isinstance(item, ast.withitem)
    if not isinstance(statement, ast.With):
        raise Declined("it is no asynchronous context manager")
    rewrite = Rewrite(assertion.file, assertion.place, call)
    if message := keyword_value(call, "msg"):
        rewrite.edits.append(_message_as_comment(assertion, statement, message))
    arguments = list(arguments_of(call, (*own, "msg") if message else own, len(own)).values())[: len(own)]
    require_same_order(rewrite.values, arguments)
    expectation = ExpectedError(assertion, rewrite, arguments, [*statement.body])
    if expectation.searches_afterwards:
        _add_search_below(expectation, statement, item)
    if expectation.helper == "warns" and assertion.file.is_idiomatic and not _is_one_step(statement.body):
        raise Declined("a `pytest.warns` block should hold one simple statement; move the others out of it")
    return rewrite.repair(expectation.title, expectation.manager())


def _is_one_step(body: list[ast.stmt]) -> bool:
    match body:
        case [ast.With(_, inner)]:
            return _is_one_step(inner)
        case [ast.For(body=[ast.Pass() | ast.Expr(ast.Constant())])]:
            return True
    return len(body) == 1 and (isinstance(body[0], Definition) or not hasattr(body[0], "body"))


def _message_as_comment(assertion: Assertion, statement: ast.With, message: ast.expr) -> Edit:
    """pytest has no place for the message, so `--idiomatic` keeps its words above the block."""
    source = assertion.file.source
    text = _wording(message)
    if not (text and assertion.file.is_idiomatic and calls_only_getters(assertion.values, message)):
        raise Declined(f"`pytest.{helper_for(assertion)}` has no place for its `msg`")
    words = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    start = source.line_starts[statement.lineno - 1]
    return Edit(start, start, f"{indentation(source, statement.lineno)}# Otherwise: {words}\n")


def _wording(message: ast.expr) -> str:
    """The text of a string, an f-string, or the template before `%` or `.format`. Nothing for anything else."""
    match message:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr():
            return ast.unparse(message).removeprefix("f")[1:-1]
        case ast.BinOp(template, ast.Mod()) | ast.Call(ast.Attribute(template, "format")):
            return _wording(template)
    return ""


def _add_search_below(expectation: ExpectedError, statement: ast.With, item: ast.withitem) -> None:
    rewrite, pattern = expectation.rewrite, expectation.pattern
    assert pattern
    source = rewrite.file.source
    read = {node.id for node in ast.walk(pattern) if isinstance(node, ast.Name)}
    stored = (n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load))
    is_movable = is_inert(rewrite.values, pattern) and read.isdisjoint(stored) and not contains(pattern, ast.Attribute)
    # An outer block that ends on the same line would put its own check at the same offset.
    ends_together = any(
        outer.end_lineno == statement.end_lineno and "Regex" in source.segment(outer.items[0].context_expr)
        for outer in rewrite.values.place.path[:-3]
        if isinstance(outer, ast.With)
    )
    if not is_movable or item is not statement.items[0] or ends_together:
        raise Declined(SEARCHES_NOTES)
    if isinstance(item.optional_vars, ast.Name):
        variable = item.optional_vars.id
    else:
        variable, call_end = rewrite.variable("excinfo"), source.span(item.context_expr)[1]
        if not re.compile(r"\s*[:,]").match(source.text, call_end):  # the call is in parentheses
            raise Declined(SEARCHES_NOTES)
        rewrite.edits.append(Edit(call_end, call_end, f" as {variable}"))
    search = rewrite.statement_at(indentation(source, statement.lineno), expectation.search(variable))
    end = line_end(source, last_line(statement))
    rewrite.edits.append(Edit(end, end, f"\n{search}"))
