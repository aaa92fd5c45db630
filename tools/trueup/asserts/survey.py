"""Go through one file, and hand each assertion to the rewrite families."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from trueup.analysis.scopes import Source
from trueup.asserts import rules, sharpen
from trueup.asserts.arrays import array_predicate, asserted_by
from trueup.asserts.classes import Family
from trueup.asserts.methods import ALIASES, METHODS
from trueup.asserts.places import Place, identifier, references
from trueup.asserts.predicates import predicates
from trueup.asserts.suite import Assertion, Suite
from trueup.asserts.tensor_values import tensor_equal_value
from trueup.engine.checker import Context, Problem
from trueup.syntax.nodes import Function

_EVERY_METHOD = (re.compile(r"assert\w+"), re.compile(r"fail\w*"))
_TRUTH_AND_ALIASES = (
    re.compile(r"assert(?:True|False|DictContainsSubset|_|\w*Equals|\w*Regexp\w*)"),
    re.compile(r"fail[IU]\w+"),
)
_TRUTH = ("assertTrue", "assertFalse")


def problems(source: Source, context: Context) -> Iterator[Problem]:
    suite = Suite(source, context)
    settled: set[ast.AST] = set()  # what an array rewrite is about to replace
    if context.enabled(rules.array_predicate) or context.enabled(rules.tensor_equal_value):
        for predicate in predicates(suite):
            asserted = asserted_by(suite, predicate)
            if (
                asserted
                and context.enabled(rules.array_predicate)
                and (problem := array_predicate(suite, predicate, *asserted))
            ):
                yield problem
                settled.update([asserted[0].node] if problem.repair and context.unsafe_fixes else [])
            elif predicate.name == "torch.equal" and context.enabled(rules.tensor_equal_value):
                yield tensor_equal_value(suite, predicate)

    to_pytest = context.options["to"] == "pytest" and context.enabled(rules.unittest_style)
    for pattern in _EVERY_METHOD if to_pytest else _TRUTH_AND_ALIASES:
        for place in references(source, pattern):
            node = place.node
            is_method = isinstance(node, ast.Attribute) and node.attr in METHODS and isinstance(node.ctx, ast.Load)
            if is_method and place.call not in settled:
                yield from _of_method(suite, place, to_pytest)

    if context.options["to"] == "unittest" and context.enabled(rules.pytest_style):
        from trueup.asserts.to_unittest import pytest_style

        yield from (problem for node, problem in pytest_style(suite) if node not in settled)


def _of_method(suite: Suite, place: Place, to_pytest: bool) -> Iterator[Problem]:
    attribute = place.node
    assert isinstance(attribute, ast.Attribute)
    name, context = attribute.attr, suite.context
    family = suite.classes.of_receiver(attribute.value, place.scope)
    if not _is_unittests(attribute, family):
        return
    assertion = Assertion(place.parent, place.call, attribute.value, name, family) if place.call else None
    is_truth = ALIASES.get(name, name) in _TRUTH
    for mistake in sharpen.mistakes(suite, assertion) if assertion and is_truth else ():
        if context.enabled(mistake.message.rule):
            yield mistake
            to_pytest = False  # as an `assert`, the mistake would no longer be seen
    if name == "assertDictContainsSubset":
        if not family.defines(name) if family else identifier(attribute.value) == "self":
            yield suite.problem(rules.removed_assertion(method=name), place, name)
        return
    if to_pytest:
        from trueup.asserts.to_pytest import method_as_value, unittest_style

        problem = unittest_style(suite, assertion) if assertion else method_as_value(suite, place, name)
        yield problem
        yield from (unittest_style(suite, call) for call in _calls_of_alias(suite, place, attribute, family))
        if problem.repair and (problem.repair.safe or context.unsafe_fixes):
            return
    if name in ALIASES and context.enabled(rules.removed_alias):
        yield from filter(None, [sharpen.removed_alias(suite, place, family)])
    elif assertion and is_truth and context.enabled(rules.vague_assertion):
        yield from filter(None, [sharpen.vague_assertion(suite, assertion)])


def _is_unittests(attribute: ast.Attribute, family: Family | None) -> bool:
    """Whether a method may be TestCase's, and is not just named alike, as `pytest.fail` and numpy's `assert_` are."""
    if isinstance(attribute.value, ast.Call) and identifier(attribute.value.func) == "super":
        return False
    if attribute.attr in ("fail", "assert_"):
        return family is not None and (family.looks_like_test_case or family.has_test_case)
    return True


def _calls_of_alias(suite: Suite, place: Place, method: ast.Attribute, family: Family | None) -> Iterator[Assertion]:
    """The calls of `eq` after `eq = self.assertEqual`, if the function binds that name to nothing else."""
    statement, scope = place.path[-2], place.scope
    match statement:
        case ast.Assign([ast.Name(name)]) if isinstance(scope.node, Function) and statement in scope.node.body:
            if scope.owner(name) is scope and len(scope.lookup(name)) == 1:
                span = suite.source.span(statement)[1], suite.source.span(scope.node)[1]
                for use in references(suite.source, name, span):
                    if use.call and isinstance(use.node, ast.Name) and use.scope.owner(name) is scope:
                        yield Assertion(use.parent, use.call, method.value, method.attr, family)
