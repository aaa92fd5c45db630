"""Objects that hold tensors and that PyTorch cannot take apart, such as dataclasses and key-value caches."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import types
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from trueup_onnx.errors import invalid
from trueup_onnx.torch_internals import pytree

_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)


class Record(dict[str, Any]):
    """The attributes of an object that hold tensors. The rest stays in `shell`, a copy of the object without them."""

    def __init__(self, parts: Iterable[tuple[str, Any]], shell: Any) -> None:
        super().__init__(parts)
        self.shell = shell


@dataclasses.dataclass(frozen=True)
class _Layout:
    names: tuple[str, ...]
    shell: Any = dataclasses.field(compare=False)


def _flatten(record: Record) -> tuple[list[Any], _Layout]:
    return list(record.values()), _Layout(tuple(record), record.shell)


pytree.register_pytree_node(
    Record,
    _flatten,
    lambda parts, layout: Record(zip(layout.names, parts, strict=True), layout.shell),
    flatten_with_keys_fn=lambda record: ([(pytree.MappingKey(k), x) for k, x in record.items()], _flatten(record)[1]),
)


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, (torch.Tensor, types.ModuleType, *_NUMBERS)) or callable(value):
        return {}
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return {field.name: getattr(value, field.name, None) for field in fields} | getattr(value, "__dict__", {})


def _holds_tensors(value: Any) -> bool:
    pending, seen = pytree.tree_leaves(value), {}
    while pending:
        leaf = pending.pop()
        if isinstance(leaf, torch.Tensor):
            return True
        if id(leaf) not in seen:
            seen[id(leaf)] = leaf
            pending += pytree.tree_leaves(_attributes(leaf))
    return False


def _is_object(leaf: Any) -> bool:
    return not isinstance(leaf, torch.Tensor) and _holds_tensors(leaf)


def opened(tree: Any, *, results: bool = False, within: frozenset[int] = frozenset()) -> Any:
    """The tree with a record in place of each object. Results need no way back, so there it is a dict."""

    def open_object(value: Any) -> Any:
        if id(value) in within:
            raise invalid("model" if results else "args", f"a {type(value).__name__} holds tensors and also itself")
        parts = {name: x for name, x in _attributes(value).items() if _holds_tensors(x)}
        if results and dataclasses.is_dataclass(value):
            parts = {name: x for name, x in _attributes(value).items() if name in parts or isinstance(x, _NUMBERS)}
        parts = opened(parts, results=results, within=within | {id(value)})
        if results:
            return parts
        shell = copy.copy(value)
        for name in parts:
            object.__setattr__(shell, name, None)
        return Record(parts.items(), copy.deepcopy(shell))

    return pytree.tree_map_only(_is_object, open_object, tree) if pytree.tree_any(_is_object, tree) else tree


def flat_results(results: Any) -> list[Any]:
    """The leaves of a model's results. Some of PyTorch's containers, such as `torch.Size`, are leaves to pytree."""
    leaves = pytree.tree_leaves(results)
    return [x for leaf in leaves for x in (flat_results(list(leaf)) if isinstance(leaf, tuple | list) else [leaf])]


def _rebuilt(tree: Any, made: list[tuple[Any, Record]]) -> Any:
    def rebuild(record: Record) -> Any:
        value = copy.deepcopy(record.shell)
        for name, part in record.items():
            object.__setattr__(value, name, _rebuilt(part, made))
        made.append((value, record))
        return value

    return pytree.tree_map_only(Record, rebuild, tree, is_leaf=lambda x: isinstance(x, Record))


def _check_counters(value: Any, record: Record) -> None:
    """A number that a call advances, such as the length of a cache, would keep the example's value in the file."""
    now = _attributes(value)
    for name, before in _attributes(record.shell).items():
        if type(before) in (int, float) and not (type(now.get(name)) is type(before) and now[name] == before):
            reason = f"each call changes the number {type(value).__name__}.{name}, which the file cannot take in"
            raise invalid("args", f"{reason}; pass tensors, and build the object from them in a wrapper's forward")


@contextlib.contextmanager
def passing(model: torch.nn.Module) -> Iterator[None]:
    """Let the model take records in place of objects, and return dicts in place of them."""
    if type(model).forward is torch.nn.TransformerEncoderLayer.forward:
        yield  # it takes only tensors, and a hook would turn its fast path off
        return
    calls: list[list[tuple[Any, Record]]] = []  # the model may call itself

    def before(_: Any, args: Any, kwargs: Any) -> Any:
        calls.append([])
        leaves = pytree.tree_leaves((args, kwargs), is_leaf=lambda x: isinstance(x, Record))
        return _rebuilt((args, kwargs), calls[-1]) if any(isinstance(x, Record) for x in leaves) else None

    def after(_: Any, args: Any, results: Any) -> Any:
        made = calls.pop()
        for value, record in made if results is not None else ():
            _check_counters(value, record)
        return results if calls else opened(results, results=True)

    with (
        model.register_forward_pre_hook(before, prepend=True, with_kwargs=True),
        model.register_forward_hook(after, always_call=True),
    ):
        yield
