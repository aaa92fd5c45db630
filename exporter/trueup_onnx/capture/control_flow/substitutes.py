"""What a rewritten function calls in place of Python's own functions, which insist on plain numbers and lists."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from trueup_onnx.capture import numbers
from trueup_onnx.capture.control_flow import arithmetic, iterables
from trueup_onnx.capture.control_flow.iterables import is_dynamic
from trueup_onnx.capture.control_flow.leaves import NUMBER_KINDS
from trueup_onnx.capture.control_flow.lists import DynamicList
from trueup_onnx.capture.control_flow.session import current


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


def _reduction(name: str, reduce: Callable[[torch.Tensor], torch.Tensor]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if not args or not is_dynamic(args[0]) or len(args) > 1 + (name == "sum") or kwargs.keys() - {"default"}:
            return getattr(builtins, name)(*args, **kwargs)
        items = _collect(list, args[0]) if not isinstance(args[0], torch.Tensor) else args[0]
        if "default" in kwargs and not _len(items) > 0:
            return kwargs["default"]
        stored = None if isinstance(items, torch.Tensor) else items.items.stored()
        result: Any = reduce(items if stored is None else stored.as_tensor())
        is_number = name in ("any", "all") or (stored is not None and stored.sequences[0].kind is not torch.Tensor)
        return functools.reduce(operator.add, args[1:], result.item() if is_number else result)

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
_CLASSIFICATIONS = {name: arithmetic.classification(name) for name in ("isfinite", "isinf", "isnan")}
NAMES = frozenset({*_TABLE, *_CLASSIFICATIONS}) | {function.__name__ for function in numbers.REPLACEMENTS}
"""Calls of these names, or of attributes of these names, go through `function`."""


class Substitutes:
    """A constant in the code of each rewritten function."""

    subscript = staticmethod(iterables.subscript)
    slice = slice

    @staticmethod
    def function(name: str, found: Any) -> Any:
        if found is getattr(builtins, name, None) and name in _TABLE:
            return _TABLE[name]
        is_math = found is getattr(math, name, None)
        if is_math and name in _CLASSIFICATIONS:
            return _CLASSIFICATIONS[name]
        found = next((new for old, new in numbers.REPLACEMENTS.items() if old is found), found)
        return arithmetic.with_domain(found) if is_math else found

    @staticmethod
    def is_same(first: Any, second: Any) -> bool:
        """`first is second`. A joined value may be another one on some paths."""
        session = current()

        def may_be(value: Any) -> dict[int, Any]:
            _, span, sources = session.joined_from.get(id(value), (None, None, []))
            return {id(value): None} | {key: span for each in sources for key in may_be(each)}

        these, those = may_be(first), may_be(second)
        for key in these.keys() & those.keys() if first is not second else ():
            session.widen(these[key] or those[key], "two values are the same object on only some paths")
        return first is second

    @staticmethod
    def plain(value: Any) -> Any:
        """The left side of `value is True`."""
        return bool(value) if type(value) is torch.SymBool else value

    @staticmethod
    def generator(iterable: Any, as_list: Callable[[Any], Any], as_written: Callable[[Any], Any]) -> Any:
        """A generator expression over a dynamic length is worked out at once, in a `Loop`."""
        return as_list(iterable) if is_dynamic(iterable) else as_written(iterable)

    @staticmethod
    def searchable(container: Any) -> Any:
        """The right side of `in`."""
        return _Searchable(container) if type(container) in (set, frozenset, dict) else container


class _Searchable:
    """A symbolic number has no hash, so it is compared with each member."""

    def __init__(self, members: Any) -> None:
        self._members = members

    def __contains__(self, value: Any) -> bool:
        return value in (list(self._members) if isinstance(value, torch.SymInt | torch.SymFloat) else self._members)
