"""Interprets one call that eager code makes: during the capture for the types of its results, and later for good."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from trueup.diagnostics import Finding
from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported, diagnose
from trueup_onnx.torchscript.aliasing import Heap
from trueup_onnx.torchscript.data import Box, Datum, Maybe, Raised, Refusal, Run, Tensor
from trueup_onnx.torchscript.embedded.arguments import leaves, mapped
from trueup_onnx.torchscript.embedded.state import PathAttributes, State
from trueup_onnx.torchscript.evaluation import Evaluator
from trueup_onnx.torchscript.interpreter import Machine
from trueup_onnx.translate import reachability
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.values import Complex, Value

Place = tuple[Any, ...]
"""The keys and indices that lead to one leaf of an outcome."""


@dataclass(eq=False)
class Operand:
    """A tensor or a number that the eager graph hands to a call. A complex tensor comes as its two parts."""

    type: Type
    sample: Any
    is_complex: bool = False


class Optional(NamedTuple):
    present: Datum
    value: Any


class Outcome:
    """What a call has returned, written and assigned, in plain lists, tuples and dicts."""

    def __init__(self, machine: Machine, operands: dict[Operand, Any]) -> None:
        self.machine, self.operands = machine, operands
        self.parts: dict[str, Any] = {}

    def at(self, place: Place) -> Any:
        return functools.reduce(lambda x, key: x if isinstance(x, Refusal) else x[key], place, self.parts)

    def datum(self, leaf: Tensor | Datum) -> Datum:
        return self.machine.heap.read(leaf) if isinstance(leaf, Tensor) else leaf

    def value(self, leaf: Any) -> Value | Complex:
        evaluator = self.machine.evaluator
        value = evaluator.value(self.datum(leaf))
        return evaluator.parts.get(value.ir, value)

    def findings(self, leaf: Any) -> Sequence[Finding]:
        """Why a leaf cannot be had, if it cannot."""
        evaluator = self.machine.evaluator
        if not isinstance(leaf, Tensor | Datum) or not evaluator.refused:
            return leaf.findings if isinstance(leaf, Refusal) else ()
        value = self.value(leaf)
        parts = (value.real, value.imaginary) if isinstance(value, Complex) else (value,)
        live = reachability.needed(x.ir for x in parts)
        return [finding for x, finding in evaluator.refused.items() if x in live]

    def has_types(self) -> bool:
        return not any(isinstance(leaf, Refusal) for leaf in self._effects())

    def has_values(self) -> bool:
        return not any(map(self.findings, self._effects()))

    def _effects(self) -> list[Any]:
        return leaves([self.parts["result"], self.parts["written"]])


@dataclass(eq=False)
class Call:
    """`run` gets a machine and the `arguments`, with the interpreter's values in place of the operands."""

    name: str
    run: Callable[..., Any]
    state: State
    arguments: Any = ()
    context: Any = ({}, {})
    """The changing weights and the assignments, as `PathAttributes.start` takes them."""
    operands: list[Operand] = field(default_factory=list)
    concrete: bool = False
    """The mode of `Machine` to begin with."""
    places: list[Place] = field(default_factory=list)
    """Those of the results that the eager graph holds."""
    translated: tuple[Builder, Outcome] | None = None

    def interpret(
        self, g: Builder, values: Sequence[Value], weights: dict[str, Value], will_do: Callable[[Outcome], bool]
    ) -> Outcome:
        """A concrete attempt is made if the first one will not do."""
        source = g.translator.source
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for concrete in (self.concrete, True):
                outcome = self._attempt(g, values, weights, concrete)
                g.translator.source = source
                if concrete or not outcome.machine.has_alternative or will_do(outcome):
                    break
        return outcome

    def _attempt(self, g: Builder, values: Sequence[Value], weights: dict[str, Value], concrete: bool) -> Outcome:
        heap = Heap(evaluator := Evaluator(g))
        evaluator.on_example = False  # the samples are made up
        attributes = PathAttributes(heap, self.state, weights)
        attributes.inputs = {x.ir for x, each in zip(values, self.operands, strict=True) if each.type.kind == "tensor"}
        machine, operands = Machine(heap, attributes, {}, concrete), {}
        for operand, value in zip(self.operands, values, strict=True):
            datum = Datum(Value(value.ir, operand.type), operand.sample)
            operands[operand] = heap.store(
                evaluator.apply("aten::view_as_complex", datum) if operand.is_complex else datum
            )
        before = {key: x.cell.content for key, x in operands.items() if isinstance(x, Tensor)}

        def given(leaf: Any) -> Any:
            if isinstance(leaf, torch.Tensor | torch.ScriptObject):
                return attributes.adopt(leaf, self.name)
            return operands[leaf] if isinstance(leaf, Operand) else leaf

        outcome = Outcome(machine, operands)
        try:
            attributes.start(*mapped(self.context, given, objects=True))
            result = self.run(machine, *mapped(self.arguments, given, objects=True))
            written = {x: operands[x] for x, content in before.items() if operands[x].cell.content is not content}
            parts = {"result": result, "written": written, "assigned": attributes.assignments()}
        except (Raised, Refusal) as error:
            parts = dict.fromkeys(("result", "written", "assigned"), _as_refusal(evaluator, error))
        outcome.parts = self._plain(machine, parts)
        return outcome

    def _plain(self, machine: Machine, value: Any) -> Any:
        plain = functools.partial(self._plain, machine)
        if isinstance(value, Box):
            return plain(value.cell.content)
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(plain, value))
        if isinstance(value, Maybe):
            return Optional(value.present, plain(value.value))
        try:
            if isinstance(value, Run):
                raise Unsupported("it gives Python a list whose length is known only at run time")
            if isinstance(value, Tensor) and machine.heap.read(value).type.shape is None:
                raise Unsupported("it gives Python a tensor whose number of dimensions is known only at run time")
        except Unsupported as error:
            return Refusal(machine.evaluator.explain(self.name, error))
        except Refusal as refusal:
            return refusal
        return value


def _as_refusal(evaluator: Evaluator, error: Raised | Refusal) -> Refusal:
    if isinstance(error, Refusal):
        return error
    reason = f"it raises for every input of these types and sizes: {error}"
    return evaluator.refusal(diagnose(rules.capture_failed, reason=reason))
