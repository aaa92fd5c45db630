"""`--to pytest`: methods of TestCase become `assert` statements and calls of pytest."""

from __future__ import annotations

import ast
import re
from pathlib import Path

from trueup.asserts import rules
from trueup.asserts.catchers import Notice, notice, require_unread_message
from trueup.asserts.conditions import chain_links, condition, unchained
from trueup.asserts.draft import Draft
from trueup.asserts.methods import EXPECTATIONS, WITHOUT_COUNTERPART
from trueup.asserts.places import Place, Stays, position
from trueup.asserts.pytest_config import PytestConfig
from trueup.asserts.pytest_rewriting import require_faithful_rewriting
from trueup.asserts.raises import to_pytest_expectation
from trueup.asserts.suite import Assertion, Suite
from trueup.asserts.values import contains
from trueup.editing.edits import Repair
from trueup.engine.checker import Problem
from trueup.syntax.nodes import Function
from trueup.syntax.source import Edit


def unittest_style(suite: Suite, assertion: Assertion) -> Problem:
    message = rules.unittest_style(method=assertion.written)
    return suite.problem(message, assertion.place, assertion.written, lambda: _repair(suite, assertion))


def method_as_value(suite: Suite, place: Place, method: str) -> Problem:
    """`eq = self.assertEqual` goes once its calls have. Any other use without a call stays."""

    def repair() -> Repair:
        statement, source, function = place.path[-2], suite.source, place.scope.node
        match statement:
            case ast.Assign([ast.Name(name)]) if isinstance(function, Function) and statement in function.body[:-1]:
                uses = re.findall(rf"(?<![\w.]){name}\b", source.segment(function))
                line = source.lines[statement.lineno - 1]
                if len(uses) == 1 and line.strip() == source.segment(statement):
                    suite.require_no_introspection(place)
                    last = statement.lineno + (
                        statement is function.body[0] and not source.lines[statement.lineno].strip()
                    )
                    return Repair(
                        "Remove the alias",
                        (Edit(source.line_starts[statement.lineno - 1], source.line_starts[last], ""),),
                    )
        raise Stays("the method is used as a value")

    return suite.problem(rules.unittest_style(method=method), place, method, repair)


def _repair(suite: Suite, assertion: Assertion) -> Repair:
    method, place = assertion.method, assertion.place
    if method in WITHOUT_COUNTERPART:
        raise Stays(WITHOUT_COUNTERPART[method])
    if not PytestConfig.of(suite).rewrites_asserts:
        raise Stays(f"pytest would show no values in this module; {_how_to_get_rewritten(suite.source.path)}")
    family = assertion.trusted()
    suite.require_no_introspection(place)
    family.require_unchanged("failureException")
    require_unread_message(suite, place)
    if method in EXPECTATIONS:
        return to_pytest_expectation(suite, assertion)
    return _fail(suite, assertion) if method == "fail" else _assert(suite, assertion)


def _how_to_get_rewritten(path: Path) -> str:
    if path.stem.startswith("test") or path.stem.endswith("tests"):
        return f"add `{path.name}` to its setting `python_files`, so that it collects the tests too"
    return "name it in `pytest.register_assert_rewrite`"


def _assert(suite: Suite, assertion: Assertion) -> Repair:
    draft = Draft(suite, assertion.place, assertion.statement)
    arguments = assertion.arguments()
    message = arguments.pop("msg", None)
    operands = list(arguments.values())
    if isinstance(assertion.place.scope.node, ast.ClassDef):
        raise Stays("pytest would add its temporary variables to the class whose body this is")
    if ":=" in suite.source.segment(assertion.call) and contains(assertion.call, ast.NamedExpr):
        raise Stays("pytest's rewriting of `assert` can reorder or repeat an assignment expression")
    links = chain_links(draft, assertion.method, operands[0])
    require_faithful_rewriting(suite, assertion.place, links or operands)
    is_reordered = assertion.call.keywords and operands != sorted(operands, key=position)
    if is_reordered and sum(not draft.values.is_inert(operand) for operand in operands) > 1:
        raise Stays("its keyword arguments would be evaluated in another order")
    if message and not draft.values.is_inert(message, evaluated=operands):
        raise Stays("the message may raise or have an effect, and `assert` evaluates it only on failure")
    test, safe = unchained(draft, operands[0]) if links else condition(suite, draft, assertion.method, arguments)
    return draft.repair("Use `assert`", f"assert {test}" + (f", {draft.keep(message)}" if message else ""), safe=safe)


def _fail(suite: Suite, assertion: Assertion) -> Repair:
    draft = Draft(suite, assertion.place, assertion.statement)
    message = assertion.arguments().get("msg")
    if not assertion.trusted().has_test_case:
        raise Stays("no TestCase is seen to inherit it, so `fail` may mean something else")
    if notice(suite, assertion.place) is Notice.NOTHING:
        reason = draft.keep_text(message) if message else ""
        return draft.repair("Use `pytest.fail`", f"{draft.module('pytest')}.fail({reason})")
    error = f"{draft.builtin('AssertionError')}({draft.keep(message) if message else ''})"
    return draft.repair("Raise AssertionError, since pytest's `Failed` would be caught differently", f"raise {error}")
