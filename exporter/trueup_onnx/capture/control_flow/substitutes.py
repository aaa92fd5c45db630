"""What a rewritten function calls in place of Python's own functions, which insist on plain numbers and lists."""

from __future__ import annotations

import builtins
import functools
import itertools
import math
import operator
from collections.abc import Callable
from types import BuiltinMethodType, MethodType
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from trueup_onnx.capture.control_flow import arithmetic, definitions, iterables, numbers
from trueup_onnx.capture.control_flow.iterables import Generator, is_dynamic
from trueup_onnx.capture.control_flow.keys import Searchable
from trueup_onnx.capture.control_flow.leaves import NUMBER_KINDS
from trueup_onnx.capture.control_flow.lists import DynamicList, as_tensor, holds_dynamic_list, require
from trueup_onnx.capture.control_flow.session import call_definition, current
from trueup_onnx.torch_internals import pytree
from trueup_onnx.torch_internals.shapes import Symbolic

_CACHED_FUNCTION = type(functools.cache(len))
_TENSOR_TYPES = (torch.Tensor, torch.LongTensor, torch.IntTensor, torch.FloatTensor, torch.BoolTensor)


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
    if stands_for is type(value):
        return isinstance(value, classes)
    return issubclass(stands_for, classes) or (isinstance(value, Symbolic) and isinstance(value, classes))


def _type(*args: Any, **kwargs: Any) -> Any:
    return _class_of(*args) if len(args) == 1 else type(*args, **kwargs)


def _list(iterable: Any = ()) -> Any:
    return iterables.collected(iterable, is_mutable=True)


def _tuple(iterable: Any = ()) -> Any:
    return iterables.collected(iterable, is_mutable=False)


def _reduction(name: str, reduce: Callable[[torch.Tensor], torch.Tensor]) -> Callable[..., Any]:
    """`sum`, `any` and their like, as one operator on the stacked items."""

    def function(*args: Any, **kwargs: Any) -> Any:
        if not args or not is_dynamic(args[0]) or len(args) > 1 + (name == "sum") or "start" in kwargs:
            return getattr(builtins, name)(*args, **kwargs)
        items, *start = args
        if isinstance(items, Generator) and name in items.forms:
            return items.consumed_as(name)
        if name in ("any", "all") and isinstance(items, iterables.Lazy):  # these stop asking for items early
            return getattr(builtins, name)(items)
        items = items if isinstance(items, torch.Tensor) else _list(items)
        if type(items) is list:
            return getattr(builtins, name)(items, *start, **kwargs)
        if "default" in kwargs and not _len(items) > 0:
            return kwargs["default"]
        if kwargs.get("key") is not None:
            require(_len(items) > 0, ValueError(f"{name}() is given no items"))
            return call_definition(definitions.extreme, items, kwargs["key"], name == "max")
        if name == "sum" and _rank_of_items(items) and not _len(items) > 0:  # zeros would be broadcast, and 0 is not
            return sum((), *start)
        stored = None if isinstance(items, torch.Tensor) else items.items.stored()
        result: Any = reduce(items if stored is None else stored.as_tensor())
        is_number = name in ("any", "all") or (stored is not None and stored.sequences[0].kind is not torch.Tensor)
        return functools.reduce(operator.add, start, result.item() if is_number else result)

    return function


def _rank_of_items(items: Any) -> int:
    if isinstance(items, torch.Tensor):
        return items.ndim - 1
    items.items = items.items.stored()
    return len(each.quantities) if (each := items.items.sequences[0]).kind is torch.Tensor else 0


def _sum(x: torch.Tensor) -> torch.Tensor:
    return x.sum(0, dtype=torch.int64 if x.dtype == torch.bool else x.dtype)


def _without_later_nan(x: torch.Tensor) -> torch.Tensor:
    """Python's `min` and `max` give NaN only if that is the first item."""
    return torch.where(x.isnan(), x[:1], x) if x.is_floating_point() else x


def _next(iterator: Any, *default: Any) -> Any:
    if isinstance(iterator, Generator) and "next" in iterator.forms:
        return iterator.consumed_as("next", *default)
    return next(iterator, *default)


def _sorted(iterable: Any, *, key: Any = None, reverse: bool = False) -> Any:
    items = _list(iterable)
    items.sort(key=key, reverse=reverse)
    return items


def _extend(target: list[Any], items: Any) -> None:
    call_definition(definitions.extended, target, items) if is_dynamic(items) else target.extend(items)


