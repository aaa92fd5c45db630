"""Which variables of a graph share memory: always, as a view and its base, or on some paths only."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import torch

from trueup_onnx.aten.graph import (
    LOOP,
    VIEW_OR_COPY,
    Graph,
    Node,
    Type,
    Types,
    Var,
    all_nodes,
    find_overload,
    subgraphs,
    variables,
)
from trueup_onnx.torch_internals.operators import schema
from trueup_onnx.torch_internals.tensors import storage_id

# Their schemas say that the result may be the operand. Whether it is, the fake tensors show.
_MAY_COPY = VIEW_OR_COPY | {"aten::to", "aten::resolve_conj", "aten::resolve_neg"}
_SHARING = ("trueup_onnx::sharing", *(f"sequence::{name}" for name in ("construct", "insert", "extend", "erase", "at")))


class View(NamedTuple):
    base: Var
    node: Node | None
    """`None` if the variable is its base under another name, as the result of an in-place operator is."""


class Aliases:
    def __init__(self, graph: Graph) -> None:
        self.views: dict[Var, View] = {}
        self.memory: dict[Var, frozenset[Hashable]] = {}
        """For a result of a branch or a loop, the roots whose memory it may be. Any other root has only its own."""
        self.regions: dict[Var, int] = {}
        """For each of those, the number of the region that made it."""
        self._any_strides: set[Var] = set()
        self._tuples: dict[Any, Any] = {}
        owners: dict[int, Var] = {}
        for var in graph.inputs:  # tied weights
            for storage in storages(var.type):
                if (owner := owners.setdefault(storage, var)) is not var:
                    self.memory[var] = frozenset({var, owner})
        self._walk(graph)

    def root(self, var: Var) -> Var:
        while var in self.views:
            var = self.views[var].base
        return var

    def memory_of(self, *arguments: Any) -> frozenset[Hashable]:
        roots = (self.root(var) for var in variables(arguments) if not _is_scalar(var))
        return frozenset().union(*(self.memory.get(root, {root}) for root in roots))

    def partners(self, root: Var) -> set[Var]:
        """The other roots that a write to this one may change."""
        memory = self.memory_of(root)
        found = {other for other, its in self.memory.items() if not memory.isdisjoint(its)}
        return (found | {each for each in memory if isinstance(each, Var)}) - {root}

    def _walk(self, graph: Graph) -> None:
        for node in graph.nodes:
            if node.operator == LOOP:
                self._loop(node)
            elif inner := subgraphs(node):
                for each in inner:
                    self._walk(each)
                for index, var in enumerate(node.outputs if "region" in node.kwargs else ()):
                    self._share(var, node, self.memory_of(*(each.outputs[index] for each in inner)))
            elif node.operator in _SHARING:
                self._inherit(node)
            elif len(node.outputs) == 1:
                self._call(node, node.outputs[0])

    def _share(self, var: Var, node: Node, memory: frozenset[Hashable]) -> None:
        self.memory[var], self.regions[var] = memory | {var}, node.kwargs["region"]
        if node.kwargs["any_strides"]:
            self._any_strides.add(var)

    def _inherit(self, node: Node) -> None:
        self.memory[node.outputs[0]] = self.memory_of(node.args) | {node.outputs[0]}
        roots = [root for root in map(self.root, node.uses()) if root in self.regions]
        self.regions.update((node.outputs[0], self.regions[root]) for root in roots[:1])

    def _loop(self, node: Node) -> None:
        _, _, body, initial = node.args
        made_inside = {*body.inputs, *(var for each in all_nodes(body) for var in each.outputs)}
        memories = [self.memory_of(each) for each in initial]
        while True:
            for var, memory in zip(body.inputs[1:], memories, strict=True):
                self._share(var, node, memory)
            self._walk(body)
            last = [self.memory_of(each) for each in body.outputs[1:]]
            # What an earlier iteration made is other memory than what this one makes.
            wider = [
                a | {("earlier", x) if x in made_inside else x for x in b} for a, b in zip(memories, last, strict=True)
            ]
            if wider == memories:
                break
            memories = wider
        for var, memory in zip(node.outputs, memories, strict=True):
            self._share(var, node, memory)

    def _call(self, node: Node, result: Var) -> None:
        name, first = node.operator.partition(".")[0], node.args[0] if node.args else None
        if name == "python::identity":
            if isinstance(first, Var):
                self.views[result] = View(first, None)
            self._tuples[result] = first
        elif name == "python::getitem":
            if isinstance(items := self._tuples.get(first), tuple) and isinstance(items[node.args[1]], Var):
                self.views[result] = View(items[node.args[1]], None)
            elif first in self.views:
                self.views[result] = View(first, node)
        elif name in VIEW_OR_COPY and isinstance(first, Var) and self.root(first) in self._any_strides:
            self._inherit(node)
        elif (target := written_operand(node)) is not None:
            self.views[result] = View(target, None)
        elif (base := _base(node, name)) is not None:
            self.views[result] = View(base, node)


def _is_scalar(var: Var) -> bool:
    return isinstance(var.type, Type) and var.type.kind == "scalar"


def changes_only_layout(operator: str) -> bool:
    """Such as `unsqueeze_`, which is a view in all but name."""
    overload = find_overload(operator)
    return overload is not None and torch.Tag.inplace_view in overload.tags and "resize" not in operator


def written_operand(node: Node) -> Var | None:
    """What an in-place operator writes to, and returns."""
    overload = find_overload(node.operator)
    if overload is None or not schema(overload).is_mutable or changes_only_layout(node.operator):
        return None
    written = [x.name for x in schema(overload).arguments if x.alias_info and x.alias_info.is_write]
    target = node.kwargs.get(written[0], node.args[0] if node.args else None)
    return target if len(written) == 1 and isinstance(target, Var) else None


def _base(node: Node, name: str) -> Var | None:
    overload = find_overload(node.operator)
    if overload is None or name == "aten::lift_fresh_copy":  # `torch.tensor(...)` is new in each call, unlike its fake
        return None
    if name not in _MAY_COPY and any(x.alias_info for x in schema(overload).returns) and isinstance(node.args[0], Var):
        return node.args[0]
    own = set(storages(node.outputs[0].type))
    return next((var for var in node.uses() if not own.isdisjoint(storages(var.type))), None)


def storages(types: Types) -> Iterator[int]:
    if isinstance(types, Type):
        if isinstance(types.example, torch.Tensor) and types.example.layout == torch.strided:
            yield storage_id(types.example)
    else:
        for each in types or ():
            yield from storages(each)
