"""Turns the marked stretches of a flat graph into nodes with subgraphs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten.graph import IF, LOOP, Graph, Node, Type, Var
from trueup_onnx.errors import ExportError, Source, diagnose, located
from trueup_onnx.torch_internals.tape import MARK

_DEEPEST = 30


@dataclass
class _Path:
    stretches: list[list[Node]] = field(default_factory=lambda: [[]])
    """The nodes before each decision, and those after the last."""
    decisions: list[Node] = field(default_factory=list)
    results: Sequence[Any] = ()


def nest(graph: Graph) -> bool:
    """Returns whether there were any."""
    if all(node.operator != MARK for node in graph.nodes):
        return False
    nester = _Nester(graph.nodes)
    (graph.nodes,) = nester.path().stretches
    nester.finish(graph, set(), 0)
    return True


class _Nester:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._waiting = list(reversed(nodes))
        self._same: dict[Var, Var] = {}
        """What a later path computed again before it parted from an earlier one."""

    def _next_is(self, kind: str) -> bool:
        return bool(self._waiting) and self._waiting[-1].operator == MARK and self._waiting[-1].args[0] == kind

    def path(self) -> _Path:
        path = _Path()
        while self._waiting:
            node = self._waiting.pop()
            kind = node.args[0] if node.operator == MARK else None
            if kind == "yield":
                path.results = node.args[1]
                break
            if kind == "decision":
                path.decisions.append(node)
                path.stretches.append([])
            elif kind == "branch":
                path.stretches[-1] += self._branch(node)
            elif kind == "loop":
                path.stretches[-1] += self._loop(node)
            elif kind == "call":
                _, node.operator, dtype, *operands = node.args
                node.args = tuple(operands)
                path.stretches[-1].append(_as_sequence(node, dtype))
            else:
                path.stretches[-1].append(node)
        return path

    def _joined(self) -> list[Node]:
        found = []
        while self._next_is("joined"):
            node = self._waiting.pop()
            found.append(_as_sequence(node, node.args[1]))
        return found

    def _results(self) -> list[Node]:
        assert self._next_is("end")
        self._waiting.pop()
        return self._joined()

    def _branch(self, begin: Node) -> list[Node]:
        paths = []
        while self._next_is("path"):
            self._waiting.pop()
            paths.append(self.path())
        joined = self._results()
        tree = self._tree(paths, 0, joined, begin, is_outermost=True)
        return tree.nodes

    def _tree(self, paths: list[_Path], depth: int, joined: list[Node], begin: Node, *, is_outermost: bool) -> Graph:
        """The graph of some paths that have given the same answers so far."""
        first, *others = paths
        nodes = first.stretches[depth]
        if not others and depth == len(first.decisions):
            return _with_results(nodes, first.results, joined)
        decision = first.decisions[depth]
        for other in others:
            self._identify(other.stretches[depth], nodes, decision.source)
        sides = [[each for each in paths if each.decisions[depth].args[2] is answer] for answer in (True, False)]
        if not all(sides):  # the other side only raises
            rest = self._tree(paths, depth + 1, joined, begin, is_outermost=is_outermost)
            return Graph([], nodes + rest.nodes, rest.outputs)
        graphs = [self._tree(side, depth + 1, joined, begin, is_outermost=False) for side in sides]
        outputs = [x.outputs[0] if is_outermost else Var(type=_inner_type(x)) for x in joined]
        choice = Node(IF, (decision.args[1], *graphs), outputs, _notes(begin, joined), decision.source)
        return Graph([], [*nodes, choice], list(outputs))

    def _identify(self, again: Sequence[Node], first: list[Node], source: Source) -> None:
        """Pair the nodes of two runs of the same code.

        The tracer reads a size when it is first needed, from any tensor that has it. So the runs may get at the same
        number in different ways, and those of the later run are then added to the first.
        """
        these, those = ([x for x in nodes if not _is_arithmetic(x)] for nodes in (again, first))
        if [(x.operator, len(x.outputs)) for x in these] != [(x.operator, len(x.outputs)) for x in those]:
            raise _refusal("this code does something else each time that it is run", source)
        originals = dict(zip(map(id, these), those, strict=True))
        numbers = {self._formula(x): x for x in reversed(first) if _is_arithmetic(x)}
        places, place = {id(x): index for index, x in enumerate(first)}, -1
        for copy in again:
            original = numbers.setdefault(self._formula(copy), copy) if _is_arithmetic(copy) else originals[id(copy)]
            if original is copy:
                places[id(copy)] = place
                first.append(copy)
            else:
                place = max(place, places[id(original)])
                self._same.update(zip(copy.outputs, original.outputs, strict=True))
        first.sort(key=lambda x: places[id(x)])

    def _formula(self, node: Node) -> Hashable:
        def original(argument: Any) -> Hashable:
            while isinstance(argument, Var) and argument in self._same:
                argument = self._same[argument]
            return argument if isinstance(argument, Var) else repr(argument)

        return node.operator, *map(original, node.args)

    def _loop(self, begin: Node) -> list[Node]:
        _, _, trips, go, initial = begin.args
        index, carried = self._waiting.pop(), self._joined()
        path = self.path()
        joined = self._results()
        again, *following = path.results
        start, body = _with_results([], initial, carried), _with_results(path.stretches[0], following, carried)
        body = Graph([x.outputs[0] for x in (index, *carried)], body.nodes, [again, *body.outputs])
        outputs = [each.outputs[0] for each in joined]
        return [
            *start.nodes,
            Node(LOOP, (trips, go, body, start.outputs), outputs, _notes(begin, joined), begin.source),
        ]

    def finish(self, graph: Graph, outer: set[Var], depth: int) -> None:
        """Put each variable in the place of its copies, and check that none has left its branch unjoined."""
        known = {*outer, *graph.inputs}

        def renamed(argument: Any, source: Source) -> Any:
            if type(argument) in (list, tuple):
                return type(argument)(renamed(each, source) for each in argument)
            if isinstance(argument, Graph):
                if depth >= _DEEPEST:
                    raise _refusal(
                        f"more than {_DEEPEST} branches and loops are nested, and no ONNX reader takes that", source
                    )
                self.finish(argument, known, depth + 1)
            while isinstance(argument, Var) and argument not in known:
                if argument not in self._same:
                    raise _refusal(
                        "a value from one side of a branch is kept where the capture cannot follow it", source
                    )
                argument = self._same[argument]
            return argument

        source = Source()
        for node in graph.nodes:
            source = node.source
            node.args = renamed(node.args, source)
            node.kwargs = {name: renamed(value, source) for name, value in node.kwargs.items()}
            known.update(node.outputs)
        graph.outputs = renamed(graph.outputs, source)


def _is_arithmetic(node: Node) -> bool:
    """Whether a node reads a size, or calculates with Python numbers."""
    is_number = len(node.outputs) == 1 and getattr(node.outputs[0].type, "kind", None) == "scalar"
    is_flat = not any(isinstance(each, list | tuple) for each in node.args)
    return is_number and is_flat and node.operator.startswith(("python::", "aten::sym_"))


def _refusal(detail: str, source: Source) -> ExportError:
    return ExportError(located(diagnose(rules.data_dependent_branch, detail=detail), source))


def _notes(begin: Node, joined: Sequence[Node]) -> dict[str, Any]:
    return {"region": begin.args[1], "any_strides": any("any_strides" in each.args[2] for each in joined)}


def _as_sequence(node: Node, dtype: torch.dtype | None) -> Node:
    if dtype is not None:
        node.outputs[0].type = Type(dtype, None, "sequence")
    return node


def _inner_type(joined: Node) -> Any:
    return None if "any_rank" in joined.args[2] else joined.outputs[0].type


def _with_results(nodes: list[Node], results: Sequence[Any], joined: Sequence[Node]) -> Graph:
    """A graph that ends with each result as a value of the joined type."""
    graph = Graph([], list(nodes))
    for result, each in zip(results, joined, strict=True):
        kind = each.outputs[0].type
        assert isinstance(kind, Type)
        if result is None or isinstance(result, list):
            is_list = kind.kind == "sequence"
            operator, operand = ("sequence::construct", result or []) if is_list else ("python::unset", kind.shape)
            result = Var(type=Type(kind.dtype, None, kind.kind))
            graph.nodes.append(Node(operator, (operand, kind.dtype), [result]))
        elif isinstance(result, bool | int | float) or (isinstance(result.type, Type) and result.type.kind == "scalar"):
            number, result = result, Var(type=Type(kind.dtype, (), kind.kind))
            graph.nodes.append(Node("python::number", (number, kind.dtype), [result]))
        graph.outputs.append(result)
    return graph
