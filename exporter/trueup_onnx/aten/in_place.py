"""Rewrites in-place writes as new versions of the tensors that they change, through views, branches and loops.

row = x[i]              row = x[i]
row.mul_(2)             x1 = select_scatter(x, row * 2, 0, i)
return x                return x1
"""

from __future__ import annotations

import functools
from collections import ChainMap
from dataclasses import replace
from typing import Any

import torch

from trueup_onnx.aten.aliases import Aliases, changes_only_layout, written_operand
from trueup_onnx.aten.graph import (
    LOOP,
    Graph,
    Node,
    Type,
    Types,
    Var,
    all_nodes,
    find_overload,
    mutates,
    subgraphs,
    substituted,
)
from trueup_onnx.errors import Source
from trueup_onnx.torch_internals.operators import schema

STALE = "python::stale"
"""Stands for a tensor that a write has changed on some paths only. Its argument is the number of a region."""
_MEASURES = ("aten::sym_size", "aten::sym_numel", "aten::sym_stride")
_RESHAPES = frozenset(
    f"aten::{name}"
    for name in (
        "_unsafe_view",
        "alias",
        "contiguous",
        "detach",
        "flatten",
        "ravel",
        "reshape",
        "reshape_as",
        "squeeze",
        "to",
        "type_as",
        "unflatten",
        "unsqueeze",
        "view",
        "view_as",
    )
)
_IRREGULAR = {
    "aten::bernoulli_.float": "aten::bernoulli.p",
    "aten::normal_": "aten::normal_functional",
    "aten::transpose_": "aten::transpose.int",
}


class UnsupportedWrite(Exception):
    """The graph is half rewritten, and of no more use."""

    def __init__(self, node: Node) -> None:
        super().__init__(f"{node.operator} has no out-of-place form here")
        self.source = node.source


def rewrite(graph: Graph) -> dict[Var, Var]:
    """Replace each write by its out-of-place form. Returns the new value of each input that was written to."""
    if not any(mutates(node.operator) for node in all_nodes(graph)):
        return {}
    rewriter = _Rewriter(Aliases(graph))
    written = rewriter.roots_written(graph)
    unknown = {x: Var() for root in written for x in rewriter.aliases.partners(root) if x in graph.inputs}
    inputs, count = [root for root in written if root in graph.inputs and root not in unknown], len(graph.outputs)
    rewriter.graph(graph, also_return=inputs)
    graph.outputs, latest = graph.outputs[:count], dict(zip(inputs, graph.outputs[count:], strict=True))
    return latest | unknown


