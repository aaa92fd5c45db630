"""Find the uses of TestCase's assertion methods, and read their arguments."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial

from trueup.analysis.arguments import bind_call, signature
from trueup.analysis.references import Place, references
from trueup.asserts.file_context import FileContext
from trueup.asserts.inference import Inference
from trueup.asserts.methods import ALIASES, OPTIONAL, PARAMETERS
from trueup.asserts.safety.overrides import Hierarchy
from trueup.diagnostics import Message
from trueup.editing.edits import Declined, Repair
from trueup.engine.checker import Problem
from trueup.syntax.nodes import Function, identifier, is_none

_signature = cache(signature)


class Assertion:
    """A use of one of TestCase's methods.

    Attributes:
        place: The call or, if the method is not called here, the attribute.
        written: The method's name as it is spelt, which may be an old alias.
        method: Its present name.
        hierarchy: The classes that the receiver may be an instance of, if they are known.
    """

    def __init__(self, file: FileContext, place: Place, attribute: ast.Attribute) -> None:
        self.file = file
        self.place = place
        self.attribute = attribute
        self.written = attribute.attr
        self.method = ALIASES.get(self.written, self.written)
        self.hierarchy = file.hierarchies.of_receiver(attribute.value, place.scope)
        self.values = Inference(file, place)

    @property
    def is_called(self) -> bool:
        return isinstance(self.place.node, ast.Call)

    @property
    def call(self) -> ast.Call:
        assert isinstance(self.place.node, ast.Call)
        return self.place.node

    @property
    def statement(self) -> ast.Expr | ast.Return:
        outer, parent = self.place.path[-3:-1]
        if isinstance(parent, ast.Return) and isinstance(outer, Function) and parent is outer.body[-1]:
            return parent  # the method returns None, as the function will
        if isinstance(parent, ast.Lambda):
            raise Declined("it is the body of a lambda, where a statement cannot stand")
        if not isinstance(parent, ast.Expr):
            raise Declined("it is part of a larger expression or statement")
        return parent

    @property
    def is_inherited(self) -> bool:
        """Whether the name is left to TestCase, so that the test breaks when Python removes it."""
        if self.hierarchy:
            return not self.hierarchy.defines(self.written)
        return identifier(self.attribute.value) == "self"

    def arguments(self) -> dict[str, ast.expr]:
        """The arguments by parameter. An optional one that is None is left out."""
        parameters = PARAMETERS[self.method]
        bound = arguments_of(self.call, parameters, sum(name not in OPTIONAL for name in parameters))
        return {name: value for name, value in bound.items() if not (name in OPTIONAL and is_none(value))}

    def require_standard(self) -> Hierarchy:
        """Make sure that the method is unittest's own, and give the receiver's hierarchy."""
        if not self.hierarchy:
            receiver = ast.unparse(self.attribute.value)[:40]
            raise Declined(f"the class of `{receiver}` is not known, and may override the method")
        self.hierarchy.require_unchanged(self.written)
        self.hierarchy.require_standard(self.method)
        return self.hierarchy

    def problem(self, message: Message, repair: Callable[[Assertion], Repair] | None = None) -> Problem:
        problem = self.file.problem(message, self.place, self.written)
        return problem.with_repair(partial(repair, self)) if repair else problem


def uses_of_methods(file: FileContext, names: Iterable[str]) -> Iterator[Assertion]:
    """Where a file calls, or only mentions, the methods of TestCase with these names."""
    present = file.source.once(uses_of_methods, partial(_method_words, file.source.text))
    for name in filter(present.__contains__, names):
        yield from file.once((uses_of_methods, name), partial(_uses_of_method, file, name))


def calls_of_methods(file: FileContext, names: Iterable[str]) -> Iterator[Assertion]:
    return (assertion for assertion in uses_of_methods(file, names) if assertion.is_called)


def _method_words(text: str) -> set[str]:
    return {*re.findall(r"assert\w+", text), *re.findall(r"fail\w*", text)}


def _uses_of_method(file: FileContext, name: str) -> list[Assertion]:
    found = []
    for place in references(file.source, name):
        match place.node:
            case ast.Attribute(ast.Call(ast.Name("super"))):
                continue
            case ast.Attribute(ctx=ast.Load()) as attribute:
                found.append(Assertion(file, place.parent if place.call else place, attribute))
    if name in ("fail", "assert_"):  # pytest and numpy have functions of these names
        return [use for use in found if use.hierarchy and use.hierarchy.may_be_test_case]
    return found


def arguments_of(call: ast.Call, parameters: Sequence[str], required: int) -> dict[str, ast.expr]:
    """A call's arguments in the order of the parameters, of which the first few are required."""
    if not (bound := bind_call(_signature(*parameters), call)):
        raise Declined("its arguments are unpacked with `*` or `**`")
    if not bound.fits or any(name not in bound.named for name in parameters[:required]):
        raise Declined("its arguments do not fit the usual signature")
    return bound.named
