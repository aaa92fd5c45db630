"""Objects that PyTorch cannot take apart, such as dataclasses and key-value caches."""

from __future__ import annotations

import collections
import contextlib
import copy
import dataclasses
import enum
import inspect
import operator
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from trueup_onnx.errors import brief, invalid
from trueup_onnx.inputs import caches
from trueup_onnx.torch_internals import frames, pytree
from trueup_onnx.torch_internals.tensors import outside_capture

_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
_DICTS = (dict, collections.UserDict)


class Record(dict[Any, Any]):
    """The parts of an object that hold tensors. The rest stays in `shell`, a copy of the object without them."""

    def __init__(self, parts: Iterable[tuple[Any, Any]], shell: Any) -> None:
        super().__init__(parts)
        self.shell = shell


class FullName(str):
    """A key of a result that is the output's whole name, wherever the result is nested."""


@dataclasses.dataclass(frozen=True)
class _Layout:
    names: tuple[Any, ...]
    shell: Any = dataclasses.field(compare=False)


def _flatten(record: Record) -> tuple[list[Any], _Layout]:
    return list(record.values()), _Layout(tuple(record), record.shell)


pytree.register_pytree_node(
    Record,
    _flatten,
    lambda parts, layout: Record(zip(layout.names, parts, strict=True), layout.shell),
    flatten_with_keys_fn=lambda record: ([(pytree.MappingKey(k), x) for k, x in record.items()], _flatten(record)[1]),
)


def _parts(value: Any) -> dict[Any, Any]:
    """The items of a subclass of `dict`, `list` or `tuple`, and the attributes of any other object."""
    if isinstance(value, (torch.Tensor, types.ModuleType, *_NUMBERS)) or callable(value):
        return {}
    if isinstance(value, (*_DICTS, list, tuple)):
        return dict(value) if isinstance(value, _DICTS) else dict(enumerate(value))
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    found = {field.name: getattr(value, field.name, None) for field in fields} | getattr(value, "__dict__", {})
    return {name: x for name, x in found.items() if name not in caches.SETTINGS}


def _with_parts(value: Any, parts: Mapping[Any, Any]) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), (parts.get(index, x) for index, x in enumerate(value)))
    for name, part in parts.items():
        (operator.setitem if isinstance(value, (*_DICTS, list)) else object.__setattr__)(value, name, part)
    return value


def _shell(value: Any, names: Iterable[Any]) -> Any:
    try:
        return copy.deepcopy(_with_parts(copy.copy(value), dict.fromkeys(names)))
    except Exception as error:  # the object's own methods run here
        reason = f"a {type(value).__name__} cannot be copied ({brief(error)})"
        raise invalid(
            "args", f"{reason}; pass tensors, and build the object from them in a wrapper's forward"
        ) from error


def _holds_tensors(value: Any) -> bool:
    pending, seen = pytree.tree_leaves(value), {}
    while pending:
        leaf = pending.pop()
        if isinstance(leaf, torch.Tensor):
            return True
        if id(leaf) not in seen:
            seen[id(leaf)] = leaf
            pending += pytree.tree_leaves(_parts(leaf))
    return False


def _is_object(leaf: Any) -> bool:
    return caches.is_cache(leaf) or (not isinstance(leaf, torch.Tensor) and _holds_tensors(leaf))


def _is_setting(leaf: Any) -> bool:
    """An argument without tensors that `torch.export` would refuse, such as a dtype or a configuration."""
    taken = (torch.Tensor, torch.nn.Module, torch.Generator, torch.ScriptObject, torch.Size, enum.Enum, str, *_NUMBERS)
    return leaf is not None and not isinstance(leaf, (*taken, np.ndarray))


