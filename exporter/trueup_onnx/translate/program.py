"""What a front end hands to the translation: a captured model that can add its own nodes to an ONNX graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from trueup.diagnostics import Finding
from trueup_onnx.aten.graph import Graph, Var
from trueup_onnx.aten.pruning import is_same_graph
from trueup_onnx.errors import Source
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.values import Value


@dataclass(eq=False, kw_only=True)
class Program(ABC):
    """A captured model."""

    weights: dict[Var, torch.Tensor] = field(default_factory=dict)
    """Parameters and buffers, in the model's order. Each variable has the name that the model gives its tensor."""
    findings: list[Finding] = field(default_factory=list)
    """Errors here are reported together with the translator's."""
    written: list[Var] = field(default_factory=list)
    """The weights that a call changes. They are refused if an output depends on their old value."""
    settled: set[Var] = field(default_factory=set)
    """Those of them that are not refused, since every later call is shown to compute what the first does."""
    may_keep_state: bool = False
    """Whether a call may assign to attributes. Only running the model twice shows whether that matters."""
    output_names: list[str | None] = field(default_factory=list)
    """Default names for the flattened outputs, where the model suggests any."""
    fixing_lines: dict[tuple[Var, int], Source] = field(default_factory=dict)
    """For an input and one of its axes, the line of the model that fixed that size, where it is known."""

    @property
    @abstractmethod
    def inputs(self) -> list[Var]:
        """One for each slot of the example, in order."""

    @property
    def steps(self) -> int | None:
        """How often `translate` reports progress, if that is known beforehand."""
        return None

    @abstractmethod
    def translate(
        self, g: Builder, inputs: Sequence[Value], weights: Sequence[Value], on_step: Callable[[], None] | None
    ) -> Any:
        """Add the model's nodes to `g`, and return its results, which may be nested."""


@dataclass(eq=False)
class AtenProgram(Program):
    """A model that was captured as a graph of ATen operators."""

    graph: Graph

    @property
    def inputs(self) -> list[Var]:
        return self.graph.inputs

    @property
    def steps(self) -> int:
        return len(self.graph.nodes)

    def is_same_as(self, other: AtenProgram) -> bool:
        """Whether another capture of the model has given the same graph."""
        return is_same_graph(self.graph, other.graph, dict(zip(self.weights, other.weights, strict=False)))

    def translate(
        self, g: Builder, inputs: Sequence[Value], weights: Sequence[Value], on_step: Callable[[], None] | None
    ) -> list[Any]:
        function = Graph([*self.inputs, *self.weights], self.graph.nodes, self.graph.outputs)
        return g.translator.run(g, function, [*inputs, *weights], on_step)
