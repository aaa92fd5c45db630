"""The ATen-level graph that every front end produces and the translator consumes.

A graph is in SSA form and pure: front ends rewrite in-place writes before they hand it over.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import torch

from trueup_onnx.errors import Source
from trueup_onnx.torch_internals.operators import OpOverload, schema

Dim: TypeAlias = int | str | None
"""A size that holds for every input, a name shared only by sizes that are always equal, or unknown."""
Shape: TypeAlias = tuple[Dim, ...]
Kind = Literal["tensor", "scalar", "sequence", "optional"]
"""A scalar is a Python number known only at run time. It is held as a 0-d int64, float64 or bool tensor."""

IF = "python::if"
"""Takes a test and two subgraphs. Like a loop, it has a variable for each result, even if there is just one."""
LOOP = "python::loop"
"""Takes the most iterations or `None`, whether there is a first one, a body and the state before it.

The body takes the iteration's number and the state, and returns whether to go on and the new state.
"""

VIEW_OR_COPY = frozenset({"aten::reshape", "aten::reshape_as", "aten::flatten", "aten::ravel", "aten::contiguous"})
"""Whether these give a view or a copy depends on the strides."""


class Type(NamedTuple):
    """What is known of a value. For a sequence or an optional, `dtype` and `shape` describe the element."""

    dtype: torch.dtype | None = None
    shape: Shape | None = None
    kind: Kind = "tensor"
    example: Any = None
    """The fake tensor or symbolic number that the capture saw. Decompositions are traced on it."""


Types: TypeAlias = "Type | tuple[Types, ...] | None"


@dataclass(eq=False, slots=True)
class Var:
    """A result in the graph. A tuple, or a list of known length, has a tuple of types."""

    name: str = ""
    type: Types = None


@dataclass(eq=False, slots=True)
class Node:
    """One call. Arguments are variables, Python constants, tensors, graphs, or lists and tuples of those."""

    operator: str
    """`namespace::name`, with `.overload` where it is not the default one: `aten::add.Tensor`."""
    args: tuple[Any, ...]
    outputs: list[Var]
    """A single variable stands for the whole result; several unpack it."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    source: Source = field(default_factory=Source)

    def uses(self) -> Iterator[Var]:
        """Every variable that the node reads, those in its subgraphs included."""
        return variables((self.args, tuple(self.kwargs.values())))


@dataclass(eq=False, slots=True)
class Graph:
    """A function. As an argument of a node it is a subgraph, and may read the variables around it."""

    inputs: list[Var] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)


def static_sizes(sizes: Iterable[object]) -> Shape:
    """The shape with the sizes that are numbers, and unknown in place of every other."""
    return tuple(size if isinstance(size, int) else None for size in sizes)


def variables(argument: Any) -> Iterator[Var]:
    if isinstance(argument, Var):
        yield argument
    elif isinstance(argument, list | tuple):
        for item in argument:
            yield from variables(item)
    elif isinstance(argument, Graph):
        for node in argument.nodes:
            yield from node.uses()
        yield from variables(argument.outputs)


@functools.cache
def find_overload(operator: str) -> OpOverload | None:
    """PyTorch's own object for an operator name, if it has one."""
    namespace, _, rest = operator.partition("::")
    name, _, overload = rest.partition(".")
    try:
        found = getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")
    except (AttributeError, RuntimeError):
        return None
    return found if isinstance(found, OpOverload) else None


def mutates(operator: str) -> bool:
    overload = find_overload(operator)
    return overload is not None and bool(schema(overload).is_mutable)


def live_nodes(graph: Graph) -> list[Node]:
    """The nodes that the outputs depend on. Leftover in-place writes stay, so that they are refused and not lost."""
    needed = set(variables(graph.outputs))
    live = []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs) or mutates(node.operator):
            needed.update(node.uses())
            live.append(node)
    return live[::-1]


def subgraphs(node: Node) -> list[Graph]:
    return [argument for argument in node.args if isinstance(argument, Graph)]


def all_nodes(graph: Graph) -> Iterator[Node]:
    """In the order in which they run, each before those of its subgraphs."""
    for node in graph.nodes:
        yield node
        for inner in subgraphs(node):
            yield from all_nodes(inner)


def substituted(argument: Any, replace: Callable[[Var], Any]) -> Any:
    """An argument with something else for each variable. Subgraphs are left as they are."""
    if isinstance(argument, list | tuple) and not isinstance(argument, Type):
        return (list if isinstance(argument, list) else tuple)(substituted(each, replace) for each in argument)
    return replace(argument) if isinstance(argument, Var) else argument
