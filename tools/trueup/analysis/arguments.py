"""Match the arguments of a call to the parameters of a function, as Python does."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

Argument = TypeVar("Argument")


def signature(*names: str) -> ast.arguments:
    """Plain parameters, for a function whose source is not at hand."""
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


class BoundArguments(Generic[Argument]):
    """Arguments by parameter. They can be nodes, or whatever an interpreter has made of those.

    Attributes:
        positional: The named parameters that are given by position.
        keywords: Those given by keyword.
        named: Both, in the order of the parameters. One that gets no argument is left out.
        extra_arguments: What is left for `*args`.
        extra_keywords: What is left for `**kwargs`.
        fits: Whether every argument has a parameter, and none has two. Missing arguments do not count.
    """

    def __init__(self, parameters: ast.arguments, arguments: Sequence[Argument], keywords: Mapping[str, Argument]):
        by_position = [parameter.arg for parameter in (*parameters.posonlyargs, *parameters.args)]
        by_keyword = [parameter.arg for parameter in (*parameters.args, *parameters.kwonlyargs)]
        self.positional = dict(zip(by_position, arguments, strict=False))
        self.keywords = {name: value for name, value in keywords.items() if name in by_keyword}
        self.named = self.positional | {name: keywords[name] for name in by_keyword if name in keywords}
        self.extra_arguments = list(arguments[len(by_position) :])
        self.extra_keywords = {name: value for name, value in keywords.items() if name not in by_keyword}
        self.fits = (
            bool(parameters.vararg or not self.extra_arguments)
            and bool(parameters.kwarg or not self.extra_keywords)
            and self.positional.keys().isdisjoint(self.keywords)
        )


def bind_call(parameters: ast.arguments, call: ast.Call) -> BoundArguments[ast.expr] | None:
    """A call's arguments by parameter, or None if some are unpacked with `*` or `**`."""
    keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    if len(keywords) < len(call.keywords) or any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    return BoundArguments(parameters, call.args, keywords)
