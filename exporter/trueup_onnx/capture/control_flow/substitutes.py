"""What a rewritten function calls in place of Python's own functions, which insist on plain numbers and lists."""

from __future__ import annotations

import builtins
import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

from trueup_onnx.capture import numbers
from trueup_onnx.capture.control_flow import iterables
from trueup_onnx.capture.control_flow.iterables import is_dynamic
from trueup_onnx.capture.control_flow.leaves import NUMBER_KINDS
from trueup_onnx.capture.control_flow.lists import DynamicList


def _len(value: Any) -> Any:
    if isinstance(value, DynamicList):
        return value.items.length
    return value.shape[0] if isinstance(value, torch.Tensor) and value.ndim else len(value)


def _class_of(value: Any) -> type:
    if isinstance(value, DynamicList):
        return list if value.is_mutable else tuple
    return NUMBER_KINDS.get(type(value), type(value))


def _isinstance(value: Any, classes: Any) -> bool:
    stands_for = _class_of(value)
    return isinstance(value, classes) or (stands_for is not type(value) and issubclass(stands_for, classes))


def _type(*args: Any, **kwargs: Any) -> Any:
    return _class_of(*args) if len(args) == 1 else type(*args, **kwargs)


def _collect(kind: type, iterable: Any = ()) -> Any:
    if isinstance(iterable, DynamicList):
        return DynamicList(iterable.items, is_mutable=kind is list)
    indexed = iterables.indexed(iterable) if is_dynamic(iterable) else None
    return iterables.computed_list(*indexed, is_mutable=kind is list) if indexed else kind(iterable)


def _as_tensor(iterable: Any) -> torch.Tensor:
    return iterable if isinstance(iterable, torch.Tensor) else stacked(_collect(list, iterable))


def stacked(items: DynamicList) -> torch.Tensor:
    return items.items.stored().joined(0, new_axis=True)


def _holds_numbers(iterable: Any) -> bool:
    return not isinstance(iterable, torch.Tensor) and iterable.items.stored().sequences[0].kind is not torch.Tensor


def _reduction(name: str, reduce: Callable[[torch.Tensor], torch.Tensor]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if kwargs or not args or not is_dynamic(args[0]) or len(args) > 1 + (name == "sum"):
            return getattr(builtins, name)(*args, **kwargs)
        items = args[0] if isinstance(args[0], torch.Tensor) else _collect(list, args[0])
        result: Any = reduce(_as_tensor(items))
        result = result.item() if name in ("any", "all") or _holds_numbers(items) else result
        return functools.reduce(operator.add, args[1:], result)

    return function


def _sum(x: torch.Tensor) -> torch.Tensor:
    return x.sum(0, dtype=torch.int64 if x.dtype == torch.bool else x.dtype)


_TABLE: dict[str, Callable[..., Any]] = {
    "all": _reduction("all", torch.all),
    "any": _reduction("any", torch.any),
    "enumerate": iterables.dynamic_enumerate,
    "isinstance": _isinstance,
    "len": _len,
    "list": functools.partial(_collect, list),
    "map": iterables.dynamic_map,
    "max": _reduction("max", lambda x: x.amax(0)),
    "min": _reduction("min", lambda x: x.amin(0)),
    "range": iterables.dynamic_range,
    "reversed": iterables.dynamic_reversed,
    "sum": _reduction("sum", _sum),
    "tuple": functools.partial(_collect, tuple),
    "type": _type,
    "zip": iterables.dynamic_zip,
}
NAMES = frozenset(_TABLE) | {function.__name__ for function in numbers.REPLACEMENTS}
"""Calls of these names, or of attributes of these names, go through `function`."""


class Substitutes:
    """A constant in the code of each rewritten function."""

    subscript = staticmethod(iterables.subscript)
    slice = slice

    @staticmethod
    def function(name: str, found: Any) -> Any:
        if found is getattr(builtins, name, None) and name in _TABLE:
            return _TABLE[name]
        return next((new for old, new in numbers.REPLACEMENTS.items() if old is found), found)

    @staticmethod
    def plain(value: Any) -> Any:
        """The left side of `value is True`."""
        return bool(value) if type(value) is torch.SymBool else value

    @staticmethod
    def generator(iterable: Any, as_list: Callable[[Any], Any], as_written: Callable[[Any], Any]) -> Any:
        """A generator expression over a dynamic length is worked out at once, in a `Loop`."""
        return as_list(iterable) if is_dynamic(iterable) else as_written(iterable)
