"""Which function translates which operator at which opset."""

from __future__ import annotations

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from trueup_onnx.translate import opsets

Function = TypeVar("Function", bound=Callable[..., Any])


class Symbolic(NamedTuple):
    """A translation. It serves from opset `since` until another one for the same operator takes over."""

    function: Callable[..., Any]
    since: int
    keywords: frozenset[str] | None
    """The keyword arguments that the function takes, or `None` for all."""
    registered: bool = False
    """Whether it comes from `register_symbolic`."""

    @classmethod
    def of(cls, function: Callable[..., Any], since: int, registered: bool = False) -> Symbolic:
        parameters = inspect.signature(function).parameters.values()
        takes_all = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)
        return cls(function, since, None if takes_all else frozenset(x.name for x in parameters), registered)


Table = dict[str, list[Symbolic]]
_built_in: Table = {}
registered: Table = {}


def symbolic(*operators: str, since: int = opsets.LOWEST) -> Callable[[Function], Function]:
    """Declare a function as the translation of one or more operators.

    The function is called with the builder, then the schema's positional arguments with their defaults filled in.
    Keyword-only arguments are passed by name if the function has that name. One that it lacks is refused unless it
    has its default value or does not affect the result, as `device` does not.

    Args:
        *operators: `aten::add.Tensor` for one overload, `aten::max.default` for the unnamed one, or `aten::relu` for
            all those that have no entry of their own.
        since: The first opset that the function serves.
    """

    def declare(function: Function) -> Function:
        for operator in operators:
            entries = _built_in.setdefault(operator, [])
            if any(entry.since == since for entry in entries):
                raise ValueError(f"{operator} already has a translation for opset {since}")
            entries.append(Symbolic.of(function, since))
        return function

    return declare


@functools.cache
def built_in() -> Table:
    """The library of symbolics. Its subpackages are left to the front ends that need them."""
    package = importlib.import_module("trueup_onnx.symbolics")
    for module in pkgutil.iter_modules(package.__path__):
        if not module.ispkg:
            importlib.import_module(f"{package.__name__}.{module.name}")
    return _built_in


def candidates(table: Table, operator: str) -> list[Symbolic]:
    """An operator's translations for all opsets."""
    name, _, overload = operator.partition(".")
    return table.get(f"{name}.{overload or 'default'}") or table.get(name, [])


def find(operator: str, opset: int, *overrides: Table) -> Symbolic | None:
    for table in (*overrides, registered, built_in()):
        usable = [entry for entry in candidates(table, operator) if entry.since <= opset]
        if usable:
            return max(usable, key=lambda entry: entry.since)
    return None
