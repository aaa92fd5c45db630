"""The table of TorchScript's own operators, which work on references and constants rather than on tensors' contents."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from trueup_onnx.torchscript.code import Step

Function = TypeVar("Function", bound=Callable[..., Any])


class Primitive(NamedTuple):
    function: Callable[..., Any]
    forwards: bool


_table: dict[str, Primitive] = {}
statements: dict[str, Callable[..., list[Any]]] = {}
"""The operators that have blocks. They are called with the frame, in which they run those."""


def primitive(*operators: str, forwards: bool = False) -> Callable[[Function], Function]:
    """Declare a function, called with the machine, the step and the arguments, as the meaning of some operators.

    Args:
        *operators: A name, for all overloads or with one, where `default` is the unnamed one. `list:aten::add` or
            `dict:aten::len` stands for the overloads whose first argument is such a container.
        forwards: Whether it only moves its arguments about, so that it can take refused ones.
    """

    def declare(function: Function) -> Function:
        _table.update(dict.fromkeys(operators, Primitive(function, forwards)))
        return function

    return declare


def find(step: Step) -> Primitive | None:
    found = _table.get(step.operator if "." in step.operator else f"{step.operator}.default")
    if found is None and step.schema is not None and step.schema.arguments:
        found = _table.get(f"{step.schema.arguments[0].type[:4].lower()}:{step.kind}")
    return found or _table.get(step.kind)
