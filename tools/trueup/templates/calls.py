"""Match the arguments of a call to the parameters of a function."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

from trueup.templates.values import Refusal

Argument = TypeVar("Argument")


def defaults_of(signature: ast.arguments) -> dict[str, ast.expr]:
    positional = [*signature.posonlyargs, *signature.args]
    pairs = [
        *zip(positional[len(positional) - len(signature.defaults) :], signature.defaults, strict=True),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default}


class Matched(Generic[Argument]):
    """Arguments by parameter name, and those that go to `*args` and `**kwargs`. Missing ones are left out."""

    def __init__(
        self, signature: ast.arguments, arguments: Sequence[Argument], keywords: Mapping[str, Argument]
    ) -> None:
        positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        by_name = {parameter.arg for parameter in (*signature.args, *signature.kwonlyargs)}
        self.positional = dict(zip(positional, arguments, strict=False))
        self.keywords = {name: value for name, value in keywords.items() if name in by_name}
        self.extra_arguments = list(arguments[len(positional) :])
        self.extra_keywords = {name: value for name, value in keywords.items() if name not in by_name}
        if (
            (self.extra_arguments and not signature.vararg)
            or (self.extra_keywords and not signature.kwarg)
            or self.positional.keys() & self.keywords.keys()
        ):
            raise Refusal("the arguments do not fit the function's parameters")
        self.named = self.positional | self.keywords
