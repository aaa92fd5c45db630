"""What a caller can pass."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from trueup.analysis.scopes import Scope
from trueup.syntax.nodes import Function, defaults_of, has_decorator, parameters

UNKNOWN_VALUE = ast.Name("unknown")


class CallParameter(NamedTuple):
    name: str
    scope: Scope
    """Where its annotation is evaluated."""
    annotation: ast.expr | None = None
    default: ast.expr | None = None
    stars: int = 0
    expected: bool = True
    """Whether a complete docstring lists it. Not so for `self`, or for what a wrapper or base class brings."""


class CallSignature(NamedTuple):
    parameters: Mapping[str, CallParameter]
    any_keyword: bool = False
    any_positional: bool = False

    @property
    def expected(self) -> list[str]:
        """The names that a complete docstring lists."""
        return [name for name, parameter in self.parameters.items() if parameter.expected and not parameter.stars]

    def accepts(self, name: str, stars: int) -> bool:
        if name in self.parameters:
            return True
        return (self.any_keyword and stars != 1) or (self.any_positional and stars != 2)

    def widened(self, *others: CallSignature) -> CallSignature:
        """Also accepting what others accept, without expecting that to be documented."""
        if not others:
            return self
        parameters = dict(self.parameters)
        for other in others:
            for name, parameter in other.parameters.items():
                if name not in parameters:
                    parameters[name] = parameter._replace(expected=False) if parameter.expected else parameter
        every = [self, *others]
        return CallSignature(parameters, any(s.any_keyword for s in every), any(s.any_positional for s in every))

    def not_expecting(self, names: Iterable[str]) -> CallSignature:
        changed = {name: self.parameters[name]._replace(expected=False) for name in names if name in self.parameters}
        return self._replace(parameters={**self.parameters, **changed})


NOTHING = CallSignature({})
ANYTHING = CallSignature({}, any_keyword=True, any_positional=True)


def accepting(names: Iterable[str], scope: Scope) -> CallSignature:
    """The reverse of `as_names`. Nothing is known about the parameters, and none has to be documented."""
    parameters = {name: CallParameter(name, scope, default=UNKNOWN_VALUE, expected=False) for name in names}
    any_keyword, any_positional = bool(parameters.pop("**", None)), bool(parameters.pop("*", None))
    return CallSignature(parameters, any_keyword, any_positional)


def as_names(signature: CallSignature) -> list[str]:
    """What a signature accepts, in a form that outlives its file's tree. `*` and `**` stand for anything."""
    stars = {"*": signature.any_positional, "**": signature.any_keyword}
    return [*signature.parameters, *filter(stars.get, stars)]


def as_written(function: Scope) -> CallSignature:
    """The parameters of a `def` or `lambda`, before any decorator."""
    node, outer = function.node, function.parent
    assert isinstance(node, Function | ast.Lambda) and outer
    arguments = node.args
    defaults, stars = defaults_of(arguments), {arguments.vararg: 1, arguments.kwarg: 2}
    by_name = {
        each.arg: CallParameter(each.arg, outer, each.annotation, defaults.get(each.arg), stars.get(each, 0))
        for each in parameters(arguments)
    }
    positional = [*arguments.posonlyargs, *arguments.args]
    signature = CallSignature(by_name, arguments.kwarg is not None, arguments.vararg is not None)
    if positional and _takes_instance(node, outer, positional[0].arg):
        return signature.not_expecting([positional[0].arg])
    return signature


def _takes_instance(node: Function | ast.Lambda, outer: Scope, first: str) -> bool:
    if first == "self" or isinstance(node, ast.Lambda):
        return first == "self"
    if first == "ctx" and isinstance(outer.node, ast.ClassDef):  # a `torch.autograd.Function` is passed it like `self`
        return True
    return node.name == "__new__" or (isinstance(outer.node, ast.ClassDef) and not has_decorator(node, "staticmethod"))


def own_method(cls: Scope, name: str) -> Scope | None:
    """The last `def` of that name in a class's body."""
    bindings = cls.bindings.get(name)
    return cls.child(bindings[-1].node) if bindings and isinstance(bindings[-1].node, Function) else None
