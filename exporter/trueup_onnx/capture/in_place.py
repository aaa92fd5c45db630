"""Rewrites the in-place writes that no other view can see, which spares most models a second trace."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations

import torch

from trueup_onnx.aten.graph import VIEW_OR_COPY, Graph, Node, Type, Types, Var, find_overload, mutates, variables


def rewrite(graph: Graph) -> set[Var] | None:
    """Replace each write by its out-of-place form, and return the graph inputs that were written to.

    Returns `None` where that would lose an effect. The graph is then half rewritten, and of no more use.
    """
    if not any(mutates(node.operator) for node in graph.nodes):
        return set()
    last_use = {var: index for index, node in enumerate(graph.nodes) for var in node.uses()}
    last_use |= {var: len(graph.nodes) for var in graph.outputs if isinstance(var, Var)}
    needed_until: dict[int, int] = defaultdict(int)  # for each storage, over the variables defined so far
    owners = defaultdict(list)
    for var in graph.inputs:
        for storage in _storages(var.type):
            owners[storage].append(var)
            needed_until[storage] = max(needed_until[storage], last_use.get(var, 0))
    written = set()
    for index, node in enumerate(graph.nodes):
        if node.operator == "aten::detach_":
            node.operator = "aten::detach"
        elif node.operator == "aten::lift_fresh_copy":  # `torch.tensor(...)` is new in each call, unlike its fake
            owners.pop(next(_storages(node.outputs[0].type)), None)
        elif mutates(node.operator):
            pure = _out_of_place(node.operator)
            storages = list(_storages(node.args[0].type)) if pure and isinstance(node.args[0], Var) else []
            if pure is None or len(storages) != 1 or needed_until[storages[0]] > index:
                return None
            node.operator = pure
            written.update(owners[storages[0]])
        for var in node.outputs:
            for storage in _storages(var.type):
                needed_until[storage] = max(needed_until[storage], last_use.get(var, 0))
    return written


def telling_copies(graph: Graph) -> Iterator[tuple[Node, torch.Tensor]]:
    """The reshapes that made a copy, where a later write would show if they made a view, as for some sizes they do."""
    writes: dict[int, list[int]] = defaultdict(list)
    for index, node in enumerate(graph.nodes):
        if mutates(node.operator) and isinstance(node.args[0], Var):
            for storage in _storages(node.args[0].type):
                writes[storage].append(index)
    if not writes:
        return
    uses = [(index, var) for index, node in enumerate(graph.nodes) for var in node.uses()]
    uses += [(len(graph.nodes), var) for var in variables(graph.outputs)]
    last_read = {storage: index for index, var in uses for storage in _storages(var.type)}
    for index, node in enumerate(graph.nodes):
        if node.operator.partition(".")[0] in VIEW_OR_COPY:
            pair = {*_storages(node.args[0].type), *_storages(node.outputs[0].type)}
            if any(index < at < last_read.get(other, 0) for one, other in permutations(pair, 2) for at in writes[one]):
                yield node, node.args[0].type.example


def _storages(types: Types) -> Iterator[int]:
    if isinstance(types, Type):
        if isinstance(types.example, torch.Tensor):
            yield types.example.untyped_storage()._cdata
    else:
        for each in types or ():
            yield from _storages(each)


@functools.cache
def _out_of_place(operator: str) -> str | None:
    name, dot, overload = operator.partition(".")
    pure = name.replace("::__i", "::__") if name.endswith("__") else name.removesuffix("_")
    writing, reading = find_overload(operator), find_overload(pure + dot + overload)
    if writing is None or reading is None or reading._schema.is_mutable or "resize" in name or "strided" in name:
        return None
    these, those = ([(x.name, str(x.type)) for x in each._schema.arguments] for each in (writing, reading))
    only_first = not any(x.alias_info and x.alias_info.is_write for x in writing._schema.arguments[1:])
    return pure + dot + overload if these == those and only_first else None
