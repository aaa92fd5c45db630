"""The `symbolic` methods that the authors of `autograd.Function`s wrote."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.torch_internals import pytree, shapes
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.legacy import call_legacy
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Value

AUTHORED = "trueup_onnx.authored"
"""In a node's `meta`: the name of the `symbolic` method that made it."""

_PLAIN = (bool, int, float, str, type(None))
_calls: weakref.WeakValueDictionary[str, Call] = weakref.WeakValueDictionary()


class Call:
    """A method with its arguments. A graph can hold only the `key`, which is good for as long as the `owner` lives."""

    def __init__(self, method: Callable[..., Any], args: tuple[Any, ...], owner: object) -> None:
        self.method = method
        self._leaves, self._structure = pytree.tree_flatten(args)
        self.key = repr([id(method), self._structure, *map(_identity, self._leaves)])
        vars(owner).setdefault("authored_calls", []).append(_calls.setdefault(self.key, self))

    def translate(
        self, g: Builder, tensors: Sequence[Value], numbers: Sequence[Any], count: int | None = None
    ) -> list[Value]:
        given, sizes = iter(tensors), iter(numbers)
        leaves = [
            next(given) if isinstance(x, torch.Tensor) else next(sizes) if isinstance(x, shapes.Symbolic) else x
            for x in self._leaves
        ]
        return call_method(self.method, g, pytree.tree_unflatten(leaves, self._structure), count)


def call_method(method: Callable[..., Any], g: Builder, args: Sequence[Any], count: int | None) -> list[Value]:
    """The method's results. `count` is the number that `forward` gives, if it is known."""
    start = len(g.nodes)
    results = pytree.tree_leaves(call_legacy(method, g, *args))
    if count not in (None, len(results)) or not all(isinstance(x, Value) for x in results):
        raise Unsupported(f"{method.__qualname__} must return one value for each of the {count} of forward")
    for node in g.nodes[start:]:
        node.meta[AUTHORED] = method.__qualname__
    return results


def _identity(argument: Any) -> Any:
    if isinstance(argument, torch.Tensor | shapes.Symbolic):
        return torch.Tensor if isinstance(argument, torch.Tensor) else torch.SymInt
    return argument if isinstance(argument, _PLAIN) else [id(argument)]


@symbolic("trueup_onnx::autograd_function")
def autograd_function(
    g: Builder, key: str, tensors: Sequence[Value], numbers: Sequence[Any], sizes: Any, ranks: Sequence[int], types: Any
) -> list[Value]:
    return _calls[key].translate(g, tensors, numbers, len(ranks))
