"""What a caller can pass."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from trueup.analysis.scopes import Scope
from trueup.syntax.nodes import Definition, Function, last_name


class Parameter(NamedTuple):
    name: str
    scope: Scope
    """Where its annotation is evaluated."""
    annotation: ast.expr | None = None
    default: ast.expr | None = None
    stars: int = 0
    expected: bool = True
    """Whether a complete docstring lists it. Not so for `self`, or for what a wrapper or base class brings."""


class Signature(NamedTuple):
    parameters: Mapping[str, Parameter]
    any_keyword: bool = False
    any_positional: bool = False

    def accepts(self, name: str, stars: int) -> bool:
        if name in self.parameters:
            return True
        return (self.any_keyword and stars != 1) or (self.any_positional and stars != 2)

    def widened(self, *others: Signature) -> Signature:
        """Also accepting what others accept, without expecting that to be documented."""
        if not others:
            return self
        parameters = dict(self.parameters)
        for other in others:
            for name, parameter in other.parameters.items():
                parameters.setdefault(name, parameter._replace(expected=False))
        every = [self, *others]
        return Signature(parameters, any(s.any_keyword for s in every), any(s.any_positional for s in every))

    def not_expecting(self, names: Iterable[str]) -> Signature:
        changed = {name: self.parameters[name]._replace(expected=False) for name in names if name in self.parameters}
        return self._replace(parameters={**self.parameters, **changed})


NOTHING = Signature({})
ANYTHING = Signature({}, any_keyword=True, any_positional=True)


def accepting(names: Iterable[str], scope: Scope) -> Signature:
    return Signature({name: Parameter(name, scope, expected=False) for name in names})


def as_written(function: Scope) -> Signature:
    """The parameters of a `def` or `lambda`, before any decorator."""
    node, outer = function.node, function.parent
    assert isinstance(node, Function | ast.Lambda) and outer
    arguments = node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    listed = [
        *((argument, default, 0) for argument, default in zip(positional, defaults, strict=True)),
        (arguments.vararg, None, 1),
        *(
            (argument, default, 0)
            for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        ),
        (arguments.kwarg, None, 2),
    ]
    parameters = {
        argument.arg: Parameter(argument.arg, outer, argument.annotation, default, stars)
        for argument, default, stars in listed
        if argument
    }
    signature = Signature(parameters, arguments.kwarg is not None, arguments.vararg is not None)
    if positional and _takes_instance(node, outer, positional[0].arg):
        return signature.not_expecting([positional[0].arg])
    return signature


def _takes_instance(node: Function | ast.Lambda, outer: Scope, first: str) -> bool:
    if first == "self" or isinstance(node, ast.Lambda):
        return first == "self"
    if first == "ctx" and isinstance(outer.node, ast.ClassDef):  # a `torch.autograd.Function` is passed it like `self`
        return True
    return node.name == "__new__" or (isinstance(outer.node, ast.ClassDef) and not has_decorator(node, "staticmethod"))


def has_decorator(node: Definition, *names: str) -> bool:
    return any(last_name(decorator) in names for decorator in node.decorator_list)
