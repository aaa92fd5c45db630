"""Translates a whole program and puts the ONNX model together."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import onnx_ir as ir
from onnx_ir import tensor_adapters

from trueup.diagnostics import Finding
from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten.graph import Type, Var
from trueup_onnx.errors import ExportError, Source, Unsupported, diagnose, ignored, invalid, located
from trueup_onnx.inputs.arguments import read_axes, unique
from trueup_onnx.inputs.example import Example
from trueup_onnx.torch_internals import pytree
from trueup_onnx.torch_internals.tensors import FakeTensor
from trueup_onnx.translate import opsets
from trueup_onnx.translate.builder import Builder, declare
from trueup_onnx.translate.program import Program
from trueup_onnx.translate.translator import AlreadyReported, Translator
from trueup_onnx.translate.values import Complex, Value

_FIRST_IR_WITH_FUNCTIONS = 8


class Assembly:
    """A translated program: its inputs, weights, nodes and results."""

    def __init__(
        self,
        program: Program,
        example: Example,
        translator: Translator,
        on_node: Callable[[], None] | None = None,
        *,
        frozen: bool,
    ) -> None:
        self.program, self.example, self.translator = program, example, translator
        self.g = Builder(translator)
        if frozen:  # the file's user cannot replace the weights
            translator.constants.known.update(
                (var, x) for var, x in program.weights.items() if var not in program.written
            )
        self.inputs = [self._declare(slot.name, var) for slot, var in zip(example.slots, program.inputs, strict=True)]
        self.weights = []
        for var, tensor in program.weights.items():
            var.type = var.type or Type(tensor.dtype, tuple(tensor.shape))
            weight = self._declare(var.name, var)
            weight.ir.const_value = tensor_adapters.TorchTensor(tensor.detach(), var.name)
            self.weights.append(weight)
        for value in self.inputs:
            self.g.measure(value)
        self.results: list[Any] = []
        with contextlib.suppress(AlreadyReported):
            given = [
                self.g.call("aten::view_as_complex", value) if slot.is_complex else value
                for slot, value in zip(example.slots, self.inputs, strict=True)
            ]
            self.results = pytree.tree_leaves(program.translate(self.g, given, self.weights, on_node))
        self.findings = [*program.findings, *self._static_dimensions(), *translator.findings]
        if any(finding.rule.level == "error" for finding in self.findings):
            raise ExportError(*self.findings) from translator.cause

    def model(self, outputs: Sequence[Value]) -> ir.Model:
        """The model with these outputs. It can be asked for once."""
        results = [self.g.op("Identity", value).typed(value.type).ir for value in outputs]
        functions = list(self.translator.functions.values())
        graph = ir.Graph(
            [value.ir for value in self.inputs],
            results,
            nodes=self.g.nodes,
            initializers=[weight.ir for weight in self.weights],
            opset_imports={"": self.g.opset, **self.translator.domains},
            name="main",
        )
        version = max(opsets.ir_version(self.g.opset), _FIRST_IR_WITH_FUNCTIONS if functions else 0)
        return ir.Model(graph, ir_version=version, producer_name="trueup_onnx", functions=functions)

    def named_model(self, output_names: Sequence[str], output_axes: Mapping[str, Any]) -> ir.Model:
        """The model with the program's own outputs, and with the user's names on its inputs, outputs and sizes."""
        hints = self.program.output_names or [None] * len(self.results)
        kept = [(x, hint) for x, hint in zip(self.results, hints, strict=True) if not isinstance(x, str | None)]
        if not kept:
            raise ExportError(diagnose(rules.capture_failed, reason="it returns no tensor"))
        if len(output_names) > len(kept):
            self.findings.append(ignored("output_names", f"no output is left for {list(output_names[len(kept) :])}"))
        outputs = [self._output(index, result) for index, (result, _) in enumerate(kept)]
        model = self.model(outputs)

        taken = {slot.name for slot in self.example.slots}
        if clash := set(output_names) & (taken | set(model.graph.initializers)):
            raise invalid("output_names", f"{clash.pop()!r} is already the name of an input or a weight")
        taken |= {*output_names, *model.graph.initializers}
        for index, (output, (_, hint)) in enumerate(zip(model.graph.outputs, kept, strict=True)):
            default = hint or (f"output_{index}" if len(kept) > 1 else "output")
            output.name = output_names[index] if index < len(output_names) else unique(default, taken)
        self._name_sizes(model.graph, output_axes)
        return model

    def _declare(self, name: str, var: Var) -> Value:
        assert isinstance(var.type, Type)
        try:
            if var.type.dtype and var.type.dtype.is_complex and var.type.shape is not None:
                return declare(name, var.type._replace(dtype=var.type.dtype.to_real(), shape=(*var.type.shape, 2)))
            return declare(name, var.type)
        except Unsupported as error:
            raise ExportError(diagnose(rules.capture_failed, reason=f"{name}: {error.reason}")) from None

    def _output(self, index: int, result: Any) -> Value:
        if isinstance(result, bool | int | float):
            return self.g.number(result)
        if isinstance(result, Complex):
            result = self.g.call("aten::view_as_real", result)
        if not isinstance(result, Value):
            reason = result.reason if isinstance(result, Unsupported) else f"it is a {type(result).__name__}"
        elif result.type.dtype is None or (result.type.shape is None and result.kind == "tensor"):
            reason = "its type or its number of dimensions is not the same for all inputs"
        else:
            return result
        raise ExportError(diagnose(rules.unsupported_variant, operator=f"output {index}", reason=reason))

    def _static_dimensions(self) -> Iterator[Finding]:
        for slot, var, value in zip(self.example.slots, self.program.inputs, self.inputs, strict=True):
            for axis in slot.axes.keys() - slot.optional:
                if isinstance(size := value.shape[axis], int):
                    reason = f"the model works only with size {size}"
                    finding = diagnose(rules.static_dimension, input=slot.name, axis=axis, reason=reason)
                    yield located(finding, self.program.fixing_lines.get((var, axis), Source()))

    def _asked_of_outputs(
        self, graph: ir.Graph, output_axes: Mapping[str, Any]
    ) -> Iterator[tuple[ir.Value, dict[int, Any]]]:
        """These entries only label sizes. One that fits nothing is refused where an input seems to have been meant."""
        outputs, slots = {output.name: output for output in graph.outputs}, self.example.slots
        for name, axes in output_axes.items():
            if name not in outputs:
                reason = (
                    f"{name!r} is not among the inputs and outputs, which are {[*(x.name for x in slots), *outputs]}"
                )
                if any(slot.rank and not slot.axes for slot in slots):
                    raise invalid("dynamic_axes", reason)
                self.findings.append(ignored("dynamic_axes", reason))
                continue
            shape = outputs[name].shape or ()
            for axis, label in read_axes(name, axes).items():
                size = shape[axis] if -len(shape) <= axis < len(shape) else None
                if isinstance(size, ir.SymbolicDim):
                    yield outputs[name], {axis: label}
                elif size is None or any(slot.axes for slot in slots):
                    self.findings.append(ignored("dynamic_axes", f"{name} has no dynamic axis {axis}"))
                else:
                    reason = f"it has size {size} for every input that the file takes"
                    raise ExportError(diagnose(rules.static_dimension, input=name, axis=axis, reason=reason))

    def _name_sizes(self, graph: ir.Graph, output_axes: Mapping[str, Any]) -> None:
        asked = [(value.ir, slot.axes) for slot, value in zip(self.example.slots, self.inputs, strict=True)]
        asked += self._asked_of_outputs(graph, output_axes)

        # Runtimes take sizes of the same name to be equal, so inside the graph no name is used for two symbols.
        names: dict[str, str] = {}
        taken: set[str] = set()
        labelled = [(value, axis, label) for value, axes in asked for axis, label in axes.items() if label]
        defaults = [
            (x.ir, axis, f"{x.ir.name}_dim{axis}") for x in self.inputs for axis in range(len(x.ir.shape or ()))
        ]
        for value, axis, label in labelled + defaults:
            size = value.shape[axis] if value.shape is not None else 0
            if isinstance(size, ir.SymbolicDim) and size.value and size.value not in names:
                names[size.value] = unique(label, taken)
        renamed: dict[str, str] = {}

        def rename(size: Any) -> Any:
            if isinstance(size, int) or size.value is None:
                return size
            if size.value not in renamed:
                spelt = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), size.value)
                renamed[size.value] = names.get(size.value, spelt)
            return renamed[size.value]

        values = [value for each in (graph, *graph.subgraphs()) for value in each.inputs]
        for value in values + [output for node in graph.all_nodes() for output in node.outputs]:
            if value.shape is not None and not value.shape.is_static():
                value.shape = ir.Shape([rename(size) for size in value.shape])
        for value, axis, label in labelled:
            if value.shape is not None and not isinstance(value.shape[axis], int):
                value.shape[axis] = label


def check_names(program: Program, example: Example, input_names: Sequence[str]) -> None:
    """Weights keep their names, so an input that has one of them must give way."""
    weights = {var.name for var in program.weights}
    if clash := weights.intersection(input_names):
        raise invalid("input_names", f"{clash.pop()!r} is already the name of a weight")
    taken = weights | {slot.name for slot in example.slots}
    for slot in example.slots:
        if slot.name in weights:
            slot.name = unique(slot.name, taken)


def check_weights(model: ir.Model, program: Program, *, needs_data: bool) -> None:
    """Refuse weights that the outputs depend on, and that change with every call or hold no data."""
    findings = []
    stored = (x.const_value for x in model.graph.initializers.values())
    used = {id(x.raw.untyped_storage()) for x in stored if isinstance(x, tensor_adapters.TorchTensor)}
    for var, tensor in program.weights.items():
        if id(tensor.untyped_storage()) not in used:
            continue
        if var in program.written and var not in program.settled:
            reason = f"each call changes {var.name}, and the outputs depend on its old value"
            findings.append(diagnose(rules.unsupported_mutation, reason=reason))
        elif needs_data and (tensor.is_meta or isinstance(tensor, FakeTensor)):
            raise invalid("model", f"{var.name} holds no data; load the weights, or pass export_params=False")
    if findings:
        raise ExportError(*findings)