def opened(tree: Any, *, results: bool = False, within: tuple[Any, ...] = ()) -> Any:
    """The tree with a record in place of each object. Results need no way back, so there it is a dict or a list."""

    def open_object(value: Any) -> Any:
        if any(value is outer for outer in within):
            raise invalid("model" if results else "args", f"a {type(value).__name__} holds tensors and also itself")
        keeps_numbers = results and (dataclasses.is_dataclass(value) or isinstance(value, (*_DICTS, list, tuple)))
        parts = {
            name: x
            for name, x in _parts(value).items()
            if _holds_tensors(x) or (keeps_numbers and isinstance(x, _NUMBERS))
        }
        parts = opened(parts, results=results, within=(*within, value)) if parts else {}
        if not results:
            return Record(parts.items(), _shell(value, parts))
        if caches.is_cache(value) and not any(map(caches.is_cache, within)):
            return dict(zip(cache_names("present", parts), pytree.tree_leaves(parts), strict=True))
        return list(parts.values()) if isinstance(value, list | tuple) else parts

    def is_opened(leaf: Any) -> bool:
        return _is_object(leaf) or (not results and _is_setting(leaf))

    # A program may have taught PyTorch to take caches apart in another way.
    if not pytree.tree_any(is_opened, tree, is_leaf=caches.is_cache):
        return tree
    return pytree.tree_map_only(is_opened, open_object, tree, is_leaf=caches.is_cache)


def cache_names(prefix: str, parts: Any) -> list[FullName]:
    """The names of an opened cache's tensors."""
    paths = [path for path, _ in pytree.tree_flatten_with_path(parts)[0]]
    steps = [[getattr(step, "key", getattr(step, "idx", step)) for step in path] for path in paths]
    return [FullName(caches.tensor_name(prefix, each)) for each in steps]


def flat_results(results: Any) -> list[Any]:
    """The leaves of a model's results. Some of PyTorch's containers, such as `torch.Size`, are leaves to pytree."""
    leaves = pytree.tree_leaves(results)
    flat = [x for leaf in leaves for x in (flat_results(list(leaf)) if isinstance(leaf, tuple | list) else [leaf])]
    return [as_real(x) for x in flat]


def as_real(value: Any) -> Any:
    """A complex tensor as the file takes and gives it, with a last dimension of 2. Anything else stays as it is."""
    is_complex = isinstance(value, torch.Tensor) and value.is_complex()
    return torch.view_as_real(value.resolve_conj()) if is_complex else value


def _rebuilt(tree: Any, made: list[tuple[Any, Record]]) -> Any:
    def rebuild(record: Record) -> Any:
        with outside_capture():  # a shell may hold a constant tensor
            shell = copy.deepcopy(record.shell)
        value = _with_parts(shell, {name: _rebuilt(part, made) for name, part in record.items()})
        made.append((value, record))
        return value

    return pytree.tree_map_only(Record, rebuild, tree, is_leaf=lambda x: isinstance(x, Record))


def _check_counters(value: Any, record: Record) -> None:
    """A number that a call advances, such as the length of a cache, would keep the example's value in the file."""
    now = _parts(value)
    for name, before in _parts(record.shell).items():
        if type(before) in (int, float) and not (type(now.get(name)) is type(before) and now[name] == before):
            reason = f"each call changes the number {type(value).__name__}.{name}, which the file cannot take in"
            raise invalid("args", f"{reason}; pass tensors, and build the object from them in a wrapper's forward")


@contextlib.contextmanager
def passing(model: torch.nn.Module) -> Iterator[None]:
    """Let the model take records in place of objects, and return dicts in place of them."""
    if type(model).forward is torch.nn.TransformerEncoderLayer.forward:
        yield  # it takes only tensors, and a hook would turn its fast path off
        return
    made: list[tuple[Any, Record]] = []

    def is_nested() -> bool:
        """The model may call itself."""
        return any(frames.running_module(frame) is model for frame in frames.stack())

    def before(_: Any, args: Any, kwargs: Any) -> Any:
        leaves = pytree.tree_leaves((args, kwargs), is_leaf=lambda x: isinstance(x, Record))
        if not any(isinstance(x, Record) for x in leaves):
            return None
        made.clear()
        args, kwargs = _rebuilt((args, kwargs), made)
        named = dict(zip(inspect.signature(model.forward).parameters, args, strict=False)) | kwargs
        for cache in filter(caches.is_cache, named.values()):
            caches.before_call(cache, named)
        return args, kwargs

    def after(_: Any, args: Any, results: Any) -> Any:
        if is_nested():
            return results
        for value, record in made:
            if caches.is_cache(value):
                caches.after_call(value)
            if not caches.follows_its_tensors(value):
                _check_counters(value, record)
        return opened(results, results=True)

    with (
        model.register_forward_pre_hook(before, prepend=True, with_kwargs=True),
        model.register_forward_hook(after),
    ):
        yield
