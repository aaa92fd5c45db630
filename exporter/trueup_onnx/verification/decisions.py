"""Finds the branches and loops of an ONNX model, and tells which way each goes for some inputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from trueup_onnx import saving
from trueup_onnx.errors import Source
from trueup_onnx.passes.dead_code import remove_dead_code
from trueup_onnx.verification.runtime import Session

_BODIES = {"If": ("then_branch", "else_branch"), "Loop": ("body",)}


@dataclass(frozen=True)
class Decision:
    """An `If` or `Loop` of the file, and the ways that it went in the runs that were compared."""

    operator: str
    path: str
    line: int
    """With `path`, the test or loop in the model's code. It is 0 for a file that was not just exported."""
    module: str
    sides: frozenset[bool]
    """For an `If`: the values that its condition had."""
    iterations: frozenset[int]
    """For a `Loop`: how often its body ran."""

    @property
    def covered(self) -> bool:
        """Whether both sides of a branch ran, or a loop ran for two different numbers of iterations."""
        return len(self.sides | self.iterations) > 1


class Way(NamedTuple):
    """What one node did in one run: the side that an `If` took, or the iterations of a `Loop`."""

    node: ir.Node
    taken: int


def deciding_nodes(graph: ir.Graph) -> Iterator[ir.Node]:
    """Each `If` and `Loop`, followed by those inside it."""
    for node in graph:
        if bodies := _bodies(node):
            yield node
            for body in bodies:
                yield from deciding_nodes(body)


def can_vary(node: ir.Node) -> bool:
    """False for a loop that always runs a fixed number of times, and for a branch that only picks the faster form."""
    if node.op_type == "If":
        return not node.meta.get("same_on_both_sides")
    (body,) = _bodies(node)
    goes_on: ir.Value | None = body.outputs[0]
    while goes_on is not None and (copy := goes_on.producer()) is not None and copy.op_type == "Identity":
        goes_on = copy.inputs[0]
    controls = [x for x in (*node.inputs[:2], goes_on) if x is not None and x is not body.inputs[1]]
    return any(ir.convenience.get_const_tensor(x) is None for x in controls)


def report(graph: ir.Graph, ways: Iterable[Way]) -> list[Decision]:
    taken: dict[ir.Node, set[int]] = {node: set() for node in deciding_nodes(graph)}
    for way in ways:
        taken[way.node].add(way.taken)
    decisions = []
    for node in filter(can_vary, taken):
        source: Source = node.meta.get("source", Source())
        sides, iterations = (taken[node], set()) if node.op_type == "If" else (set(), taken[node])
        decisions.append(Decision(node.op_type, *source, frozenset(map(bool, sides)), frozenset(iterations)))
    return decisions


class Probe:
    """A copy of the model whose only output has two counts for each deciding node.

    For an `If` they say how often each side ran. For a `Loop`, how often it was reached and how often its body ran.
    """

    def __init__(self, model: ir.Model) -> None:
        self._nodes = list(deciding_nodes(model.graph))
        self._opset = model.opset_imports[""]
        self._numbers = itertools.count()
        copy = model.clone()
        counts = self._joined(copy.graph, self._count(copy.graph))
        copy.graph.outputs.clear()
        copy.graph.outputs.append(counts)
        remove_dead_code(copy.graph)
        ir.external_data.load_to_model(copy)
        with saving.stored(copy) as stored:
            self._session = Session(copy, stored)

    def ways(self, feed: Mapping[str, Any]) -> set[Way]:
        counts: Any = self._session.run(feed)[0]
        found = set()
        for node, (first, second) in zip(self._nodes, counts.view(-1, 2).tolist(), strict=True):
            if node.op_type == "If":
                found |= {Way(node, side) for side, count in ((True, first), (False, second)) if count}
            elif first:
                found.add(Way(node, second))
        return found

    def _count(self, graph: ir.Graph) -> list[ir.Value]:
        """Make each deciding node of a graph give a vector with its own counts and those of the nodes inside it."""
        vectors = []
        for node in [node for node in graph if _bodies(node)]:
            bodies = _bodies(node)
            inner = [self._count(body) for body in bodies]
            widths = [sum(map(_width, parts)) for parts in inner]
            node.resize_outputs(len(node.outputs) + 1)
            result = node.outputs[-1]
            if node.op_type == "If":
                bodies[0].outputs.append(self._joined(bodies[0], [[1, 0], *inner[0], [0] * widths[1]]))
                bodies[1].outputs.append(self._joined(bodies[1], [[0, 1], [0] * widths[0], *inner[1]]))
            else:  # the loop stacks the vectors of its iterations
                bodies[0].outputs.append(self._joined(bodies[0], [[0, 1], *inner[0]]))
                result.name = self._name()
                axes, named = ([[0]], {}) if self._opset >= 13 else ([], {"axes": [0]})
                total = self._add(graph, "ReduceSum", [result, *axes], keepdims=0, **named)
                result = self._add(graph, "Add", [total, [1, 0] + [0] * widths[0]])
            vectors.append(self._declared(result, 2 + sum(widths)))
        return vectors

    def _joined(self, graph: ir.Graph, parts: Sequence[ir.Value | list[int]]) -> ir.Value:
        joined = self._add(graph, "Concat", [part for part in parts if _width(part)], axis=0)
        return self._declared(joined, sum(map(_width, parts)))

    def _add(self, graph: ir.Graph, op_type: str, inputs: Sequence[ir.Value | list[int]], **named: Any) -> ir.Value:
        operands = [
            self._add(graph, "Constant", [], value=ir.tensor(np.array(x, np.int64))) if isinstance(x, list) else x
            for x in inputs
        ]
        node = ir.node(op_type, operands, named, name=self._name(), outputs=[ir.Value(name=self._name())])
        graph.append(node)
        return node.outputs[0]

    def _declared(self, vector: ir.Value, width: int) -> ir.Value:
        vector.name, vector.type, vector.shape = self._name(), ir.TensorType(ir.DataType.INT64), ir.Shape([width])
        return vector

    def _name(self) -> str:
        return f"trueup/count_{next(self._numbers)}"


def _bodies(node: ir.Node) -> list[ir.Graph]:
    return [] if node.domain else [node.attributes[name].as_graph() for name in _BODIES.get(node.op_type, ())]


def _width(vector: ir.Value | list[int]) -> int:
    if isinstance(vector, list):
        return len(vector)
    assert vector.shape is not None
    return vector.shape.numpy()[0]