class _Rewriter:
    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self._versions: ChainMap[Var, Var | Node] = ChainMap()
        """The latest value of each root that has been written to, or a `STALE` node."""
        self._taken: ChainMap[Var, tuple[Var, Var]] = ChainMap()
        """For a view, the version of its root that it was last taken of, and the result."""
        self._nodes: list[Node] = []

    def roots_written(self, *graphs: Graph) -> dict[Var, Node]:
        targets = ((written_operand(node), node) for graph in graphs for node in all_nodes(graph))
        return {self.aliases.root(target): node for target, node in targets if target}

    def graph(self, graph: Graph, versions: dict[Var, Any] | None = None, also_return: Any = ()) -> None:
        outer = self._versions, self._taken, self._nodes
        self._versions, self._taken, self._nodes = self._versions.new_child(versions), self._taken.new_child(), []
        for node in graph.nodes:
            self._node(node)
        graph.outputs, graph.nodes = substituted([*graph.outputs, *also_return], self._read), self._nodes
        self._versions, self._taken, self._nodes = outer

    def _node(self, node: Node) -> None:
        target = written_operand(node)
        if not node.operator.startswith(_MEASURES):
            node.args = substituted(node.args, self._read)
            node.kwargs = {name: substituted(value, self._read) for name, value in node.kwargs.items()}
        if inner := subgraphs(node):
            self._control_flow(node, inner)
            return
        self._nodes.append(node)
        if mutates(node.operator):
            pure = _out_of_place(node.operator)
            if pure is None or not (target or changes_only_layout(node.operator)):
                raise UnsupportedWrite(node)
            node.operator = pure
            node.kwargs.pop("out", None)
        for var in node.outputs:
            if target:
                self._write(target, var, node)
            root = self.aliases.root(var)
            version = self._versions.get(root, root)
            if var is root:
                self._versions[var] = var
            elif isinstance(version, Var):
                self._taken[var] = version, var

    def _control_flow(self, node: Node, inner: list[Graph]) -> None:
        """What a subgraph writes to around it becomes one more of its results."""
        own = {var for graph in inner for var in graph.inputs}
        own.update(var for graph in inner for each in all_nodes(graph) for var in each.outputs)
        written = self.roots_written(*inner)
        roots, results = [root for root in written if root not in own], list(node.outputs)
        if roots and "region" not in node.kwargs:
            raise UnsupportedWrite(written[roots[0]])
        stale = {
            x: mark for root, write in written.items() for x, mark in self._stale(root, write).items() if x not in own
        }
        if node.operator == LOOP:
            *head, body, initial = node.args
            node.args = (*head, body, [*initial, *map(self._read, roots)])
            carried = {root: Var(root.name, root.type) for root in roots}
            body.inputs += carried.values()
            self.graph(body, {**carried, **stale, **{var: var for var in body.inputs}}, roots)
        else:
            for graph in inner:
                self.graph(graph, {}, roots)
        latest = {root: Var(root.name, root.type) for root in roots}
        node.outputs += latest.values()
        self._nodes.append(node)
        self._versions.update({**latest, **stale, **{var: var for var in results}})

    def _read(self, var: Var) -> Var:
        root = self.aliases.root(var)
        version = self._versions.get(root, root)
        if isinstance(version, Node):
            return self._emit(STALE, version.args, var.type, version.source)
        if var is root:
            return version
        if var not in self._taken or self._taken[var][0] is not version:
            base, node = self.aliases.views[var]
            again = self._read(base)
            if node is not None:
                if not isinstance(node.args[0], Var):
                    raise UnsupportedWrite(node)
                again = self._emit(node.operator, (again, *node.args[1:]), var.type, node.source, node.kwargs)
            self._taken[var] = version, again
        return self._taken[var][1]

    def _write(self, var: Var, value: Var, write: Node) -> None:
        """Make `value` the contents of `var`, and so of its part of each of its bases."""
        views = self.aliases.views
        while var in views:
            base, node = views[var]
            if node is not None:
                chain = [node]
                if node.operator == "python::getitem":
                    base, split = views[base]
                    assert split is not None
                    chain.insert(0, split)
                value = self._scattered(self._read(base), value, chain, write)
            var = base
        self._versions.update({**self._stale(var, write), var: value})

    def _stale(self, root: Var, write: Node) -> dict[Var, Node]:
        regions = self.aliases.regions
        return {
            other: Node(STALE, (regions.get(other, regions.get(root)),), [], source=write.source)
            for other in self.aliases.partners(root)
        }

    def _scattered(self, base: Var, value: Var, chain: list[Node], write: Node) -> Var:
        """The base with other contents in the part that a view shows."""
        view = chain[0]
        name = view.operator.partition(".")[0]
        assert isinstance(base.type, Type) and isinstance(value.type, Type)
        if base.type.dtype != value.type.dtype or not isinstance(view.args[0], Var) or "strided" in name:
            raise UnsupportedWrite(write)
        if name in _RESHAPES:
            return self._emit("aten::reshape_as", (value, base), base.type, write.source)
        if name in ("aten::select", "aten::slice", "aten::diagonal"):
            return self._emit(f"{name}_scatter", (base, value, *view.args[1:]), base.type, write.source, view.kwargs)
        if name in ("aten::t", "aten::transpose"):
            return self._emit(view.operator, (value, *view.args[1:]), base.type, write.source)
        # Any other view is taken of the elements' positions too, which tells where each belongs.
        positions = Graph([Var(type=_of_positions(base.type))])
        positions.outputs = list(positions.inputs)
        for node in chain:
            result = Var(type=_of_positions(node.outputs[0].type))
            positions.nodes.append(replace(node, args=(*positions.outputs, *node.args[1:]), outputs=[result]))
            positions.outputs = [result]
        return self._emit("python::write_through", (base, value, positions), base.type, write.source)

    def _emit(self, operator: str, args: Any, types: Types, source: Source, kwargs: Any = None) -> Var:
        self._nodes.append(Node(operator, args, [result := Var(type=types)], dict(kwargs or {}), source))
        return result


def _of_positions(types: Types) -> Types:
    if isinstance(types, Type):
        return Type(torch.int64, types.shape)
    return tuple(map(_of_positions, types or ()))


@functools.cache
def _out_of_place(operator: str) -> str | None:
    """The overload that takes the same arguments, `out` aside, and writes to none."""
    if operator in _IRREGULAR:
        return _IRREGULAR[operator]
    name, writing = operator.partition(".")[0], find_overload(operator)
    if writing is None or "resize" in name or "strided" in name:
        return None
    pure = name.replace("::__i", "::__") if name.endswith("__") else name.removesuffix("_")
    namespace, _, short = pure.partition("::")
    wanted = [(x.name, str(x.type)) for x in schema(writing).arguments if not x.is_out]
    packet = getattr(getattr(torch.ops, namespace), short, None)
    for overload in packet.overloads() if packet else ():
        found = schema(getattr(packet, overload))
        taken = [(x.name, str(x.type)) for x in found.arguments]
        if (
            not found.is_mutable
            and taken[: len(wanted)] == wanted
            and all(x.kwarg_only for x in found.arguments[len(wanted) :])
        ):
            return pure if overload == "default" else f"{pure}.{overload}"
    return None