def _if_dynamic(function: Callable[..., Any], position: int, definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function, or its definition in Python if the argument at this position has a dynamic length."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) > position and is_dynamic(args[position]):
            return call_definition(definition, *args, **kwargs)
        return function(*args, **kwargs)

    return call


def _typed_tensor(constructor: Any) -> Callable[..., Any]:
    """`torch.LongTensor` and its like, which read a list without going through a torch function."""

    def construct(*args: Any, **kwargs: Any) -> Any:
        if args and holds_dynamic_list(args[0]):
            dtype = torch.get_default_dtype() if constructor is torch.Tensor else constructor.dtype
            return torch.tensor(args[0], dtype=dtype)
        return constructor(*args, **kwargs)

    return construct


def _past_cache(cached: Any, *args: Any, **kwargs: Any) -> Any:
    """A symbolic number has no hash, so a function under `functools.lru_cache` is called directly."""
    is_symbolic = any(isinstance(each, Symbolic) for each in pytree.tree_leaves((args, kwargs)))
    return (cached.__wrapped__ if is_symbolic else cached)(*args, **kwargs)


def _is_same(first: Any, second: Any) -> bool:
    """`first is second`. A joined value may be another one on some paths."""
    session = current()
    if {type(first), type(second)} <= {bool, torch.SymBool}:
        return bool(first) is bool(second)

    def may_be(value: Any) -> dict[int, Any]:
        """The ids of the objects that a value is on some path, each with the region that joined it."""
        if (joined := session.joined_from.get(id(value))) is None:
            return {id(value): None}
        return {id(value): None} | {key: joined.span for each in joined.sources for key in may_be(each)}

    these, those = may_be(first), may_be(second)
    for key in these.keys() & those.keys() if first is not second else ():
        session.widen(these[key] or those[key], "two values are the same object on only some paths")
    return first is second


_SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    all: _reduction("all", torch.all),
    any: _reduction("any", torch.any),
    enumerate: iterables.dynamic_enumerate,
    filter: _if_dynamic(filter, 1, definitions.filtered),
    float: numbers.converting(float, torch.sym_float),
    functools.reduce: _if_dynamic(functools.reduce, 1, definitions.reduced),
    id: lambda value: current().identity_of(value),
    int: numbers.converting(int, torch.sym_int),
    isinstance: _isinstance,
    itertools.accumulate: iterables.dynamic_accumulate,
    itertools.groupby: iterables.dynamic_groupby,
    itertools.pairwise: iterables.dynamic_pairwise,
    itertools.product: iterables.dynamic_product,
    len: _len,
    list: _list,
    map: iterables.dynamic_map,
    next: _next,
    operator.is_: _is_same,
    pad_sequence: _if_dynamic(pad_sequence, 0, definitions.pad_sequence),
    range: iterables.dynamic_range,
    reversed: iterables.dynamic_reversed,
    sorted: _sorted,
    sum: _reduction("sum", _sum),
    tuple: _tuple,
    type: _type,
    zip: iterables.dynamic_zip,
    **{kind: _typed_tensor(kind) for kind in _TENSOR_TYPES},
    **{getattr(math, name): numbers.classification(name) for name in ("isfinite", "isinf", "isnan")},
    **{getattr(math, name): arithmetic.with_domain(numbers.elementary(name)) for name in numbers.ELEMENTARY},
}
_BY_IDENTITY = {id(function): substitute for function, substitute in _SUBSTITUTES.items()}
_MIN = _reduction("min", lambda x: _without_later_nan(x).amin(0))
_MAX = _reduction("max", lambda x: _without_later_nan(x).amax(0))


class Substitutes:
    """A constant in the code of each rewritten function."""

    subscript = staticmethod(iterables.subscript)
    is_same = staticmethod(_is_same)
    slice = slice

    @staticmethod
    def function(found: Any) -> Any:
        """What to call in place of a function, which is most often the function itself."""
        if found is min or found is max:  # during a capture these names are bound to other functions
            return _MIN if found is min else _MAX
        if type(found) is _CACHED_FUNCTION:
            return functools.partial(_past_cache, found)
        if type(found) is MethodType and type(found.__func__) is _CACHED_FUNCTION:
            return functools.partial(_past_cache, found.__func__, found.__self__)
        if type(found) is BuiltinMethodType:
            if type(found.__self__) is list and found.__name__ == "extend":
                return functools.partial(_extend, found.__self__)
            if type(found.__self__) is dict and found.__name__ in ("get", "setdefault"):
                return getattr(Searchable(found.__self__), found.__name__)
        if (pushing := current().plan.pushing(found)) is not None:
            return lambda *args, **kwargs: iterables.Yielding(
                functools.partial(found, *args, **kwargs), functools.partial(pushing, *args, **kwargs)
            )
        return _BY_IDENTITY.get(id(found), found)

    @staticmethod
    def index(part: Any) -> Any:
        """What stands between brackets. PyTorch would ask a list for its length before we see the call."""
        return as_tensor(part) if isinstance(part, DynamicList) else part

    @staticmethod
    def starred(function: Any, rows: Any) -> Any:
        """`zip(*rows)`."""
        if function is not zip or not is_dynamic(rows):
            return Substitutes.function(function)(*rows)
        rows = _list(rows)
        return call_definition(definitions.columns, rows) if rows else iter(())

    @staticmethod
    def plain(value: Any) -> Any:
        """The subject of a `match` that has a `case True`."""
        return bool(value) if type(value) is torch.SymBool else value

    @staticmethod
    def generator(iterable: Any, is_map: bool, forms: dict[str, Callable[..., Any]], consumer: Any = None) -> Any:
        """A generator expression. `consumer` is the function whose argument it is, if that is `next`."""
        if is_dynamic(iterable) or consumer is next:
            return Generator(iterable, forms, is_map=is_map)
        return forms["as written"](iterable)

    @staticmethod
    def searchable(container: Any) -> Any:
        """The right side of `in`."""
        return Searchable(container) if type(container) in (set, frozenset, dict) else container

    @staticmethod
    def keyed(container: Any) -> Any:
        """What is subscripted, where `subscript` cannot be called."""
        return Searchable(container) if type(container) is dict else container
