"""Runs both models on the example and on other sizes, and compares every output."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
import torch
from google.protobuf.message import DecodeError
from torch.utils import _pytree as pytree

from trueup.diagnostics import Finding
from trueup.diagnostics import exporter_rules as rules
from trueup_onnx import saving
from trueup_onnx.aten.graph import Condition
from trueup_onnx.errors import ExportError, brief, diagnose, invalid, warn
from trueup_onnx.inputs import isolation
from trueup_onnx.inputs.arguments import read_example
from trueup_onnx.inputs.example import Example, Sizes, Slot
from trueup_onnx.inputs.objects import flat_results
from trueup_onnx.verification import provenance, resizing, runtime
from trueup_onnx.verification.comparison import Tolerance, compare


@dataclass
class Verification:
    """What a verification that found no mismatch did."""

    shapes: list[list[tuple[int, ...]]] = field(default_factory=list)
    """The inputs' shapes in each run that was compared."""
    largest_error: float = 0.0
    diagnostics: list[Finding] = field(default_factory=list)
    """Warnings about what could not be compared."""

    @property
    def verified(self) -> bool:
        """Whether the values of all outputs were compared, at a second size too if any is dynamic."""
        return not any(finding.rule is rules.not_verified for finding in self.diagnostics)


def verify(
    model: Any,
    args: Any,
    onnx_model: Any,
    *,
    kwargs: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Verification:
    """Check an ONNX model, then compare it with a PyTorch model in evaluation mode.

    Args:
        model: Anything that `export` takes.
        args: The positional inputs. With dynamic dimensions, inputs of a second size are made from them.
        onnx_model: A path, bytes, an `onnx.ModelProto`, or the result of `export`.
        kwargs: The keyword inputs.
        rtol: The relative tolerance. The default depends on the model's precision.
        atol: The absolute tolerance. The default also follows the typical size of each output's values.

    Raises:
        ExportError: The ONNX model is invalid, or an output differs.
    """
    tolerance = read_tolerance(rtol, atol)
    example = read_example(model, args, kwargs)
    graph_model = _load(onnx_model)
    _match_inputs(example, graph_model.graph)
    verifier = Verifier(model, example, graph_model, tolerance)
    with isolation.inference(model):
        if isinstance(onnx_model, str | os.PathLike):
            verifier.check(Path(onnx_model))
        else:
            saving.save(graph_model, None, None, verifier.check)
    warn(verifier.result.diagnostics)
    return verifier.result


def read_tolerance(rtol: Any, atol: Any) -> Tolerance:
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not (isinstance(value, int | float) and value >= 0):
            raise invalid(name, f"expected a number that is not negative, not {value!r}")
    return Tolerance(rtol, atol)


def load(path: str | os.PathLike[str]) -> ir.Model:
    """Read a model's graph. External data is read only when it is needed."""
    try:
        model = ir.load(path, format="protobuf")
    except OSError as error:
        raise saving.file_error(path, error.strerror or str(error)) from error
    except (DecodeError, ir.serde.SerdeError) as error:
        raise saving.file_error(path, "it is not an ONNX model") from error
    if not model.ir_version or not model.graph.outputs:
        raise saving.file_error(path, "it is not an ONNX model")
    return model


def _load(source: Any) -> ir.Model:
    source = getattr(source, "model", source)
    if isinstance(source, str | os.PathLike):
        return load(source)
    if isinstance(source, bytes):
        try:
            source = onnx.load_model_from_string(source)
        except DecodeError as error:
            raise invalid("onnx_model", "these bytes are not an ONNX model") from error
    if isinstance(source, onnx.ModelProto):
        return ir.serde.deserialize_model(source)
    if not isinstance(source, ir.Model):
        raise invalid("onnx_model", f"expected a path, a ModelProto or an export's result, not {type(source).__name__}")
    return source


def _match_inputs(example: Example, graph: ir.Graph) -> None:
    """Inputs are matched by name if all the names fit, and otherwise in order."""
    names = [str(value.name) for value in graph.inputs if not value.is_initializer()]
    by_name = {slot.name: slot for slot in example.slots}
    if set(names) <= set(by_name):
        example.slots = [by_name[name] for name in names]
        return
    everything = [Slot(at, "", x) for at, x in enumerate(example.leaves()) if isinstance(x, torch.Tensor | int | float)]
    tensors = [slot for slot in everything if isinstance(slot.value, torch.Tensor)]
    slots = next((each for each in (tensors, everything) if len(each) == len(names)), None)
    if slots is None:
        raise invalid("args", f"they hold {len(tensors)} tensors, but the ONNX model's inputs are {names}")
    example.slots = [Slot(slot.position, name, slot.value) for slot, name in zip(slots, names, strict=True)]


@dataclass
class Verifier:
    """One comparison of a PyTorch model with an ONNX model."""

    model: Any
    example: Example
    onnx_model: ir.Model
    tolerance: Tolerance
    conditions: Sequence[Condition] = ()
    written: Iterable[torch.Tensor] = ()
    """Parameters that running the model changes."""
    weights: Mapping[str, torch.Tensor] = field(default_factory=dict)
    """Those that the ONNX model takes as inputs."""
    explain: Callable[[Sequence[Any], Tolerance], Finding | None] | None = None
    result: Verification = field(default_factory=Verification)
    failed_side: Sizes | None = None
    """The sizes on the other side of a condition at which the results differed."""
    _compared: set[Any] = field(default_factory=set)
    _changed: list[str] = field(default_factory=list)

    @cached_property
    def _random(self) -> set[ir.Value]:
        return provenance.random_outputs(self.onnx_model)

    @cached_property
    def _quantized(self) -> bool:
        return any("QuantizeLinear" in node.op_type for node in self.onnx_model.graph.all_nodes())

    @cached_property
    def _tolerance(self) -> Tolerance:
        return self.tolerance._replace(precision=provenance.precision(self.onnx_model.graph))

    def check(self, stored: saving.Stored) -> None:
        runtime.check(stored)
        if isinstance(self.model, torch.export.ExportedProgram):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.model = self.model.module()
        try:
            self._compare_all(runtime.Session(self.onnx_model, stored))
        except runtime.CannotRun as error:
            self._not_verified(str(error))
            self.result.diagnostics += [condition.finding for condition in self.conditions if not condition.lenient]

    def check_stateless(self) -> None:
        """The one check that needs no ONNX model."""
        values = [slot.value for slot in self.example.slots]
        try:
            first = self._expected(values)
        except Exception:  # such as a model without weights, which can be captured but not run
            return
        self._check_stateless(values, first)

    def _compare_all(self, session: runtime.Session) -> None:
        slots = self.example.slots
        values = [slot.value for slot in slots]
        try:
            want = self._expected(values)
        except ExportError:
            raise
        except Exception as error:
            reason = f"it fails on the example: {brief(error)}"
            raise ExportError(diagnose(rules.capture_failed, reason=reason)) from error
        self._compare(session, values, want, "")
        self._check_stateless(values, want)

        for condition in self.conditions:
            compared = [self._try_other_side(session, condition, way) for way in condition.other_sides]
            if not any(compared) and not condition.lenient and not (compared and condition.is_check):
                self.result.diagnostics.append(condition.finding)

        inputs = {value.name: value for value in self.onnx_model.graph.inputs}
        candidates = list(resizing.other_sizes(self.example, [inputs[slot.name] for slot in slots]))
        if candidates and not any(self._compare_resized(session, sizes) for sizes in candidates):
            self._not_verified("at a second size, because PyTorch rejected every one that was tried")

    def _try_other_side(self, session: runtime.Session, condition: Condition, candidates: Sequence[Sizes]) -> bool:
        """Compare at the first of these sizes that PyTorch takes, if there is one."""
        for sizes in candidates:
            try:
                if self._compare_resized(session, sizes, condition.lenient):
                    return True
            except ExportError as error:
                self.failed_side = sizes
                raise ExportError(*error.diagnostics, condition.finding) from error.__cause__
        return False

    def _compare_resized(self, session: runtime.Session, sizes: Sizes, lenient: bool = False) -> bool:
        if (key := (frozenset(sizes.items()), lenient)) in self._compared:
            return True
        try:
            values = resizing.resized([slot.value for slot in self.example.slots], sizes)
            want = self._expected(values)
        except Exception:  # the model does not take these sizes
            return False
        shapes = {
            slot.name: list(runtime.as_tensor(x).shape) for slot, x in zip(self.example.slots, values, strict=True)
        }
        where = " on inputs of other sizes (" + ", ".join(f"{name}: {shape}" for name, shape in shapes.items()) + ")"
        self._compare(session, values, want, where, lenient)
        self._compared.add(key)
        return True

    def _expected(self, values: list[Any]) -> list[torch.Tensor]:
        with isolation.running(self.model, self.written) as changes:
            results = self._call(values)
            self._changed = changes()
            return results

    def _call(self, values: list[Any]) -> list[torch.Tensor]:
        args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, self.example.with_values(values))
        leaves = flat_results(self.model(*args, **kwargs))
        return [runtime.as_tensor(x).clone() for x in leaves if isinstance(x, torch.Tensor | int | float)]

    def _check_stateless(self, values: list[Any], first: list[torch.Tensor]) -> None:
        """A model that changes its own attributes may be filling a cache, or carrying state that the file lacks."""
        if not self._changed or self._random:
            return
        with isolation.running(self.model, self.written):
            self._call(values)
            try:
                pairs = list(zip(self._call(values), first, strict=True))
            except Exception:
                pairs = []
        if not pairs or any(compare(_plain(a), _plain(b), self._tolerance).difference for a, b in pairs):
            reason = f"each call changes {', '.join(self._changed[:3])}, and a second call gives other results"
            raise ExportError(diagnose(rules.unsupported_mutation, reason=reason))

    def _compare(
        self, session: runtime.Session, values: list[Any], want: list[torch.Tensor], where: str, lenient: bool = False
    ) -> None:
        feed = {slot.name: value for slot, value in zip(self.example.slots, values, strict=True)}
        try:
            results = session.run({**self.weights, **feed})
        except ExportError as error:
            raise ExportError(*(x._replace(message=x.message + where) for x in error.diagnostics)) from error.__cause__
        graph = self.onnx_model.graph
        got = [(output, x) for output, each in zip(graph.outputs, results, strict=True) for x in flat_results(each)]
        got = [(output, x) for output, x in got if x is not None]
        if len(got) != len(want):
            difference = f"it is {len(got)} in ONNX and {len(want)} in PyTorch"
            raise ExportError(
                diagnose(rules.output_mismatch, output="the number of outputs", inputs=where, difference=difference)
            )

        findings = []
        for index, ((output, ours), theirs) in enumerate(zip(got, want, strict=True)):
            if lenient and ours.ndim > theirs.ndim and ours.squeeze().shape == theirs.squeeze().shape:
                ours = ours.reshape(theirs.shape)
            own = provenance.allowing_for_rounding(self._tolerance, output) if self._quantized else self._tolerance
            outcome = compare(ours, theirs, own, provenance.quantization(output), values=output not in self._random)
            self.result.largest_error = max(self.result.largest_error, outcome.largest_error)
            label = f"output {index} ({output.name})"
            if outcome.difference:
                findings.append(
                    diagnose(rules.output_mismatch, output=label, inputs=where, difference=outcome.difference)
                )
            elif output in self._random:
                self._not_verified(f"{label} is random, so only its type and shape were compared")
        if findings:
            cause = self.explain(values, self._tolerance) if self.explain else None
            raise ExportError(*findings, *([cause] if cause else []))
        self.result.shapes.append([tuple(runtime.as_tensor(value).shape) for value in values])

    def _not_verified(self, reason: str) -> None:
        finding = diagnose(rules.not_verified, reason=reason)
        if finding not in self.result.diagnostics:
            self.result.diagnostics.append(finding)


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor.int_repr() if tensor.is_quantized else tensor).cpu()
